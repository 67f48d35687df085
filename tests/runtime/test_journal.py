import asyncio
import itertools
import json
import sqlite3
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.config.schema import OutboxConfig
from edged.errors import BadInput
from edged.model.finding import Finding
from edged.stations.coordinator import Coordinator
from edged.stations.part import MAIN_VIEW
from edged.storage import journal
from edged.storage.changes import Fact
from edged.storage.journal import MAX_WAIT_S
from tests.rig.core import Run, advance, recipe, run


@pytest.fixture(autouse=True, scope="module")
def own_delivery_notes(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUNTIME_DIRECTORY", str(tmp_path_factory.mktemp("run")))
        yield


class FolderLine:
    """A coordinator and a journal, used as a folder station and the MQTT adapter use them, through kills."""

    def __init__(self, folder):
        self.folder, self.loop = folder, asyncio.get_running_loop()
        self.files, self.heard, self.losses = [], defaultdict(dict), 0
        self.verdicts = itertools.count()

    async def start(self):
        self.run = await Run(self.folder).open()
        self.losses += len(self.run.losses)
        self.coordinator, self.judging, self.sent = Coordinator(recipe(), 0.5, self.decided), [], []
        self.untold = {}
        judged = await self.run.journal.facts("cap", "file")
        for name in self.files:
            if name not in judged:
                self.begin(name)

    def begin(self, name):
        self.judging.append(part := self.coordinator.new_part(name))
        part.can_wait = True
        self.coordinator.open(part, self.loop.time())

    def decided(self, part, finding):
        assert finding.verdict != "pass" or self.loop.time() <= part.due
        number, this_run = next(self.verdicts), self.run
        self.untold[number] = self.loop.time()

        def tell(entry):
            if this_run is self.run:
                assert number == min(self.untold), "verdicts go out in order"
                del self.untold[number]
                self.send(entry)

        content = "t", "cap", "verdict", json.dumps([part.id, number, finding.verdict])
        facts = {Fact("cap", "file", part.id): True}
        self.run.journal.append(content, [self.run.cursor], facts, tell, by=part.due)

    def send(self, entry):
        name, number, verdict = json.loads(entry.payload)
        assert self.heard[name].setdefault(number, verdict) == verdict
        self.sent.append(entry.id)

    async def kill(self):
        self.coordinator.stop()
        self.run.kill()
        self.run = None
        await self.start()


STEPS = ["file", "file", "pass", "fail", "acknowledge", "lose broker", "kill", "well", "stalled", "full"]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.sampled_from([0, 0.001, 0.03, 0.3])), max_size=30), st.booleans())
def test_each_part_has_one_verdict_unless_a_kill_meets_a_bad_disk_and_that_is_reported(steps, disk_faults):
    async def play(folder):
        await (line := FolderLine(folder)).start()
        for step, pause in steps:
            if step == "file":
                line.files.append(f"\udce4{len(line.files)}")
                line.begin(line.files[-1])
            elif step in ("pass", "fail") and line.judging:
                line.coordinator.report(line.judging.pop(0), MAIN_VIEW, Finding(step))
            elif step == "acknowledge" and line.sent:
                line.run.cursor.take(line.sent.pop())
            elif step == "lose broker":
                while line.sent:
                    line.run.cursor.put_back(line.sent.pop())
            elif step == "kill":
                await line.kill()
            elif step in ("well", "stalled", "full") and disk_faults:
                line.run.disk.set(step)
            await advance(pause)
            assert all(line.loop.time() - at < MAX_WAIT_S + 1e-6 for at in line.untold.values())
        line.run.disk.set("well")
        await advance(1)
        await line.run.journal.maintain(OutboxConfig())
        backlog = await line.run.backlog()
        assert len(line.run.cursor) == len(backlog) + len(line.sent)
        for entry in backlog:
            line.send(entry)
        line.run.kill()
        assert sorted(line.heard) == sorted(line.files)
        repeats = sum(len(verdicts) - 1 for verdicts in line.heard.values())
        assert line.losses or not repeats
        assert disk_faults or not line.losses

    with tempfile.TemporaryDirectory() as folder:
        run(play(folder))


@given(st.lists(st.sampled_from(["add", "add", "take", "full", "well", "restart"]), max_size=25))
def test_a_cursor_loses_and_reorders_nothing_whatever_the_disk_does(steps):
    async def play(folder):
        daemon, waiting = await Run(folder).open(), []
        for number, step in enumerate(steps):
            if step == "add":
                daemon.add_unsent(str(number))
                waiting.append(str(number))
            elif step == "take" and waiting:
                daemon.cursor.take((await daemon.backlog())[number % len(waiting)].id)
                del waiting[number % len(waiting)]
            elif step != "take":
                daemon.disk.set("full" if step == "full" else "well")
                await daemon.journal.maintain(OutboxConfig())
            if step == "restart":
                await daemon.journal.close()
                daemon = await Run(folder).open()
            assert [entry.payload for entry in await daemon.backlog()] == waiting
            assert len(daemon.cursor) == len(waiting) and not daemon.losses
        daemon.kill()

    with tempfile.TemporaryDirectory() as folder:
        run(play(folder))


async def opened(folder):
    return await Run(folder).open()


def message(number):
    return json.dumps({"number": number, "rest": "x" * 500}).ljust(1000)


async def numbers_in(daemon):
    return [json.loads(entry.payload)["number"] for entry in await daemon.backlog()]


@pytest.mark.parametrize(
    ("limit", "reason", "kept"), [({"max_mb": 0.01}, "size", 10), ({"max_age_days": 1e-12}, "age", 0)]
)
def test_limits_drop_the_oldest_and_count_them(tmp_path, limit, reason, kept):
    async def play():
        daemon = await Run(tmp_path).open()
        for number in range(2500):
            daemon.add_unsent(message(number))
        for _ in range(3):
            await daemon.journal.maintain(OutboxConfig(**limit))
        assert await numbers_in(daemon) == list(range(2500 - kept, 2500))
        assert daemon.dropped == {reason: 2500 - kept} and len(daemon.cursor) == kept

    run(play())


def test_memory_is_bounded_while_the_disk_refuses(tmp_path, monkeypatch):
    async def play():
        daemon = await Run(tmp_path).open()
        daemon.disk.set("full")
        for number in range(300):
            daemon.add_unsent(message(number))
            await advance()
        kept = await numbers_in(daemon)
        assert kept == list(range(daemon.dropped["disk"], 300)) and 98 <= len(kept) <= 101 and daemon.losses

    monkeypatch.setattr(journal, "MAX_UNSAVED", 100)
    run(play())


@pytest.mark.parametrize("step", [-3600, 10**9])
def test_a_stepped_clock_changes_neither_order_nor_age(tmp_path, monkeypatch, step):
    async def add(number):
        daemon = await Run(tmp_path).open()
        daemon.add_unsent(message(number))
        await daemon.journal.maintain(OutboxConfig())
        numbers = await numbers_in(daemon)
        await daemon.journal.close()
        return numbers

    run(add(1))
    now = time.time() + step
    monkeypatch.setattr(time, "time", lambda: now)
    monkeypatch.setattr(time, "time_ns", lambda: int(now * 1e9))
    assert run(add(2)) == [1, 2]


def test_wherever_a_hundred_bytes_are_zeroed_the_rest_is_recovered_and_any_loss_is_told(tmp_path):
    async def fill():
        daemon = await Run(tmp_path).open()
        for number in range(20):
            daemon.add_unsent(message(number), {Fact("cap", "file", str(number)): 1})
        await daemon.journal.close()

    async def reopen(folder):
        daemon = await Run(folder).open()
        numbers, files = await numbers_in(daemon), await daemon.journal.facts("cap", "file")
        assert daemon.journal.problem is None and numbers == sorted(set(numbers))
        assert daemon.losses or (len(numbers), len(files)) == (20, 20)
        assert bool(daemon.losses) == any(Path(folder).glob("outbox.db.damaged-*"))
        await daemon.journal.close()
        return len(numbers), daemon.dropped["disk"]

    run(fill())
    whole, outcomes = (tmp_path / "outbox.db").read_bytes(), {}
    for start in {*range(0, len(whole), 4096), *range(3996, len(whole), 4096), *range(0, len(whole) - 100, 331)}:
        (folder := tmp_path / str(start)).mkdir()
        (folder / "outbox.db").write_bytes(whole[:start] + bytes(100) + whole[start + 100 :])
        outcomes[start] = run(reopen(folder))
    assert outcomes[0] == (20, 0), "the header alone costs nothing"
    assert sum(kept >= 16 for kept, _ in outcomes.values()) > 0.9 * len(outcomes)
    assert {kept + counted for kept, counted in outcomes.values() if kept > 0} == {20}


def test_a_power_cut_is_told_and_a_newer_format_refused(tmp_path, monkeypatch):
    run(opened(tmp_path)).kill()
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))  # a restart of the PC empties it
    daemon = run(opened(tmp_path))
    assert "the PC went down" in daemon.losses[0]
    daemon.kill()
    sqlite3.connect(tmp_path / "outbox.db").execute("PRAGMA user_version=3").connection.close()
    with pytest.raises(BadInput, match="format version 3"):
        run(opened(tmp_path))
