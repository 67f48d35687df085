"""A backbone that is narrowed for one product."""

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from edged.model.archive import graph_member, load_archive
from edged.model.session import Session
from edged_export.fusion.backbones import patch_network
from edged_export.fusion.narrowing import _most_useful, narrowed
from edged_export.fusion.networks import pretrained
from edged_export.fusion.practice_pictures import practice_pictures
from edged_export.fusion.presets import PRESETS, choose_preset
from edged_export.options import Options
from tests.rig.parts import cap


def test_it_is_smaller_and_still_tells_how_a_defect_changes_the_features():
    network, size = pretrained(PRESETS["line"].backbones[0], None), cap(0).shape[:2]
    pictures = practice_pictures([{"pixels": cap(seed)} for seed in range(8)], np.random.default_rng(0))
    graphs = [patch_network([one], size, 16).SerializeToString() for one in (narrowed(network, pictures), network)]
    assert len(graphs[0]) < 0.8 * len(graphs[1])

    def last_stage(graph, pixels):
        picture = torch.tensor(pixels[..., ::-1].copy()).permute(2, 0, 1)[None].float()
        return Session(graph)({"in": picture.numpy()})["out"][:, -112:]

    ours, theirs = (last_stage(graph, cap(100, "stain")) - last_stage(graph, cap(100)) for graph in graphs)
    assert np.square(ours - theirs).sum() < 0.3 * np.square(theirs).sum()


def test_a_default_training_narrows_its_backbone(fusion):
    graph = onnx.load_from_string(load_archive(fusion).member(graph_member("main"))).graph
    lengths = {length for constant in graph.initializer for length in constant.dims}
    assert 432 in lengths and 672 not in lengths


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_no_channel_is_kept_that_repeats_another_or_tells_nothing(seed):
    rng = np.random.default_rng(seed)
    causes, noise = rng.normal(size=(2, 500, 4))
    inputs = np.hstack([causes, 3 * causes, 10 * noise, np.ones((500, 1))])
    kept = _most_useful(inputs, causes * [1, 2, 4, 8], 4)
    assert max(kept) < 8 and {column % 4 for column in kept} == {0, 1, 2, 3}


@pytest.mark.parametrize("options", [{"backbone": "resnet18.tv_in1k"}, {"preset": "thorough"}, {"preset": "paper"}])
def test_other_backbones_stay_whole(options):
    assert choose_preset(Options()).narrow and not choose_preset(Options(**options)).narrow
