import re

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from stbridge.cli import main

pytestmark = pytest.mark.slow

TYPES = np.array(["B", "T/NK", "tumor"])
GENES = pd.DataFrame(index=[f"gene{index}" for index in range(60)])
PROFILES = np.repeat(np.eye(3) * 5 + 0.3, 20, axis=1)


def write_reference(directory, transform=np.asarray):
    codes = np.arange(300) % 3
    counts = np.random.default_rng(1).poisson(PROFILES[codes])
    reference = anndata.AnnData(transform(counts), var=GENES)
    reference.obs["lineage"] = pd.Categorical(TYPES[codes])
    reference.write_h5ad(directory / "reference.h5ad")
    return ["--reference", directory / "reference.h5ad", "--reference-key", "lineage"]


def create_cells():
    """Cells at irregular positions, and their types. Tumor cells are on the right."""
    rng = np.random.default_rng(2)
    coords = rng.uniform(size=(400, 2))
    codes = np.where(coords[:, 0] > 0.6, 2, rng.integers(2, size=len(coords)))
    adata = anndata.AnnData(rng.poisson(PROFILES[codes]), var=GENES, obsm={"spatial": coords})
    return adata, TYPES[codes]


def create_spots():
    """Mixtures on a lattice, and their fractions."""
    rng = np.random.default_rng(3)
    coords = np.indices((15, 15)).reshape(2, -1).T.astype(float)
    weights = np.c_[1 + coords, np.full(len(coords), 6)] * rng.gamma(3, size=(len(coords), 3))
    fractions = weights / weights.sum(axis=1, keepdims=True)
    counts = rng.poisson(20 * fractions @ PROFILES)
    return anndata.AnnData(counts, var=GENES, obsm={"spatial": coords}), fractions


def run_command(adata, directory, *arguments):
    adata.write_h5ad(directory / "input.h5ad")
    arguments = (directory / "input.h5ad", "-o", directory / "out", "--domains", 2, *arguments)
    return main(["run", *map(str, arguments)])


def read_report_text(directory):
    page = (directory / "out/report.html").read_text("utf-8")
    return re.sub(r"(?s)<script.*?</script>|<[^>]*>", " ", page)


def test_cells_are_labeled_beside_the_users_types(tmp_path, capsys):
    adata, types = create_cells()
    adata.obs["cell_type"] = pd.Categorical(np.where(types == "tumor", "cancer", "immune"))
    adata.obs["cell_area"] = np.linspace(20, 60, adata.n_obs)
    adata.obs["control_probe_counts"] = 1
    assert run_command(adata, tmp_path, *write_reference(tmp_path)) == 0
    result, text = anndata.read_h5ad(tmp_path / "out/result.h5ad"), read_report_text(tmp_path)
    assert result.obs["cell_type"].equals(adata.obs["cell_type"])
    assert np.mean(result.obs["predicted_cell_type"] == types) > 0.95
    assert np.mean(pd.read_csv(tmp_path / "out/cell_types.csv")["cell_type"] == types) > 0.95
    for output in (text, capsys.readouterr().err):
        assert "single cells, since they have the segmentation column" in output
    assert "from 300 cells of “reference.h5ad”" in text
    assert f"{400 / (400 + adata.X.sum()):.3%}" in text
    assert not re.search(r"\b[Ss]pots?\b", text)


def test_spots_are_deconvolved_and_adjusted_for_their_fractions(tmp_path, capsys):
    adata, fractions = create_spots()
    arguments = [*write_reference(tmp_path), "--covariates", "cell_fractions"]
    assert run_command(adata, tmp_path, *arguments) == 0
    table = pd.read_csv(tmp_path / "out/cell_fractions.csv", index_col="spot")
    assert list(table) == ["B", "T_NK", "tumor"]
    assert np.abs(table.to_numpy() - fractions).mean() < 0.05
    assert (pd.read_csv(tmp_path / "out/svgs.csv")["qvalue"] < 0.05).sum() <= 2
    for output in (read_report_text(tmp_path), capsys.readouterr().err):
        assert "mixtures of cells, since they lie on a regular lattice" in output


def test_cells_without_types_are_clustered_and_then_labeled_from_markers(tmp_path):
    adata, types = create_cells()
    assert run_command(adata, tmp_path) == 0
    clusters = pd.read_csv(tmp_path / "out/cell_clusters.csv")["cluster"]
    assert adjusted_rand_score(types, clusters) > 0.95
    gene_types = pd.Series(np.repeat(TYPES, 20), GENES.index)
    markers = pd.read_csv(tmp_path / "out/cluster_markers.csv").groupby("group")["gene"].first()
    assert list(gene_types[markers]) == list(pd.Series(types).groupby(clusters).first())
    assert "assumed to be single cells" in read_report_text(tmp_path)

    path = tmp_path / "markers.csv"
    gene_types[::4].rename("cell_type").rename_axis("gene").to_csv(path)
    assert run_command(adata, tmp_path, "--markers", path) == 0
    assert np.mean(pd.read_csv(tmp_path / "out/cell_types.csv")["cell_type"] == types) > 0.9
    assert not (tmp_path / "out/cell_clusters.csv").exists()


@pytest.mark.parametrize(
    ("transform", "arguments", "message"),
    [
        (np.log1p, [], "In the reference: Raw counts are needed"),
        (np.asarray, ["--reference-key", "type"], "--reference-key='type' is not a column"),
        (np.asarray, ["--markers", "markers.csv"], "--markers cannot be used with --reference"),
        (
            np.asarray,
            ["--observations", "cells", "--covariates", "cell_fractions"],
            "this run writes 'cell_type'",
        ),
    ],
)
def test_invalid_input_fails_before_the_domains(tmp_path, capsys, transform, arguments, message):
    arguments = [*write_reference(tmp_path, transform), *arguments, "--method", "invalid"]
    assert run_command(create_spots()[0], tmp_path, *arguments) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
