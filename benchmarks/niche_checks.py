"""scVIVA compared with scvi-tools, with the same cells, embedding and split."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial import KDTree
from sklearn.decomposition import PCA
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import stbridge

from . import spill_over
from .sections import load_section, print_table
from .timing import get_peer_command, measure_added_seconds, measure_process, measure_seconds

SECTION_NAMES = ("xenium_breast_crop", "seqfish_embryo2")


def _fit_model(adata: AnnData, **options: object) -> stbridge.ScVIVA:
    return stbridge.ScVIVA(**options).fit(adata, use_rep="X_pca")


def _prepare_section(name: str) -> AnnData:
    """Keep the typed, non-empty cells, as scvi-tools requires, and add a PCA and the split."""
    adata = load_section(name)
    adata = adata[adata.obs["cell_type"].notna() & (np.ravel(adata.X.sum(axis=1)) > 0)].copy()
    counts = adata.X.toarray()
    log_counts = np.log1p(100 * counts / counts.sum(axis=1, keepdims=True))
    adata.obsm["X_pca"] = PCA(10, random_state=0).fit_transform(log_counts).astype(np.float32)
    adata.obs["held_out"] = np.isin(np.arange(adata.n_obs), _fit_model(adata, n_epochs=1).held_out)
    return adata


def _run_peer(job: str, adata: AnnData) -> dict:
    with tempfile.TemporaryDirectory() as directory:
        adata.write_h5ad(path := Path(directory, "cells.h5ad"))
        command = [*get_peer_command(), "benchmarks.niche_peer", job, path]
        return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


def _score_predictions(adata: AnnData, latent: np.ndarray, niches: np.ndarray) -> list[float]:
    """Score 15-nearest-neighbor predictions of the held-out cells' types and niches in `latent`."""
    is_held_out, types = adata.obs["held_out"].to_numpy(), adata.obs["cell_type"].to_numpy(str)
    report_accuracy = (
        KNeighborsClassifier(15)
        .fit(latent[~is_held_out], types[~is_held_out])
        .score(latent[is_held_out], types[is_held_out])
    )
    predicted = (
        KNeighborsRegressor(15)
        .fit(latent[~is_held_out], niches[~is_held_out])
        .predict(latent[is_held_out])
    )
    return [
        report_accuracy,
        r2_score(niches[is_held_out], predicted, multioutput="variance_weighted"),
    ]


def _compare_quality() -> Iterator[list[object]]:
    for name in SECTION_NAMES:
        adata = _prepare_section(name)
        model, peer = _fit_model(adata), _run_peer("quality", adata)
        niches = model.niche_composition(adata, observed=True).to_numpy()
        log_likelihood = float(model.log_likelihood(adata)[model.held_out].mean())
        yield [
            f"`{name}`",
            "stbridge",
            log_likelihood,
            *_score_predictions(adata, model.embed(adata), niches),
        ]
        yield [
            "",
            "scvi-tools",
            peer["likelihood"],
            *_score_predictions(adata, np.array(peer["latent"]), niches),
        ]


def _score_planted_markers() -> Iterator[list[object]]:
    for seed, spill in enumerate((0.05, 0.1, 0.2, 0.3)):
        adata = spill_over.simulate_spill_over(seed=seed + 1, spill=spill)
        model = stbridge.ScVIVA().fit(adata)
        table = model.niche_de(adata, "side", "left", "right", cell_type="stroma")
        yield [f"{spill:.0%}", *spill_over.count_marker_calls(table)]


def _score_compact_tumor() -> Iterator[list[object]]:
    for seed, spill in enumerate((0.1, 0.2, 0.3)):
        adata = spill_over.simulate_compact_tumor(seed=seed + 1, spill=spill)
        model = stbridge.ScVIVA().fit(adata)
        tumor = model.niche_de(adata, group="tumour")
        tumor = tumor[spill_over.ROLES[tumor["gene_index"]] == "tumour"]
        stroma = model.niche_de(adata, "location", "adjacent", "distant", cell_type="stroma")
        yield [
            f"{spill:.0%}",
            tumor["vs_neighbors_is_de"].sum(),
            tumor["is_marker"].sum(),
            *spill_over.count_marker_calls(stroma)[1:],
        ]


def _list_type_markers(adata: AnnData, model: stbridge.ScVIVA) -> Iterator[list[object]]:
    for name, table in model.niche_de(adata).groupby("group"):
        markers = table["gene"][table["is_marker"]]
        tumor_genes = markers[markers.isin(["ERBB2", "FOXA1", "CEACAM6"])]
        yield [name, table["n_group"].iloc[0], len(markers), ", ".join(tumor_genes) or "none"]


def _compare_tumor_adjacent_cells(adata: AnnData, model: stbridge.ScVIVA) -> Iterator[list[object]]:
    types = adata.obs["cell_type"].astype(object)
    coords, is_tumor = adata.obsm["spatial"], types.str.contains("Tumor|DCIS", na=False).to_numpy()
    is_tumor_neighbor = is_tumor[KDTree(coords).query(coords, 51)[1][:, 1:]]
    locations = np.select(
        [is_tumor_neighbor[:, :6].any(axis=1), ~is_tumor_neighbor.any(axis=1)],
        ["beside", "far"],
        None,
    )
    adata.obs["location"] = pd.Categorical(locations)
    tutorial_options = {"delta": [0.05, 0.15, 0.05, 0.05], "fdr": 0.2}
    for name, settings in product(("Stromal", "Macrophages_1"), ({}, tutorial_options)):
        table = model.niche_de(adata, "location", "beside", "far", cell_type=name, **settings)
        table, name = table.set_index("gene"), name + ", the tutorial's settings" * bool(settings)
        sizes = f"{table['n_group'].iloc[0]:,}; {table['n_reference'].iloc[0]:,}"
        is_upregulated = table["is_de"] & (table["lfc_median"] > 0)
        outcomes = [
            f"{row.lfc_median:.1f}; {'called' if row.is_de else 'not called'}; "
            f"{'kept' if row.is_marker else 'rejected'}"
            for row in table.loc[["FOXA1", "KRT7"]].itertuples()
        ]
        yield [
            name,
            sizes,
            is_upregulated.sum(),
            *outcomes,
            ", ".join(table.index[table["is_marker"]]) or "none",
        ]


def report_accuracy() -> None:
    print_table(
        ["Spill-over", "Markers kept, of 20", "Called by plain DE", "Rejected"],
        _score_planted_markers(),
    )
    header = ["Spill-over", "Tumor: significant over neighbors", "Kept", "Stroma: DE", "Rejected"]
    print_table(header, _score_compact_tumor())
    adata = load_section("xenium_breast_crop")
    model = stbridge.ScVIVA().fit(adata)
    print_table(["Type", "Cells", "Markers", "Tumor genes kept"], _list_type_markers(adata, model))
    header = ["Type", "Cells beside; far", "Raised by plain DE", "FOXA1", "KRT7", "Markers"]
    print_table(header, _compare_tumor_adjacent_cells(adata, model))
    header = ["Data", "Model", "Held-out log likelihood", "Cell type, accuracy", "Niche, R²"]
    print_table(header, _compare_quality(), 3)


def _compare_speed() -> Iterator[list[object]]:
    for name in SECTION_NAMES:
        adata = _prepare_section(name)
        peer, timings = _run_peer("speed", adata), {}
        for size in (128, 512):
            fit = partial(_fit_model, adata, batch_size=size)
            epoch_seconds = measure_added_seconds(lambda n, fit=fit: fit(n_epochs=n), 1, 9) / 8
            timings[f"An epoch at batch {size}"] = epoch_seconds, peer[str(size)]
        model = stbridge.ScVIVA()
        timings["A default fit"] = measure_seconds(partial(model.fit, adata), 1), 400 * peer["128"]
        pair = adata.obs["cell_type"].value_counts().index[:2]
        for n in (5000, 100_000):
            seconds = measure_seconds(
                partial(model.niche_de, adata, "cell_type", *pair, n_draws=n), 3
            )
            timings[f"Niche-aware DE, {n:,} draws"] = seconds, peer[f"de{n}"]
        for job, (seconds, peer_seconds) in timings.items():
            yield [f"`{name}`", job, seconds, peer_seconds]


def report_speed() -> None:
    print_table(["Data", "Job", "Seconds", "scvi-tools"], _compare_speed())
    code = (
        "import stbridge as st; cells = st.simulate(1_000_000, 300, 7, kind='cells', density=0.25);"
        "st.ScVIVA().fit(cells).embed(cells)"
    )
    print_table(["A million cells: seconds", "Peak GB"], [measure_process(code)], 1)
