"""`annotate_cells` on cells whose types, platform factors and spill-over are known."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, concat, read_h5ad
from scipy import sparse
from scipy.spatial import KDTree

import stbridge
from stbridge import InputError

TYPES = np.array(["B", "T", "fibroblast", "tumor"])
GENES = [f"G{index}" for index in range(60)]
MARKERS = {name: GENES[10 * index : 10 * index + 4] for index, name in enumerate(TYPES.tolist())}


def make_profiles() -> np.ndarray:
    profiles = np.ones((len(TYPES), len(GENES)))
    for index in range(len(TYPES)):
        profiles[index, 10 * index : 10 * index + 10] = 15
    return profiles / profiles.sum(axis=1, keepdims=True)


def make_adata(rates: np.ndarray, codes: np.ndarray, column: str) -> AnnData:
    counts = sparse.csr_matrix(np.random.default_rng(1).poisson(rates), dtype=np.float32)
    obs = pd.DataFrame({column: TYPES[codes]}, [f"cell_{index}" for index in range(len(codes))])
    return AnnData(counts, obs, pd.DataFrame(index=GENES))


def make_reference(platform_sd: float = 1.0) -> AnnData:
    codes = np.repeat(np.arange(len(TYPES)), 60)
    factors = np.random.default_rng(2).lognormal(0, platform_sd, len(GENES))
    return make_adata(300 * make_profiles()[codes] * factors, codes, "cell_type")


def make_cells(depth=80, proportions=(0.1, 0.2, 0.3, 0.4), spill_over=0.0, striped=False):
    rng = np.random.default_rng(0)
    coords = rng.random((1200, 2))
    positions = coords[:, 0] if striped else rng.random(len(coords))
    codes = np.searchsorted(np.cumsum(proportions), positions)
    rates = depth * make_profiles()[codes]
    nearest = KDTree(coords).query(coords, k=[2])[1][:, 0]
    cells = make_adata((1 - spill_over) * rates + spill_over * rates[nearest], codes, "truth")
    cells.obsm["spatial"] = coords
    return cells


def annotate(cells: AnnData, *arguments, **options) -> pd.DataFrame:
    obs = stbridge.annotate_cells(cells, *arguments, copy=True, **options).obs
    return obs.assign(is_correct=obs["cell_type"].astype(object) == obs["truth"].astype(object))


@pytest.fixture(params=["reference", "markers"])
def source(request):
    return {"reference": make_reference()} if request.param == "reference" else {"markers": MARKERS}


def test_types_are_recovered_despite_spill_over(source):
    obs = annotate(make_cells(spill_over=0.25), **source)
    assert obs["is_correct"].mean() > 0.98
    assert obs["cell_type_confidence"].mean() > 0.9
    assert list(obs["cell_type"].cat.categories) == list(TYPES)


def test_types_are_recovered_despite_a_large_platform_effect():
    assert annotate(make_cells(), make_reference(platform_sd=2))["is_correct"].mean() > 0.98


def test_types_absent_from_the_tissue_get_no_cells(source):
    obs = annotate(make_cells(proportions=(0, 0, 0.1, 0.9)), **source)
    assert obs["is_correct"].mean() > 0.98


def test_fractional_counts_are_labeled():
    cells = make_cells()
    cells.X *= 0.37
    assert annotate(cells, make_reference(), allow_fractional=True)["is_correct"].mean() > 0.98


def test_a_tissue_of_one_type_is_labeled_from_a_reference():
    obs = annotate(make_cells(proportions=(0, 0, 0, 1)), make_reference())
    assert obs["is_correct"].mean() > 0.98


def test_cells_of_a_missing_type_are_unassigned_and_counted(source):
    if "markers" in source:
        source["markers"] = {name: genes for name, genes in MARKERS.items() if name != "T"}
    else:
        source["reference"] = source["reference"][source["reference"].obs["cell_type"] != "T"]
    cells = make_cells()
    stbridge.annotate_cells(cells, **source)
    is_unassigned, is_missing = cells.obs["cell_type"].isna(), cells.obs["truth"] == "T"
    assert is_unassigned[is_missing].mean() > 0.9
    assert is_unassigned[~is_missing].mean() < 0.01
    assert cells.uns["cell_type"]["n_unassigned"] == is_unassigned.sum()


def test_confidence_of_shallow_cells_is_calibrated_and_empty_cells_are_unassigned():
    cells = make_cells(depth=3, spill_over=0.3)
    is_empty = np.asarray(cells.X.sum(axis=1)).ravel() == 0
    obs = annotate(cells, make_reference())
    assert is_empty.any()
    assert obs["cell_type"].isna().tolist() == is_empty.tolist()
    assert not obs["cell_type_confidence"][is_empty].any()
    obs = obs[~is_empty]
    for _, half in obs.groupby(obs["cell_type_confidence"] > obs["cell_type_confidence"].median()):
        assert half["cell_type_confidence"].mean() == pytest.approx(
            half["is_correct"].mean(), abs=0.12
        )


def test_neighbors_improve_shallow_cells_and_coordinates_are_optional(caplog):
    cells = make_cells(depth=3, striped=True)
    spatial_accuracy = annotate(cells, make_reference())["is_correct"].mean()
    del cells.obsm["spatial"]
    assert 0.6 < annotate(cells, make_reference())["is_correct"].mean() < spatial_accuracy - 0.04
    assert "There are no coordinates" in caplog.text


def test_overlapping_sections_are_not_neighbors():
    first, second = make_cells(depth=3, striped=True), make_cells(depth=3, striped=True)
    second.obsm["spatial"] = 1 - second.obsm["spatial"]
    cells = concat([first, second], label="sample", index_unique="-")
    confidence = annotate(cells, make_reference(), sample_key="sample")["cell_type_confidence"]
    cells.obsm["spatial"][first.n_obs :] += 10
    expected = annotate(cells, make_reference(), sample_key="sample")["cell_type_confidence"]
    np.testing.assert_allclose(confidence, expected, atol=1e-6)


def test_order_and_storage_do_not_change_the_result(source, tmp_path):
    cells, rng = make_cells(depth=10), np.random.default_rng(3)
    expected = annotate(cells, **source)
    shuffled = cells[rng.permutation(cells.n_obs)][:, rng.permutation(GENES)].copy()
    shuffled.write_h5ad(tmp_path / "a.h5ad")
    backed = read_h5ad(tmp_path / "a.h5ad", backed="r")
    stbridge.annotate_cells(backed, **source)
    obs = backed.obs.loc[expected.index]
    pd.testing.assert_series_equal(obs["cell_type"], expected["cell_type"])
    np.testing.assert_allclose(
        obs["cell_type_confidence"], expected["cell_type_confidence"], atol=1e-5
    )


def test_more_types_than_sources_of_spill_over():
    rng = np.random.default_rng(0)
    profiles, codes = rng.dirichlet(np.full(len(GENES), 0.3), 20), np.arange(1600) % 20
    cells = AnnData(rng.poisson(150 * profiles[codes]), var=pd.DataFrame(index=GENES))
    cells.obs["truth"] = [f"type {code}" for code in codes]
    assert annotate(cells[:1000], cells[1000:], "truth")["is_correct"].mean() > 0.99


def test_the_table_of_find_markers_is_accepted():
    table = stbridge.find_markers(make_reference(), "cell_type")
    assert annotate(make_cells(), markers=table)["is_correct"].mean() > 0.98


def test_missing_markers_and_types_are_counted(caplog):
    cells = make_cells()
    markers = MARKERS | {"T": [*MARKERS["T"], "CD3E"], "mast": ["KIT"]}
    stbridge.annotate_cells(cells, markers=markers)
    record = cells.uns["cell_type"]
    assert (record["n_markers"], record["n_missing_markers"]) == (16, 2)
    assert (record["n_types"], record["n_excluded_types"]) == (4, 1)
    assert "'mast'" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Exactly one of reference and markers"),
        ({"markers": MARKERS, "reference": make_reference()}, "Exactly one"),
        ({"markers": {"B": MARKERS["B"]}}, "needs 2 cell types"),
        ({"markers": MARKERS | {"plasma": MARKERS["B"]}}, "'B' and 'plasma' have the same markers"),
        ({"markers": {"B": ["g0", "g1"], "T": ["g10"]}}, "another species or case"),
        ({"markers": MARKERS, "key_added": "truth"}, "would replace 'truth'"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(InputError, match=message):
        stbridge.annotate_cells(make_cells(), **options)


def test_a_real_reference_labels_the_xenium_section(real, data_dir):
    cells = real("xenium_breast_crop")
    stbridge.annotate_cells(cells, data_dir / "references" / "breast_wu.h5ad", key_added="type")
    labels = cells.obs.groupby("cell_type", observed=True)["type"]
    for published, expected in [
        ("CD8+_T_Cells", "T-cells"),
        ("Macrophages_1", "Myeloid"),
        ("Stromal", "CAFs"),
        ("Myoepi_KRT15+", "Normal Epithelial"),
    ]:
        assert (labels.get_group(published) == expected).mean() > 0.75
