"""StaR before and after training."""

import numpy as np
import pytest
from tissues import simulate_stripes

import stbridge as sb

pytest.importorskip("torch")

pytestmark = [pytest.mark.torch, pytest.mark.slow]


def test_training_reduces_the_distance_to_the_prior():
    adata = simulate_stripes()
    prior_mean = sb.star_prior(adata, 6).mean
    untrained, trained = (
        sb.StaR(n_hidden=32, n_latent=6, n_epochs=n_epochs).fit(adata).embed(adata)
        for n_epochs in (0, 80)
    )
    assert np.square(trained - prior_mean).mean() < np.square(untrained - prior_mean).mean()


def test_untrained_model_survives_saving(tmp_path):
    adata = simulate_stripes()
    model = sb.StaR(n_hidden=32, n_epochs=0).fit(adata)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(sb.StaR.load(tmp_path / "model").embed(adata), model.embed(adata))
