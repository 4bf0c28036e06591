"""Files written by version 0.99.0 still open, with the same values."""

import json
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge as sb


@pytest.fixture
def released_directory(data_dir):
    if not (directory := data_dir.parent / "released").is_dir():
        pytest.skip("there is no directory of released files beside STBRIDGE_DATA")
    return directory


@pytest.mark.torch
@pytest.mark.parametrize("name", ["StaR", "Spot2vector", "VISGP", "ScVIVA"])
def test_models_reproduce_their_stored_embedding(released_directory, name):
    model = getattr(sb, name).load(released_directory / f"{name.lower()}.safetensors")
    embedding = model.embed(anndata.read_h5ad(released_directory / "input.h5ad"))
    expected = np.load(released_directory / "embeddings.npz")[name.lower()]
    np.testing.assert_allclose(embedding, expected, atol=1e-4)


def test_a_sweep_reproduces_its_stored_runs(released_directory, tmp_path):
    directory = shutil.copytree(
        released_directory / "sweep", tmp_path / "sweep", copy_function=shutil.copyfile
    )
    adata = anndata.read_h5ad(released_directory / "input.h5ad")
    sweep = sb.seed_sweep(adata, ["consensus", "prior"], 2, truth="annotation", folder=directory)
    np.testing.assert_allclose(
        sweep.runs["ARI"], pd.read_csv(released_directory / "sweep_runs.csv")["ARI"]
    )


def test_a_sweep_of_another_algorithm_opens_but_is_not_extended(tmp_path, monkeypatch):
    adata = sb.simulate(300, 60, 3)
    with monkeypatch.context() as patch:
        patch.setattr("stbridge.analyses.sweeps.analysis._LABELS_VERSION", "0.99.0")
        expected = sb.seed_sweep(adata, ["prior"], 2, folder=tmp_path).runs
    assert "0.99.0" in json.loads((tmp_path / "sweep.json").read_text())["settings"].values()
    pd.testing.assert_frame_equal(
        sb.seed_sweep(adata, ["prior"], 2, folder=tmp_path).runs, expected
    )
    with pytest.raises(sb.InputError, match="no runs can be added"):
        sb.seed_sweep(adata, ["prior"], 3, folder=tmp_path)


def test_a_stored_result_supports_further_analyses(released_directory):
    adata = sb.read(released_directory / "result.h5ad")
    gene_sets = adata.var.groupby("role", observed=True).groups
    assert sb.enrich(adata, gene_sets)["qvalue"].min() < 0.01
    top_markers = sb.find_markers(adata, n_genes=1)
    assert len(top_markers) == 3 and (top_markers["qvalue"] < 0.05).all()


@pytest.mark.slow
def test_a_result_gives_a_report(released_directory, tmp_path):
    from stbridge.cli import main

    assert (
        main(
            ["run", str(released_directory / "result.h5ad"), "-o", str(tmp_path), "--domains", "3"]
        )
        == 0
    )
    expected = anndata.read_h5ad(released_directory / "result.h5ad").obs["domain"].astype(int)
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "domains.csv")["domain"], expected)
    assert "Best markers" in (tmp_path / "report.html").read_text()
