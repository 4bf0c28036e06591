"""A rerun never replaces an edited table in obsm."""

import anndata
import pytest

import stbridge as sb

KEY = "gene_set_scores"


def score_sets(adata):
    genes = list(adata.var_names)
    sb.score_gene_sets(adata, {"a": genes[:10], "b": genes[10:20]})
    return adata


@pytest.mark.parametrize(
    "edit",
    [
        lambda table: table.assign(c=1.0),
        lambda table: table.rename(columns={"a": "c"}),
        lambda table: table.assign(a=table["a"] + table["b"]),
        lambda table: table.to_numpy(),
    ],
)
def test_a_rerun_keeps_an_edited_table(edit):
    adata = score_sets(sb.simulate(200, 60, 3))
    adata.obsm[KEY] = edit(adata.obsm[KEY])
    with pytest.raises(sb.InputError, match="columns or values were edited"):
        score_sets(adata)


def test_subsetting_reordering_and_saving_are_not_edits(tmp_path):
    score_sets(sb.simulate(200, 60, 3))[::-2].copy().write_h5ad(tmp_path / "a.h5ad")
    assert score_sets(anndata.read_h5ad(tmp_path / "a.h5ad")).obsm[KEY].shape == (100, 2)
