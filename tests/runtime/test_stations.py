import contextlib
import json
import logging
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.daemon.logs import BURST, RateLimit
from edged.errors import BadInput
from edged.lateness import CHECK_EVERY_S, GRACE_S, Lateness
from edged.model.finding import Finding
from edged.model.manifest import Calibration
from edged.pictures.frame import Frame
from edged.sources.shot import Shot
from edged.stations import stagger
from edged.stations.desk import Desk
from edged.stations.part import Part, Recipe
from edged.stations.requests import Command, TriggerRequest, parse
from edged.stations.trends import Trends
from edged.stations.triggers import Requested, Workplace

RECIPE = Recipe("default", SimpleNamespace(refusal=lambda reason: Finding("not_inspected", reason)))


@given(st.lists(st.tuples(st.sampled_from(["open", "result", "expire"]), st.integers(0, 9), st.floats(0, 0.6))))
def test_each_part_gets_one_verdict_and_no_late_pass(events):
    now, parts, verdicts = 0.0, [], []
    desk = Desk(lambda part, finding: verdicts.append((part, finding.verdict, now)), lambda: now)
    for event, which, pause in events:
        now += pause
        if event == "open":
            parts.append(Part(str(len(parts)), RECIPE, now, now + 1))
            desk.open(parts[-1])
        elif event == "result" and parts:
            desk.settle(parts[which % len(parts)], Finding("pass"))
        else:
            desk.expire()
            assert not any(desk.is_open(part) for part in parts if part.due < now)
    desk.close()
    assert sorted(int(part.id) for part, _, _ in verdicts) == list(range(len(parts)))
    assert all(at <= part.due for part, verdict, at in verdicts if verdict == "pass")


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 120)), max_size=30), st.integers(0, 200), st.integers(0, 300))
def test_a_triggered_part_gets_only_a_frame_of_its_own(events, delay, lag):
    """Frames reach the station `lag` after their capture."""
    trigger = Requested(Workplace(Desk(print, lambda: 0), None, None, None, None))
    now, parts, captures = 1000, [], []
    for is_trigger, pause in events:
        now += pause
        if is_trigger:
            parts.append(Part("", RECIPE, now, 10**9))
            trigger.request(parts[-1], delay, 100, None)
        else:
            captures.append(now - lag)
            trigger.on_shot(Shot(Frame(np.zeros((1, 1))), now - lag))
    for part, following in zip(parts, [*parts[1:], None], strict=False):
        start, end = part.started + delay, following.started + delay if following else float("inf")
        own = [at for at in captures if start <= at <= start + 100 and at < end]
        assert part.captured == (own[0] if own else None)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=9),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["id", "recipe", "part_id", "x"]), inner),
)


@given(st.binary() | JSON.map(lambda value: json.dumps(value).encode()) | st.integers(0, 5000).map(lambda n: b"[" * n))
def test_any_request_is_read_or_refused(payload):
    with contextlib.suppress(BadInput):
        assert parse(TriggerRequest, payload).part_id.encode() == str(json.loads(payload)["part_id"]).encode()
    with contextlib.suppress(BadInput):
        assert parse(Command, payload).recipe == json.loads(payload)["recipe"]


def test_conditions_have_hysteresis():
    calibration = Calibration(threshold=10, rule="", good_parts=99, good_median=0, good_spread=1)
    trends = Trends(SimpleNamespace(max_reject_rate=0.2, max_reject_run=10), calibration, None)

    def raised_after(count, verdict, score):
        for _ in range(count):
            complaints = trends.observe(Finding(verdict, score=score))
        return {name for name, complaint in complaints.items() if complaint}

    assert raised_after(9, "fail", 20) == set()
    assert raised_after(1, "fail", 20) == {"reject_run"}
    assert raised_after(4, "pass", 0) == {"reject_run"}
    assert raised_after(1, "pass", 0) == set()
    assert raised_after(30, "fail", 20) == {"reject_run", "reject_rate"}
    assert raised_after(179, "pass", 7) == {"reject_rate", "drift"}
    assert raised_after(69, "pass", 1) == {"drift"}
    assert raised_after(1, "pass", 1) == set()


@given(st.floats(0, 0.2), st.floats(0.3, 5), st.integers(0, 2))
def test_a_pause_counts_against_a_trigger_even_if_a_check_comes_back_first(round_trip, pause, checks_first):
    now = 0.0
    lateness = Lateness(lambda: now)

    def check(waited=0):
        nonlocal now
        sent, now = now, now + round_trip + waited
        lateness.passed(sent)

    for _ in range(10):
        check()
        now += CHECK_EVERY_S / 2
    assert lateness.seconds() == 0
    check(pause)
    for _ in range(checks_first if round_trip < 0.05 else 0):
        check()
    assert lateness.seconds() >= pause - GRACE_S - round_trip - 1e-9
    for _ in range(20):
        now += CHECK_EVERY_S / 2
        check()
    assert lateness.seconds() == 0


def test_parts_that_keep_being_refused_raise_a_condition():
    calibration = Calibration(threshold=10, rule="", good_parts=99, good_median=0, good_spread=1)
    trends = Trends(SimpleNamespace(max_reject_rate=0.2, max_reject_run=10), calibration, None)
    told = [trends.observe(Finding("not_inspected", "wrong shape: 1x2"))["not_inspected"] for _ in range(5)]
    assert told == [None] * 4 + ["5 of the last 5 parts could not be inspected: wrong shape: 1x2"]
    assert [trends.observe(Finding("pass", score=0)) for _ in range(9)][-1]["not_inspected"] is None


def test_a_station_gives_way_to_another_briefly_and_never_to_itself(monkeypatch):
    waits, thread, turns = [], [1], stagger.Stagger()
    monkeypatch.setattr(stagger, "time", SimpleNamespace(monotonic=lambda: 100.0, sleep=waits.append))
    monkeypatch.setattr(stagger, "threading", SimpleNamespace(get_ident=lambda: thread[0]))
    for thread[0] in (1, 1, 2, 2):
        turns.give_way(model_time=5)
    assert waits == [pytest.approx(stagger.MAX_SPAN_S)]


def test_one_line_of_code_cannot_flood_the_log():
    limit = RateLimit()
    passed = [limit.filter(logging.makeLogRecord({"lineno": 1, "msg": str(n)})) for n in range(1000)]
    assert sum(passed) == BURST and limit.filter(logging.makeLogRecord({"lineno": 2}))


def test_a_missed_trigger_ends_the_window_of_the_part_before():
    trigger, part = Requested(Workplace(Desk(print, lambda: 0), None, None, None, None)), Part("", RECIPE, 10, 99)
    trigger.request(part, 0, 5, None)
    trigger.interrupt(11)
    trigger.on_shot(Shot(Frame(np.zeros((1, 1))), 12))
    assert part.frame is None
