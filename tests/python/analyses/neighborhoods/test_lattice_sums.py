"""Disc sums against explicit distances."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from stbridge.analyses.neighborhoods import lattice_sums


@pytest.mark.parametrize(("axis_count", "width"), [(1, 200), (2, 20), (2, 300), (3, 8), (3, 40)])
def test_disc_sums_match_explicit_distances(axis_count, width, monkeypatch):
    monkeypatch.setattr(lattice_sums, "_CHUNK_ENTRIES", 500)
    rng = np.random.default_rng(0)
    lattice = rng.integers(-width, width, (600, axis_count)).astype(float)
    lattice[:2] = [[1e12], [-1e12]]
    values = rng.random((600, 3))
    expected = (cdist(lattice, lattice) <= 4.4) @ values
    np.testing.assert_allclose(lattice_sums.sum_discs(lattice, values, 4.4), expected, atol=1e-10)
