"""Progress and notes, on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator

from tqdm import tqdm

LOG_EVERY_S = 20


def note(text: str) -> None:
    tqdm.write(text, file=sys.stderr)


def progress[T](items: Iterable[T], label: str, total: int) -> Iterator[T]:
    if sys.stderr.isatty():
        yield from tqdm(items, label, total, leave=False)
        return
    note(f"{label} ({total})")
    noted = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - noted > LOG_EVERY_S:
            note(f"{label}: {done} of {total}")
            noted = time.monotonic()
