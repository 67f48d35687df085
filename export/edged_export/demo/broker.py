"""An embedded MQTT broker on loopback."""

import asyncio
import contextlib
import logging
import socket
import threading
from collections.abc import Iterator

from amqtt.broker import Broker

LOOPBACK = "127.0.0.1"


def free_port(preferred: int = 0) -> int:
    try:
        listener = socket.create_server((LOOPBACK, preferred))
    except OSError:
        listener = socket.create_server((LOOPBACK, 0))
    with listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def embedded_broker(port: int) -> Iterator[None]:
    for name in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)

    async def start() -> Broker:
        broker = Broker(
            {
                "listeners": {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}},
                "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
            }
        )
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    broker = loop.run_until_complete(start())
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    try:
        yield
    finally:
        with contextlib.suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(2)
