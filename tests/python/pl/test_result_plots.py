"""The values drawn by the plots of embeddings, models, tests and sweeps."""

import re
import sys
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.colors import to_hex
from scipy import sparse, stats
from scipy.spatial import KDTree
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import stbridge as sb
from stbridge import InputError, pl


def create_clusters(column_count=5):
    codes = np.arange(90) % 3
    adata = AnnData(sparse.csr_matrix(np.ones((90, 2))))
    adata.obs["domain"] = pd.Categorical.from_codes(codes, ["1", "2", "3"])
    noise = np.random.default_rng(0).normal(size=(90, column_count))
    adata.obsm["X_domain"] = noise + 20 * codes[:, None]
    return adata


def get_points(figure):
    return np.asarray(figure.axes[0].collections[0].get_offsets())


def get_colors(axes):
    return np.array([to_hex(color) for color in axes.collections[0].get_facecolors()])


def get_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_precomputed_embedding_has_each_spot_in_its_label_color():
    adata = create_clusters(2)
    figure = pl.embedding(adata, method="precomputed")
    distances, indices = KDTree(adata.obsm["X_domain"]).query(get_points(figure))
    assert not distances.any() and sorted(indices) == list(range(90))
    expected = adata.obs["domain"].map(pl.domain_colors(adata)).to_numpy()[indices]
    assert list(get_colors(figure.axes[0])) == list(expected)
    assert figure.axes[0].get_title() == "X_domain: 90 spots"


def test_pca_embedding_equals_scikit_learn():
    adata = create_clusters()
    expected = np.abs(PCA(2).fit_transform(adata.obsm["X_domain"]))
    actual = np.abs(get_points(pl.embedding(adata, method="pca")))
    assert np.sort(actual, axis=0) == pytest.approx(np.sort(expected, axis=0), abs=1e-4)


def test_subsample_is_stated_and_independent_of_spot_order():
    adata = create_clusters()
    first, second = (
        pl.embedding(data, method="pca", max_spots=30) for data in (adata, adata[::-1])
    )
    assert first.axes[0].get_title() == "X_domain: subsample of 30 of 90 spots"
    assert len(get_points(first)) == 30
    assert np.array_equal(get_points(first), get_points(second))


@pytest.mark.slow
def test_umap_separates_clusters_and_is_deterministic():
    pytest.importorskip("umap")
    adata = create_clusters()
    figure = pl.embedding(adata)
    points, colors = get_points(figure), get_colors(figure.axes[0])
    assert (colors[KDTree(points).query(points, 10)[1]] == colors[:, None]).all()
    assert np.array_equal(points, get_points(pl.embedding(adata[::-1])))
    assert not np.allclose(points, get_points(pl.embedding(adata, random_state=1)))


def test_missing_umap_raises_instead_of_changing_method(monkeypatch):
    monkeypatch.setitem(sys.modules, "umap", None)
    with pytest.raises(InputError, match=re.escape(".[umap]")):
        pl.embedding(create_clusters())


def test_precomputed_embedding_must_have_two_columns():
    with pytest.raises(InputError, match="exactly 2 columns"):
        pl.embedding(create_clusters(), method="precomputed")


@pytest.mark.parametrize("is_denoised", [False, True])
def test_violins_span_each_group_and_mark_its_mean(is_denoised):
    counts = np.array([0, 1, 5, 7, 7, 7, 9, 9, 9, 9])
    adata = AnnData(sparse.csr_matrix(np.c_[counts, 10 - counts].astype(float)))
    adata.var_names = ["a", "b"]
    adata.obs["domain"] = pd.Categorical([*"111222", *[None] * 4])
    denoised = adata.to_df() / 2 if is_denoised else None
    values = counts / 2 if is_denoised else np.log1p(counts)
    axes = pl.violins(adata, "a", denoised=denoised).axes[0]
    *bodies, means = axes.collections
    for body, expected in zip(bodies, (values[:3], values[3:6]), strict=True):
        heights = body.get_paths()[0].vertices[:, 1]
        assert [heights.min(), heights.max()] == pytest.approx([expected.min(), expected.max()])
    assert list(means.get_offsets()[:, 1]) == pytest.approx([values[:3].mean(), values[3]])
    assert "4 unlabeled" in axes.get_xlabel()


def test_violins_default_to_the_top_markers():
    adata = sb.simulate(300, 40, 3)
    markers = sb.find_markers(adata, "annotation").groupby("group").head(1)
    expected = list(adata.var_names[markers["gene_index"].unique()])
    assert [axes.get_ylabel() for axes in pl.violins(adata, groupby="annotation").axes] == expected


def test_qq_draws_sorted_pvalues_at_uniform_quantiles():
    adata = AnnData(np.ones((2, 4)))
    adata.var["svg_pvalue"] = [0.1, np.nan, 0, 0.001]
    figure = pl.qq(adata)
    expected = np.c_[-np.log10([0.25, 0.5, 0.75]), [20, 3, 1]]
    assert get_points(figure) == pytest.approx(expected)
    assert get_legend_labels(figure) == ["svg: 3 genes, 1 under 1e-20"]
    band = figure.axes[0].collections[1].get_paths()[0].vertices
    assert band[:, 1].max() == pytest.approx(-np.log10(1 - 0.975 ** (1 / 3)))
    with pytest.raises(InputError, match="run find_svgs"):
        pl.qq(adata, "other")


def test_interaction_null_has_the_ligands_divergence_from_each_receptor():
    adata = sb.simulate(300, 40, 3)
    genes = adata.var_names[np.argsort(-adata.to_df().sum().to_numpy())]
    pairs = pd.DataFrame({"ligand": genes[:10], "receptor": genes[10:20]})
    for ligand, receptor in pairs.iloc[[0, 7]].to_numpy():
        table = sb.find_interactions(adata, pairs.assign(ligand=ligand)).set_index("receptor")
        axes = pl.interaction_null(adata, pairs, ligand, receptor).axes[0]
        counts, edges = np.histogram(table["kl"], len(axes.patches))
        assert [bar.get_height() for bar in axes.patches] == list(counts)
        assert [bar.get_x() for bar in axes.patches] == pytest.approx(edges[:-1], rel=1e-4)
        assert axes.lines[0].get_xdata()[0] == pytest.approx(table["kl"][receptor], rel=1e-4)
        assert axes.get_title().endswith(f"p = {table['specificity_pvalue'][receptor]:.2g}")
    with pytest.raises(InputError, match="not among the pairs"):
        pl.interaction_null(adata, pairs, genes[0], genes[11])


def test_sweep_cdf_steps_at_each_score_and_counts_failures():
    def label_randomly(adata, seed):
        if seed == 0:
            raise ValueError("seed is 0")
        return np.random.default_rng(seed).integers(3, size=adata.n_obs)

    samples = {"a": sb.simulate(100, 20, 3), "b": sb.simulate(120, 20, 3)}
    result = sb.seed_sweep(samples, {"random": label_randomly}, seeds=4)
    runs = result.runs.dropna(subset="agreement")
    figure = pl.sweep_cdf(result)
    scores, fractions = figure.axes[0].lines[0].get_data()
    assert list(scores[1:]) == sorted(runs["agreement"])
    assert fractions == pytest.approx(np.arange(7) / 6)
    assert get_legend_labels(figure) == ["random (6 runs, 2 failed)"]
    scores = pl.sweep_cdf(result, sample="b").axes[0].lines[0].get_xdata()
    assert list(scores[1:]) == sorted(runs["agreement"][runs["sample"] == "b"])


@pytest.mark.torch
def test_composition_correlations_equal_pearson_on_the_selected_cells():
    adata = sb.simulate(300, 30, 3, kind="cells")
    model = sb.ScVIVA(n_epochs=2).fit(adata, cell_type_key="cell_type")
    predicted, observed = (
        model.niche_composition(adata, observed=flag).iloc[model.held_out] for flag in (False, True)
    )
    expected = {name: stats.pearsonr(predicted[name], observed[name])[0] for name in observed}
    axes = pl.composition_correlations(adata, model, cells=model.held_out).axes[0]
    bars = zip(axes.get_yticklabels(), axes.patches, strict=True)
    actual = {label.get_text(): bar.get_width() for label, bar in bars}
    assert actual == pytest.approx(expected, abs=1e-5)
    with pytest.raises(InputError, match="row indices"):
        pl.composition_correlations(adata, model, cells=[300])


@pytest.mark.torch
def test_domains_by_mix_draws_each_clustering_in_matching_colors():
    adata = sb.simulate(200, 50, 4)
    adata.obs["in_tissue"] = np.arange(200) >= 10
    model = sb.Spot2vector(n_hidden=16, n_epochs=2).fit(adata)
    figure = pl.domains_by_mix(adata, model, 4, [0, 1], truth="annotation", cluster="mixture")
    assert "domain" not in adata.obs
    for mix, axes in zip([0, 1], figure.axes, strict=True):
        adata.obsm["model"] = model.embed(adata, mix)
        sb.find_domains(adata, 4, use_rep="model", cluster="mixture")
        indices = KDTree(adata.obsm["spatial"]).query(axes.collections[0].get_offsets())[1]
        spots = adata.obs.iloc[indices]
        assert adjusted_rand_score(spots["domain"], get_colors(axes)) == 1
        score = adjusted_rand_score(spots["annotation"], spots["domain"])
        assert axes.get_title() == f"λ = {mix}, ARI {score:.2f}"
    overlaps = pd.crosstab(*map(get_colors, figure.axes)).to_numpy()
    assert overlaps.trace() == max(overlaps[list(rows)].trace() for rows in permutations(range(4)))
