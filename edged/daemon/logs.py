"""Logging that suits the journal, and that no fault can turn into a flood."""

import atexit
import logging
import logging.handlers
import os
import queue
import sys
import time
from dataclasses import dataclass

BURST, PERIOD_S = 10, 60
SYSLOG_PRIORITY = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


@dataclass
class _Budget:
    since: float
    used: int = 0


class RateLimit(logging.Filter):
    """Each line of code may log `BURST` times a period. Its next message says how many were held back."""

    def __init__(self) -> None:
        super().__init__()
        self._budgets: dict[tuple[str, int], _Budget] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        now = time.monotonic()
        budget = self._budgets.setdefault((record.pathname, record.lineno), _Budget(now))
        if now - budget.since > PERIOD_S:
            if budget.used > BURST:
                record.msg = f"{record.msg} ({budget.used - BURST} similar messages were held back)"
            budget.since, budget.used = now, 0
        budget.used += 1
        return budget.used <= BURST


class _JournalFormatter(logging.Formatter):
    """The journal adds the time itself, and reads a priority from the start of each line."""

    def format(self, record: logging.LogRecord) -> str:
        priority = SYSLOG_PRIORITY.get(record.levelno, 7)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def set_up_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    journal = "JOURNAL_STREAM" in os.environ
    handler.setFormatter(_JournalFormatter() if journal else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    # The log may be a file on a slow disk, so a thread of its own writes it.
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    writer, queuing = logging.handlers.QueueListener(records, handler), logging.handlers.QueueHandler(records)
    writer.start()
    atexit.register(writer.stop)
    queuing.addFilter(RateLimit())
    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=[queuing], force=True)
    logging.getLogger("edged").setLevel(logging.INFO)
