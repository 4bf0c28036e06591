"""Every analysis as a function from an AnnData to a table of numbers, with named rows."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import stbridge as sb

SMALL_MODEL_OPTIONS = {"n_hidden": 16, "n_latent": 4, "n_epochs": 3}
FLOAT32_MODEL_OPTIONS = SMALL_MODEL_OPTIONS | {"precision": "float32"}
PAIRS = pd.DataFrame({"ligand": ["g0", "g1", "g6"], "receptor": ["g2", "g7", "g8"]})
GENES = ["g0", "g1", "g2", "g6", "g7", "g8"]


def simulate_two_domains(n_spots=120, seed=0, depth=1.0):
    """Simulate random positions, with genes 0-5 upregulated on the left and 6-11 on the right."""
    rng = np.random.default_rng(seed)
    coords = np.c_[(rng.permutation(n_spots) + 0.5) / n_spots, rng.random(n_spots)] * 1000
    domain = (coords[:, 0] > 500).astype(int)
    counts = rng.poisson(depth * (3 + 12 * (np.arange(40) // 6 == domain[:, None])))
    obs = {"truth": pd.Categorical(domain), "cell_type": pd.Categorical(np.arange(n_spots) % 2)}
    return AnnData(
        sparse.csr_matrix(counts, dtype=np.float32),
        pd.DataFrame(obs, index=[f"s{i}" for i in range(n_spots)]),
        pd.DataFrame(index=[f"g{i}" for i in range(40)]),
        obsm={"spatial": coords},
    )


def _make_domain_runner(method, **options):
    def run_analysis(adata, **input_options):
        result = sb.find_domains(adata, 2, method, copy=True, **options, **input_options).obs
        return result[["domain", "domain_confidence"]].astype(float)

    return run_analysis


def _run_regions(adata, **input_options):
    is_example = adata.obs_names.str.contains(r"^s\d?[0-3](?:-|$)")
    labeled = _add_labels(adata, examples=adata.obs["truth"].where(is_example))
    result = sb.annotate_domains(labeled, "examples", copy=True, **input_options).obs
    return result[["region", "region_confidence"]].astype(float)


def _run_transfer(adata, **input_options):
    reference = simulate_two_domains(seed=2)
    result = sb.annotate_domains(adata, "truth", reference, copy=True, **input_options).obs
    return result[["region", "region_confidence"]].astype(float)


def _run_cell_clusters(adata, **input_options):
    return (
        sb.cluster_cells(adata, 0.2, copy=True, **input_options).obs[["cell_cluster"]].astype(float)
    )


def _run_cell_labels(adata, **input_options):
    reference = simulate_two_domains(seed=2)
    result = sb.annotate_cells(
        adata, reference, "truth", key_added="label", copy=True, **input_options
    )
    return result.obs[["label", "label_confidence"]].astype(float)


def _run_cell_fractions(adata, **input_options):
    reference = simulate_two_domains(seed=2)
    result = sb.deconvolve_spots(adata, reference, "truth", copy=True, **input_options)
    return result.obsm["cell_fractions"]


def _run_gene_set_scores(adata, sample_key=None, **input_options):
    gene_sets = {"left": GENES[:3], "right": GENES[3:]}
    return sb.score_gene_sets(adata, gene_sets, copy=True, **input_options).obsm["gene_set_scores"]


def _run_svgs(adata, **input_options):
    return sb.find_svgs(adata, copy=True, **input_options).var[["svg_pvalue", "svg_effect"]]


def _run_markers(adata, **input_options):
    return sb.find_markers(adata, "truth", group=0, **input_options).set_index("gene")[
        ["auc", "pvalue"]
    ]


def _run_patterns(adata, genes=GENES, **input_options):
    result = sb.find_patterns(adata, 2, genes=genes, copy=True, **input_options)
    return result.var.loc[result.var["pattern"].notna(), ["pattern_correlation", "pattern_moran"]]


def _run_interactions(adata, **input_options):
    return sb.find_interactions(adata, PAIRS, **input_options).set_index("ligand")[["kl", "pvalue"]]


def _add_labels(adata, **columns):
    labeled = adata.to_memory(copy=True) if adata.is_view else copy(adata)
    labeled.obs = adata.obs.assign(**columns)
    labeled.uns = dict(adata.uns)
    return labeled


def _get_spot_numbers(adata):
    """The number in each spot's name, which does not depend on the order of the spots."""
    return adata.obs_names.str.extract(r"s(\d+)", expand=False).astype(int).to_numpy()


def _index_by_columns(table, label_columns, value_columns):
    index = table[label_columns].astype(str).agg(" ".join, axis=1)
    return table[value_columns].set_axis(index)


def _run_typed_interactions(adata, **input_options):
    table = sb.find_interactions(adata, PAIRS, cell_type_key="cell_type", **input_options)
    return _index_by_columns(table, ["ligand", "sender", "receiver"], ["effect", "pvalue"])


def _run_colocalization(adata, allow_fractional=None, **input_options):
    labeled = _add_labels(adata, label=pd.Categorical(_get_spot_numbers(adata) % 3))
    table = sb.find_colocalization(labeled, "label", **input_options)
    return _index_by_columns(table, ["source", "target"], ["log2_enrichment", "pvalue"])


def _run_gradients(adata, **input_options):
    table = sb.find_gradients(_add_labels(adata), "truth", 0, **input_options)
    return _index_by_columns(table, ["gene", "side"], ["log2_fold_change", "pvalue"])


def _run_conditions(adata, **input_options):
    patients = _get_spot_numbers(adata) % 4
    labeled = _add_labels(adata, patient=pd.Categorical(patients), treated=patients >= 2)
    options = {"groupby": "truth", "colocalization": False, **input_options}
    table = sb.compare_conditions(labeled, "treated", "patient", **options).expression
    return _index_by_columns(table, ["gene", "group"], ["log2_fold_change", "pvalue"])


def _run_enrichment(adata, **input_options):
    gene_sets = {"upregulated": GENES, "mixed": ["g0", "g12", "g13", "g14", "g15"]}
    return sb.enrich(sb.find_svgs(adata, copy=True, **input_options), gene_sets).set_index("term")[
        ["pvalue"]
    ]


def _run_pseudobulk(adata, **input_options):
    return sb.pseudobulk(adata, "truth", **input_options).to_df().T


def _run_composition(adata, **_):
    return sb.composition(adata, "cell_type", "truth")[["fraction"]]


def _run_ripley(adata, genes=GENES, **input_options):
    return sb.ripley(adata, genes, max_radius=3, **input_options).scores.set_index("gene")[["area"]]


def _run_scores(adata, allow_fractional=None, **input_options):
    result = sb.score_domains(adata, "truth", key="cell_type", **input_options)
    return result.set_index("sample")[["ARI", "NMI"]]


def _run_sweep(adata, **input_options):
    runs = sb.seed_sweep(adata, "prior", 1, truth="truth", **input_options).runs
    return runs.set_index("sample")[["ARI", "NMI"]]


def _make_model_runner(name, options, **fit_options):
    def run_analysis(adata, **input_options):
        embedding = (
            getattr(sb, name)(**options).fit(adata, **fit_options, **input_options).embed(adata)
        )
        return pd.DataFrame(embedding, adata.obs_names)

    return run_analysis


def _run_visgp(adata, genes=("g0", "g6"), **input_options):
    model = sb.VISGP(n_inducing=5, n_steps=2).fit(adata, genes=genes, **input_options)
    return pd.DataFrame(model.embed(adata), adata.obs_names)


ANALYSES = {
    "consensus": _make_domain_runner("consensus"),
    "prior": _make_domain_runner("prior"),
    "star": _make_domain_runner("star", cluster="mixture", **SMALL_MODEL_OPTIONS),
    "spot2vector": _make_domain_runner("spot2vector", cluster="mixture", **FLOAT32_MODEL_OPTIONS),
    "regions": _run_regions,
    "transfer": _run_transfer,
    "cell_clusters": _run_cell_clusters,
    "cell_labels": _run_cell_labels,
    "cell_fractions": _run_cell_fractions,
    "gene_set_scores": _run_gene_set_scores,
    "svgs": _run_svgs,
    "markers": _run_markers,
    "patterns": _run_patterns,
    "interactions": _run_interactions,
    "typed_interactions": _run_typed_interactions,
    "colocalization": _run_colocalization,
    "gradients": _run_gradients,
    "conditions": _run_conditions,
    "enrich": _run_enrichment,
    "ripley": _run_ripley,
    "pseudobulk": _run_pseudobulk,
    "composition": _run_composition,
    "scores": _run_scores,
    "sweep": _run_sweep,
    "StaR": _make_model_runner("StaR", SMALL_MODEL_OPTIONS),
    "Spot2vector": _make_model_runner("Spot2vector", FLOAT32_MODEL_OPTIONS),
    "ScVIVA": _make_model_runner("ScVIVA", FLOAT32_MODEL_OPTIONS, cell_type_key="cell_type"),
    "VISGP": _run_visgp,
}
# These need tens of spots of each type, on each side of a boundary or in each replicate.
STRATIFIED_ANALYSES = {"typed_interactions", "gradients", "conditions"}
TORCH_ANALYSES = {"star", "spot2vector", "StaR", "Spot2vector", "ScVIVA", "VISGP"}


def get_marks(analysis_name):
    """Return the pytest marks for the optional dependencies of `ANALYSES[analysis_name]`."""
    if analysis_name == "conditions":
        return [pytest.mark.pydeseq2]
    return [pytest.mark.torch] if analysis_name in TORCH_ANALYSES else []


parametrize_analyses = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=get_marks(name)) for name in ANALYSES]
)
