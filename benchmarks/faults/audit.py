"""Holds what MQTT, the PLC, evidence and the counters said against the truth, and against each other."""

import itertools
import math
from collections import Counter, defaultdict
from datetime import datetime

from benchmarks.faults.plant import BELT_PARTS, PICTURES, is_defective


def _key(verdict):
    return verdict["station"], verdict["boot"], verdict["seq"]


class Audit:
    def __init__(self, messages, notes, excused_runs, scores):
        """`scores` has each picture's score under each model. No two are the same, so a score names its frame."""
        self.verdicts = {_key(one): one for one in messages}
        self.counts = Counter(duplicate_messages=len(messages) - len(self.verdicts))
        self.examples = defaultdict(list)
        self._notes, self._scores = notes, scores
        # The real disk has slow moments too, as when a damaged database is being copied.
        at_end = {pid: what[0] for pid, kind, *what in notes if kind == "disk"}
        self._excused = {pid: "ended on a slow disk" for pid, disk in at_end.items() if disk == "slow"} | excused_runs
        self._runs = list(dict.fromkeys(pid for pid, *_ in notes))
        self._run_of = {tuple(what[:3]): pid for pid, kind, *what in notes if kind == "told"}
        self._reported = {pid for pid, kind, *_ in notes if kind == "loss reported"}
        self._live = {_key(one) for one in messages if not one["replayed"]}
        self._order = {key: place for place, key in enumerate(self._run_of)}

    def check_parts(self, station, parts, *, all_answered):
        answers = defaultdict(list)
        for one in sorted(self._of(station), key=lambda one: self._order.get(_key(one), math.inf)):
            answers[one["part_id"]].append(one)
            truth = parts[one["part_id"]]
            self._count("defects_passed", one["verdict"] == "pass" and is_defective(truth.picture), one)
            if one["score"] is not None:
                self._count("wrong_recipe", one["recipe"] != truth.recipe, one)
            for view in one.get("views", {"main": one}).values():
                if view["score"] is not None:
                    self._count("wrong_frame", self._picture_in(view) != truth.picture, one)
        accepted = {what[1]: pid for pid, kind, *what in self._notes if kind == "accepted" and what[0] == station}
        for part_id in parts if all_answered else accepted:
            self.counts["parts"] += 1
            if not answers[part_id]:
                self._count_loss("unanswered", accepted.get(part_id, self._runs[0]), part_id)
            for earlier, repeat in itertools.pairwise(answers[part_id]):
                allowed = self._is_excused(self._run_of.get(_key(earlier))) and _key(repeat) not in self._live
                self._count("repeats_marked" if allowed else "repeats_not_allowed", True, (earlier, repeat))

    def check_each_frame(self, station, connections):
        """Pictures and part ids advance in step, except where the camera was connected again."""
        judged = sorted(
            (self._runs.index(self._run_of[_key(one)]), int(one["part_id"]), self._picture_in(one))
            for one in self._of(station)
            if one["score"] is not None and _key(one) in self._run_of
        )
        steps = [(run, (number - picture) % PICTURES) for run, number, picture in judged]
        self.counts["parts"] += len(self._of(station))
        self.counts["frames_skipped_silently"] += max(0, len(list(itertools.groupby(steps))) - connections)

    def check_any_frame(self, station):
        for one in self._of(station):
            if one["score"] is not None:
                picture = self._picture_in(one)
                self._count("wrong_frame", picture is None, one)
                self._count("defects_passed", one["verdict"] == "pass" and is_defective(picture or 0), one)

    def check_belt(self, station, belt):
        seen = Counter()
        for one in self._of(station):
            self.counts["parts"] += 1
            if one["score"] is not None:
                seen[part := belt.part_at(datetime.fromisoformat(one["captured_at"]).timestamp())] += 1
                self._count("defects_passed", one["verdict"] == "pass" and is_defective(part % BELT_PARTS), one)
                self._count("belt_parts_twice", seen[part] > 1, one)

    def check_outputs(self, plc_results, evidence):
        counters, kept = Counter(), {_key(record.verdict): record.verdict["verdict"] for record in evidence}
        for pid, kind, *what in self._notes:
            if kind != "told":
                continue
            key, (verdict, counter) = tuple(what[:3]), what[3:]
            counters[pid, key[0], verdict] += 1
            self._count("disagreements", counters[pid, key[0], verdict] != counter, what)
            self._count("disagreements", kept.get(key, verdict) != verdict, what)
            if key in self.verdicts:
                self._count("disagreements", self.verdicts[key]["verdict"] != verdict, what)
            else:
                self._count_loss("verdicts", pid, what)
            if verdict != "pass" and key not in kept:
                self._count_loss("records", pid, what)
        by_part = defaultdict(set)
        for one in self._of("modbus"):
            by_part[one["part_id"]].add(one["verdict"] if one["code"] != "daemon_restarted" else None)
        for part_id, outcome in plc_results.items():
            self._count("disagreements", bool(by_part[part_id] - {outcome, None}), (part_id, outcome))
        self.counts["plc_results"] = len(plc_results)
        self.counts["not_inspected"] = sum(one["verdict"] == "not_inspected" for one in self.verdicts.values())

    def check_totals(self, stations):
        """`edged report` may lack only what a run that is excused gave out."""
        given = {tuple(what[:3]): what[3] for _, kind, *what in self._notes if kind == "told"}
        given |= {key: one["verdict"] for key, one in self.verdicts.items()}
        excused = {pid: self._is_excused(pid) for pid in self._runs}
        everything = Counter((key[0], verdict) for key, verdict in given.items())
        certain = Counter((key[0], one) for key, one in given.items() if not excused.get(self._run_of.get(key)))
        for (station, verdict), count in everything.items():
            total = stations[station][verdict]
            self._count(
                "disagreements", not certain[station, verdict] <= total <= count, (station, verdict, total, count)
            )
            self.counts["missing_from_totals"] += max(0, count - total)

    def _of(self, station):
        return [one for one in self.verdicts.values() if one["station"] == station]

    def _picture_in(self, verdict):
        scores = self._scores[verdict["model"].partition("@")[0]]
        return scores.index(verdict["score"]) if verdict["score"] in scores else None

    def _is_excused(self, pid):
        """A kill during a disk fault affects its own run, and damage any earlier one too. A later run must say so."""
        runs = self._runs[self._runs.index(pid) :] if pid in self._runs else []
        return any(
            (self._excused.get(run, "").endswith(".db") or (run == pid and run in self._excused))
            and self._reported.intersection(runs[place + 1 : place + 3])
            for place, run in enumerate(runs)
        )

    def _count_loss(self, what, pid, example):
        self._count(f"{what}_lost_and_reported" if self._is_excused(pid) else "lost_not_allowed", True, (what, example))

    def _count(self, name, happened, example):
        self.counts[name] += happened
        if happened and len(self.examples[name]) < 5:
            self.examples[name].append(example)
