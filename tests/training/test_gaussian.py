"""Gaussians for the cells of a grid."""

import numpy as np
import pytest

from edged_export.freezing.running import run_nodes
from edged_export.gaussian import CellGaussians, squares_of


@pytest.mark.parametrize("grid", [(4, 6), (3, 5), (1, 1)])
def test_each_cell_has_its_own_mean_and_the_spread_of_its_square(grid):
    rng, (rows, columns) = np.random.default_rng(0), np.indices(grid).reshape(2, -1, 1)
    means, spreads = 10 * rng.normal(size=(len(rows), 40)), 1 + rows // 2 + 2 * (columns // 2)
    good = (means + spreads * rng.normal(size=(2000, len(rows), 40))).astype(np.float32)
    gaussians = CellGaussians.fit(good, squares_of(grid, 2), shrinkage=0)

    deviations = 1 + np.arange(len(rows))
    parts = np.stack([means + spreads * deviations[:, None], means - spreads]).astype(np.float32)
    expected = np.sqrt(40) * np.stack([deviations, np.ones(len(rows))])
    frozen = run_nodes(lambda graph, ports: {"map": gaussians.freeze(graph, ports["rows"])}, {"rows": parts})["map"]
    assert frozen == pytest.approx(expected, rel=0.1)
