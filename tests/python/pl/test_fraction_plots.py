import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import stbridge
from stbridge.core.palette import MISSING_COLOR


@pytest.fixture
def adata():
    adata = stbridge.simulate(100, 30, 2)
    values = np.random.default_rng(0).dirichlet(np.ones(3), adata.n_obs)
    values[0] = np.nan
    adata.obsm["cell_fractions"] = pd.DataFrame(values, adata.obs_names, ["T", "B", "NK"])
    return adata


def get_spot_colors(figure):
    return figure.axes[0].collections[0].get_facecolors()


def test_map_is_darker_where_the_selected_fraction_is_larger(adata):
    figure = stbridge.pl.fractions(adata, columns="B")
    colors, fractions = get_spot_colors(figure), adata.obsm["cell_fractions"]["B"]
    assert figure.axes[0].get_title() == "B"
    assert to_hex(colors[0]) == MISSING_COLOR
    assert np.corrcoef(colors[1:, :3].sum(axis=1), fractions[1:])[0, 1] < -0.95
    with pytest.raises(stbridge.InputError, match="no column 'DC'"):
        stbridge.pl.fractions(adata, columns=["B", "DC"])


def test_scores_have_a_scale_centered_on_zero(adata):
    adata.obsm["scores"] = adata.obsm["cell_fractions"] - 0.2
    low, high = stbridge.pl.fractions(adata, "scores", "T").axes[-1].get_ylim()
    assert low == -high


def test_domains_shows_the_type_with_the_largest_fraction(adata):
    palette = stbridge.pl.domain_colors(adata, "cell_fractions")
    expected = [MISSING_COLOR, *adata.obsm["cell_fractions"][1:].idxmax(axis=1).map(palette)]
    figure = stbridge.pl.domains(adata, "cell_fractions")
    assert list(map(to_hex, get_spot_colors(figure))) == expected


def test_composition_bars_are_the_mean_fractions(adata):
    figure = stbridge.pl.composition(adata, "cell_fractions", "annotation")
    widths = [
        [np.ptp(path.vertices[:, 0]) for path in bar.get_paths()]
        for bar in figure.axes[0].collections
    ]
    expected = adata.obsm["cell_fractions"].groupby(adata.obs["annotation"]).mean()
    np.testing.assert_allclose(widths, expected)
