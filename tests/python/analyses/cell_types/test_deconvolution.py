import logging

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import stbridge

TYPES = ["a", "b", "c", "d"]
CELL_SIZES = np.array([100, 400, 200, 200])


def simulate_pair(
    proportions=(0.25, 0.25, 0.25, 0.25), platform_sd=1.0, depth_factor=1.0, n_genes=200
):
    """Return 400 spots of 8 cells each, a balanced reference, and the true fractions."""
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 1.5, (len(TYPES), n_genes))
    rates *= (CELL_SIZES / rates.sum(axis=1))[:, None]
    var = pd.DataFrame(index=[f"gene{index}" for index in range(n_genes)])
    codes = np.repeat(np.arange(len(TYPES)), 100)
    reference = AnnData(sparse.csr_matrix(rng.poisson(rates[codes])), var=var)
    reference.obs["cell_type"] = np.array(TYPES)[codes]
    cells = rng.multinomial(8, rng.dirichlet(2 * np.array(proportions) + 1e-3, 400))
    counts = rng.poisson(depth_factor * cells @ rates * rng.lognormal(0, platform_sd, n_genes))
    coords = np.column_stack(np.divmod(np.arange(400.0), 20))
    return (
        AnnData(sparse.csr_matrix(counts), var=var, obsm={"spatial": coords}),
        reference,
        cells / 8,
    )


def get_fractions(adata, reference, **options):
    stbridge.deconvolve_spots(adata, reference, **options)
    return adata.obsm["cell_fractions"]


def compute_rmse(fractions, expected):
    return np.sqrt(np.mean((fractions.to_numpy() - expected) ** 2))


@pytest.mark.parametrize("n_genes", [200, 1500])
def test_recovers_fractions_despite_platform_factors(n_genes):
    adata, reference, expected = simulate_pair(n_genes=n_genes)
    fractions = get_fractions(adata, reference)
    assert list(fractions.columns) == TYPES
    np.testing.assert_allclose(fractions.sum(axis=1), 1)
    assert compute_rmse(fractions, expected) < 0.04
    assert adata.uns["cell_fractions"]["n_used_genes"] == min(n_genes, 500)


def test_fractions_are_of_cells_not_of_rna():
    adata, reference, expected = simulate_pair(platform_sd=0)
    rna = expected * CELL_SIZES / (expected @ CELL_SIZES)[:, None]
    fractions = get_fractions(adata, reference)
    assert compute_rmse(fractions, expected) < compute_rmse(fractions, rna) / 3


def test_learns_proportions_that_differ_from_the_reference():
    adata, reference, expected = simulate_pair(proportions=(0.8, 0.15, 0.05, 0))
    means = get_fractions(adata, reference).mean()
    np.testing.assert_allclose(means, expected.mean(axis=0), atol=0.04)


def test_order_rotation_and_scale_change_nothing():
    adata, reference, _ = simulate_pair(n_genes=700)
    expected = get_fractions(adata, reference)
    rng = np.random.default_rng(1)
    shuffled = adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()
    shuffled.obsm["spatial"] = shuffled.obsm["spatial"] @ np.array([[6, 8], [-8, 6]])
    fractions = get_fractions(shuffled, reference[::-1, ::-1].copy())
    np.testing.assert_allclose(fractions.loc[adata.obs_names], expected, atol=1e-4)


def test_subsample_and_blocks_do_not_depend_on_order_or_storage(tmp_path):
    adata, reference, expected = simulate_pair()
    rng = np.random.default_rng(1)
    adata = anndata.concat(dict.fromkeys("uvwxyz", adata), label="sample", index_unique="-")
    adata.X.data = rng.binomial(adata.X.data, 0.8)
    fractions = get_fractions(adata, reference, sample_key="sample")
    assert compute_rmse(fractions, np.tile(expected, (6, 1))) < 0.04

    AnnData(adata.X, adata.obs, adata.var, obsm={"spatial": adata.obsm["spatial"]})[
        rng.permutation(adata.n_obs)
    ].copy().write_h5ad(tmp_path / "spots.h5ad")
    backed = anndata.read_h5ad(tmp_path / "spots.h5ad", backed="r")
    backed_fractions = get_fractions(backed, reference, sample_key="sample")
    np.testing.assert_allclose(backed_fractions.loc[adata.obs_names], fractions, atol=1e-4)


def test_empty_spot_follows_its_neighbors_in_its_own_section(caplog):
    adata, reference, expected = simulate_pair()
    sections = {}
    for code, name in enumerate(TYPES[:2]):  # they overlap, and each is dominated by one type
        section = adata[np.argsort(-expected[:, code])[:25]].copy()
        section.obsm["spatial"] = np.column_stack(np.divmod(np.arange(25.0), 5))
        section.X = section.X.toarray() * (np.arange(25) != 12)[:, None]
        sections[name] = section
    joined = anndata.concat(sections, label="sample", index_unique="-")
    with caplog.at_level(logging.WARNING, "stbridge"):
        fractions = get_fractions(joined, reference, sample_key="sample")
    assert fractions["a"].iloc[12] > 0.6
    assert fractions["b"].iloc[37] > 0.5
    assert joined.uns["cell_fractions"]["n_empty_spots"] == 2
    assert "2 of 50 spots have no counts" in caplog.text


def test_shallow_bins_recover_the_proportions():
    adata, reference, expected = simulate_pair((0.6, 0.2, 0.1, 0.1), depth_factor=0.005)
    means = get_fractions(adata, reference).mean()
    np.testing.assert_allclose(means, expected.mean(axis=0), atol=0.12)


def test_too_few_expressed_shared_genes_raise():
    adata, reference, _ = simulate_pair()
    adata.X = adata.X.toarray() * (np.arange(adata.n_vars) < 2)
    with pytest.raises(stbridge.InputError, match="Only 2 genes have counts in both"):
        stbridge.deconvolve_spots(adata, reference)


def test_pancreatic_types_peak_in_their_regions(data_dir):
    adata = anndata.read_h5ad(data_dir / "sections" / "st_pdac_a_regions.h5ad")
    fractions = get_fractions(adata, data_dir / "references" / "pdac_a_indrop.h5ad")
    expected = {"Cancer": "Cancer", "Ductal": "Duct Epithelium", "Acinar": "Pancreatic"}
    for prefix, region in expected.items():
        means = fractions.filter(like=prefix).sum(axis=1).groupby(adata.obs["annotation"]).mean()
        assert means[region] > 1.4 * means.drop(region).max()
