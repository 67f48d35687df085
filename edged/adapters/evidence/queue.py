"""What waits to be written as evidence, within limits. Where room is short, passes give way to rejects."""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from edged.model.finding import MAIN_VIEW
from edged.model.heat import Heat
from edged.pictures.frame import Frame
from edged.verdict import Verdict

# Past the first of each pair, folders wait. Past the second, pictures are dropped and records left in the journal.
BEHIND_BYTES, MAX_BYTES = 32_000_000, 256_000_000
BEHIND_RECORDS, MAX_RECORDS = 100, 5000


@dataclass(frozen=True)
class Item:
    entry: int
    verdict: dict[str, Any]
    is_reject: bool
    """The journal holds it until it has its record."""
    frames: Mapping[str, Frame] = field(default_factory=dict)
    maps: Mapping[str, Heat | None] = field(default_factory=dict)
    shadow: dict[str, object] | None = None

    @classmethod
    def of(cls, entry: int, verdict: Verdict, *, is_reject: bool) -> Self:
        maps = {view: verdict.finding.of_view(view).heat for view in (MAIN_VIEW, *verdict.finding.views)}
        return cls(entry, verdict.fields(), is_reject, verdict.frames, maps)

    @property
    def nbytes(self) -> int:
        return sum(frame.nbytes for frame in self.frames.values())

    @property
    def station(self) -> str:
        return str(self.verdict["station"])


class EvidenceQueue:
    def __init__(self, on_pictures_dropped: Callable[[str], None]) -> None:
        """`on_pictures_dropped` gets the station's name."""
        self._on_pictures_dropped = on_pictures_dropped
        self._items: deque[Item] = deque()
        self._records: Counter[str] = Counter()
        self._bytes: Counter[str] = Counter()
        """Both are by station."""

    def __len__(self) -> int:
        return len(self._items)

    @property
    def is_filling(self) -> bool:
        return self._bytes.total() > BEHIND_BYTES / 2

    def is_behind_for(self, can_wait: Callable[[str], bool]) -> bool:
        """Only the items of the stations that `can_wait` count."""
        # The stations are seldom looked at, since this is asked for every file.
        if len(self) <= BEHIND_RECORDS and self._bytes.total() <= BEHIND_BYTES:
            return False
        stations = list(filter(can_wait, self._records))
        records, size = (sum(counts[station] for station in stations) for counts in (self._records, self._bytes))
        return records > BEHIND_RECORDS or size > BEHIND_BYTES

    def add(self, item: Item) -> bool:
        """False if there is no room for it. A reject may be taken without its pictures."""
        if item.is_reject and not self._has_room_for(item):
            self._drop_passes()
        if not self._has_room_for(item):
            self._note_dropped(item)
            if not item.is_reject or len(self) >= MAX_RECORDS:
                return False
            item = replace(item, frames={})
        self._items.append(item)
        self._count(item, 1)
        return True

    def take(self) -> Item:
        self._count(item := self._items.popleft(), -1)
        return item

    def _count(self, item: Item, change: int) -> None:
        self._records[item.station] += change
        self._bytes[item.station] += change * item.nbytes

    def _has_room_for(self, item: Item) -> bool:
        """One frame always fits, however large it is."""
        queued = self._bytes.total()
        fits = queued + item.nbytes <= MAX_BYTES or not (queued and item.nbytes)
        return fits and len(self) < MAX_RECORDS

    def _drop_passes(self) -> None:
        for item in [item for item in self._items if not item.is_reject]:
            self._note_dropped(item)
            self._count(item, -1)
        self._items = deque(item for item in self._items if item.is_reject)

    def _note_dropped(self, item: Item) -> None:
        if item.frames:
            self._on_pictures_dropped(item.station)
