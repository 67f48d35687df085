"""Totals over any span, shifts across a change of the clocks, and pairing the frames of two cameras."""

import asyncio
import json
import time
from collections import Counter
from datetime import datetime
from datetime import time as TimeOfDay
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.model.finding import Finding
from edged.pictures.frame import Frame
from edged.production.spans import Span, periods
from edged.production.summary import reading_journal
from edged.production.sums import first_and_last, sum_totals
from edged.sources.shot import Shot
from edged.stations.coordinator import Coordinator
from edged.stations.model_queue import ModelQueue
from edged.stations.nearest_frame import NearestFrame
from edged.storage import totals
from edged.storage.changes import Changes, Entry
from edged.storage.journal_file import JournalFile
from edged.verdict import Verdict
from tests.rig.core import advance, recipe, run

START = 1_800_000_000
MOMENTS = st.integers(0, 2_000_000).map(lambda ms: START + ms / 1000)


def journal_of(tmp_path_factory, parts):
    file, changes = JournalFile(Path(tmp_path_factory.mktemp("totals")) / "outbox.db"), Changes()
    for number, (at, kind) in enumerate(parts, 1):
        verdict = Verdict("b", number, "t", "cap", "p", Finding("fail", kind=kind), "m", "r", at, 0, 1)
        changes.add(Entry(number, 0, "t", "cap", "verdict", json.dumps(verdict.fields())), set())
        changes.count(totals.counted_as(verdict), totals.Total(1, at, at, number, number))
    file.commit(changes)
    return file


@given(st.lists(st.tuples(MOMENTS, st.sampled_from([None, "dent"])), max_size=40), MOMENTS, MOMENTS, st.booleans())
def test_any_span_counts_exactly_its_parts(tmp_path_factory, parts, since, until, thinned):
    since, until = sorted([parts[0][0] if parts else since, until])
    file = journal_of(tmp_path_factory, parts)
    while thinned and totals.thin_out(file.open(), totals.BY_THE_MINUTE_S + 60, 1e9, batch=3):
        pass
    sums = sum_totals(file.open(), Span(since, until))
    file.close()
    found = Counter({counted.detail: amount for counted, amount in sums.amounts.items()})
    assert +found == Counter(kind or "" for at, kind in parts if since <= at < until) and sums.is_exact


def test_totals_outlive_their_verdicts_and_take_bounded_space(tmp_path_factory):
    file = journal_of(tmp_path_factory, [(START + second, None) for second in range(0, 3600, 10)])
    file.trim(0, 0)
    connection = file.open()
    totals.thin_out(connection, totals.BY_THE_MINUTE_S + 60, 1e9, batch=1000)
    assert connection.execute("SELECT count(*) FROM totals").fetchone() == (4,)
    whole, cut = (sum_totals(connection, Span(START + begin, START + 3600)) for begin in (900, 450))
    assert (list(whole.amounts.values()), whole.is_exact) == ([270], True)
    assert (round(sum(cut.amounts.values()), -1), cut.is_exact) == (310, False)
    totals.thin_out(connection, 2e9, 1e9, batch=1000)
    assert first_and_last(connection) is None


def test_a_night_shift_is_shorter_when_the_clocks_go_forward(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        starts = [TimeOfDay(22), TimeOfDay(6), TimeOfDay(14)]
        shifts = list(islice(periods(starts, datetime(2027, 3, 27, 15).timestamp()), 3))
    time.tzset()
    assert [(one.until - one.since) / 3600 for one in shifts] == [8, 7, 8]


@given(st.lists(st.tuples(st.integers(25, 300), st.integers(-3, 3), st.booleans(), st.booleans()), max_size=15))
def test_a_view_gets_the_frame_of_its_own_part_or_none(parts):
    """One sensor fires both cameras. The side camera loses frames, and either camera's may reach us first."""

    async def play():
        loop, made = asyncio.get_running_loop(), []
        coordinator = Coordinator(recipe("main", "side"), 1, lambda *_: None)
        follower = NearestFrame(ModelQueue("side", coordinator), lambda part: None, lambda: None, reach=0.05)
        for pause, skew, is_lost, side_first in parts:
            await advance(pause / 1000)
            part, shot = coordinator.new_part(), Shot(Frame(np.zeros((1, 1))), loop.now + skew / 1000)
            part.main.captured = loop.now
            coordinator.open(part, loop.now)
            made.append((part, None if is_lost else shot.captured))
            for is_side in (side_first, not side_first):
                if not is_side:
                    follower.expect(part)
                elif not is_lost:
                    follower.on_shot(shot, loop.now)
        await advance(2)
        assert [part.views["side"].captured for part, _ in made] == [own for _, own in made]

    run(play())


def test_a_journal_that_cannot_be_looked_at_is_not_taken_for_an_empty_one(tmp_path):
    (tmp_path / "state").symlink_to("state")
    with pytest.raises(OSError, match="symbolic links"), reading_journal(tmp_path / "state/outbox.db"):
        pass
