"""Colorbar tick labels fit in the figure."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import stbridge as sb


@pytest.mark.parametrize("limits", [(0, 0.1), (-0.009, 0.009)])
def test_colorbar_labels_are_not_clipped(limits):
    adata = sb.simulate(200, 60, 3)
    values = np.linspace(*limits, adata.n_obs)
    adata.obsm["cell_fractions"] = pd.DataFrame({"a": values}, adata.obs_names)
    figure = sb.pl.fractions(adata)
    renderer = FigureCanvasAgg(figure).get_renderer()
    assert figure.axes[-1].get_tightbbox(renderer).x1 <= figure.bbox.x1
