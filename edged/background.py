"""Work that may block, kept off the daemon's event loop."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Any


class BlockingWork:
    """A thread that does one call after another. Unlike an executor's, it does not hold up an exit when it is stuck."""

    def __init__(self, name: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def run[T](self, function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        result: asyncio.Future[T] = self._loop.create_future()
        self._calls.put((partial(function, *arguments), result))
        return result

    def stop(self) -> None:
        """The calls that are waiting are still made."""
        self._calls.put(None)

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        if (waiting := self._calls.get()) is None:
            return False
        call, result = waiting
        try:
            post(self._loop, _finish, result, result.set_result, call())
        except Exception as error:
            post(self._loop, _finish, result, result.set_exception, error)
        return True


def in_thread[T](function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
    """One call, on a thread of its own."""
    work = BlockingWork(getattr(function, "__name__", "call"))
    result = work.run(function, *arguments)
    work.stop()
    return result


def post(loop: asyncio.AbstractEventLoop, function: Callable[..., object], *arguments: object) -> None:
    """Has the loop make a call, from another thread. Once the daemon has stopped, nothing happens."""
    with contextlib.suppress(RuntimeError):
        loop.call_soon_threadsafe(function, *arguments)


def _finish(result: asyncio.Future[Any], settle: Callable[[Any], None], value: object) -> None:
    if not result.cancelled():
        settle(value)
