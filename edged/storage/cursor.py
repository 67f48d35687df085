"""One consumer's place in the journal."""

from typing import Protocol

from edged.storage.changes import Entry

BATCH = 200


class Entries(Protocol):
    """What a cursor needs of the journal."""

    def count_for(self, consumer: str) -> int: ...
    def mark_taken(self, entry: int, consumer: str) -> None: ...
    async def entries_for(self, consumer: str, after: int, limit: int) -> list[Entry]: ...


class Cursor:
    """New entries go ahead of a backlog, so a place is not one position: it is the entries not yet taken.

    The consumer is handed each new entry. It must `take` it, or else `put_back` so that `backlog` gives it again.
    """

    def __init__(self, name: str, journal: Entries) -> None:
        self.name, self._journal = name, journal
        self._in_hand: set[int] = set()
        self._position = 0

    def __len__(self) -> int:
        return self._journal.count_for(self.name)

    @property
    def has_backlog(self) -> bool:
        return len(self) > len(self._in_hand)

    def hand_over(self, entry: int) -> None:
        self._in_hand.add(entry)

    def take(self, entry: int) -> None:
        """Stored with the next commit: a kill before then only gives the entry again."""
        self._in_hand.discard(entry)
        self._journal.mark_taken(entry, self.name)

    def put_back(self, entry: int) -> None:
        self._in_hand.discard(entry)

    async def backlog(self) -> list[Entry]:
        """Hands over the next entries that wait, oldest first. After the last it gives none, and starts again."""
        while entries := await self._journal.entries_for(self.name, self._position, BATCH):
            self._position = entries[-1].id
            if found := [entry for entry in entries if entry.id not in self._in_hand]:
                self._in_hand.update(entry.id for entry in found)
                return found
        self._position = 0
        return []

    def rewind(self) -> None:
        self._position = 0
