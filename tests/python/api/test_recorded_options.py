import numpy as np
import pytest

import stbridge
from stbridge.core.result import get_recorded_options


def make_record(**params):
    return {"stbridge_version": "0", "params": params}


def test_user_options_override_the_named_record_which_overrides_other_records():
    records = {
        "other_package": {"params": {"sample_key": "wrong"}},
        "note": "text",
        "simulation": make_record(n_spots=300),
        "svg": make_record(layer="raw", covariates=["x"]),
        "domain": make_record(layer="counts", sample_key="slide"),
    }
    assert get_recorded_options(records, "svg") == {"layer": "raw"}
    assert get_recorded_options(records, "annotation") == {"layer": "counts", "sample_key": "slide"}
    options = get_recorded_options(records, "domain", layer="new", sample_key=None)
    assert options == {"layer": "new", "sample_key": "slide"}
    assert get_recorded_options({}, "domain") == {}


def test_markers_detect_disconnected_samples_in_the_recorded_coordinates():
    adata = stbridge.simulate(300, 50)
    is_second_sample = np.arange(300) >= 150
    adata.obs["side"] = is_second_sample
    adata.obsm["xy"] = adata.obsm.pop("spatial") + 1e6 * is_second_sample[:, None]
    stbridge.find_domains(adata, 2, spatial_key="xy")
    with pytest.raises(stbridge.InputError, match="separate pieces"):
        stbridge.find_markers(adata, "side")


def test_analyses_of_a_result_use_its_layer_unless_another_is_given():
    adata = stbridge.simulate(300, 50, 3)
    scale = np.linspace(0.3, 0.9, 50)
    adata.layers["decont"] = adata.X.multiply(scale).tocsr()
    stbridge.find_domains(adata, 3, layer="decont", allow_fractional=True)
    expected = stbridge.find_markers(adata, layer="decont", allow_fractional=True)
    assert stbridge.find_markers(adata).equals(expected)
    assert not stbridge.find_markers(adata, layer="X").equals(expected)
    assert stbridge.pseudobulk(adata, layer="X").X.sum() == adata.X.sum()
    assert stbridge.find_markers(adata, "annotation").attrs["params"]["layer"] == "decont"
    stbridge.find_domains(adata, 2, use_rep="X_domain", key_added="coarse")
    assert stbridge.find_markers(adata, "coarse").attrs["params"]["layer"] == "decont"
    del adata.layers["decont"]
    with pytest.raises(stbridge.InputError, match="An earlier result recorded it"):
        stbridge.find_markers(adata)
