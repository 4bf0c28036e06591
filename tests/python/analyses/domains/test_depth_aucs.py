import anndata
import numpy as np
from scipy import sparse
from tissues import simulate_stripes

import stbridge as st
from stbridge.analyses.domains.depth_check import compute_depth_aucs
from stbridge.io.anndata_adapter import to_dataset


def compute_thinned_depth_aucs(adata, column, thinned):
    counts = sparse.csr_matrix(adata.X).astype(int)
    keep_probability = np.repeat(np.where(thinned, 0.1, 1), np.diff(counts.indptr))
    counts.data = np.random.default_rng(0).binomial(counts.data, keep_probability)
    dataset = to_dataset(anndata.AnnData(counts, adata.obs, obsm=dict(adata.obsm)))
    return compute_depth_aucs(dataset, dataset.get_groups("key", column, allow_missing=True))


def test_low_depth_domain_is_flagged_only_if_expression_matches_its_neighbors():
    adata = simulate_stripes((0, 0, 0, 1, 2), side=30, depth=8)
    adata.obs["stripe"] = adata.obsm["spatial"][:, 0] // 6
    table = compute_thinned_depth_aucs(adata, "stripe", adata.obs["stripe"].isin([1, 3])).loc[
        [1, 3]
    ]
    assert list(table["depth_only"]) == [True, False]
    np.testing.assert_allclose(table["depth_ratio"], 0.1, atol=0.01)
    np.testing.assert_allclose(table["genes_auc"], [0.5, 1], atol=0.08)


def test_a_thinned_patch_of_cortex_is_flagged_and_its_layers_are_not(data_dir):
    adata = st.read(data_dir / "sections" / "dlpfc_151673.h5ad")
    layers = compute_thinned_depth_aucs(adata, "annotation", np.zeros(adata.n_obs, bool))
    assert layers.loc["L1", "depth_ratio"] < 0.5
    assert not layers["depth_only"].any()
    xy = adata.obsm["spatial"]
    distance = np.linalg.norm(xy - xy.mean(axis=0), axis=1)
    adata.obs["patch"] = np.where(distance < np.quantile(distance, 0.07), "patch", None)
    assert compute_thinned_depth_aucs(adata, "patch", adata.obs["patch"].notna()).loc[
        "patch", "depth_only"
    ]
