"""A frame reaches the daemon whole or not at all, with shared memory and without."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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


@given(st.lists(st.tuples(st.sampled_from([(40, 30, 3), (40, 30)]), st.booleans()), max_size=12))
def test_decoding_in_place_spoils_neither_a_kept_frame_nor_the_one_that_a_repeat_is_compared_with(shots):
    memory = shared.SharedPixels()
    daemon, capture = (Channel(end.detach(), memory) for end in socket.socketpair())
    kept, latest = {}, {}
    with ThreadPoolExecutor(1) as pool, closing(daemon), closing(capture):
        for number, (shape, is_usable) in enumerate(shots):
            memory.empty(shape, np.dtype("u1"))[:] = 255  # as another camera would
            pixels = capture.allocate(shape, np.dtype("u1"))
            pixels[:] = number
            assert all((old == value).all() for value, old in (kept | latest).items())
            sending = pool.submit(capture.send_shot, Shot(Frame(pixels) if is_usable else None, 0), 0)
            frame = daemon.receive_frame(daemon.receive())
            sending.result()
            assert np.array_equal(frame.pixels, pixels) if is_usable else frame is None
            latest = {number: pixels} if is_usable else latest
            if is_usable and number % 3 == 0:
                kept[number] = frame.pixels
            del frame


@pytest.mark.parametrize("shape", [(2, 2), (600, 400)])
def test_an_error_in_the_middle_of_a_frame_gives_no_frame(channels, shape):
    daemon, capture = channels
    capture.send(event="error", text="out of memory")
    with pytest.raises(CameraError, match="middle of a frame"):
        daemon.receive_frame({"arrays": [(shape, "u1")]})
