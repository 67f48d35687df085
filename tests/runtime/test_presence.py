import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.codes import Code
from edged.pictures.frame import Frame
from edged.sources.presence import Presence
from edged.sources.shot import REPEATED, Shot, bad_frame
from tests.rig.parts import SIDE, cap

WIDTH, HEIGHT, RADIUS = 200, 160, 40


def draw(belt, shape, x):
    if shape == "round":
        cv2.circle(belt, (x, HEIGHT // 2), RADIUS, 180, -1)
    elif shape == "box":
        cv2.rectangle(belt, (x - RADIUS, 50), (x + RADIUS, 110), 180, -1)
    else:
        cv2.line(belt, (x - 24, HEIGHT // 2), (x + 24, HEIGHT // 2), 180, 7)
        for end in (x - 24, x + 24):
            cv2.circle(belt, (end, HEIGHT // 2), 16, 180, -1)
    cv2.circle(belt, (x, HEIGHT // 2), 1 if shape == "dumbbell" else 10, 130, -1)
    return belt


def shots_of_row(shape, gaps, *, told):
    """Each shot's time is where the frame's centre was on the belt. Also gives the parts' places."""
    places = (WIDTH + 140 + np.cumsum([0, *(2 * RADIUS + gap for gap in gaps)])).tolist()
    belt, rng = np.full((HEIGHT, places[-1] + WIDTH + 100), 50, np.uint8), np.random.default_rng(0)
    for x in places:
        draw(belt, shape, x)
    presence, shots = Presence(20, 0.01), []
    if told:
        presence.shapes.expect(draw(np.zeros((HEIGHT, WIDTH), np.uint8), shape, WIDTH // 2))
    for x in range(0, belt.shape[1] - WIDTH, 10):
        pixels = (belt[:, x : x + WIDTH] + rng.normal(0, 2, (HEIGHT, WIDTH))).astype(np.uint8)
        shots += presence.observe(Shot(Frame(pixels), x + WIDTH / 2))
    return shots, places


@pytest.mark.parametrize(
    ("shape", "gaps", "told"),
    [("round", [0] * 9, False), ("round", [3] * 3, True), ("round", [6] * 3, True), ("dumbbell", [250, 40], True)],
)
def test_parts_that_can_be_told_apart_get_a_frame_each(shape, gaps, told):
    shots, places = shots_of_row(shape, gaps, told=told)
    assert [shot.frame and shot.captured for shot in shots] == pytest.approx(places, abs=10)


@pytest.mark.parametrize(("shape", "gaps"), [("box", [0] * 9), ("box", [0]), ("dumbbell", [3] * 3)])
def test_parts_that_cannot_be_told_apart_are_each_refused(shape, gaps):
    shots, places = shots_of_row(shape, gaps, told=True)
    assert [shot.problem and shot.problem.code for shot in shots] == [Code.PARTS_TOUCH] * len(places)


def belt_frames(starts, speed, length, pause_at=None):
    rng = np.random.default_rng(0)
    belt = np.full((100, length + 160), 50.0)
    for start in starts:
        belt[30:70, start : start + 40] = 180
    for x in range(0, length, speed):
        for _ in range(30 if pause_at is not None and 0 <= x - pause_at < speed else 1):
            yield x, (belt[:, x : x + 160] * (1 + x / length / 5) + rng.normal(0, 3, (100, 160))).astype(np.uint8)


@settings(max_examples=40)
@given(st.lists(st.integers(60, 300), max_size=4), st.integers(3, 24), st.none() | st.integers(0, 600), st.booleans())
def test_presence_gives_each_part_once_near_the_centre(gaps, speed, pause_at, sideways):
    starts = (130 + np.cumsum(gaps)).astype(int).tolist()
    presence = Presence(20, 0.01)
    frames = belt_frames(starts, speed, max(starts, default=0) + 100, pause_at)
    found = [
        best.captured
        for x, pixels in frames
        for best in presence.observe(Shot(Frame(pixels.T.copy() if sideways else pixels), x))
    ]
    assert found == pytest.approx([start - 60 for start in starts], abs=speed / 2 + 3 if pause_at is None else 62)


def with_lost_frames(starts, speed, first, count):
    presence, found = Presence(20, 0.01), []
    for number, (x, pixels) in enumerate(belt_frames(starts, speed, max(1100, (first + count + 5) * speed))):
        found += presence.observe(
            bad_frame(x, "damaged") if first <= number < first + count else Shot(Frame(pixels), x)
        )
    return found


@settings(max_examples=60)
@given(st.integers(10, 30), st.integers(330, 640), st.integers(1, 24))
def test_lost_frames_hide_no_part_and_have_none_judged_twice(speed, lost_from, count):
    found = with_lost_frames([200, 560], speed, lost_from // speed, count)
    second = [shot for shot in found if shot.captured > 300]
    judged = [shot for shot in second if shot.frame]
    assert 1 <= len(second) <= 2 and len(judged) <= 1
    if count * speed < 50:  # the part is whole in view for 120 pixels of the belt
        assert len(judged) == len(second) == 1


@pytest.mark.parametrize(("count", "verdicts"), [(1, 0), (8, 0), (25, 1)])
def test_an_empty_belt_gets_a_verdict_only_for_a_loss_that_could_hide_a_part(count, verdicts):
    _, *others = with_lost_frames([200], 10, 50, count)
    assert [shot.problem.code for shot in others] == [Code.BAD_FRAME] * verdicts


def verdicts_at(places, lost, starts, problem=None):
    """The belt is at `places` in turn, and the frames with the numbers `lost` are lost."""
    belt, presence, found = dict(belt_frames(starts, 1, max(places) + 1)), Presence(20, 0.01), []
    for number, x in enumerate(places):
        found += presence.observe(Shot(None, x, problem) if number in lost else Shot(Frame(belt[x]), x))
    return [shot.captured if shot.frame else None for shot in found]


def test_the_next_part_is_not_taken_for_one_that_left_during_lost_frames():
    found = verdicts_at(range(0, 760, 8), range(53, 69), starts=[200, 496, 624])
    assert found == pytest.approx([140, 416, 564], abs=8)


def test_a_belt_that_stops_during_lost_frames_has_no_part_judged_twice():
    places = [*range(0, 449, 8), *[448] * 12, *range(456, 600, 8)]
    assert verdicts_at(places, range(57, 61), starts=[200, 496]) == pytest.approx([140, 436], abs=8)


def test_lost_frames_that_cover_a_step_of_an_indexing_belt_get_a_verdict():
    places = [*range(0, 140, 20), *[140] * 40, *range(160, 340, 20), *[340] * 40, *range(360, 540, 20), *[540] * 10]
    assert verdicts_at(places, range(95, 106), starts=[200, 400, 600]) == [140, 340, None]


def test_a_stream_that_repeats_an_empty_belt_gets_no_verdict():
    assert verdicts_at(range(0, 800, 10), range(40, 75), starts=[200], problem=REPEATED) == [140]


def test_presence_recovers_from_a_part_in_view_at_the_start():
    presence = Presence(20, 0.01)
    found = [
        best.captured
        for x, pixels in belt_frames([60, 400, 600], 8, 700)
        for best in presence.observe(Shot(Frame(pixels), x))
    ]
    assert found[-2:] == pytest.approx([340, 540], abs=7) and len(found) <= 3


def test_a_part_that_is_never_whole_is_not_inspected():
    presence, found = Presence(20, 0.01), []
    for x, pixels in belt_frames([200], 8, 300):
        found += presence.observe(Shot(Frame(np.vstack([pixels[50:], pixels[:25], pixels[:25]])), x))
    assert [shot.problem.reason for shot in found] == ["frame never showed the whole part"]


@pytest.mark.parametrize("place", range(30, 100, 10))
def test_a_part_in_view_at_the_start_gets_one_frame_at_most(place):
    presence = Presence(20, 0.01)
    belt = np.hstack([cap(1, "stain"), np.full((SIDE, 2 * SIDE, 3), 48, np.uint8)])
    belt = np.hstack([belt[:, -60:], belt])
    frames = (Frame(belt[:, x : x + SIDE]) for x in range(place, 2 * SIDE, 12))
    assert sum(len(presence.observe(Shot(frame, 0))) for frame in frames) <= 1


@pytest.mark.parametrize(("first", "count"), [(first, count) for first in range(16, 40, 3) for count in (2, 12)])
def test_frames_that_change_their_shape_for_a_moment_give_no_part_a_second_frame(first, count):
    gap = np.full((SIDE, SIDE + 48, 3), 48, np.uint8)
    belt, presence, found = np.hstack([gap, cap(1), gap, cap(2), gap]), Presence(20, 0.01), []
    for number, x in enumerate(range(0, belt.shape[1] - SIDE, 12)):
        width = 2 * SIDE if first <= number < first + count else SIDE
        found += presence.observe(Shot(Frame(cv2.resize(belt[:, x : x + SIDE], (width, SIDE))), x))
    assert [shot.captured for shot in found] == pytest.approx([SIDE + 48, 3 * SIDE + 96], abs=24)
