"""Learns to follow a fixed scene, if the good pictures show one."""

from collections.abc import Sequence

import cv2
import numpy as np

from edged.arrays import Array
from edged.model.locating.locator import SceneLocator
from edged.model.locating.placement import Placement, Pose, Window
from edged.model.locating.pyramid import Pyramid
from edged.model.locating.template import Template
from edged.model.manifest import LocatorSpec
from edged.model.pixels import grey
from edged_export.framing.alignment import (
    MAX_TURN_ERROR,
    Learnt,
    errors_on_known_moves,
    mean_template,
    pose_statistics,
    split,
)

# Shading repeats on any surface. A scene's edges must repeat too, with at least this correlation.
MIN_EDGE_LIKENESS = 0.5
MAX_SHIFT_ERROR, MAX_SHIFT_SPREAD = 0.02, 0.04


def learn_scene(frames: Sequence[Pyramid], region: Window | None = None) -> Learnt | None:
    """`region` is the piece of the area to follow and inspect: by default, all of it."""
    area = frames[0].area
    left, top, right, bottom = region or area
    centre = Pose((left + right) / 2, (top + bottom) / 2, 0)
    window = Window(left - centre.x, top - centre.y, right - centre.x, bottom - centre.y)
    fitted, held_out = split(frames)
    for turns in (True, False):
        poses = [centre] * len(fitted)
        template = mean_template(fitted, poses, window)
        poses = [template.match(frame, centre, turns=turns)[0] for frame in fitted]
        template = mean_template(fitted, poses, window)
        spec = LocatorSpec(
            part=None, turns=turns, template_window=window, window=window, **pose_statistics(poses, area)
        )
        pictures = {"template": template.picture, "edges": template.edges}
        locator = SceneLocator(spec, pictures)
        likeness = np.median([_edge_likeness(template, frame, locator.pose(frame)) for frame in held_out])
        if likeness < MIN_EDGE_LIKENESS or spec.shift_spread > MAX_SHIFT_SPREAD * max(area.shape):
            continue
        errors = errors_on_known_moves(locator.pose, held_out)
        if errors.shift < MAX_SHIFT_ERROR and (errors.turn < MAX_TURN_ERROR or not turns):
            # The window takes in the scene's own play, so that no edge of a frame goes unseen.
            changes = {"usual": centre} if region else {"window": window.grown(spec.shift_spread)}
            return Learnt(LocatorSpec.model_validate(dict(spec) | changes | {"loose": False}), pictures)
    return None


def _edge_likeness(template: Template, frame: Pyramid, pose: Pose) -> float:
    def edges(picture: Array) -> Array:
        values = picture.astype(np.float32)
        return np.asarray(values - cv2.GaussianBlur(values, (0, 0), 2)).ravel()

    ours, theirs = edges(template.picture), edges(grey(frame.cut(Placement(pose, template.window), template.size)))
    return float(ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-6))
