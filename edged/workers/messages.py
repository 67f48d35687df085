"""What the daemon and a worker say to each other, over a socket that only they hold."""

import pickle
import struct
from typing import NamedTuple

from edged.arrays import Array
from edged.model.finding import Finding
from edged.pictures.frame import Frame
from edged.pictures.shared import Place, SharedPixels

LENGTH = struct.Struct("<Q")

PackedFrame = list[Place | Array]
"""The pixels, and any depth."""


class ModelOrder(NamedTuple):
    """The first message to a worker, which the model file's bytes follow.

    It answers with its quickest probe's seconds, or with why the model is refused.
    """

    file_size: int
    colour_only: bool
    threads: int
    is_shadow: bool = False


class Result(NamedTuple):
    """The answer to each frame that follows."""

    finding: Finding
    began: float
    seconds: float


def encode(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data


def pack(frame: Frame, shared: SharedPixels) -> PackedFrame:
    return [shared.place_of(array) or array for array in frame.arrays]


def unpack(packed: PackedFrame, shared: SharedPixels) -> Frame:
    return Frame(*(shared.at(one) if isinstance(one, Place) else one for one in packed))
