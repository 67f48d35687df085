"""What training works out about a product's place, and what the locator then finds. No network is needed."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.model.finding import Finding
from edged.model.heat import Heat
from edged.model.locating.placement import Pose, turn_between
from edged.model.locating.template import Template
from edged.pictures.frame import Frame
from edged.pictures.writing import write_picture
from edged.stations.setup_watch import WINDOW, SetupWatch
from edged_export.data.layouts import list_pictures
from edged_export.data.survey import survey
from edged_export.framing.choice import InputShape, choose_view
from edged_export.framing.moves import Move
from edged_export.fusion.selection import select
from edged_export.options import Options
from tests.rig.boards import (
    FRAME,
    MAT,
    MIDDLE,
    anywhere,
    board,
    cloth,
    in_fixture,
    in_frame,
    mat,
    photographed,
    write_all,
)

SHAPE = InputShape(side=128, step=16, square=False, grey=False, locate=True)


def view_of(folder, pictures, **options):
    write_all(folder / "good", pictures)
    return choose_view(survey(list_pictures(folder), geometry=False).parts, Options(**options), SHAPE)


def seen(view, pixels):
    return view.sample(Frame(pixels))["pixels"].astype(np.float32)


def difference(view, one, other):
    return float(np.abs(seen(view, one) - seen(view, other)).mean())


def flaw(view, pixels):
    found = view.look(Frame(pixels))[1]
    return found and found.cause


@pytest.fixture(scope="module")
def loose(tmp_path_factory):
    return view_of(tmp_path_factory.mktemp("loose"), (board(seed, anywhere(seed)) for seed in range(30)))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return view_of(tmp_path_factory.mktemp("scene"), map(in_fixture, range(20)))


def test_training_tells_a_part_a_scene_and_a_texture(tmp_path, loose, scene):
    assert loose.spec.locator.part and loose.spec.locator.loose and loose.spec.locator.turn_range == 180
    assert 128 < loose.spec.locator.window[2] - loose.spec.locator.window[0] < 165, "the pixels go on the part"
    assert scene.spec.locator.part is None, "following the part alone would hide its place in the fixture"
    assert view_of(tmp_path, map(cloth, range(20))).spec.locator is None


@pytest.mark.parametrize(
    ("part_side", "options", "side"), [(96, {}, 96), (48, {}, 128), (96, {"mm_per_pixel": 0.1}, 128)]
)
def test_a_part_gets_the_smaller_input_unless_detail_would_be_lost(tmp_path, part_side, options, side):
    write_all(tmp_path / "good", (board(seed, anywhere(seed)) for seed in range(20)))
    parts = survey(list_pictures(tmp_path), geometry=False).parts
    width, height = choose_view(parts, Options(**options), replace(SHAPE, part_side=part_side)).size
    assert (width * height) ** 0.5 == pytest.approx(side, abs=8)


@pytest.mark.parametrize("seed", range(3))
def test_ten_pictures_are_enough_to_turn_a_part_that_tumbles(real_data, seed):
    pictures = list_pictures(real_data / "data/cable_gland")
    parts = survey([one for one in pictures if one.split == "train"], geometry=False).parts
    good = select(parts, Options(shots=10, seed=seed)).good
    assert choose_view(good, Options(), SHAPE).spec.locator.turn_range == 180


@pytest.mark.parametrize(
    ("offset", "turn", "correlation"), [(30, 0, 0.9), (60, 0, 0.9), (0, 90, 0)], ids=["near", "far", "no match"]
)
def test_a_match_in_the_wrong_place_makes_no_flaw_of_a_whole_part(loose, monkeypatch, offset, turn, correlation):
    seen_turn = loose.look(Frame(board(50, MIDDLE)))[0].cut.placement.pose.turn
    upright = board(50, MIDDLE._replace(turn=MIDDLE.turn + turn_between(seen_turn, loose.spec.locator.usual[2])))
    right = loose.look(Frame(upright))[0].cut.placement.pose
    wrong = Pose(*right.in_area(offset, 0), right.turn + turn)
    monkeypatch.setattr(Template, "find", lambda *_: (wrong, correlation))
    assert flaw(loose, upright) is None
    assert flaw(loose, cv2.rectangle(upright.copy(), (8, 8), (34, 34), (255, 255, 255), cv2.FILLED)) == "foreign"


def test_a_faint_body_and_a_faint_fixture_stay_in_view(tmp_path):
    def labelled(seed):
        pixels, pose = mat(seed), anywhere(seed)
        for (x, y), colour in {(64, 36): np.add(MAT, 22), (16, 12): (255, 255, 255)}.items():
            corners = [in_frame(pose, *corner) for corner in ((-x, -y), (x, -y), (x, y), (-x, y))]
            cv2.fillPoly(pixels, [np.round(corners).astype(np.int32)], [float(level) for level in colour])
        return photographed(pixels, np.random.default_rng(seed))

    def nested(seed):
        return board(seed, on=cv2.rectangle(mat(seed), (30, 30), (290, 258), [level + 16.0 for level in MAT], 5))

    for name, picture, least_width in (("faint body", labelled, 128), ("faint fixture", nested, 260)):
        left, _, right, _ = view_of(tmp_path / name, map(picture, range(20))).spec.locator.window
        assert right - left > least_width, name


def test_two_loose_parts_are_not_taken_for_one_and_a_background(tmp_path):
    def pair(seed):
        first, second = anywhere(seed), anywhere(seed + 100)
        left = board(seed, Pose(80, first.y, 90 + first.turn / 20))
        return board(seed, Pose(240, second.y, 90 + second.turn / 20), on=left)

    locator = view_of(tmp_path, map(pair, range(20))).spec.locator
    assert locator is None or locator.part is None


@settings(max_examples=40)
@given(st.integers(100, 10_000), st.floats(0.85, 1.15), st.sampled_from([1, 1.7, 4]))
def test_the_model_sees_the_same_wherever_the_part_lies(loose, seed, gain, zoom):
    pixels = cv2.resize(cv2.convertScaleAbs(board(seed, anywhere(seed)), alpha=gain), None, fx=zoom, fy=zoom)
    assert flaw(loose, pixels) is None and difference(loose, pixels, board(seed)) < 5


def test_a_nudged_scene_looks_the_same_and_a_misplaced_part_does_not(scene):
    still = in_fixture(50)
    for seed in range(20):
        assert difference(scene, still, Move.at_random(np.random.default_rng(seed)).apply(still)) < 2.5
    assert difference(scene, still, in_fixture(50, shift=9)) > 2.5
    lost = scene.sample(Frame(Move(0.05, 0, 0, mirrored_edge=True).apply(still)))["seen"]
    assert lost[:, -1].max() < 0.5 and lost[1:-1, 1:-2].min() == 1


def test_locating_hides_nothing(loose):
    assert flaw(loose, photographed(mat(1), np.random.default_rng(0))) == "absent"
    assert flaw(loose, board(1, Pose(90, 70, 0), on=board(2, Pose(220, 215, 0)))) == "foreign"
    assert flaw(loose, board(1, Pose(35, 144, 0))) == "cut"
    for corner in ((8, 8), (311, 8), (8, 279), (311, 279), (160, 30)):
        assert flaw(loose, cv2.circle(board(1), corner, 7, (255, 255, 255), cv2.FILLED)) == "foreign"


def test_dust_beside_the_part_is_not_seen_and_a_hair_or_a_burr_is(loose):
    clean = board(1)

    def change(start, end):
        return np.abs(seen(loose, cv2.line(clean.copy(), start, end, (255, 255, 255))) - seen(loose, clean)).max()

    assert change((160, 99), (160, 99)) < 15
    assert change((150, 99), (170, 99)) > 60 and change((160, 100), (160, 108)) > 60
    assert change((160, 125), (160, 125)) > 60, "on the part, a speck is a defect"


def test_a_part_that_always_lay_still_is_not_followed_across_the_frame(tmp_path):
    view = view_of(tmp_path, (board(seed, MIDDLE._replace(x=160 + seed % 3)) for seed in range(12)))
    assert flaw(view, board(50, Pose(175, 150, 9))) is None
    specked = cv2.line(board(50), (40, 40), (43, 41), (255, 255, 255))
    assert np.abs(seen(view, specked) - seen(view, board(50))).max() > 30, "it may be a logo on a plain face"
    assert flaw(view, board(50, Pose(160, 70, 0))) == "misplaced"
    assert difference(view, board(50), board(50, MIDDLE._replace(turn=180))) > 3


def test_a_map_comes_back_in_the_frames_own_pixels(loose):
    for seed in range(100, 110):
        plain, marked = (cv2.resize(board(seed, anywhere(seed), marks=m), None, fx=2, fy=2) for m in ([], [(-50, 24)]))
        crop, _ = loose.look(Frame(marked))
        values = cv2.resize(
            cv2.blur(np.abs(seen(loose, plain) - seen(loose, marked)).sum(2), (9, 9)), None, fx=0.25, fy=0.25
        )
        heat = Heat(values, loose.box(*Frame(marked).size), values.max() / 2).placed(crop.cut.placement, loose.area)
        region = heat.regions()[0]
        middle = region["x"] + region["width"] / 2, region["y"] + region["height"] / 2
        assert middle == pytest.approx(2 * in_frame(anywhere(seed), -50, 24), abs=5)


@pytest.mark.parametrize("drawn_on", [anywhere(0), None], ids=["the first picture", "the usual place"])
def test_a_mask_follows_the_part_and_stays_on_a_time_stamp(tmp_path, drawn_on):
    def picture(seed, serial, time):
        pose = anywhere(seed) if drawn_on else anywhere(seed)._replace(turn=0)
        pixels = board(seed, pose, serial=serial)
        return cv2.putText(pixels, f"{time:05}", (4, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 2)

    usual = Pose(*np.median([anywhere(seed)[:2] for seed in range(30)], axis=0), 0)
    mask = cv2.rectangle(np.zeros(FRAME[::-1], np.uint8), (0, 0), (70, 22), 255, cv2.FILLED)
    label = [in_frame(drawn_on or usual, x, y) for x, y in ((-8, 10), (48, 10), (48, 30), (-8, 30))]
    cv2.fillPoly(mask, [np.round(label).astype(np.int32)], 255)
    pictures = (picture(seed, seed, 1234 * seed) for seed in range(30))
    view = view_of(tmp_path / "data", pictures, ignore=write_picture(tmp_path / "mask.png", mask))
    for seed in range(100, 106):
        assert flaw(view, picture(seed, 1, 88888)) is None
        assert np.abs(seen(view, picture(seed, 1, 88888)) - seen(view, picture(seed, 2, 11111))).max() < 25
    assert view.ignored.mean() < 0.2


def test_a_region_on_the_part_follows_it(tmp_path):
    def pose(seed):
        return anywhere(seed) if seed else MIDDLE

    view = view_of(tmp_path, (board(seed, pose(seed)) for seed in range(30)), roi=(104, 114, 48, 44))
    for seed in range(100, 106):
        assert difference(view, board(seed, pose(seed)), board(seed, pose(seed), without="plug")) < 8
        assert difference(view, board(seed, pose(seed)), board(seed, pose(seed), without="chip")) > 20


def test_a_lasting_change_is_told_with_how_far_and_loose_parts_raise_nothing(scene, loose):
    def after(watch, view, pictures):
        for pixels in pictures:
            crop, _ = view.look(Frame(pixels))
            watch.observe(Finding("pass", pose=crop.cut.placement.pose, brightness=crop.brightness))
        return {name: complaint.published for name, complaint in watch.complaints.items() if complaint}

    watch, still = SetupWatch(scene.spec), [in_fixture(seed) for seed in range(50, 50 + WINDOW)]
    moved = [Move(15 / FRAME[0], 0, 0, mirrored_edge=False).apply(pixels) for pixels in still]
    assert after(watch, scene, still + moved[:3]) == {}
    assert "+15 across" in after(watch, scene, moved).pop("camera_moved")
    told = after(watch, scene, [cv2.convertScaleAbs(pixels, alpha=0.9) for pixels in still])
    assert list(told) == ["light_changed"] and re.search(r" (9|10|11)% darker", told["light_changed"])
    watch = SetupWatch(loose.spec)
    assert not any(after(watch, loose, [board(seed, anywhere(seed))]) for seed in range(100, 250))


@given(st.floats(-720, 720), st.floats(-179, 179))
def test_turns_are_measured_the_short_way_round(start, turn):
    assert turn_between(start, start + turn + 360) == pytest.approx(turn, abs=1e-6)
