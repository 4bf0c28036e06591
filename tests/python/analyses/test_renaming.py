import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge as sb

MAPPING = {1: "tumor", "2": "tumor", 3.0: "stroma"}


@pytest.fixture(scope="module")
def clustered():
    return sb.find_domains(sb.simulate(300, 60, 3), 3, copy=True)


def test_labels_colors_record_and_sums_follow_the_mapping(clustered, tmp_path):
    sb.rename_domains(clustered, MAPPING, copy=True).write_h5ad(tmp_path / "renamed.h5ad")
    renamed = anndata.read_h5ad(tmp_path / "renamed.h5ad")
    is_stroma = (clustered.obs["domain"] == "3").to_numpy()
    assert list(renamed.obs["domain"]) == list(np.where(is_stroma, "stroma", "tumor"))
    colors = sb.pl.domain_colors(clustered)
    assert sb.pl.domain_colors(renamed) == {"tumor": colors["1"], "stroma": colors["3"]}
    record = renamed.uns["domain"]
    assert (record["n_domains"], record["n_domains_found"]) == (2, 3)
    assert record["description"].endswith("merged: 1 to tumor; 2 to tumor; 3 to stroma.")
    assert clustered.uns["domain"]["n_domains"] == 3
    sums = sb.pseudobulk(renamed)
    assert sums[sums.obs["domain"] == "stroma"].X.sum() == clustered.X[is_stroma].sum()


def test_markers_still_allow_for_the_clustering():
    adata = sb.find_domains(sb.simulate(400, 60, 2), 4, copy=True)
    renamed = sb.rename_domains(adata, {1: "a", 2: "b"}, copy=True)
    pvalues = sb.find_markers(renamed)["pvalue"]
    np.testing.assert_array_equal(pvalues, sb.find_markers(adata)["pvalue"])
    del renamed.uns["domain"], renamed.obs["domain_provenance"]
    assert sb.find_markers(renamed)["pvalue"].sum() < pvalues.sum()


@pytest.mark.parametrize("has_provenance", [True, False])
@pytest.mark.parametrize("mapping", [MAPPING, {1: 2, 2: 1}, {3: 1}])
def test_rerun_does_not_replace_the_new_labels(clustered, mapping, has_provenance):
    adata = clustered.copy()
    if not has_provenance:
        del adata.obs["domain_provenance"]
        adata.uns["domain"]["written"]["obs"].remove("domain_provenance")
    sb.rename_domains(adata, mapping)
    with pytest.raises(sb.InputError, match="were edited"):
        sb.find_domains(adata, 3)
    del adata.obs["domain"]
    sb.find_domains(adata, 3)
    assert adata.obs["domain"].equals(clustered.obs["domain"])


def test_user_column_keeps_missing_values_and_spots_outside_the_tissue():
    obs = pd.DataFrame({"cluster": [0, 1, np.nan, 2], "in_tissue": [1, 0, 1, 1]}, list("abcd"))
    adata = anndata.AnnData(obs=obs)
    sb.rename_domains(adata, {1: "x"}, key="cluster")
    assert adata.obs["cluster"].astype(object).fillna("").tolist() == ["0", "x", "", "2"]
    assert list(adata.uns) == ["cluster_colors"]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({1: "a", 4: "b"}, "label=4 is not a group; there are '1', '2', '3'"),
        ({1: "a", "1": "b"}, "two new names"),
        *(({1: name}, "non-empty text") for name in (None, " ", np.nan, True, ["a"])),
        (["a", "b", "c"], "must be a dictionary"),
    ],
)
def test_invalid_mapping_changes_nothing(clustered, mapping, message):
    with pytest.raises(sb.InputError, match=message):
        sb.rename_domains(clustered, mapping)
    assert list(clustered.obs["domain"].cat.categories) == ["1", "2", "3"]


def test_names_are_comparable_between_runs_and_numbers_are_not():
    sections = {str(seed): sb.simulate(300, 60, 2, random_state=seed) for seed in range(2)}
    for section in sections.values():
        sb.find_domains(section, 2)
        section.obs["examples"] = section.obs["domain"].map({"1": "a", "2": "b"}).iloc[::5]
        sb.annotate_domains(section, "examples")
    study = anndata.concat(sections, label="sample", index_unique="-")
    with pytest.raises(sb.InputError, match="clustered separately"):
        sb.rename_domains(study, {1: "tumor"})
    assert len(sb.composition(study, "region", "sample")) == 4
