"""Calls to R depend neither on the user's rpy2 converter nor on the calling thread."""

import gc
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from isolation import run_isolated_script
from scipy import sparse

import stbridge
from stbridge.r_runtime.session import use_r

robjects = pytest.importorskip("rpy2.robjects")
pytestmark = [pytest.mark.r, pytest.mark.slow]


def compute_results(directory: Path) -> dict[str, object]:
    adata = stbridge.simulate(120, 20, n_domains=3)
    coords = adata.obsm["spatial"]
    clusters = stbridge.mclust(coords, 3)
    adata.obs["domain"] = clusters.astype(str)
    labels = adata.obs["annotation"], adata.obs["domain"]
    spe, path = stbridge.to_spe(adata), directory / "tissue.rds"
    robjects.rinterface.baseenv["saveRDS"](spe, str(path))
    for restored in (stbridge.from_spe(spe), stbridge.read(path)):
        np.testing.assert_equal(restored.X.toarray(), adata.X.toarray())
        np.testing.assert_equal(np.asarray(restored.obsm["spatial"]), coords)
        assert list(restored.obs["annotation"]) == list(labels[0])
    return {
        "mclust": clusters,
        "spari": stbridge.spari(*labels, coords),
        "weighted": stbridge.spari(*labels, coords, f_func_input=lambda t: 0.7 / (1 + t)),
        "sparse": stbridge.spari(*labels, dist_mat=sparse.eye_array(120, k=1)),
        "perm_test": stbridge.perm_test(*labels, coords, replicate_times=5),
        "scores": stbridge.score_domains(adata, "annotation")[["spARI", "spARI_tiles"]].to_numpy(),
    }


@pytest.fixture(scope="module")
def expected(tmp_path_factory: pytest.TempPathFactory) -> dict[str, object]:
    return compute_results(tmp_path_factory.mktemp("expected"))


@pytest.mark.parametrize(
    "module_name", ["rpy2.robjects.numpy2ri", "rpy2.robjects.pandas2ri", "anndata2ri"]
)
def test_active_converter_is_ignored_and_restored(
    module_name: str, expected: dict[str, object], tmp_path: Path
) -> None:
    converter = robjects.default_converter + import_module(module_name).converter
    with converter.context() as active_converter:
        np.testing.assert_equal(compute_results(tmp_path), expected)
        with pytest.raises(stbridge.InputError, match="model must be one of"):
            stbridge.mclust(np.eye(5), 2, "unknown")
        assert robjects.conversion.get_conversion() is active_converter


def test_second_thread_matches_main_thread(expected: dict[str, object], tmp_path: Path) -> None:
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_equal(pool.submit(compute_results, tmp_path).result(), expected)


def test_concurrent_threads_can_make_the_first_call() -> None:
    run_isolated_script("r_on_threads.py")


def test_object_is_released_only_after_another_thread_leaves_r() -> None:
    gc.collect()  # a finalizer on this thread would run the deferred one
    with use_r():
        vectors = [robjects.rinterface.IntSexpVector([1, 2, 3])]
        address = vectors[0].rid
        with ThreadPoolExecutor(1) as pool:
            pool.submit(vectors.clear).result()
        assert address in dict(robjects.rinterface._rinterface.protected_rids())
    robjects.rinterface.IntSexpVector([4])  # its finalizer also runs the deferred ones
    assert address not in dict(robjects.rinterface._rinterface.protected_rids())
