"""What open pages cost the stations, how soon a long queue opens, and whether an open page grows."""

import contextlib
import sqlite3
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import in_test, parts_of, trained
from benchmarks.daemon_cost import running_line
from benchmarks.speed import write_bmps
from tests.rig.browser import PANEL, chromium
from tests.rig.processes import fetch, wait_for

RECORDS, ROUNDS, RATE_SECONDS, OPEN_SECONDS = 100_000, 7, 4, 120
# What each screen asks for, and the seconds between its questions. A real browser would take the line PC's cores.
LINE = {"live": 0.5, "totals": 3}
STATION = {"live": 0.5, "totals": 1, "stations/cap/parts": 0.5, "stations/cap/charts": 1}
QUEUE = {"live": 0.5, "queue?mark=none": 2.5}
FIVE_PAGES = (LINE, LINE, STATION, STATION, QUEUE)
QUEUES = {"all": "", "rare": "?station=cap&kind=rare&mark=none&shadow=any"}
# An open page then asks many times as often, so that minutes stand for hours.
HURRY = "const wait = setTimeout; setTimeout = (work, ms, ...rest) => wait(work, ms <= 1000 ? 0 : ms, ...rest)"


def _fill_evidence(state):
    """Copies the first record, with its map, until there are RECORDS."""
    with contextlib.closing(sqlite3.connect(state / "evidence/index.db")) as index, index:
        columns = [row[1] for row in index.execute("PRAGMA table_info(records)") if row[1] not in ("id", "entry")]
        index.execute(
            f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {RECORDS}) "
            f"INSERT INTO records ({', '.join(columns)}) SELECT {', '.join(columns)} FROM copies, records WHERE id = 1"
        )


@contextlib.contextmanager
def _asking(daemon, pages):
    stop = threading.Event()

    def ask(path, pause):
        while not stop.wait(pause * np.random.default_rng().uniform(0.8, 1.2)):
            assert fetch(f"{daemon.url}/api/{path}")[0] == 200

    for page in pages:
        for question in page.items():
            threading.Thread(target=ask, args=question).start()
    yield
    stop.set()


def _rate_and_load(daemon, pages):
    """Parts a second, and the share of a core that the daemon's own process takes."""

    def used():
        return sum(psutil.Process(daemon.process.pid).cpu_times()[:2])

    with _asking(daemon, pages):
        before, used_before, started = daemon.metric("edged_verdicts_total"), used(), time.monotonic()
        time.sleep(RATE_SECONDS)
        parts, seconds = daemon.metric("edged_verdicts_total") - before, time.monotonic() - started
        return parts / seconds, (used() - used_before) / seconds


def _opening_s(browser, daemon, query):
    times = []
    for _ in range(3):
        with contextlib.closing(browser.new_page(viewport=PANEL)) as page:
            page.goto(f"{daemon.url}/#/review{query}")
            page.wait_for_function("() => document.querySelector('.pager') && (window.shownAt = performance.now())")
            times.append(page.evaluate("shownAt") / 1000)
    return np.median(times)


def _growth(browser, daemon):
    page, answers = browser.new_page(viewport=PANEL), []
    page.add_init_script(HURRY)
    page.on("response", lambda response: response.url.endswith("/parts") and answers.append(1))
    page.goto(f"{daemon.url}/#/station?name=cap")
    tools = page.context.new_cdp_session(page)

    def size():
        tools.send("HeapProfiler.collectGarbage")
        return {"heap_mb": tools.send("Runtime.getHeapUsage")["usedSize"] / 1e6} | tools.send("Memory.getDOMCounters")

    page.wait_for_timeout(30_000)
    before, asked = size(), len(answers)
    page.wait_for_timeout(1000 * OPEN_SECONDS)
    return {"before": before, "after": size(), "updates": len(answers) - asked}


def live_page(data):
    model, parts = trained("fusion", data / "bottle"), in_test(parts_of(data, "bottle"))
    good, bad = ([part for part in parts if part.defective == defective] for defective in (False, True))
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        station = {"source": write_bmps(work / "files", bad[:1] + good, 21), "model": model, "loop": True}
        keys = {"state_dir": work / "state", "evidence": {"max_mb": 100_000}}
        with running_line(work, {"cap": station}, **keys) as (daemon, _):
            wait_for(lambda: fetch(f"{daemon.url}/api/records/1")[0] == 200)
        _fill_evidence(work / "state")
        with running_line(work, {"cap": station}, **keys) as (daemon, _):
            wait_for(lambda: fetch(f"{daemon.url}/api/records/{RECORDS + 50}")[0] == 200, 120)
            rounds = np.array([[_rate_and_load(daemon, pages) for pages in ((), FIVE_PAGES)] for _ in range(ROUNDS)])
            print(rounds, flush=True)
            with chromium() as browser:
                opening = {name: _opening_s(browser, daemon, query) for name, query in QUEUES.items()}
                daemon.keys["stations"]["cap"]["fps"] = 10
                daemon.save()
                daemon.reload()
                growth = _growth(browser, daemon)
    rates, loads = rounds.T
    return {
        "rate": np.median(rates[0]),
        "rate_kept": np.median(rates[1] / rates[0]),
        "core_share": np.median(loads[1] - loads[0]),
        "opening_s": opening,
        "open_s": OPEN_SECONDS,
        **growth,
    }
