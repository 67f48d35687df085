"""The capture process. A read that blocks cannot be interrupted, but this whole process can be killed."""

import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from edged.arrays import Array
from edged.children import die_with_daemon
from edged.errors import BadInput
from edged.pictures.frame import require_within_limit
from edged.pictures.shared import SharedPixels
from edged.sources.handover import Channel
from edged.sources.readers import aravis, gstreamer, mjpeg, recording, v4l2
from edged.sources.rush import RushWatch
from edged.sources.shot import REPEATED, Allocator, FrameCount, Shot, bad_frame


def main() -> None:
    channel = Channel(int(sys.argv[1]), SharedPixels(int(sys.argv[2])))
    die_with_daemon(channel.connection.fileno())
    try:
        _capture(channel, channel.receive())
        channel.send(event="end")
    except Exception as error:
        channel.send(event="error", text=str(error) or repr(error), permanent=isinstance(error, BadInput))
    signal.pause()


def _capture(channel: Channel, order: dict[str, Any]) -> None:
    previous: Array | None = None
    count, rush = FrameCount(), RushWatch()
    for shot in _open(order, channel.allocate):
        if shot is None:
            channel.send(event="silent")
            continue
        if isinstance(shot, str):
            channel.send(event="advice", text=shot)
            continue
        lost = count.lost_before(shot.number)
        is_in_rush = order["triggered"] and rush.may_be_old(shot.captured)
        if shot.frame is None:
            channel.send_shot(shot, lost)
            continue
        pixels, is_first = shot.frame.pixels, previous is None
        require_within_limit(pixels.shape[0] * pixels.shape[1])
        is_repeat = order["refuse_repeats"] and (order["was_frozen"] if is_first else _same(pixels, previous))
        if is_repeat:
            shot = Shot(None, shot.captured, REPEATED)
        elif is_in_rush:
            shot = bad_frame(shot.captured, "frames come in a rush after a pause")
        # Only the second frame shows that the first was not left over from a freeze.
        is_skipped = is_first and order["refuse_repeats"] and not order["every_frame_is_a_part"]
        if not is_skipped:
            channel.send_shot(shot, lost)
        # This comes last, because freeing a large frame takes milliseconds.
        # The next frame may overwrite pixels that were not handed over, so those are copied.
        previous = pixels if shot.frame else pixels.copy()


def _open(order: dict[str, Any], allocate: Allocator) -> Iterator[Shot | str | None]:
    address = order["address"]
    match order["kind"]:
        case "device":
            return v4l2.read_device(address, allocate)
        case "gstreamer":
            return gstreamer.read_pipeline(address, allocate)
        case "aravis":
            return aravis.read_camera(address, allocate)
        case "stream":
            return mjpeg.read_address(address)
        case _:
            return recording.read_recording(Path(address), order["fps"], paced=order["paced"], loop=order["loop"])


def _same(pixels: Array, other: Array | None) -> bool:
    """A real sensor's noise never repeats, and one row usually shows that."""
    if other is None or pixels.shape != other.shape:
        return False
    return np.array_equal(pixels[len(pixels) // 2], other[len(pixels) // 2]) and np.array_equal(pixels, other)


if __name__ == "__main__":
    main()
