"""The worker process: it loads one model, and then judges one frame after another."""

import gc
import os
import pickle
import socket
import sys
import time
from typing import Any, BinaryIO

from edged.children import die_with_daemon
from edged.codes import Code, Refusal
from edged.errors import BadInput
from edged.memory import release_freed_memory
from edged.model.archive import parse_archive
from edged.model.finding import Finding
from edged.model.inspector import Inspector
from edged.pictures.frame import Frame
from edged.pictures.shared import SharedPixels
from edged.workers.messages import LENGTH, ModelOrder, Result, encode, unpack


def main() -> None:
    connection, shared = socket.socket(fileno=int(sys.argv[1])), SharedPixels(int(sys.argv[2]))
    die_with_daemon(connection.fileno())
    stream = connection.makefile("rb")

    def receive() -> Any:
        (length,) = LENGTH.unpack(stream.read(LENGTH.size))
        return pickle.loads(stream.read(length))

    try:
        inspector = _load(order := receive(), stream)
    except BadInput as error:
        connection.sendall(encode(str(error)))
        return
    release_freed_memory()
    gc.freeze()  # a full collection would otherwise walk every imported module, between two parts
    connection.sendall(encode(inspector.frame_ms / 1000))
    if order.is_shadow:
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))  # any other work takes the core from it at once
    while True:
        frame, began = unpack(receive(), shared), time.monotonic()
        finding = _inspect(inspector, frame)
        connection.sendall(encode(Result(finding, began, time.monotonic() - began)))


def _load(order: ModelOrder, stream: BinaryIO) -> Inspector:
    return Inspector(parse_archive(stream.read(order.file_size)), colour_only=order.colour_only, threads=order.threads)


def _inspect(inspector: Inspector, frame: Frame) -> Finding:
    try:
        return inspector.inspect(frame)
    except Exception as error:  # whatever it was, the next part may be fine
        return Finding.refused(Refusal(Code.MODEL_ERROR, f"model error: {error!r:.200}"))


if __name__ == "__main__":
    main()
