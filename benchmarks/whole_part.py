"""What a second view and a shadow add to a verdict's latency, and how long `edged report` takes."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import in_test, parts_of, timed, trained
from benchmarks.daemon_cost import latency, video
from benchmarks.speed import write_bmps
from edged.model.finding import Finding
from edged.storage.changes import Changes, Entry
from edged.storage.journal_file import JournalFile
from edged.storage.totals import Total, counted_as
from edged.verdict import Verdict, timestamp
from tests.rig.mqtt import Mosquitto, Subscriber
from tests.rig.processes import Daemon, edged, toml

ROUNDS, TRIGGERS, PARTS = 3, 60, 1_000_000


def _triggered_ms(work, station):
    """The median from trigger to verdict. Each camera gives a frame every 25 ms."""
    folder, luck = Path(tempfile.mkdtemp(dir=work)), np.random.default_rng(0)
    with (
        Mosquitto(folder).start() as broker,
        Subscriber(broker.port) as hear,
        Daemon(folder, broker.port, {"cap": station}).start(),
    ):
        time.sleep(1)
        for number in range(TRIGGERS):
            hear.send("cap/trigger", {"part_id": number})
            hear.wait("cap/verdict", number + 1)  # or a slow machine would measure its queue
            time.sleep(luck.uniform(0, 0.025))
        return np.median([one["latency_ms"] for one in hear.wait("cap/verdict", TRIGGERS)])


def _report_s(work, model, seconds_apart):
    """Through the journal's own commits. The span begins and ends inside a minute."""
    folder = Path(tempfile.mkdtemp(dir=work))
    file, began = JournalFile(folder / "state/outbox.db"), time.time() - PARTS * seconds_apart
    findings = [Finding("pass", score=0.0)] * 17 + [
        Finding("fail", score=9.0, kind=kind) for kind in ("dent", "chip", None)
    ]
    for first in range(1, PARTS, 10_000):
        changes = Changes()
        for number in range(first, first + 10_000):
            at = began + number * seconds_apart
            verdict = Verdict(
                "b" * 32, number, "t", "cap", str(number), findings[number % 20], "m@0", "default", at, 0, 1
            )
            changes.add(Entry(number, 0, "t", "cap", "verdict", json.dumps(verdict.fields())), set())
            changes.count(counted_as(verdict), Total(1, at, at, number, number))
        file.commit(changes)
    file.close()
    (config := folder / "line.toml").write_text(
        toml({"line": "t", "stations": {"cap": {"source": folder, "model": model}}})
    )
    span = "--since", timestamp(began + 30), "--until", timestamp(time.time() - 45)
    assert json.loads(edged("report", config, "--json").stdout)["stations"]["cap"]["parts"] == PARTS
    return timed("report", config, *span)


def whole_part(data):
    model, other = trained("fusion", data / "bottle"), trained("fusion-other", data / "bottle", "--seed", 1)
    good = [part for part in in_test(parts_of(data, "bottle")) if not part.defective]
    median = json.loads(edged("bench", model, "--seconds", 2, "--json").stdout)["p50_ms"]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        files = write_bmps(work / "files", good, 40)
        one = {"source": files, "model": model, "trigger": "mqtt", "loop": True, "fps": 40}
        two = one | {"views": {"side": {"source": files, "model": other}}}
        belt = {"source": video(work / "good.avi", files), "model": model, "trigger": "camera", "loop": True}
        belt["fps"] = 500 / median
        rounds = [
            {
                "one_view": _triggered_ms(work, one),
                "two_views": _triggered_ms(work, two),
                "no_shadow": latency(work, belt)["p99"],
                "shadow": latency(work, belt | {"shadow": other})["p99"],
            }
            for _ in range(ROUNDS)
        ]
        print(rounds, flush=True)
        report = {"in_an_hour": _report_s(work, model, 0.0036), "in_a_year": _report_s(work, model, 31)}
    return {key: np.median([one[key] for one in rounds]) for key in rounds[0]} | {
        "report_s": report,
        "model_ms": median,
    }
