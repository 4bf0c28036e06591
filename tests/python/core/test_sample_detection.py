"""A column that names spatially separate sections is the default sample_key."""

import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge as sb
from stbridge.cli import main
from stbridge.core.sample_detection import find_sample_column


def simulate_side_by_side(n_sections=2, kind="spots", gap=0.2):
    adata = sb.simulate(400 * n_sections, 60, 3, kind=kind, n_sections=n_sections)
    coords = adata.obsm["spatial"]
    coords[:, 0] += (1 + gap) * np.ptp(coords[:, 0]) * adata.obs["sample"].cat.codes.to_numpy(float)
    return adata


@pytest.mark.parametrize("kind", ["spots", "cells"])
def test_results_equal_those_with_an_explicit_sample_key(kind, caplog):
    adata = simulate_side_by_side(kind=kind)
    expected = adata.copy()
    for analysis in (sb.find_domains, sb.find_svgs):
        caplog.clear()
        analysis(expected, sample_key="sample")
        analysis(adata)
        assert caplog.text.count("'sample' names 2 sections") == 1
    pd.testing.assert_frame_equal(adata.obs, expected.obs)
    pd.testing.assert_frame_equal(adata.var, expected.var)
    assert adata.uns["svg"]["params"]["sample_key"] == "sample"
    assert adata.uns["svg"]["sample_key_detected"]
    assert "sample_key_detected" not in expected.uns["svg"]
    caplog.clear()
    assert sb.pseudobulk(adata).obs["sample"].nunique() == 2
    sb.pl.domains(adata)
    assert not caplog.text


def test_a_constant_sample_key_disables_detection(caplog):
    adata = simulate_side_by_side()
    adata.obs["one"] = "all"
    sb.find_domains(adata, 3, sample_key="one")
    assert sb.find_markers(adata).attrs["params"]["sample_key"] == "one"
    assert not caplog.text


def test_the_finest_separate_column_is_selected():
    adata = simulate_side_by_side(4)
    codes = adata.obs["sample"].cat.codes
    obs = pd.DataFrame({"patient": codes // 2, "section_id": codes, "slide": codes % 2})
    assert find_sample_column(adata.obsm["spatial"], obs) == "section_id"
    assert find_sample_column(adata.obsm["spatial"], obs[["patient"]]) == "patient"


@pytest.mark.parametrize("name", ["sample.id", "Patient.ID", "Sample ID", "sample-name"])
def test_any_separator_in_the_column_name_is_detected(name):
    adata = simulate_side_by_side()
    adata.obs[name] = adata.obs.pop("sample")
    sb.find_svgs(adata)
    assert adata.uns["svg"]["params"]["sample_key"] == name


@pytest.mark.parametrize("name", ["fov", "fov_id", "ImageID", "region", "core"])
def test_other_names_are_not_sections_even_with_gaps(name):
    adata = simulate_side_by_side(4)
    obs = adata.obs.rename(columns={"sample": name})
    assert find_sample_column(adata.obsm["spatial"], obs) is None


@pytest.mark.parametrize("n_spots", [100, 3000, 300_000])
@pytest.mark.parametrize("tiles_per_axis", [2, 3])
def test_only_tiles_with_gaps_are_separate(n_spots, tiles_per_axis):
    coords = np.random.default_rng(0).random((n_spots, 2))
    tiles = (coords * tiles_per_axis).astype(int)
    obs = pd.DataFrame({"sample": tiles @ [1, tiles_per_axis]})
    assert find_sample_column(coords, obs) is None
    assert find_sample_column(coords + 5 / n_spots**0.5 * tiles, obs) == "sample"


def test_fields_of_view_are_summed_as_one_sample(caplog):
    adata = sb.simulate(400, 60, 3)
    x = adata.obsm["spatial"][:, 0]
    adata.obs["fov"] = (x > np.median(x)).astype(int)
    assert sb.pseudobulk(adata, "annotation").n_obs == 3
    sb.find_markers(adata, "annotation")
    assert not caplog.text


def test_overlapping_sections_of_separate_patients_are_an_error():
    adata = sb.simulate(1600, 60, 3, n_sections=4)
    adata.obs["patient"] = adata.obs["sample"].cat.codes // 2
    adata.obsm["spatial"][:, 0] += 1e5 * adata.obs["patient"].to_numpy(float)
    with pytest.raises(sb.InputError, match="set sample_key to 'sample'"):
        sb.find_svgs(adata)


def test_the_command_line_reports_the_column_once(tmp_path, capsys):
    simulate_side_by_side().write_h5ad(tmp_path / "input.h5ad")
    output = tmp_path / "output"
    assert main(["run", str(tmp_path / "input.h5ad"), "-o", str(output), "--domains", "3"]) == 0
    assert capsys.readouterr().err.count("names 2 sections") == 1
    assert "names 2 sections" in (output / "report.html").read_text()
    assert pd.read_csv(output / "pseudobulk_samples.csv")["sample"].nunique() == 2
    result = anndata.read_h5ad(output / "result.h5ad")
    assert result.uns["domain"]["params"]["sample_key"] == "sample"
