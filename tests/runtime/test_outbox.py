import sqlite3
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.schema import OutboxConfig
from edged.errors import BadInput
from edged.outputs.metrics import Metrics
from edged.outputs.outbox import Fact, Outbox


def open_outbox(folder, metrics=None, **limits):
    return Outbox(Path(folder) / "outbox.db", OutboxConfig(**limits), metrics or Metrics())


def payloads(outbox):
    return [message.payload for message in outbox.waiting(0, outbox.last_id, 10**6)]


@given(st.lists(st.sampled_from(["commit", "commit", "deliver", "refuse", "relent", "restart"]), max_size=25))
def test_nothing_is_lost_or_reordered_whatever_the_disk_does(steps):
    with tempfile.TemporaryDirectory() as folder:
        outbox, waiting, files = open_outbox(folder), [], {}
        for number, step in enumerate(steps):
            if step == "commit":
                files[f"\udce4{number}"] = True
                waiting += outbox.commit([("topic", str(number))], {Fact("cap", "file", f"\udce4{number}"): True})
            elif step == "deliver" and waiting:
                outbox.delivered(waiting.pop(number % len(waiting)))
            elif step != "deliver":
                outbox._connection.execute(f"PRAGMA query_only={step == 'refuse'}")
                outbox.maintain()
            if step == "restart":
                outbox.close()
                outbox = open_outbox(folder)
            assert payloads(outbox) == [message.payload for message in waiting] and len(outbox) == len(waiting)
            assert outbox.facts("cap", "file") == files
        outbox.close()


@pytest.mark.parametrize(
    ("limit", "reason", "kept"), [({"max_mb": 0.001}, "size", 10), ({"max_age_days": 1e-12}, "age", 0)]
)
def test_limits_drop_the_oldest_and_count_them(tmp_path, limit, reason, kept):
    metrics = Metrics()
    outbox = open_outbox(tmp_path, metrics, **limit)
    outbox.commit([("topic", f"{number:100}") for number in range(2500)])
    outbox.maintain()
    assert list(map(int, payloads(outbox))) == list(range(2500 - kept, 2500))
    assert metrics.registry.get_sample_value("edged_outbox_dropped_total", {"reason": reason}) == 2500 - kept


@pytest.mark.parametrize("step", [-3600, 10**9])
def test_a_stepped_clock_changes_neither_order_nor_age(tmp_path, monkeypatch, step):
    outbox = open_outbox(tmp_path)
    outbox.commit([("topic", "before")])
    outbox.close()
    now = time.time() + step
    monkeypatch.setattr(time, "time", lambda: now)
    monkeypatch.setattr(time, "time_ns", lambda: int(now * 1e9))
    outbox = open_outbox(tmp_path)
    outbox.commit([("topic", "after")])
    outbox.maintain()
    assert payloads(outbox) == ["before", "after"]


def test_a_damaged_file_is_set_aside_and_a_newer_one_refused(tmp_path):
    (tmp_path / "outbox.db").write_bytes(b"not a database" * 100)
    outbox = open_outbox(tmp_path)
    assert outbox.problem is None and len(list(tmp_path.glob("outbox.db.damaged-*"))) == 1
    outbox.close()
    sqlite3.connect(tmp_path / "outbox.db").execute("PRAGMA user_version=2").connection.close()
    with pytest.raises(BadInput, match="format version 2"):
        open_outbox(tmp_path)
