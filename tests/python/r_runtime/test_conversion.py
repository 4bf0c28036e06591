import subprocess
import sys
import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import stbridge as sb
from stbridge.r_runtime import session

pytestmark = [
    pytest.mark.r,
    pytest.mark.slow,
    pytest.mark.skipif(bool(session.describe_missing_r()), reason="needs R and rpy2"),
]


@pytest.fixture(scope="module")
def evaluate_r():
    """Evaluates R code with the given variables."""
    run = session.get_robjects().r
    pytest.importorskip("anndata2ri")
    if not run("(suppressMessages(require(SpatialExperiment)))")[0]:
        pytest.skip("needs SpatialExperiment")
    return lambda code, **values: run(f"function({', '.join(values)}) {{ {code} }}")(**values)


@pytest.fixture
def adata():
    rng = np.random.default_rng(0)
    obs = {
        "grade": pd.Categorical(["hi", None, "NA", "hi"], ["lo", "NA", "hi"], ordered=True),
        "cluster": pd.Categorical([10, 2, None, 2], [10, 2, 7]),
        "flag": pd.array([True, None, False, True], "boolean"),
        "n": pd.array([1, None, -3, 4], "Int32"),
        "odd name": pd.array(["NA", None, "é", ""], "string"),
        "size": [0.5, np.nan, np.inf, 2],
        "sample": pd.Categorical(["b", "b", "a", "a"]),
    }
    spatial_metadata = {
        "images": {"lowres": rng.integers(0, 256, (2, 5, 3), np.uint8)},
        "scalefactors": {"tissue_lowres_scalef": 0.25, "spot_diameter_fullres": 9.5},
    }
    return anndata.AnnData(
        sparse.csr_matrix(np.arange(12, dtype=np.float32).reshape(4, 3)),
        pd.DataFrame(obs, index=list("wxyz")),
        pd.DataFrame(index=["g1", "NA", "g3"]),
        {"spatial": {"a": spatial_metadata}, "deep": {"k": 3, "words": ["a", "NA"], "none": None}},
        obsm={"spatial": rng.random((4, 2)), "X_pca": rng.random((4, 3))},
        varm={"PCs": rng.random((3, 2))},
        layers={"scaled": rng.random((4, 3))},
        obsp={"graph": sparse.csr_matrix(np.triu(rng.random((4, 4)), 1))},
    )


def test_r_receives_expected_values(evaluate_r, adata):
    evaluate_r(
        """stopifnot(
        validObject(x), is(counts(x), "dgCMatrix"), counts(x)["g3", "x"] == 5,
        identical(x$grade, ordered(c("hi", NA, "NA", "hi"), c("lo", "NA", "hi"))),
        identical(levels(x$cluster), c("10", "2", "7")),
        identical(x$flag, c(TRUE, NA, FALSE, TRUE)), identical(x$n, c(1L, NA, -3L, 4L)),
        identical(x$`odd name`, c("NA", NA, "\\u00e9", "")), identical(x$size, c(0.5, NA, Inf, 2)),
        identical(x$sample_id, c("b", "b", "a", "a")), scaleFactors(x, "a") == 0.25,
        identical(reducedDimNames(x), "X_pca"), identical(metadata(x)$deep$k, 3L),
        col2rgb(as.matrix(imgRaster(x, "a"))[2, 4])[1] == red, spatialCoords(x)[3, 2] == y)""",
        x=sb.to_spe(adata),
        red=int(adata.uns["spatial"]["a"]["images"]["lowres"][1, 3, 0]),
        y=float(adata.obsm["spatial"][2, 1]),
    )


def test_round_trip_loses_nothing_and_leaves_the_input(evaluate_r, adata, tmp_path):
    original = adata.copy()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        spe = sb.to_spe(adata)
        restored = sb.from_spe(spe)
    for other in (adata, restored):
        pd.testing.assert_frame_equal(other.obs[original.obs.columns], original.obs)
        assert list(other.var_names) == ["g1", "NA", "g3"]
        assert (
            (other.X != original.X).nnz == 0 == (other.obsp["graph"] != original.obsp["graph"]).nnz
        )
        for slot in ("obsm", "varm"):
            np.testing.assert_equal(dict(getattr(other, slot)), dict(getattr(original, slot)))
        np.testing.assert_equal(other.layers["scaled"], original.layers["scaled"])
        np.testing.assert_equal(dict(other.uns), dict(original.uns))
    assert restored.X.format == "csr"
    restored.write_h5ad(tmp_path / "back.h5ad")
    restored.X.data[:] = 0
    assert evaluate_r("sum(counts(x))", x=spe)[0] == 66


def test_omitted_values_are_reported(evaluate_r, adata):
    adata.raw = adata
    adata.uns["model"] = object()
    adata.obs["id"] = np.arange(4) + 10**18
    with pytest.warns(UserWarning, match=r"raw was left.*uns\['model'\].*obs\['id'\] became text"):
        spe = sb.to_spe(adata)
    assert evaluate_r("x$id[2]", x=spe)[0] == "1000000000000000001"
    spe = evaluate_r(
        """altExp(x, "protein") <- SummarizedExperiment(list(counts(x)))
        x$nested <- as.list(1:4); x$day <- as.Date("2020-01-02"); metadata(x)$f <- y ~ z; x""",
        x=spe,
    )
    with pytest.warns(UserWarning, match=r"nested.*day.*metadata\$f.*'protein'"):
        assert sb.from_spe(spe).obs["day"].iloc[0] == "2020-01-02"


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_repeated_names_views_and_backed_files(evaluate_r, adata, tmp_path):
    adata.var_names, adata.obs_names = ["g", "g", ""], list("wwyz")
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "a.h5ad")
    for source in (
        adata[[1, 0, 2]],
        adata[[2]],
        adata[:0],
        anndata.read_h5ad(tmp_path / "a.h5ad", "r"),
    ):
        restored = sb.from_spe(sb.to_spe(source))
        assert list(restored.var_names) == ["g", "g", ""]
        assert list(restored.obs_names) == list(source.obs_names)
        assert (restored.X != source.to_memory().X).nnz == 0


def test_normalized_values_are_not_named_counts(evaluate_r, adata):
    adata.layers["counts"], adata.X = adata.X, adata.X.log1p()
    spe = sb.to_spe(adata)
    assert evaluate_r("max(counts(x))", x=spe)[0] == 11
    assert (sb.from_spe(spe).X != adata.X).nnz == 0
    assert sb.from_spe(spe, assay="counts").X.max() == 11


def test_results_can_be_rerun_after_a_round_trip(evaluate_r):
    adata = sb.simulate(200, 40)
    sb.find_domains(adata, 3)
    sb.find_svgs(adata)
    restored = sb.from_spe(sb.to_spe(adata))
    assert restored.uns["domain"]["written"] == adata.uns["domain"]["written"]
    sb.find_domains(restored, 3)
    sb.find_svgs(restored)
    assert list(restored.obs["domain"]) == list(adata.obs["domain"])
    np.testing.assert_allclose(restored.var["svg_pvalue"], adata.var["svg_pvalue"])


def test_run_reads_samples_and_counts_from_rds(evaluate_r, tmp_path):
    single = sb.simulate(150, 40)
    combined = anndata.concat(
        [single, single], label="sample_id", keys=["p", "q"], index_unique="-"
    )
    combined.layers["counts"], combined.X = combined.X, sparse.csr_matrix(combined.X).log1p()
    evaluate_r(
        "x$note <- c(NA, 'a'); metadata(x)$l <- list(1, list('a')); saveRDS(x, path)",
        x=sb.to_spe(combined),
        path=str(tmp_path / "two.rds"),
    )
    command = [sys.executable, "-m", "stbridge", "run", tmp_path / "two.rds", "-o", tmp_path / "o"]
    subprocess.run(command, check=True, cwd=Path(sb.__file__).parents[1])
    result = anndata.read_h5ad(tmp_path / "o" / "result.h5ad")
    assert result.uns["domain"]["params"]["sample_key"] == "sample_id"
    assert result.X.sum() == 2 * single.X.sum()


def test_joined_rds_files_keep_their_sample_ids_apart(evaluate_r, tmp_path):
    single = sb.simulate(60, 20)
    single.obs["sample"] = "donor"
    combined = anndata.concat(
        [single, single], label="sample_id", keys=["p", "q"], index_unique="-"
    )
    combined.obsm["spatial"][single.n_obs :] += 1e5
    paths = [tmp_path / "a.rds", tmp_path / "b.rds"]
    for path in paths:
        evaluate_r(
            "spatialCoordsNames(x) <- c('u', 'v'); saveRDS(x, path)",
            x=sb.to_spe(combined),
            path=str(path),
        )
    joined = sb.read(paths)
    samples = np.repeat(["a_p", "a_q", "b_p", "b_q"], single.n_obs).tolist()
    assert list(joined.obs["sample"]) == samples
    assert list(evaluate_r("as.character(x$sample_id)", x=sb.to_spe(joined))) == samples
    assert "left out" not in " ".join(joined.uns["stbridge_notes"])


def test_a_missing_gene_name_becomes_empty(evaluate_r):
    spe = evaluate_r("rownames(x)[1:3] <- c('a', 'a', NA); x", x=sb.to_spe(sb.simulate(60, 20)))
    assert list(sb.from_spe(spe).var_names[:3]) == ["a", "a", ""]


def test_invalid_input_raises(evaluate_r, adata, tmp_path):
    (tmp_path / "cut.rds").write_bytes(b"\x1f\x8b\x08")
    evaluate_r("saveRDS(1:3, path)", path=str(tmp_path / "numbers.rds"))
    for function, message in [
        (lambda: sb.read(tmp_path / "cut.rds"), "cut.rds: it may be truncated"),
        (lambda: sb.read(tmp_path / "numbers.rds"), "numbers.rds: Expected a SpatialExperiment"),
        (lambda: sb.from_spe(adata), "not AnnData"),
        (lambda: sb.from_spe(sb.to_spe(adata), assay="no"), "there are 'counts', 'scaled'"),
        (lambda: sb.to_spe(adata, sample_key="grade"), "no section in 'grade'"),
        (lambda: sb.to_spe(adata, spatial_key="xy"), "'xy' is not in obsm"),
    ]:
        with pytest.raises(sb.InputError, match=message):
            function()
