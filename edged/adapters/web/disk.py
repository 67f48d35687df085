"""Keeps a slow disk from taking every one of the server's threads, and with them /metrics and the word of trouble."""

import functools
import threading
from collections.abc import Callable

from flask import abort

MAX_DISK_REQUESTS = 12
_places = threading.Semaphore(MAX_DISK_REQUESTS)


def take_place() -> Callable[[], None]:
    """Refuses the request if too many are waiting for the disk. Call the result when it has finished."""
    if not _places.acquire(blocking=False):
        abort(503, "The line PC's disk is busy")
    return _places.release


def uses_disk[**Arguments, Answer](route: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    @functools.wraps(route)
    def limited(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Answer:
        give_back = take_place()
        try:
            return route(*arguments, **keywords)
        finally:
            give_back()

    return limited
