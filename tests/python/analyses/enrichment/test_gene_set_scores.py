import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad
from scipy import sparse

import stbridge
from stbridge.core.validation import InputError

GENES = [f"G{index}" for index in range(40)]


def simulate_counts(depth):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(depth, np.arange(1, 41) / 820)
    return AnnData(counts, var=pd.DataFrame(index=GENES))


def test_score_is_the_mean_zscore_of_fractions():
    adata = simulate_counts(np.arange(100, 700))
    stbridge.score_gene_sets(adata, {"first": GENES[:5], "second": GENES[3:20]})
    depth = adata.X.sum(axis=1)
    centered = adata.X / depth[:, None] - adata.X.sum(axis=0) / depth.sum()
    zscores = centered / np.sqrt(np.average(centered**2, axis=0, weights=depth))
    expected = np.column_stack([zscores[:, :5].mean(axis=1), zscores[:, 3:20].mean(axis=1)])
    np.testing.assert_allclose(adata.obsm["gene_set_scores"], expected, atol=1e-5)


def test_mean_score_is_equal_at_low_and_high_depth():
    adata = simulate_counts(np.repeat([20, 2000], 5000))
    stbridge.score_gene_sets(adata, {"rare": GENES[:5], "common": GENES[-5:]})
    shallow, deep = np.split(adata.obsm["gene_set_scores"].to_numpy(), 2)
    standard_error = shallow.std(axis=0) / np.sqrt(len(shallow))
    assert (np.abs(shallow.mean(axis=0) - deep.mean(axis=0)) < 3 * standard_error).all()


def test_exclusions_are_counted(tmp_path, caplog):
    adata = simulate_counts(np.r_[0, np.full(50, 500)])
    adata.X[:, 0] = 0
    (tmp_path / "sets.gmt").write_text("kept\t\tG0\tG5\tG6\tX\nsmall\t\tG7\tY\n")
    stbridge.score_gene_sets(adata, tmp_path / "sets.gmt", min_size=2)
    assert list(np.flatnonzero(adata.obsm["gene_set_scores"]["kept"].isna())) == [0]
    record = adata.uns["gene_set_scores"]
    names = ["n_sets", "n_small_sets", "n_missing_genes", "n_constant_genes", "n_empty_spots"]
    assert [record[name] for name in names] == [1, 1, 2, 1, 1]
    assert list(record["set_sizes"]) == [2]
    assert "not scored: 'small'" in caplog.text


def test_set_names_with_a_slash_can_be_saved(tmp_path):
    adata = simulate_counts(np.full(20, 500))
    stbridge.score_gene_sets(adata, {"PI3K/AKT": GENES[-2:]})
    adata.write_h5ad(tmp_path / "scores.h5ad")
    assert list(read_h5ad(tmp_path / "scores.h5ad").obsm["gene_set_scores"]) == ["PI3K_AKT"]


@pytest.mark.parametrize(
    ("n_spots", "n_sets", "message"),
    [(20, 4001, "limit of 4,000"), (300_000, 1000, "dense result")],
)
def test_too_many_sets_are_rejected(n_spots, n_sets, message):
    adata = AnnData(sparse.eye_array(n_spots, 40, format="csr"), var=pd.DataFrame(index=GENES))
    with pytest.raises(InputError, match=message):
        stbridge.score_gene_sets(adata, {str(index): GENES[:2] for index in range(n_sets)})


@pytest.mark.parametrize(
    ("genes", "message"), [(["g1", "g2", "g3"], "another species or case"), (["G9"], "min_size=2")]
)
def test_unusable_sets_are_rejected(genes, message):
    with pytest.raises(InputError, match=message):
        stbridge.score_gene_sets(simulate_counts(np.full(20, 500)), {"set": genes}, min_size=2)


def test_layer_markers_score_highest_in_their_layers(real):
    adata = real("dlpfc_151673")
    sets = {"L2": ["HPCAL1", "C1QL2", "CUX2"], "L5": ["PCP4", "TMSB10"], "WM": ["MBP", "PLP1"]}
    stbridge.score_gene_sets(adata, sets)
    means = adata.obsm["gene_set_scores"].groupby(adata.obs["annotation"]).mean()
    assert list(means.idxmax()) == list(sets)
