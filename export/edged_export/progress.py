"""Progress and notes, on standard error."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def note(text: str) -> None:
    tqdm.write(text, file=sys.stderr)


def progress(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    if sys.stderr.isatty():
        return iter(tqdm(items, label, total, leave=False))
    note(f"{label} ({total})")
    return iter(tqdm(items, label, total, leave=False, delay=20, mininterval=20))
