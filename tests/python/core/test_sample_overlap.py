import numpy as np
import pandas as pd
import pytest

import stbridge as sb
from stbridge.core.sample_overlap import check_no_overlap, find_overlapping_column


@pytest.mark.parametrize("kind", ["spots", "cells"])
@pytest.mark.parametrize("name", ["sample", "run"])
def test_stacked_sections_are_found_whatever_the_column_is_called(kind, name):
    adata = sb.simulate(3000, 20, kind=kind, n_sections=2, depth=5)
    with pytest.raises(sb.InputError, match=f"set sample_key to '{name}'"):
        check_no_overlap(adata.obsm["spatial"], adata.obs.rename(columns={"sample": name}))


def test_stacked_sections_without_any_column():
    adata = sb.simulate(400, 20, n_sections=2, depth=5)
    with pytest.raises(sb.InputError, match="100% of the spots share their position"):
        check_no_overlap(adata.obsm["spatial"], adata.obs[[]])


@pytest.mark.parametrize("n_spots", [30, 100, 3000])
@pytest.mark.parametrize("kind", ["spots", "cells"])
def test_cell_types_are_not_sections(kind, n_spots):
    for seed in range(5):
        adata = sb.simulate(n_spots, 20, kind=kind, depth=5, random_state=seed)
        assert find_overlapping_column(adata.obsm["spatial"], adata.obs) is None


@pytest.mark.parametrize("side", [6, 12, 25, 60])
@pytest.mark.parametrize("stretch", [0.99, 1, 1.01])
@pytest.mark.parametrize("hexagonal", [False, True])
def test_rows_and_columns_of_a_lattice_are_not_sections(side, stretch, hexagonal):
    row, column = np.divmod(np.arange(side * side), side)
    if hexagonal:
        column = 2 * column + row % 2
    exact = np.c_[column / 2, row * np.sqrt(0.75)] if hexagonal else np.c_[column, row]
    obs = pd.DataFrame({"array_row": row, "array_col": column, "parity": (row + column) % 2})
    for angle in (0, 0.01, 0.5):
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        pixels = np.rint(137.3 * exact * [1, stretch] @ turn)
        assert find_overlapping_column(pixels, obs) is None


def test_sections_side_by_side_do_not_overlap():
    adata = sb.simulate(900, 20, n_sections=3, depth=5)
    coords = adata.obsm["spatial"]
    coords[:, 0] += (np.ptp(coords[:, 0]) + 50) * adata.obs["sample"].cat.codes.to_numpy()
    assert find_overlapping_column(coords, adata.obs) is None


@pytest.mark.parametrize(
    ("name", "column"),
    [("starmap_mpfc", "sample"), ("osmfish", None), ("her2st_A1", None), ("st_mob_rep11", None)],
)
def test_real_sections(real, name, column):
    adata = real(name)
    assert find_overlapping_column(np.asarray(adata.obsm["spatial"], float), adata.obs) == column


def test_a_donors_sections_are_not_merged():
    adata = sb.simulate(800, 30, n_sections=4)
    adata.obs["donor"] = np.where(adata.obs["sample"].cat.codes < 2, "a", "b")
    with pytest.raises(sb.InputError, match="set sample_key to 'sample'"):
        sb.find_domains(adata, 3, sample_key="donor")
    adata.obsm["spatial"][:, 0] += 1e5 * adata.obs["sample"].cat.codes.to_numpy(float)
    assert sb.find_domains(adata, 3, sample_key="donor", copy=True).obs["domain"].notna().all()


def test_adjacent_fields_of_view_of_two_rows_do_not_overlap():
    coords = np.column_stack(np.divmod(np.arange(60), 10)).astype(float)
    obs = pd.DataFrame({"fov": np.arange(60) // 20})
    assert find_overlapping_column(coords, obs) is None
    assert find_overlapping_column(coords % [2, 10], obs) == "fov"
