import asyncio
import contextlib
import json
import logging
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edged.adapters.lateness import CHECK_EVERY_S, GRACE_S, Lateness
from edged.adapters.mqtt.requests import Command, TriggerRequest, parse
from edged.codes import Code, Refusal
from edged.daemon.logs import BURST, RateLimit
from edged.errors import BadInput
from edged.model.finding import Finding, combine
from edged.model.manifest import Calibration
from edged.pictures.frame import Frame
from edged.sources.shot import Shot
from edged.stations.coordinator import Coordinator
from edged.stations.model_queue import ModelQueue
from edged.stations.part import MAIN_VIEW, Stage
from edged.stations.trends import Trends
from edged.stations.triggers import Requested
from tests.rig.core import advance, recipe, run

OUTCOMES = st.sampled_from(["pass", "fail", "not_inspected"])


@given(st.lists(OUTCOMES, min_size=1))
def test_one_failed_view_fails_a_part_and_only_all_views_pass_it(verdicts):
    verdict = combine(map(Finding, verdicts)).verdict
    assert (verdict == "fail", verdict == "pass") == ("fail" in verdicts, set(verdicts) == {"pass"})


@given(
    st.lists(st.tuples(st.sampled_from(["open", "main", "side"]), OUTCOMES, st.integers(0, 9), st.floats(0, 0.6))),
    st.booleans(),
)
def test_each_part_gets_one_verdict_by_its_deadline_and_no_late_pass(events, paused):
    """A daemon that was `paused` handles what has come before any timer."""

    async def play():
        loop, parts, verdicts, passed = asyncio.get_running_loop(), [], [], set()
        coordinator = Coordinator(recipe("main", "side"), 1, lambda *decided: verdicts.append((*decided, loop.now)))
        for event, verdict, which, pause in events:
            loop.now += pause * paused
            if event == "open":
                parts.append(coordinator.new_part())
                coordinator.open(parts[-1], loop.now)
            elif parts:
                passed |= {(parts[which % len(parts)], event)} if verdict == "pass" else set()
                coordinator.report(parts[which % len(parts)], event, Finding(verdict))
            await advance(0 if paused else pause)
            assert all(part.stage is Stage.CLOSED for part in parts if part.due < loop.now)
        coordinator.stop()
        assert sorted(int(part.id) for part, _, _ in verdicts) == list(range(1, len(parts) + 1))
        for part, finding, at in verdicts:
            assert finding.verdict != "pass" or (at <= part.due and {(part, "main"), (part, "side")} <= passed)

    run(play())


def requested():
    coordinator = Coordinator(recipe(), 10**9, print)
    trigger = Requested(ModelQueue(MAIN_VIEW, coordinator), lambda part: None, None)

    def request(now, delay, window):
        coordinator.open(part := coordinator.new_part(), now)
        trigger.request(part, delay, window, None)
        return part

    return trigger, request


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 120)), max_size=30), st.integers(0, 200), st.integers(0, 300))
def test_a_triggered_part_gets_only_a_frame_of_its_own(events, delay, lag):
    """Frames reach the station `lag` after their capture."""

    async def play():
        (trigger, request), now, parts, captures = requested(), 1000, [], []
        for is_trigger, pause in events:
            now += pause
            if is_trigger:
                parts.append(request(now, delay, 100))
            else:
                captures.append(now - lag)
                trigger.on_shot(Shot(Frame(np.zeros((1, 1))), now - lag), now)
        for part, following in zip(parts, [*parts[1:], None], strict=False):
            start, end = part.started + delay, following.started + delay if following else float("inf")
            own = [at for at in captures if start <= at <= start + 100 and at < end]
            assert part.main.captured == (own[0] if own else None)

    run(play())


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


def trends_of(calibration):
    manifest = SimpleNamespace(graphs={"main": SimpleNamespace(calibration=calibration)}, frame_input=None)
    return Trends(SimpleNamespace(max_reject_rate=0.2, max_reject_run=10), {MAIN_VIEW: manifest})


def test_conditions_have_hysteresis():
    calibration = Calibration(threshold=10, rule="", good_parts=99, good_median=0, good_spread=1)
    trends = trends_of(calibration)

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
    trends = trends_of(calibration)
    told = [
        trends.observe(Finding.refused(Refusal(Code.WRONG_SHAPE, "wrong shape: 1x2")))["not_inspected"]
        for _ in range(5)
    ]
    assert told == [None] * 4 + ["5 of the last 5 parts could not be inspected: wrong shape: 1x2"]
    assert [trends.observe(Finding("pass", score=0)) for _ in range(9)][-1]["not_inspected"] is None


def test_one_line_of_code_cannot_flood_the_log():
    limit = RateLimit()
    passed = [limit.filter(logging.makeLogRecord({"lineno": 1, "msg": str(n)})) for n in range(1000)]
    assert sum(passed) == BURST and limit.filter(logging.makeLogRecord({"lineno": 2}))


def test_a_missed_trigger_ends_the_window_of_the_part_before():
    async def play():
        trigger, request = requested()
        part = request(10, 0, 5)
        trigger.interrupt(11)
        trigger.on_shot(Shot(Frame(np.zeros((1, 1))), 12), 12)
        assert part.main.frame is None

    run(play())
