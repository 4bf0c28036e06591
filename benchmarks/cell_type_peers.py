"""Runs a peer on a query and a reference, in the peers' environment.

usage: python -m benchmarks.cell_type_peers PEER DIRECTORY. It reads `query.h5ad` and
`reference.h5ad`, writes `fractions.csv`, and prints the seconds of the peer's call.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import anndata
import pandas as pd
from anndata import AnnData

from .timing import get_peer_command

_WARM_UP_SPOTS = 200


def run_flashdeconv(query: AnnData, reference: AnnData) -> pd.DataFrame:
    import flashdeconv

    flashdeconv.tl.deconvolve(query, reference)
    return pd.DataFrame(query.obsm["flashdeconv"])


def run_tacco(query: AnnData, reference: AnnData) -> pd.DataFrame:
    import tacco

    return tacco.tl.annotate(query, reference, "cell_type", verbose=0)


def run_rctd(query: AnnData, reference: AnnData) -> pd.DataFrame:
    """Full mode. The minimum counts are lowered so that it keeps every type and spot."""
    import rctd

    config = rctd.RCTDConfig(UMI_min=1, counts_MIN=1, UMI_min_sigma=100, compile=False)
    profiles = rctd.Reference(reference, cell_min=1, min_UMI=1)
    result = rctd.run_rctd(query, profiles, "full", config)
    spots = query.obs_names if result.pixel_mask is None else query.obs_names[result.pixel_mask]
    return pd.DataFrame(result.weights, spots, result.cell_type_names).clip(lower=0)


def run_singler(query: AnnData, reference: AnnData) -> pd.DataFrame:
    """The label of each cell as a fraction of 1. The reference is log-normalized, as required."""
    import scanpy
    import singler

    scanpy.pp.normalize_total(reference)
    scanpy.pp.log1p(reference)
    result = singler.annotate_single(
        query.X.T.astype(float),
        reference.X.T.astype(float),
        list(reference.obs["cell_type"]),
        list(query.var_names),
        list(reference.var_names),
    )
    return pd.get_dummies(pd.Series(list(result["best"]), query.obs_names), dtype=float)


PEERS: dict[str, Callable[[AnnData, AnnData], pd.DataFrame]] = {
    "FlashDeconv": run_flashdeconv,
    "TACCO": run_tacco,
    "rctd-py": run_rctd,
    "SingleR": run_singler,
}


def run_peer(
    peer: str, query: AnnData, reference: AnnData, timeout: float = 600, warm_up: bool = False
) -> tuple[pd.DataFrame, float]:
    """Return the peer's fractions, spots by types, and its seconds. `idxmax` gives cell labels.

    A spot without a result gets equal fractions. `warm_up` excludes imports and compilation from
    the seconds. Raises `subprocess.TimeoutExpired` after `timeout` seconds.
    """
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        coords = {"spatial": query.obsm["spatial"]}
        AnnData(query.X, query.obs[[]], query.var, obsm=coords).write_h5ad(directory / "query.h5ad")
        reference.write_h5ad(directory / "reference.h5ad")
        command = [*get_peer_command(), __name__, peer, directory, *["--warm-up"] * warm_up]
        seconds = float(subprocess.check_output(command, text=True, timeout=timeout).split()[-1])
        fractions = pd.read_csv(directory / "fractions.csv")
    fractions = fractions.set_axis(query.obs_names)
    return fractions.div(fractions.sum(axis=1), axis=0).fillna(1 / fractions.shape[1]), seconds


def write_fractions(peer: str, directory: Path, warm_up: bool) -> float:
    """Run `peer` on the files in `directory`, and return its seconds."""
    query, reference = (
        anndata.read_h5ad(directory / f"{name}.h5ad") for name in ("query", "reference")
    )
    spots = query.obs_names
    if warm_up:
        PEERS[peer](query[:_WARM_UP_SPOTS].copy(), reference.copy())
    start = perf_counter()
    fractions = PEERS[peer](query, reference)
    seconds = perf_counter() - start
    fractions.reindex(spots).to_csv(directory / "fractions.csv", index=False)
    return seconds


if __name__ == "__main__":
    print(f"\n{write_fractions(sys.argv[1], Path(sys.argv[2]), '--warm-up' in sys.argv)}")
