"""A camera as the daemon sees it: a capture process that is watched, killed and started again."""

import contextlib
import logging
import math
import socket
import struct
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

from edged.children import kill_child, start_child
from edged.codes import Code, Refusal
from edged.config.schema import CameraConfig
from edged.config.source import Source
from edged.errors import BadInput
from edged.pictures.frame import Frame
from edged.pictures.shared import SharedPixels
from edged.sources.handover import Channel
from edged.sources.shot import CameraError, Frozen, Shot, bad_frame

OPEN_TIMEOUT_S = 10
BACK_OFF_S = (0.25, 5.0)
POLL_S = 0.05
log = logging.getLogger(__name__)


def connect(
    source: Source,
    config: CameraConfig,
    stop: threading.Event,
    *,
    was_frozen: bool = False,
    shared: SharedPixels | None = None,
    on_advice: Callable[[str], None] = log.warning,
) -> Generator[Shot | None]:
    """One connection's shots, and None whenever a camera that may be silent proves to be well.

    Ends with the recording or on `stop`. Raises CameraError, or BadInput where a retry cannot help.
    """
    ours, theirs = socket.socketpair()
    # A process that hangs in the middle of a frame must not hang this thread.
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", math.ceil(config.stall_s), 0))
    shared = shared or SharedPixels()
    with theirs, contextlib.closing(Channel(ours.detach(), shared)) as channel:
        process = start_child("edged.sources.capture", theirs.fileno(), shared.descriptor)
        theirs.close()
        try:
            channel.send(
                kind=source.kind,
                address=source.address,
                fps=config.fps,
                paced=source.is_live or config.is_paced,
                loop=config.loop,
                refuse_repeats=source.is_live and not config.allow_repeats,
                was_frozen=was_frozen,
                every_frame_is_a_part=config.trigger == "camera",
                triggered=source.is_live and config.trigger in ("mqtt", "modbus"),
            )
            yield from _receive(channel, source, config, stop, on_advice)
        except BlockingIOError:
            raise CameraError("its capture process hangs") from None
        except EOFError, OSError:
            raise CameraError("its capture process died") from None
        finally:
            kill_child(process)


def _receive(
    channel: Channel,
    source: Source,
    config: CameraConfig,
    stop: threading.Event,
    on_advice: Callable[[str], None],
) -> Iterator[Shot | None]:
    may_be_silent = config.trigger == "camera"
    # When a usable frame last came, and what has been wrong with the frames since.
    last_usable = time.monotonic() + OPEN_TIMEOUT_S
    fault: Refusal | None = None
    opened = False
    while not stop.is_set():
        message = channel.receive() if channel.connection.poll(POLL_S) else {"event": "nothing"}
        match message["event"]:
            case "end":
                return
            case "advice":
                on_advice(message["text"])
            case "error":
                text = source.redact(message["text"])
                if message["permanent"]:
                    raise BadInput(text)
                raise CameraError(text)
            case "silent" if may_be_silent or not source.is_live:
                opened, last_usable = True, time.monotonic()
                yield None
            case "shot":
                shot = _shot(channel.receive_frame(message), message, source, config)
                yield from [bad_frame(shot.captured, "frame lost by the camera")] * int(message["lost"])
                yield shot
                was_well = fault is None
                fault = shot.problem if source.is_live else None
                if fault is None or (was_well and may_be_silent):
                    opened, last_usable = True, time.monotonic()
            case "nothing" if may_be_silent and opened:
                continue
        if time.monotonic() - last_usable > config.stall_s:
            if fault:
                raise Frozen(f"frozen: {fault.reason}")
            raise CameraError(f"no frame for {config.stall_s:g} s" if opened else "no frame came after opening")


def _shot(frame: Frame | None, message: dict[str, Any], source: Source, config: CameraConfig) -> Shot:
    captured = message["captured"] - config.camera_latency_ms / 1000
    if source.is_live and time.monotonic() - message["captured"] > config.stall_s:
        return bad_frame(captured, f"frames are over {config.stall_s:g} s old")
    problem = message["problem"]
    return Shot(frame, captured, problem and Refusal(Code(problem[0]), problem[1]))


class Camera:
    """Keeps one source connected, on a thread of its own."""

    def __init__(
        self,
        source: Source,
        config: CameraConfig,
        on_shot: Callable[[Shot], None],
        on_status: Callable[[str | None], None],
        shared: SharedPixels | None = None,
    ) -> None:
        """`on_status` gets None when the camera comes up, and the reason when it goes down."""
        self._shared = shared
        self._source, self._config, self._on_shot, self._on_status = source, config, on_shot, on_status
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="camera", daemon=True)
        self.tried = threading.Event()
        """Set once the first attempt has shown how it goes."""
        self.permanent_problem: str | None = None
        self.finished = False

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(2)

    def is_working(self) -> bool:
        return self.finished or self._thread.is_alive() or self._thread.ident is None or self._stop.is_set()

    def _run(self) -> None:
        pause, frozen = BACK_OFF_S[0], False
        while not self._stop.is_set():
            up = False
            try:
                for shot in connect(self._source, self._config, self._stop, was_frozen=frozen, shared=self._shared):
                    if not up and (shot is None or shot.frame is not None):
                        up, since = True, time.monotonic()
                        self.permanent_problem = None
                        self._on_status(None)
                        self.tried.set()
                    if shot is not None:
                        self._on_shot(shot)
                self.finished = True
                if not self._stop.is_set():
                    self._on_status("the recording has ended")
            except (CameraError, BadInput, OSError) as error:
                self.permanent_problem = str(error) if isinstance(error, BadInput) else None
                frozen = isinstance(error, Frozen)
                self._on_status(str(error))
            self.tried.set()
            if self.finished:
                return
            if up and time.monotonic() - since > 2 * self._config.stall_s:
                pause = BACK_OFF_S[0]
            self._stop.wait(pause)
            pause = min(2 * pause, BACK_OFF_S[1])
