"""Batch correction in find_domains, and the record of shared domains."""

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from tissues import simulate_stripes

from stbridge import find_domains
from stbridge.analyses.domains.sharing import compute_domain_sharing
from stbridge.cli import main


def concat_sections(sections):
    return anndata.concat(sections, label="sample", index_unique="-")


def compute_ari(adata):
    return adjusted_rand_score(adata.obs["truth"], adata.obs["domain"])


@pytest.mark.parametrize(
    "options", [{}, {"method": "prior"}, {"use_rep": "X_log"}, {"pool_size": 2}], ids=str
)
def test_tiles_are_not_corrected(options):
    adata = simulate_stripes(side=36)
    adata.obsm["X_log"] = np.log1p(adata.X.toarray())
    adata.obs["tile"] = (adata.obsm["spatial"] // 9 @ [4, 1]).astype(int)
    find_domains(adata, 3, sample_key="tile", **options)
    assert adata.uns["domain"]["n_batch_groups"] == 1
    assert compute_ari(adata) > 0.95


@pytest.mark.parametrize("kinds", [[[0], [1], [2]] * 3, [[0], [1], [0, 1]] * 2], ids=str)
def test_uniform_cores_keep_their_differences(kinds):
    study = concat_sections(
        [simulate_stripes(kind, side=10, seed=seed) for seed, kind in enumerate(kinds)]
    )
    find_domains(study, sample_key="sample")
    assert compute_ari(study) > 0.95


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 0, 2, 1]], ids=str)
def test_sections_of_one_slide_are_corrected_together(order):
    sections = []
    for seed in range(2):
        slide = simulate_stripes((0, 1, 1, 2), seed=seed, gene_effect=0.5)
        is_left = slide.obsm["spatial"][:, 0] < 12
        sections += [slide[is_left], slide[~is_left]]
    study = concat_sections([sections[index] for index in order])
    find_domains(study, 3, sample_key="sample")
    assert study.uns["domain"]["n_batch_groups"] == 2
    assert compute_ari(study) > 0.95


@pytest.mark.parametrize("gene_effect", [0, 0.1, 0.15, 0.2, 0.5])
@pytest.mark.parametrize("n_domains", [1, 3])
def test_batch_effects_add_no_domain(n_domains, gene_effect):
    study = concat_sections(
        [
            simulate_stripes(range(n_domains), side=18, seed=seed, gene_effect=gene_effect)
            for seed in range(4)
        ]
    )
    find_domains(study, sample_key="sample")
    assert study.uns["domain"]["n_domains"] == n_domains
    assert compute_ari(study) > 0.95


def test_record_names_the_section_of_a_specific_domain():
    kinds = {"a": (0, 0, 1), "b": (0, 1, 2), "c": (0, 0, 1)}
    study = concat_sections(
        {
            name: simulate_stripes(kind, seed=seed, gene_effect=0.5)
            for seed, (name, kind) in enumerate(kinds.items())
        }
    )
    find_domains(study, 3, sample_key="sample")
    assert pd.DataFrame(study.uns["domain"]["sharing"]).to_dict("list") == {
        "domain": ["1", "2", "3"],
        "n_groups": [3, 3, 1],
        "specific_to": ["", "", "b"],
    }


def test_sharing_ignores_stray_labels_and_section_size():
    domains = pd.Categorical(["x"] * 500 + ["y"] * 500 + ["x"] * 29 + ["y"])
    sharing = compute_domain_sharing(domains, pd.Categorical(["large"] * 1000 + ["small"] * 30))
    assert list(sharing["specific_to"]) == ["", "large"]


def test_small_tiles_are_not_corrected(real):
    adata = real("her2st_A1")
    expected = find_domains(adata, 5, copy=True).obs["domain"]
    x, y = (pd.cut(axis, 3, labels=False) for axis in np.asarray(adata.obsm["spatial"]).T)
    adata.obs["tile"] = 3 * x + y
    find_domains(adata, 5, sample_key="tile")
    assert adata.uns["domain"]["n_batch_groups"] == 1
    assert adjusted_rand_score(expected, adata.obs["domain"]) > 0.6


@pytest.mark.slow
def test_report_names_the_section_of_a_specific_domain(tmp_path):
    sections = {"first": simulate_stripes((0, 0, 1)), "second": simulate_stripes(seed=1)}
    concat_sections(sections).write_h5ad(tmp_path / "study.h5ad")
    options = ["-o", str(tmp_path / "output"), "--sample-key=sample", "--domains=3"]
    assert main(["run", str(tmp_path / "study.h5ad"), *options]) == 0
    page = (tmp_path / "output" / "report.html").read_text("utf-8")
    assert "Domains in more than one section: 2 of 3." in page
    assert page.count(">Only in second<") == 1 and "Only in first" not in page
