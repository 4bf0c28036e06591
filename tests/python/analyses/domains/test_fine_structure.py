"""Regions that are only one spot wide."""

import numpy as np
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import stbridge as sb


def test_nests_of_single_spots_are_kept():
    rng = np.random.default_rng(0)
    coords = np.column_stack(np.divmod(np.arange(625), 25)).astype(float)
    is_nest = rng.random(625) < 0.12
    regions = np.where(is_nest, 2, coords[:, 0] > 12)
    profiles = rng.lognormal(0, 0.5, (3, 200))
    # Smooth, faint variation, which a coherent axis would prefer to the nests.
    waves = np.sin(coords @ rng.normal(0, 0.7, (2, 200)))
    adata = AnnData(rng.poisson(20 * profiles[regions] * np.exp(0.5 * waves)))
    adata.obsm["spatial"] = coords
    sb.find_domains(adata, 3)
    assert adjusted_rand_score(regions, adata.obs["domain"]) > 0.95


@pytest.mark.parametrize("name", ["st_mob_rep12", "st_mob_rep11"])
def test_the_layers_of_the_olfactory_bulb_are_found(real, name):
    adata = real(name)
    sb.find_domains(adata, adata.obs["annotation"].nunique())
    labeled = adata.obs.dropna(subset="annotation")
    assert adjusted_rand_score(labeled["annotation"], labeled["domain"]) > 0.5
