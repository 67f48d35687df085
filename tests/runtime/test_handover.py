"""A frame reaches the daemon whole or not at all, with shared memory and without."""

import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edged.pictures import shared
from edged.pictures.frame import Frame
from edged.sources.handover import Channel
from edged.sources.shot import CameraError, Shot

PIXELS = np.random.default_rng(0).integers(0, 255, (600, 404, 3), np.uint8)[:, :401]


@pytest.fixture(params=[shared.SIZE, 0], ids=["shared", "not shared"])
def channels(request, monkeypatch):
    monkeypatch.setattr(shared, "SIZE", request.param)
    memory = shared.SharedPixels()
    daemon, capture = (Channel(end.detach(), memory) for end in socket.socketpair())
    yield daemon, capture
    daemon.close()
    capture.close()


def test_a_frame_arrives_whole_and_the_next_leaves_it_alone(channels):
    daemon, capture = channels
    sent = [Frame(PIXELS + step, PIXELS[..., 0] * np.float32(step)) for step in range(3)]
    with ThreadPoolExecutor(1) as pool:
        for frame in sent:
            pool.submit(capture.send_shot, Shot(frame, 0), 0)
        received = [daemon.receive_frame(daemon.receive()) for _ in sent]
    assert [frame.digest() for frame in received] == [frame.digest() for frame in sent]


@pytest.mark.parametrize("shape", [(2, 2), (600, 400)])
def test_an_error_in_the_middle_of_a_frame_gives_no_frame(channels, shape):
    daemon, capture = channels
    capture.send(event="error", text="out of memory")
    with pytest.raises(CameraError, match="middle of a frame"):
        daemon.receive_frame({"arrays": [(shape, "u1")]})
