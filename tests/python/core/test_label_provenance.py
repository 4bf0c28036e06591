"""Edited labels are never replaced, and labels of independent runs are never pooled."""

import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge as sb
from stbridge.cli import main

EDITS = {
    "renamed": lambda labels: labels.cat.rename_categories({"1": "cortex"}),
    "permuted": lambda labels: labels.cat.rename_categories({"1": "2", "2": "1"}),
    "merged": lambda labels: labels.where(labels != "2", "1"),
    "one_relabeled": lambda labels: labels.where(labels.index != (labels == "2").idxmax(), "1"),
    "masked": lambda labels: labels.where(labels != "2"),
}
POOLING_ANALYSES = [
    lambda adata: sb.pseudobulk(adata, sample_key="sample"),
    lambda adata: sb.find_markers(adata, sample_key="sample"),
    sb.composition,
    lambda adata: sb.composition(adata, "domain", "sample"),
]


@pytest.fixture(scope="module")
def study():
    return sb.simulate(800, 60, 3, n_sections=2)


@pytest.fixture(scope="module")
def joint_result(study):
    adata = sb.find_domains(study, 3, sample_key="sample", copy=True)
    sb.find_patterns(adata, 3)
    return adata


@pytest.fixture(scope="module")
def separate_results(study):
    parts = [sb.find_domains(part, 3, copy=True) for part in split_by_sample(study)]
    for part in parts:
        sb.find_patterns(part, 3)
    return parts


def split_by_sample(adata):
    return [adata[adata.obs["sample"] == name].copy() for name in adata.obs["sample"].unique()]


def remove_provenance(adata):
    """A copy as a release without provenance columns would have stored it."""
    adata = adata.copy()
    for slot, key in (("obs", "domain"), ("var", "pattern")):
        del getattr(adata, slot)[f"{key}_provenance"]
        adata.uns[key]["written"][slot].remove(f"{key}_provenance")
    return adata


def write_and_read_samples(parts, directory):
    for index, part in enumerate(parts):
        part.write_h5ad(directory / f"{index}.h5ad")
    (directory / "study.csv").write_text("path,sample\n0.h5ad,a\n1.h5ad,b\n")
    return sb.read_samples(directory / "study.csv")


def assert_pooling_fails(adata):
    for analysis in POOLING_ANALYSES:
        with pytest.raises(sb.InputError, match="clustered separately"):
            analysis(adata)


def assert_pooling_succeeds(adata):
    sums, *_ = [analysis(adata) for analysis in POOLING_ANALYSES]
    assert sums.X.sum() == adata.X.sum()


@pytest.mark.parametrize("edit", EDITS)
def test_a_rerun_keeps_edited_labels(joint_result, edit):
    adata = joint_result.copy()
    adata.obs["domain"] = expected = EDITS[edit](adata.obs["domain"])
    adata.var["pattern"] = EDITS[edit](adata.var["pattern"])
    with pytest.raises(sb.InputError, match="'domain', whose labels were edited"):
        sb.find_domains(adata, 2, sample_key="sample")
    with pytest.raises(sb.InputError, match="'pattern', whose labels were edited"):
        sb.find_patterns(adata, 2)
    sb.find_domains(adata, 2, sample_key="sample", key_added="coarse")
    assert adata.obs["domain"].equals(expected)
    del adata.obs["domain"]
    sb.find_domains(adata, 2, sample_key="sample")
    assert adata.obs["domain"].equals(adata.obs["coarse"])


@pytest.mark.parametrize("has_provenance", [True, False])
def test_subsets_and_round_trips_are_not_edits(joint_result, has_provenance, tmp_path):
    adata = joint_result if has_provenance else remove_provenance(joint_result)
    adata = adata[np.flatnonzero(adata.obs["domain"] != "1")[::-1], ::-1].copy()
    adata.obs_names = "renamed_" + adata.obs_names
    adata.write_h5ad(tmp_path / "subset.h5ad")
    adata = anndata.read_h5ad(tmp_path / "subset.h5ad")
    sb.find_domains(adata, 2, sample_key="sample")
    sb.find_patterns(adata, 2)
    assert list(adata.obs["domain"].cat.categories) == ["1", "2"]
    assert list(adata.var["pattern"].cat.categories) == ["1", "2"]


@pytest.mark.parametrize("edit", ["renamed", "permuted"])
def test_renamed_levels_are_kept_without_provenance(joint_result, edit):
    adata = remove_provenance(joint_result)
    adata.obs["domain"] = EDITS[edit](adata.obs["domain"])
    with pytest.raises(sb.InputError, match="labels were edited"):
        sb.find_domains(adata, 2, sample_key="sample")


def test_a_users_column_with_the_provenance_name_is_kept(study):
    adata = study.copy()
    adata.obs["domain_provenance"] = "atlas"
    with pytest.raises(sb.InputError, match="'domain_provenance', which stbridge did not write"):
        sb.find_domains(adata, 3, sample_key="sample")


@pytest.mark.parametrize(("slot", "key"), [("obs", "domain"), ("var", "pattern")])
def test_the_command_line_keeps_edited_labels(joint_result, slot, key, tmp_path, capsys):
    adata = joint_result.copy()
    table = getattr(adata, slot)
    table[key] = EDITS["renamed"](table[key])
    adata.write_h5ad(tmp_path / "result.h5ad")
    arguments = ["run", str(tmp_path / "result.h5ad"), "-o", str(tmp_path / "output")]
    assert main(arguments) == 1
    assert f"'{key}', whose labels were edited" in capsys.readouterr().err
    assert main([*arguments, "--key-added", "new"]) == 0
    result = anndata.read_h5ad(tmp_path / "output" / "result.h5ad")
    assert "cortex" in getattr(result, slot)[key].cat.categories


@pytest.mark.parametrize(
    "options", [{}, {"uns_merge": "same"}, {"uns_merge": "first", "label": "part"}]
)
def test_separate_runs_are_not_pooled_until_rerun(separate_results, joint_result, options):
    adata = anndata.concat(separate_results, **options)
    assert_pooling_fails(adata)
    assert_pooling_succeeds(split_by_sample(adata)[0])
    sb.find_domains(adata, 3, sample_key="sample")
    assert list(adata.obs["domain"]) == list(joint_result.obs["domain"])
    assert_pooling_succeeds(adata)


@pytest.mark.parametrize("has_provenance", [True, False])
def test_read_samples_tells_separate_runs_from_a_joint_run(
    separate_results, joint_result, has_provenance, tmp_path
):
    prepare = anndata.AnnData.copy if has_provenance else remove_provenance
    assert_pooling_succeeds(
        write_and_read_samples(map(prepare, split_by_sample(joint_result)), tmp_path)
    )
    assert_pooling_fails(write_and_read_samples(map(prepare, separate_results), tmp_path))
    output = tmp_path / "output"
    assert main(["run", "--samples", str(tmp_path / "study.csv"), "-o", str(output)]) == 0
    assert_pooling_succeeds(anndata.read_h5ad(output / "result.h5ad"))


def test_a_merged_record_reveals_separate_runs_without_provenance(separate_results):
    parts = [remove_provenance(part) for part in separate_results]
    assert_pooling_fails(anndata.concat(parts, uns_merge="first"))


def test_a_joint_run_can_be_split_and_concatenated(joint_result):
    assert_pooling_succeeds(anndata.concat(split_by_sample(joint_result)[::-1]))


@pytest.mark.parametrize("edit", ["renamed", "permuted", "one_relabeled"])
def test_only_labels_matched_between_runs_can_be_pooled(separate_results, edit):
    first, second = (part.copy() for part in separate_results)
    second.obs["domain"] = EDITS[edit](second.obs["domain"])
    adata = anndata.concat([first, second])
    (assert_pooling_succeeds if edit == "permuted" else assert_pooling_fails)(adata)
    with pytest.raises(sb.InputError, match="labels were edited"):
        sb.find_domains(adata, 3, sample_key="sample")


def test_renaming_one_label_after_concatenation_does_not_match_the_others(separate_results):
    adata = anndata.concat(separate_results)
    adata.obs["domain"] = adata.obs["domain"].cat.rename_categories({"1": "tumor"})
    assert_pooling_fails(adata)


def test_provenance_does_not_depend_on_the_order_of_spots(study, joint_result):
    adata = sb.find_domains(study[::-1].copy(), 3, sample_key="sample", copy=True)
    pd.testing.assert_series_equal(
        adata.obs["domain_provenance"][::-1], joint_result.obs["domain_provenance"]
    )


@pytest.mark.parametrize("has_provenance", [True, False])
@pytest.mark.torch
def test_a_rerun_keeps_renamed_subdomains(joint_result, has_provenance):
    adata = joint_result.copy()
    model = sb.Spot2vector(n_epochs=2).fit(adata, sample_key="sample")
    for domain in ("1", "2"):
        model.subdomains(adata, domain)
        if not has_provenance:
            del adata.obs["subdomain_provenance"]
    adata.obs["subdomain"] = adata.obs["subdomain"].cat.rename_categories({"2.1": "edge"})
    with pytest.raises(sb.InputError, match="'subdomain', whose labels were edited"):
        model.subdomains(adata, "1")
