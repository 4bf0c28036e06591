"""Accuracy and calibration of `annotate_cells`, and its detection of a type that is missing."""

import logging
import os
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import stbridge

from .cell_type_data import HELD_OUT_SECTIONS, TYPED_SECTIONS, load_pairs
from .cell_type_peers import run_peer
from .timing import measure_process

SOURCES = (*TYPED_SECTIONS, "breast_wu", *HELD_OUT_SECTIONS)
_PEERS = ("SingleR", "FlashDeconv", "TACCO")
_CONFIDENCE_EDGES = (0, 0.5, 0.7, 0.9, 0.99, 1)
_MARKERS_PER_TYPE = 10

_SPEED_SCRIPT = """
import numpy as np, pandas as pd, stbridge
from anndata import AnnData
from scipy import sparse
rng = np.random.default_rng(0)
rates = rng.dirichlet(np.full(300, 0.2), 20) * 150
types = rng.integers(20, size=10_000)
tile = sparse.csr_matrix(rng.poisson(rates[types]), dtype=np.float32)
reference = AnnData(tile, pd.DataFrame({{"cell_type": types}}, map(str, range(len(types)))))
cells = AnnData(tile[rng.integers(len(types), size={cell_count})])
cells.obsm["spatial"] = rng.random((cells.n_obs, 2))
cells.var_names = reference.var_names = [f"gene_{{index}}" for index in range(300)]
stbridge.annotate_cells(cells, reference)
"""


def annotate_query(query: AnnData, **options: Any) -> pd.DataFrame:
    """For each cell: the true type, whether it is assigned and correct, and the confidence."""
    sample_key = "sample" if "sample" in query.obs else None
    obs = stbridge.annotate_cells(query, sample_key=sample_key, copy=True, **options).obs
    return pd.DataFrame(
        {
            "true_type": obs["true_type"],
            "is_assigned": obs["cell_type"].notna(),
            "is_correct": obs["cell_type"].astype(object) == obs["true_type"].astype(object),
            "confidence": obs["cell_type_confidence"],
        }
    )


def compute_calibration_error(cells: pd.DataFrame) -> float:
    """The mean absolute difference of accuracy and confidence in ten bins of the assigned cells."""
    cells = cells[cells["is_assigned"]]
    differences = cells["is_correct"] - cells["confidence"]
    bins = np.minimum(cells["confidence"] * 10, 9).astype(int)
    return float(differences.groupby(bins).sum().abs().sum() / len(cells))


def flag_uncertain_cells(cells: pd.DataFrame) -> pd.Series:
    return ~cells["is_assigned"] | (cells["confidence"] < 0.5)


def measure_missing_types(query: AnnData, reference: AnnData) -> pd.Series:
    """For each type, the fraction of its cells that are uncertain when the reference lacks it."""
    labels, fractions = reference.obs["cell_type"], {}
    for name in labels.cat.categories:
        cells = annotate_query(query, reference=reference[labels != name].copy())
        fractions[name] = flag_uncertain_cells(cells[cells["true_type"] == name]).mean()
    return pd.Series(fractions)


def find_reference_markers(query: AnnData, reference: AnnData) -> pd.DataFrame:
    shared = reference[:, reference.var_names.isin(query.var_names)].copy()
    return stbridge.find_markers(shared, "cell_type", n_genes=_MARKERS_PER_TYPE)


def measure_peer_accuracy(peer: str, query: AnnData, reference: AnnData) -> float:
    labels = run_peer(peer, query, reference)[0].idxmax(axis=1)
    return float((labels == query.obs["true_type"].astype(str)).mean())


def report_accuracy(peers: tuple[str, ...] = ()) -> None:
    rows, assigned_cells = {}, []
    for source in SOURCES:
        [(query, reference)] = load_pairs(f"cells:{source}")
        cells = annotate_query(query, reference=reference)
        marker_cells = annotate_query(query, markers=find_reference_markers(query, reference))
        assigned_cells.append(cells[cells["is_assigned"]])
        rows[source] = {
            "accuracy": cells["is_correct"].mean(),
            "unassigned": 1 - cells["is_assigned"].mean(),
            "uncertain": flag_uncertain_cells(cells).mean(),
            "calibration error": compute_calibration_error(cells),
            "from markers": marker_cells["is_correct"].mean(),
            "its calibration error": compute_calibration_error(marker_cells),
        } | {peer: measure_peer_accuracy(peer, query, reference) for peer in peers}
    table = pd.DataFrame(rows).T
    table.loc["mean of the first three"] = table.loc[list(TYPED_SECTIONS)].mean()
    print(table.round(3).to_string(), end="\n\n")
    pooled = pd.concat(assigned_cells)
    bins = pooled.groupby(pd.cut(pooled["confidence"], _CONFIDENCE_EDGES))
    calibration = bins[["confidence", "is_correct"]].mean().assign(cells=bins.size())
    print(calibration.round(3).to_string(), end="\n\n")


def report_missing_types(sources: tuple[str, ...] = SOURCES) -> None:
    for source in sources:
        fractions = measure_missing_types(*load_pairs(f"cells:{source}")[0])
        print(
            f"{source}: most cells are unassigned or under 0.5 for {(fractions > 0.5).sum()} of "
            f"{len(fractions)} removed types; mean fraction {fractions.mean():.2f}; "
            f"missed: {', '.join(fractions.index[fractions <= 0.5])}",
            flush=True,
        )


def report_speed(cell_counts: tuple[int, ...] = (250_000, 1_000_000)) -> None:
    for cell_count in cell_counts:
        seconds, gigabytes = measure_process(_SPEED_SCRIPT.format(cell_count=cell_count))
        print(f"{cell_count:,} cells, 300 genes, 20 types: {seconds:.1f} s, {gigabytes:.2f} GB")


def main() -> None:
    logging.getLogger("stbridge").setLevel(logging.ERROR)
    report_accuracy(_PEERS if "STBRIDGE_PEERS" in os.environ else ())
    report_missing_types()


if __name__ == "__main__":
    main()
