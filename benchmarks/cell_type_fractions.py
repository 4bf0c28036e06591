"""`deconvolve_spots` beside its peers: the error of the fractions, time and memory."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import stbridge

from .cell_type_data import (
    HELD_OUT_SECTIONS,
    TYPED_SECTIONS,
    load_pairs,
    load_reference,
    make_pseudo_spots,
)
from .cell_type_peers import run_peer
from .sections import load_section, print_table
from .timing import measure_process, measure_seconds

PEERS = ("FlashDeconv", "TACCO", "rctd-py")
TARGET_ROWS = (
    *(f"spots:{name}" for name in TYPED_SECTIONS),
    "heart_iss",
    "seqfishplus_cortex_svz",
)
OTHER_ROWS = tuple(f"spots:{name}" for name in ("breast_wu", *HELD_OUT_SECTIONS))
_PEER_ERRORS = (subprocess.CalledProcessError, subprocess.TimeoutExpired)


def estimate_fractions(query: AnnData, reference: AnnData) -> pd.DataFrame:
    """The result of `deconvolve_spots`, with the reference's type names as columns."""
    sample_key = "sample" if "sample" in query.obs else None
    stbridge.deconvolve_spots(query, reference, sample_key=sample_key)
    names = {name.replace("/", "_"): name for name in reference.obs["cell_type"].unique()}
    return query.obsm["cell_fractions"].rename(columns=names)


def compute_rmse(
    pairs: Sequence[tuple[AnnData, AnnData]], estimate: Callable[[AnnData, AnnData], pd.DataFrame]
) -> float:
    """The RMSE over all types and all spots with a truth. A type without a column counts as 0."""
    errors = []
    for query, reference in pairs:
        truth = query.obsm["true_fractions"].dropna()
        fractions = estimate(query, reference).loc[truth.index]
        errors.append(fractions.sub(truth, fill_value=0).to_numpy().ravel())
    return float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))


def _score_peer(pairs: Sequence[tuple[AnnData, AnnData]], peer: str) -> float:
    """The peer's RMSE, or NaN if it fails or times out."""
    try:
        return compute_rmse(pairs, lambda query, reference: run_peer(peer, query, reference)[0])
    except _PEER_ERRORS:
        return np.nan


def _iter_accuracy_rows(names: Sequence[str], peers: Sequence[str]) -> Iterator[list[object]]:
    scores = []
    for name in names:
        pairs = load_pairs(name)
        peer_scores = [_score_peer(pairs, peer) for peer in peers]
        scores.append(
            [compute_rmse(pairs, estimate_fractions), *peer_scores, np.nanmin(peer_scores)]
        )
        yield [name, *scores[-1]]
    yield ["Mean", *np.mean(scores, axis=0)]


def main(peers: Sequence[str] = PEERS) -> None:
    for names in (TARGET_ROWS, OTHER_ROWS):
        print_table(["RMSE", "stbridge", *peers, "Best peer"], _iter_accuracy_rows(names, peers), 3)


def _tile_spots(spots: AnnData, n_spots: int) -> AnnData:
    """Copies of `spots` side by side, cut to `n_spots`."""
    coords, copy_count = np.asarray(spots.obsm["spatial"], float), -(-n_spots // spots.n_obs)
    offset = np.array([1.1 * np.ptp(coords[:, 0]), 0])
    return AnnData(
        sparse.vstack([spots.X] * copy_count, format="csr")[:n_spots],
        var=spots.var,
        obsm={"spatial": np.vstack([coords + i * offset for i in range(copy_count)])[:n_spots]},
    )


def _time_peer(peer: str, query: AnnData, reference: AnnData, timeout: float) -> float:
    try:
        return run_peer(peer, query, reference, timeout, warm_up=True)[1]
    except _PEER_ERRORS:
        return np.nan


def _iter_speed_rows(n_spots: int, peers: Sequence[str]) -> Iterator[list[object]]:
    designs = {
        "`seqfish_embryo2` pseudo-spots": make_pseudo_spots("seqfish_embryo2"),
        "`slideseq_cerebellum`": (
            load_section("slideseq_cerebellum"),
            load_reference("cerebellum"),
        ),
    }
    for name, (spots, reference) in designs.items():
        query = _tile_spots(spots, n_spots)
        peer_seconds = [_time_peer(peer, query, reference, timeout=45) for peer in peers]
        seconds = measure_seconds(partial(stbridge.deconvolve_spots, query, reference), 3)
        yield [name, seconds, *peer_seconds]


def _iter_scale_rows(bin_counts: Sequence[int]) -> Iterator[list[object]]:
    """Bins with the counts of `slideseq_cerebellum`, and 20 types from splitting the reference."""
    reference = load_reference("cerebellum")
    codes = reference.obs["cell_type"].cat.codes.to_numpy()
    reference.obs["cell_type"] = pd.Categorical((codes + 11 * (np.arange(len(codes)) % 2)) % 20)
    for bin_count in bin_counts:
        with tempfile.TemporaryDirectory() as directory:
            paths = [str(Path(directory, name)) for name in ("bins.h5ad", "reference.h5ad")]
            bins = _tile_spots(load_section("slideseq_cerebellum"), bin_count)
            anndata.io.write_h5ad(paths[0], bins)
            anndata.io.write_h5ad(paths[1], reference)
            code = (
                "import anndata, stbridge; "
                f"stbridge.deconvolve_spots(*map(anndata.read_h5ad, {paths!r}))"
            )
            yield [f"{bin_count:,}", *measure_process(code)]


def report_speed(n_spots: int = 100_000, peers: Sequence[str] = ("FlashDeconv", "rctd-py")) -> None:
    """A peer that fails, or exceeds the timeout of 45 seconds, is reported as NaN."""
    print_table(
        [f"Seconds, {n_spots:,} spots", "stbridge", *peers], _iter_speed_rows(n_spots, peers)
    )
    print_table(["Bins", "Seconds", "Peak GB"], _iter_scale_rows([5 * n_spots // 2, 10 * n_spots]))
