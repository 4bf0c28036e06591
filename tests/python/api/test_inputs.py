"""Storage formats, edge cases and invalid inputs, passed to every analysis and to the CLI."""

import anndata
import numpy as np
import pandas as pd
import pytest
from every_analysis import (
    ANALYSES,
    GENES,
    STRATIFIED_ANALYSES,
    get_marks,
    parametrize_analyses,
    simulate_two_domains,
)
from scipy import sparse

import stbridge as sb
from stbridge.cli import main

# `make_edge_cases` duplicates a gene name on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")


def make_transformed_adata(counts=None, coords=None, **options):
    adata = simulate_two_domains(**options)
    if counts:
        adata.X = counts(adata.X.toarray())
    if coords:
        adata.obsm["spatial"] = coords(adata.obsm["spatial"])
    return adata


def write_h5ad(adata, path):
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path)
    return path


def make_edge_cases():
    """Make empty spots, constant genes, duplicate names and positions, a gap and an outlier."""
    adata = simulate_two_domains()
    counts, coordinates = adata.X.toarray() * 0.93, adata.obsm["spatial"]
    counts[:, 20], counts[:, 37], counts[:, 38] = 0, 4, np.arange(120) == 9
    counts[:3] = 0
    coordinates[10:12], coordinates[12] = coordinates[13], 1e9
    coordinates[coordinates[:, 1] > 500, 1] += 1e5
    adata.X, adata.var["gene_symbols"] = counts, adata.var_names
    adata.var_names = [*(f"E{i}" for i in range(37)), "duplicate", "duplicate", ""]
    return adata


def make_log_normalized():
    adata = make_transformed_adata(np.log1p)
    adata.layers["raw"] = simulate_two_domains().X
    return adata


NON_PLANAR_INPUTS = {
    "three axes": lambda n_spots: make_transformed_adata(
        coords=lambda coordinates: np.c_[coordinates, coordinates[::-1, 1]], n_spots=n_spots
    ),
    "a line": lambda n_spots: make_transformed_adata(
        coords=lambda coordinates: coordinates[:, [0, 0]], n_spots=n_spots
    ),
}
LABEL_ONLY_ANALYSES = {"scores", "composition", "colocalization"}
NON_SPATIAL_ANALYSES = {"composition", "cell_clusters", "gene_set_scores", "conditions"}
# The rows of `make_edge_cases` that have no result.
EXPECTED_MISSING_ROWS = {
    **dict.fromkeys(["svgs", "markers"], ("E20", "duplicate", "duplicate")),
    **dict.fromkeys(["cell_clusters", "cell_labels", "gene_set_scores"], ("s0", "s1", "s2")),
}
# The input's factory, the expected error message, and the analyses that do not read the bad field.
INVALID_INPUTS = {
    "logged": (make_log_normalized, "log-normalised. The layer 'raw'", LABEL_ONLY_ANALYSES),
    "scaled": (
        lambda: make_transformed_adata(lambda x: x - x.mean(axis=0)),
        "negative values",
        LABEL_ONLY_ANALYSES,
    ),
    "fractional": (make_edge_cases, "set allow_fractional", LABEL_ONLY_ANALYSES),
    "infinite coordinates": (
        lambda: make_transformed_adata(
            coords=lambda coordinates: np.insert(coordinates[1:], 4, np.inf, axis=0)
        ),
        "infinite for spots 's4'",
        {"markers", *NON_SPATIAL_ANALYSES},
    ),
    "five spots": (lambda: simulate_two_domains(5), "at least 10", {"composition", "conditions"}),
    "stacked sections": (
        lambda: anndata.concat(
            [simulate_two_domains(), simulate_two_domains(seed=1)], label="slide", index_unique="-"
        ),
        "column 'slide'",
        NON_SPATIAL_ANALYSES,
    ),
}


@pytest.fixture(scope="module")
def storage_variants(tmp_path_factory):
    """One dataset in several storage formats. A spot's total count overflows 16 bits."""
    baseline = make_transformed_adata(coords=np.rint, depth=1000)
    dense, backed = baseline.copy(), baseline.copy()
    dense.X = baseline.X.toarray().astype(np.uint16)
    dense.obsm["spatial"] = pd.DataFrame(
        baseline.obsm["spatial"].astype(np.uint16), baseline.obs_names
    )
    backed.X = sparse.csc_matrix(baseline.X, dtype=np.int64)
    path = write_h5ad(backed, tmp_path_factory.mktemp("stored") / "tissue.h5ad")
    view = baseline[:, ::-1].copy()[:, ::-1]
    return baseline, [dense, anndata.read_h5ad(path, backed="r"), view]


@parametrize_analyses
def test_results_are_independent_of_storage_format(name, storage_variants):
    baseline, variants = storage_variants
    expected = ANALYSES[name](baseline)
    for variant in variants:
        pd.testing.assert_frame_equal(ANALYSES[name](variant), expected, check_index_type=False)


@parametrize_analyses
def test_edge_cases_do_not_propagate_nan(name):
    adata = make_edge_cases()
    actual = ANALYSES[name](adata, allow_fractional=True)
    missing = actual.index[~np.isfinite(actual).all(axis=1)]
    assert len(actual)
    assert tuple(sorted(missing)) == EXPECTED_MISSING_ROWS.get(name, ())
    if "domain" in actual:
        assert abs(np.corrcoef(actual["domain"], adata.obs["truth"].cat.codes)[0, 1]) > 0.7


@parametrize_analyses
@pytest.mark.parametrize("kind", NON_PLANAR_INPUTS)
def test_non_planar_coordinates_give_finite_results_or_an_input_error(name, kind):
    adata = NON_PLANAR_INPUTS[kind](200 if name in STRATIFIED_ANALYSES else 30)
    if name == "ripley":
        with pytest.raises(sb.InputError, match=r"need (a plane|an area)"):
            ANALYSES[name](adata)
    else:
        actual = ANALYSES[name](adata)
        assert len(actual) and np.isfinite(actual.to_numpy()).all()


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        pytest.param(kind, name, marks=get_marks(name))
        for kind, (_, _, unaffected_analyses) in INVALID_INPUTS.items()
        for name in ANALYSES
        if name not in unaffected_analyses
    ],
)
def test_every_analysis_raises_the_same_input_error(kind, name):
    make_adata, message, _ = INVALID_INPUTS[kind]
    adata = make_adata()
    with pytest.raises(sb.InputError, match=message):
        ANALYSES[name](adata)


@pytest.mark.parametrize("kind", INVALID_INPUTS)
def test_the_cli_reports_the_same_input_error(kind, tmp_path, capsys):
    make_adata, message, _ = INVALID_INPUTS[kind]
    adata = make_adata()
    assert (
        main(["run", str(write_h5ad(adata, tmp_path / "in.h5ad")), "-o", str(tmp_path / "out")])
        == 1
    )
    assert message.split()[-1].replace("_", "-") in capsys.readouterr().err.replace("_", "-")
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("genes", "message"),
    [
        ([], "at least one name"),
        (3, "must be names"),
        ([0, 1, 2], "must be names"),
        (np.ones(40, bool), "must be names"),
        ([GENES], "must be names"),
        (pd.DataFrame(columns=GENES), "must be names"),
        (["G0", *GENES], "No gene is named 'G0'"),
        (["duplicate", *GENES], "'duplicate' is ambiguous"),
    ],
)
@pytest.mark.parametrize(
    "name", ["patterns", "ripley", pytest.param("VISGP", marks=pytest.mark.torch), "pl.genes"]
)
def test_invalid_gene_lists_raise_the_same_error(name, genes, message):
    adata = make_edge_cases()
    function = sb.pl.genes if name == "pl.genes" else ANALYSES[name]
    with pytest.raises(sb.InputError, match=message):
        function(adata, genes, allow_fractional=True)


@pytest.mark.parametrize("name", ["prior", pytest.param("star", marks=pytest.mark.torch)])
def test_domains_are_found_from_six_abundant_genes(name):
    adata = simulate_two_domains()[:, [0, 1, 6, 7, 12, 13]].copy()
    adata.X = adata.X.toarray() + 200
    actual = ANALYSES[name](adata)["domain"]
    assert abs(np.corrcoef(actual, adata.obs["truth"].cat.codes)[0, 1]) > 0.8


@pytest.mark.torch
def test_a_coordinate_outlier_does_not_make_a_null_gene_spatial():
    adata = simulate_two_domains(300)
    adata.obsm["spatial"][0] = 1e7
    spatial_fraction, null_fraction = (
        sb.VISGP().fit(adata, genes=["g0", "g13"]).table["spatial_share"]
    )
    assert null_fraction < 0.1 < 0.3 < spatial_fraction


@pytest.mark.slow
def test_the_cli_accepts_edge_cases(tmp_path):
    adata = make_edge_cases()
    path = write_h5ad(adata, tmp_path / "in.h5ad")
    assert main(["run", str(path), "-o", str(tmp_path), "--domains=2", "--allow-fractional"]) == 0
    actual = anndata.read_h5ad(tmp_path / "result.h5ad")
    expected = ANALYSES["consensus"](adata, allow_fractional=True)
    np.testing.assert_array_equal(actual.obs[expected.columns].astype(float), expected)
    assert list(actual.var_names) == list(adata.var_names)
