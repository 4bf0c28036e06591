"""Which spots, features, counts and coordinates of an AnnData every analysis uses."""

import anndata
import numpy as np
import pandas as pd
import pytest
from every_analysis import ANALYSES, SMALL_MODEL_OPTIONS, parametrize_analyses, simulate_two_domains
from scipy import sparse

import stbridge as sb
from stbridge.cli import main
from stbridge.core.feature_types import flag_non_gene_features
from stbridge.io.anndata_adapter import to_dataset


def add_background_and_antibodies(adata):
    """Interleave spots outside the tissue, and put two features that are not genes first."""
    rng = np.random.default_rng(1)
    background = simulate_two_domains(30, seed=5, depth=0.1)
    background.obs_names = "background" + background.obs_names
    background.obsm["spatial"] += 1000
    joined = anndata.concat([adata[:50], background, adata[50:]])
    joined.obs["in_tissue"] = joined.obs_names.isin(adata.obs_names).astype(int)
    extra_counts = sparse.csr_matrix(rng.poisson(joined.obsm["spatial"]), dtype=np.float32)
    var = pd.DataFrame(index=["CD3", "NegPrb1", *adata.var_names])
    var["feature_types"] = ["Antibody Capture", *["Gene Expression"] * (len(var) - 1)]
    counts = sparse.hstack([extra_counts, joined.X], format="csr")
    return anndata.AnnData(counts, joined.obs, var, obsm=dict(joined.obsm))


@parametrize_analyses
def test_background_and_antibodies_change_no_result(name):
    adata = simulate_two_domains()
    expected = ANALYSES[name](adata)
    actual = ANALYSES[name](add_background_and_antibodies(adata))
    assert actual.drop(expected.index).isna().all(axis=None)
    np.testing.assert_allclose(actual.loc[expected.index], expected, rtol=1e-5, atol=1e-6)


def test_exclusions_are_counted_and_indices_refer_to_the_input(tmp_path, caplog):
    add_background_and_antibodies(simulate_two_domains()).write_h5ad(tmp_path / "input.h5ad")
    adata = sb.find_domains(tmp_path / "input.h5ad", 2)
    assert adata.uns["domain"]["n_excluded_spots"] == 30
    assert adata.uns["domain"]["n_excluded_features"] == 2
    assert "30 of 150 spots" in caplog.text and "'NegPrb1'" in caplog.text
    markers = sb.find_markers(adata)
    assert list(adata.var_names[markers["gene_index"]]) == list(markers["gene"])
    labels = sb.pl.markers(adata, table=markers, n_genes=1).axes[0].get_xticklabels()
    top_genes = markers.groupby("group", observed=True).head(1)["gene"]
    assert [label.get_text() for label in labels] == list(top_genes)
    sb.find_domains(adata, 3)  # missing labels do not count as edits
    assert adata.obs["domain"].nunique() == 3


@pytest.mark.parametrize(
    "values", [[True, False], [1.0, 0.0], ["1", "0"], ["TRUE", "FALSE"], [None, 0]]
)
def test_in_tissue_of_any_type(values):
    adata = simulate_two_domains()
    adata.obs["in_tissue"] = pd.Categorical([values[0]] * 100 + [values[1]] * 20)
    sb.find_domains(adata, 2)
    assert list(adata.obs["domain"].isna()) == [False] * 100 + [True] * 20


def test_features_are_identified_by_name_or_type():
    genes = ["ADTRP", "NEGR1", "BLANKET", "IGHG1", "MT-CO1", "Negative", "HLA-DRA"]
    others = ["Blank-12", "NegControlProbe_00042", "DEPRECATED_ENSG1", "CD4_TotalSeqB", "Negative3"]
    flags = flag_non_gene_features(pd.DataFrame(index=genes + others))
    assert list(flags) == [False] * len(genes) + [True] * len(others)
    types = ["protein_coding", "lncRNA", None, "Gene Expression", "Protein Expression", "Peaks"]
    flags = flag_non_gene_features(pd.DataFrame({"feature_type": types}))
    assert list(flags) == [False] * 4 + [True] * 2


def test_an_object_of_antibodies_alone_is_analyzed():
    adata = simulate_two_domains()
    adata.var["feature_types"] = "Antibody Capture"
    assert sb.find_svgs(adata, copy=True).var["svg_pvalue"].notna().all()


@pytest.mark.parametrize("kind", ["mask", "column", "names"])
def test_mask_var_equals_subsetting(kind):
    adata = simulate_two_domains()
    adata.var["keep"] = mask = np.arange(40) % 3 > 0
    mask_var = {"mask": mask, "column": "keep", "names": adata.var_names[mask]}[kind]
    actual = sb.find_svgs(adata, mask_var=mask_var, copy=True).var["svg_pvalue"]
    expected = sb.find_svgs(adata[:, mask].copy(), copy=True).var["svg_pvalue"]
    pd.testing.assert_series_equal(actual, expected.reindex(adata.var_names))


@pytest.mark.parametrize(
    ("mask_var", "message"),
    [
        ("absent", "not a boolean column"),
        ([True, False], "each of the 40 genes"),
        ([False] * 40, "is empty"),
        (["absent"], "No gene is named"),
    ],
)
def test_invalid_mask_var(mask_var, message):
    with pytest.raises(sb.InputError, match=message):
        sb.find_svgs(simulate_two_domains(), mask_var=mask_var)


@pytest.mark.torch
def test_a_model_keeps_its_mask():
    adata, mask = simulate_two_domains(), np.arange(40) % 3 > 0
    subset = adata[:, mask].copy()
    np.testing.assert_array_equal(
        sb.StaR(**SMALL_MODEL_OPTIONS).fit(adata, mask_var=mask).embed(adata),
        sb.StaR(**SMALL_MODEL_OPTIONS).fit(subset).embed(subset),
    )


@pytest.mark.parametrize("genes", [slice(None), slice(30, None, -1)])
def test_counts_only_in_raw_are_used(genes):
    adata = simulate_two_domains()
    expected = ANALYSES["svgs"](adata[:, genes].copy())
    adata.raw = adata.copy()
    adata.X = adata.X.log1p()
    adata = adata[:, genes].copy()
    pd.testing.assert_frame_equal(ANALYSES["svgs"](adata), expected)
    with pytest.raises(sb.InputError, match="Raw counts are needed"):
        sb.find_svgs(adata, layer="X")


@pytest.mark.parametrize("is_second_normalized", [True, False])
def test_joined_inputs_use_their_raw_counts(tmp_path, is_second_normalized):
    adata = simulate_two_domains()
    counts = sparse.csr_matrix(adata.X)[:, :30].toarray()
    normalized = adata.copy()
    normalized.raw, normalized.X = adata, adata.X.log1p()
    normalized[:, :30].write_h5ad(tmp_path / "a.h5ad")
    (normalized if is_second_normalized else adata)[:, ::-1].write_h5ad(tmp_path / "b.h5ad")
    joined = sb.read([tmp_path / "a.h5ad", tmp_path / "b.h5ad"])
    gene_counts = to_dataset(joined, sample_key="sample").counts.totals.gene_counts
    np.testing.assert_array_equal(gene_counts, 2 * counts.sum(axis=0))
    expected = np.log1p(counts) if is_second_normalized else counts
    np.testing.assert_allclose(joined.X.toarray(), np.vstack([expected, expected]), rtol=1e-6)


def test_exclude_genes_matches_features_that_are_not_genes(tmp_path, capsys):
    adata = add_background_and_antibodies(simulate_two_domains())
    adata.write_h5ad(tmp_path / "input.h5ad")
    arguments = ["run", str(tmp_path / "input.h5ad"), "-o", str(tmp_path / "output")]
    arguments += ["--domains", "2", "--exclude-genes"]
    assert main([*arguments, "NegPrb*", adata.var_names[5]]) == 0
    result = anndata.read_h5ad(tmp_path / "output" / "result.h5ad")
    assert list(result.var_names) == list(adata.var_names.delete([1, 5]))
    assert main([*arguments, *adata.var_names[2:]]) == 1
    assert "matches every gene" in capsys.readouterr().err


def test_an_antibody_is_plotted_at_the_depth_of_the_genes():
    adata = add_background_and_antibodies(simulate_two_domains())
    gene = adata.var_names[5]
    axes = sb.pl.genes(adata, ["CD3", gene]).axes
    panels = [axis for axis in axes if axis.get_title()]
    assert [panel.get_title() for panel in panels] == ["CD3", gene]
    expected = sb.pl.genes(adata, gene).axes[0].collections[0].get_facecolor()
    assert len(np.unique(expected, axis=0)) > 2
    np.testing.assert_array_equal(panels[1].collections[0].get_facecolor(), expected)


def test_one_pair_of_coordinate_columns_is_used_and_several_are_named():
    adata = simulate_two_domains()
    expected = ANALYSES["svgs"](adata)
    adata.obs[["center_x", "center_y"]] = coords = adata.obsm.pop("spatial")
    pd.testing.assert_frame_equal(ANALYSES["svgs"](adata), expected)
    adata.obs[["X", "Y"]] = coords
    with pytest.raises(sb.InputError, match=r"'X', 'Y'; 'center_x', 'center_y'"):
        sb.find_svgs(adata)


@pytest.mark.parametrize("key", ["global", "spatial_fov"])
def test_fields_of_view_use_the_global_coordinates(key):
    adata = simulate_two_domains()
    expected = ANALYSES["svgs"](adata)
    adata.obsm[key] = coords = adata.obsm["spatial"]
    adata.obs["fov"] = pd.Categorical((coords // 500) @ [1, 2])
    adata.obsm["spatial"] = coords % 500
    pd.testing.assert_frame_equal(ANALYSES["svgs"](adata), expected)
