"""A reference's profiles, from each way of storing it, and the errors for invalid ones."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import stbridge as sb
from stbridge.analyses.cell_types.profiles import compute_profiles
from stbridge.core.gene_matching import match_genes
from stbridge.io.anndata_adapter import to_dataset
from stbridge.io.reference_input import load_reference

SYMBOLS = [f"GENE{number:02}" for number in range(30)]
IDS = [f"ENSG{number:011}" for number in range(30)]
COUNTS = np.random.default_rng(0).poisson(3, (600, 30)).astype(np.float32)
LABELS = np.array(["T", "B", "Mono"])[np.arange(600) % 3]


def make_reference(counts=COUNTS, labels=LABELS, genes=SYMBOLS):
    obs = pd.DataFrame({"cell_type": pd.Categorical(labels)}, [f"c{i}" for i in range(600)])
    return anndata.AnnData(sparse.csr_matrix(counts), obs, pd.DataFrame(index=genes))


def get_profiles(reference, label_key="cell_type", **options):
    """The data has the reference's first 20 genes in reverse order, after one of its own."""
    query = make_reference(COUNTS[:, :21], genes=["OTHER", *SYMBOLS[19::-1]])
    reference_dataset = load_reference(reference, label_key, **options)
    return compute_profiles(to_dataset(query), reference_dataset, label_key)


def assert_expected_profiles(profiles, is_used=True):
    assert list(profiles.types) == ["B", "Mono", "T"]
    assert list(profiles.gene_indices) == list(range(20, 0, -1))
    for index, name in enumerate(profiles.types):
        counts = COUNTS[(name == LABELS) & is_used, :20].astype(float)
        assert profiles.cell_counts[index] == len(counts)
        np.testing.assert_array_equal(profiles.gene_sums[index], counts.sum(axis=0))
        np.testing.assert_allclose(
            profiles.squared_sums[index], (counts**2 / counts.sum(axis=1)[:, None]).sum(axis=0)
        )


def make_layered_reference():
    reference = make_reference(np.log1p(COUNTS))
    reference.layers.update(ambiguous=COUNTS[::-1], counts=COUNTS)
    return reference


def make_cellxgene_reference():
    reference = make_reference(genes=IDS)
    reference.var["feature_name"] = pd.Categorical(SYMBOLS)
    reference.raw = reference.copy()
    reference.X = reference.X.log1p()
    return reference


def make_reference_with_symbols_outside_raw():
    reference = make_reference(np.log1p(COUNTS), genes=IDS)
    reference.raw = make_reference(genes=IDS)
    reference.var["feature_name"] = SYMBOLS
    return reference


STORAGE_VARIANTS = {
    "plain": make_reference,
    "reversed": lambda: make_reference()[::-1, ::-1].copy(),
    "layer": make_layered_reference,
    "cellxgene": make_cellxgene_reference,
    "more genes in raw": lambda: make_cellxgene_reference()[:, :5].copy(),
    "symbols outside raw": make_reference_with_symbols_outside_raw,
}


@pytest.mark.parametrize("suffix", [None, "h5ad", "zarr"])
@pytest.mark.parametrize("variant", STORAGE_VARIANTS)
def test_profiles_are_the_sums_by_type(variant, suffix, tmp_path):
    reference = STORAGE_VARIANTS[variant]()
    if suffix:
        with anndata.settings.override(allow_write_nullable_strings=True):
            getattr(reference, f"write_{suffix}")(path := tmp_path / f"reference.{suffix}")
        reference = path
        assert load_reference(path).counts.on_disk
    assert_expected_profiles(get_profiles(reference))


def test_a_requested_layer_has_priority():
    reference = make_reference(COUNTS[::-1])
    reference.layers["decontaminated"] = COUNTS
    assert_expected_profiles(get_profiles(reference, layer="decontaminated"))


@pytest.mark.r
@pytest.mark.slow
def test_an_rds_file_needs_no_coordinates(tmp_path):
    pytest.importorskip("anndata2ri")
    from stbridge.r_runtime import session

    with pytest.warns(UserWarning, match="no coordinates"):
        spe = sb.to_spe(make_layered_reference())
    with session.use_r():
        save_sce = session.get_robjects().r(
            "function(spe, path) saveRDS(as(spe, 'SingleCellExperiment'), path)"
        )
        save_sce(spe, str(path := tmp_path / "reference.rds"))
    assert_expected_profiles(get_profiles(path))
    with pytest.raises(sb.InputError, match="is log-normalised"):
        get_profiles(path, layer="X")


def test_excluded_cells_and_types_are_counted(caplog):
    labels, counts = LABELS.astype(object), COUNTS.copy()
    labels[:6] = None, " ", "nan", "Unknown", "Rare", "Rare"
    labels[9] = " T "
    counts[6, :20] = 0
    profiles = get_profiles(make_reference(counts, labels))
    assert_expected_profiles(profiles, np.arange(600) > 6)
    assert profiles.details == {
        "n_shared_genes": 20,
        "n_reference_cells": 593,
        "n_excluded_reference_cells": 7,
        "n_excluded_types": 1,
    }
    assert "4 of 600 reference cells" in caplog.text and "3 cells: 'Rare'" in caplog.text


@pytest.mark.parametrize(
    ("reference", "options", "message"),
    [
        (make_reference(np.log1p(COUNTS)), {}, "In the reference: .* log-normalised"),
        (make_reference(COUNTS / 7), {}, "In the reference: .* fractional values"),
        (
            make_reference(1e4 * COUNTS / COUNTS.sum(axis=1, keepdims=True)),
            {"allow_fractional": True},
            "normalized to a total of 10,000",
        ),
        (make_reference(COUNTS - 3), {}, "In the reference: .* negative values"),
        (make_reference(), {"layer": "counts"}, "has no layer 'counts'"),
        (make_reference(genes=[name.title() for name in SYMBOLS]), {}, "another species"),
        (make_reference(genes=[*SYMBOLS[:9], *IDS[9:]]), {}, "share 9 genes"),
        (make_reference(), {"label_key": "type"}, "could hold cell types are: 'cell_type'"),
        (make_reference(labels=["T"] * 600), {}, "but has 1: 'T'"),
        (make_reference(labels=range(600)), {}, "from 2 to 200 cell types"),
        (make_reference(labels=["B"] + ["T"] * 599), {}, "needs 2 cell types"),
        (make_reference(labels=np.arange(600) % 25), {}, "too few to distinguish 25"),
        (COUNTS, {}, "must be an AnnData or a path"),
        ("absent.h5ad", {}, "does not exist"),
    ],
)
def test_an_invalid_reference_raises_an_error_that_names_the_cause(reference, options, message):
    with pytest.raises(sb.InputError, match=message):
        get_profiles(reference, **options)


@pytest.mark.parametrize(
    ("genes", "reference_genes"),
    [
        (IDS, [name.replace("ENSG", "ENSMUSG") for name in IDS]),
        (SYMBOLS, [name.replace("ENSG", "ENSMUSG") for name in IDS]),
        # Symbols such as C3 are the same in both species, and are enough for a match.
        (
            [*SYMBOLS, *(f"C{number}" for number in range(12))],
            [*map(str.title, SYMBOLS), *(f"C{number}" for number in range(12))],
        ),
    ],
)
def test_mouse_genes_do_not_match_human_genes(genes, reference_genes):
    with pytest.raises(sb.InputError, match=r"another species.* mouse genes.* human genes"):
        match_genes(pd.DataFrame(index=genes), pd.DataFrame(index=reference_genes))


def test_the_version_of_an_ensembl_id_is_ignored():
    var = pd.DataFrame({"gene_ids": IDS}, SYMBOLS)
    rows, reference_rows = match_genes(
        var, pd.DataFrame(index=[f"{name}.12" for name in IDS[::-1]])
    )
    assert list(rows) == list(29 - reference_rows) == list(range(30))


def test_symbols_that_r_has_rewritten_match():
    var = pd.DataFrame(index=["HLA.A", "X7SK", "Y-RNA", *SYMBOLS])
    rows, reference_rows = match_genes(var, pd.DataFrame(index=["HLA-A", "7SK", "Y_RNA", *SYMBOLS]))
    assert len(rows) == 33 and list(rows) == list(reference_rows)
