"""`annotate_domains` on simulated tissue with known regions."""

import anndata
import numpy as np
import pandas as pd
import pytest
from every_analysis import simulate_two_domains

import stbridge as sb
from stbridge.analyses.regions.features import Features
from stbridge.analyses.regions.kernel_regression import KernelRegression
from stbridge.core.gene_matching import match_genes


def add_examples(adata, size, is_patch=False, truth="annotation"):
    rng, coords, indices = np.random.default_rng(0), adata.obsm["spatial"], []
    for spots in adata.obs.groupby(truth, observed=True).indices.values():
        spots = rng.permutation(spots)
        if is_patch:
            spots = spots[np.argsort(np.square(coords[spots] - coords[spots[0]]).sum(axis=1))]
        indices += list(spots[:size])
    adata.obs["examples"] = adata.obs[truth].iloc[indices]
    return adata


def compute_accuracy(obs, truth="annotation"):
    return (obs["region"].astype(str) == obs[truth].astype(str)).mean()


@pytest.fixture
def tissue():
    return sb.simulate(900, 150, 4)


@pytest.mark.parametrize(
    ("size", "is_patch", "min_accuracy"), [(1, False, 0.65), (10, False, 0.9), (30, True, 0.85)]
)
def test_examples_recover_the_regions(tissue, size, is_patch, min_accuracy):
    sb.annotate_domains(add_examples(tissue, size, is_patch), "examples")
    assert compute_accuracy(tissue.obs) > min_accuracy
    assert tissue.uns["region"]["n_examples"] == 4 * size


def test_examples_select_a_distinction_that_joins_domains(tissue):
    tissue.obs["kind"] = np.where(tissue.obs["annotation"].cat.codes % 2, "tumor", "stroma")
    sb.annotate_domains(add_examples(tissue, 20, truth="kind"), "examples")
    assert compute_accuracy(tissue.obs, "kind") > 0.95


def test_a_mistaken_example_and_an_empty_example_keep_their_labels():
    adata = add_examples(simulate_two_domains(), 10, truth="truth")
    left = np.flatnonzero((adata.obs["truth"] == 0) & adata.obs["examples"].isna())[:3]
    adata.obs.loc[adata.obs_names[left[:2]], "examples"] = 1
    adata.X = adata.X.toarray()
    adata.X[left[1:]] = 0
    sb.annotate_domains(adata, "examples")
    assert list(adata.obs["region"].iloc[left[:2]]) == ["1", "1"]
    assert list(adata.obs["region_confidence"].iloc[left]) == [1, 1, 0]
    assert adata.uns["region"]["n_empty_spots"] == 1


def test_blank_padded_and_float_labels_equal_clean_ones():
    adata = add_examples(simulate_two_domains(), 5, truth="truth")
    expected = sb.annotate_domains(adata, "examples", copy=True).obs["region"]
    text = adata.obs["examples"].cat.rename_categories(str).astype(object)
    padded = text.fillna(" ") + np.resize(["", " "], len(text))
    for labels in (text.fillna(""), padded, adata.obs["examples"].astype(float)):
        adata.obs["examples"] = labels
        actual = sb.annotate_domains(adata, "examples", copy=True).obs["region"]
        assert list(actual) == list(expected)


def test_a_region_without_examples_has_low_confidence(tissue):
    is_novel = (tissue.obs["annotation"].cat.codes == 0).to_numpy()
    tissue.obs["examples"] = add_examples(tissue, 10).obs["examples"].mask(is_novel)
    sb.annotate_domains(tissue, "examples")
    confidence = tissue.obs["region_confidence"]
    assert confidence[is_novel].median() < 0.5
    assert confidence[~is_novel].median() > 0.9


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_confidence_matches_accuracy(tissue, is_shuffled):
    if is_shuffled:
        tissue.obs["annotation"] = np.random.default_rng(0).permutation(tissue.obs["annotation"])
    sb.annotate_domains(add_examples(tissue, 20), "examples")
    obs = tissue.obs[tissue.obs["examples"].isna()]
    assert obs["region_confidence"].mean() == pytest.approx(compute_accuracy(obs), abs=0.1)


def test_a_section_is_labeled_from_another_or_from_a_reference_file(tmp_path):
    study = sb.simulate(1200, 150, 4, n_sections=2)
    is_first = (study.obs["sample"].cat.codes == 0).to_numpy()
    study.obs["examples"] = study.obs["annotation"].where(is_first)
    sb.annotate_domains(study, "examples", sample_key="sample")
    assert compute_accuracy(study.obs[~is_first]) > 0.9

    reference, adata = study[is_first, :9:-1].copy(), study[~is_first].copy()
    reference.var["gene_symbols"] = reference.var_names
    reference.var_names = "ENSG" + reference.var_names
    reference.write_h5ad(tmp_path / "reference.h5ad")
    sb.annotate_domains(adata, "annotation", tmp_path / "reference.h5ad", key_added="transferred")
    assert (adata.obs["transferred"] == adata.obs["annotation"].astype(str)).mean() > 0.9
    assert adata.uns["transferred"]["n_shared_genes"] == 140


@pytest.mark.parametrize("region_names", [["tumor", "stroma"], ["1", "2"]])
def test_separately_annotated_sections_can_be_pooled(region_names):
    sections = [add_examples(simulate_two_domains(seed=seed), 5, truth="truth") for seed in (0, 1)]
    for adata in sections:
        examples = adata.obs["examples"].astype("category")
        adata.obs["examples"] = examples.cat.rename_categories(region_names)
    sections = [sb.annotate_domains(adata, "examples", copy=True) for adata in sections]
    study = anndata.concat(sections, label="sample", index_unique="-")
    assert sb.pseudobulk(study, "region", sample_key="sample").n_obs == 4


def test_row_numbers_and_repeated_symbols_do_not_match_genes():
    symbols = [f"G{index}" for index in range(12)]
    var = pd.DataFrame({"symbol": [*symbols, "G0"]}).rename(index=str)
    reference_var = pd.DataFrame({"symbol": symbols[::-1]}).rename(index=str)
    rows, reference_rows = match_genes(var, reference_var)
    assert sorted(zip(rows, reference_rows, strict=True)) == [(i, 11 - i) for i in range(1, 12)]


def test_held_out_scores_equal_those_of_a_refit():
    points, labels = np.random.default_rng(0).normal(size=(8, 2)), np.arange(8) % 2
    features = Features(points.astype(np.float32), [slice(2)])
    actual = KernelRegression(features, np.arange(8), labels).held_out_scores[0]
    kernel = np.exp(-0.5 * np.square(points[:, None] - points).sum(axis=2))
    weights = np.linalg.solve(kernel[1:, 1:] + 0.15 * np.eye(7), np.eye(2)[labels[1:]] - 0.5)
    np.testing.assert_allclose(actual, kernel[0, 1:] @ weights, atol=1e-5)


def test_invalid_examples_and_references_raise():
    adata = simulate_two_domains()
    adata.obs["single"], adata.obs["id"] = "tumor", adata.obs_names
    renamed = adata.copy()
    renamed.var_names = "other" + renamed.var_names
    adata.X = adata.X.toarray()
    adata.X[0] = 0
    adata.obs["empty"] = ["hole", *["tumor"] * 119]
    for arguments, options, message in [
        (["single"], {}, "at least 2 regions"),
        (["id"], {}, "120 distinct labels"),
        (["empty"], {}, "No example of 'hole'"),
        (["truth"], {"key_added": "truth"}, "would replace 'truth'"),
        (["absent", renamed], {}, "In the reference: label_key='absent'"),
        (["truth", renamed], {}, "share 0 genes"),
        (["truth", 3], {}, "Expected an AnnData"),
    ]:
        with pytest.raises(sb.InputError, match=message):
            sb.annotate_domains(adata, *arguments, **options)
    assert "region" not in adata.obs
