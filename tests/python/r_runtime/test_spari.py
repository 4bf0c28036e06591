"""spari, perm_test and mclust, through the real R."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score as ari
from tissues import simulate_stripes

import stbridge
from stbridge import InputError

pytest.importorskip("rpy2")
pytestmark = pytest.mark.r

CASES = json.loads((Path(__file__).parents[2] / "testthat" / "spari-cases.json").read_text())
CASES["custom_weights"] |= {
    "f_func_input": lambda t: 0.7 / (1 + t),
    "h_func_input": lambda t: 0.7 * t / (1 + t),
}


def get_arguments(name):
    return {k: v for k, v in CASES[name].items() if k not in ("spRI", "spARI", "f", "h")}


def get_expected(name):
    return pytest.approx((CASES[name]["spRI"], CASES[name]["spARI"]), abs=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_values_computed_with_the_authors_package(name):
    assert stbridge.spari(**get_arguments(name)) == get_expected(name)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, pd.DataFrame])
def test_scipy_and_pandas_distances(kind):
    arguments = get_arguments("sparse_distances")
    arguments["dist_mat"] = kind(arguments["dist_mat"])
    assert stbridge.spari(**arguments) == get_expected("sparse_distances")


def test_pandas_objects_are_matched_by_index_and_missing_labels_left_out(caplog):
    arguments = get_arguments("coordinates")
    table = pd.DataFrame(arguments["coords"]).assign(
        r=arguments["r_labels"], c=arguments["c_labels"]
    )
    table = table.rename(index=lambda row: f"spot {row}").astype({"r": str})
    table["r"] = table["r"].replace("1", "NA")
    table.loc["extra"] = [1e9, 0, None, 1]
    actual = stbridge.spari(table["r"], table["c"][::-1], table[[0, 1]].sort_values(0))
    assert actual == get_expected("coordinates")
    assert "lack of a label: 1" in caplog.text
    with pytest.raises(InputError, match="different spots"):
        stbridge.spari(table["r"], table["c"].rename(str.upper), table[[0, 1]])


@pytest.mark.slow
def test_anndata_supplies_samples_and_scores_include_baseline():
    adata = stbridge.simulate(1200, 100, 3, n_sections=2)
    stbridge.find_domains(adata, 3, sample_key="sample")
    obs = adata.obs
    from_arrays = stbridge.spari(
        obs.annotation, obs.domain, adata.obsm["spatial"], samples=obs["sample"]
    )
    assert stbridge.spari(adata, "annotation", "domain") == from_arrays
    assert stbridge.spari("annotation", "domain", adata=adata) == from_arrays
    scores = stbridge.score_domains(adata, "annotation").set_index("sample")
    assert scores.loc["pooled", "spARI"] == from_arrays.spARI
    assert scores["spARI_tiles"].iloc[:2].between(0.05, 0.6).all()


def test_errors_keep_their_cause():
    arguments = get_arguments("coordinates")
    with pytest.raises(InputError, match="alpha_val must be"):
        stbridge.spari(**arguments, alpha_val=2)
    with pytest.raises(ZeroDivisionError):
        stbridge.spari(**arguments, f_func_input=lambda t: 1 // 0)


def test_perm_test():
    arguments = get_arguments("coordinates")
    actual = stbridge.perm_test(**arguments, replicate_times=49)
    assert actual == pytest.approx((CASES["coordinates"]["spARI"], 1 / 50))
    arguments["c_labels"] = np.arange(60) % 3
    assert stbridge.perm_test(**arguments) == stbridge.perm_test(**arguments, random_seed=42)
    assert stbridge.perm_test(**arguments).pvalue > 0.05


@pytest.mark.slow
def test_mclust_on_arrays_and_as_clustering_method():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=2500)
    points = 8 * np.eye(3)[truth] + rng.normal(size=(2500, 3))
    labels = stbridge.mclust(np.c_[points, points.sum(axis=1)], 3)
    assert set(labels) == {1, 2, 3} and ari(truth, labels) == 1
    with pytest.raises(InputError, match="singular"):
        stbridge.mclust(np.eye(3)[truth], 3)

    adata = simulate_stripes()
    stbridge.find_domains(adata, 3, "prior", cluster="mclust")
    stbridge.mclust(adata, 3)
    assert ari(adata.obs["truth"], adata.obs["domain"]) > 0.8
    assert ari(adata.obs["truth"], adata.obs["mclust"]) > 0.8


@pytest.mark.slow
def test_without_r_scores_warn_and_mclust_raises(tmp_path):
    script = """
import stbridge
adata = stbridge.simulate(300, 50, 2)
print(*stbridge.score_domains(adata, "annotation", key="cell_type"))
stbridge.find_domains(adata, 2, cluster="mclust")
"""
    environment = {"PATH": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert run.stdout.split() == ["sample", "n_spots", "ARI", "ARI_tiles", "NMI", "NMI_tiles"]
    assert "spARI is left out. R is not installed" in run.stderr
    assert "InputError: R is not installed" in run.stderr


def test_pandas_objects_are_matched_when_the_reference_is_an_array():
    arguments = get_arguments("coordinates")
    spots = [f"spot {row}" for row in range(len(arguments["r_labels"]))]
    clusters, coords = (
        pd.Series(arguments["c_labels"], spots),
        pd.DataFrame(arguments["coords"], spots),
    )
    assert stbridge.spari(arguments["r_labels"], clusters, coords[::-1]) == get_expected(
        "coordinates"
    )


def test_invalid_arguments_raise_without_other_output(capfd):
    arguments, adata = get_arguments("coordinates"), stbridge.simulate(60, 20)
    adata.obs["domain"] = adata.obs["annotation"]
    for call, cause in [
        (lambda: stbridge.spari(adata, c_labels="domain"), "two columns"),
        (lambda: stbridge.spari(adata, "domain", coords=adata.obsm["spatial"]), "two columns"),
        (lambda: stbridge.perm_test(**arguments, random_seed=2**40), "random_seed"),
        (lambda: stbridge.mclust(arguments["coords"], 2, model=None), "model must be"),
        (lambda: stbridge.mclust(np.eye(5), 2, use_rep="X_domain"), "with an array"),
        (lambda: stbridge.mclust(adata, 2, use_rep=3), "use_rep"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
    with pytest.raises(TypeError):
        stbridge.spari(**arguments, f_func_input=lambda t: t + None)
    assert "rternalized" not in capfd.readouterr().err
