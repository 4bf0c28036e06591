"""Run times of every public function and command, in each language, on two dataset sizes.

`python -m benchmarks.functions mclust 'pl.*' report` times only the rows with those names.
"""

import argparse
import io
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd
from anndata import AnnData

import stbridge as sb
from stbridge import pl

from .sections import print_table
from .timing import time_command, time_r_script
from .vendor_files import write_vendor_files

# Spots, genes, kind and density.
DATASET_PARAMETERS = {
    "spots": (4000, 12_000, "spots", 0.12),
    "cells": (150_000, 500, "cells", 0.15),
}
_WARM_UP_PARAMETERS = (600, 200, "cells", 0.4)
_INTERFACES = ("Python", "R", "commands")
COMMANDS = [
    "run",
    "run --backed",
    "run --pairs PAIRS --gene-sets SETS --truth annotation",
    "sweep --method prior --seeds 3",
    "report",
]


class Deferred:
    """A value that is computed on first use, so that an unselected row runs only if needed."""

    def __init__(self, compute: Callable[[], Any]) -> None:
        self.compute = compute

    @cached_property
    def value(self) -> Any:
        return self.compute()


def _resolve_value(argument: Any) -> Any:
    return argument.value if isinstance(argument, Deferred) else argument


def _get_row_name(label: str) -> str:
    return label.split("`")[1]


def _is_selected(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


class Timings(dict[str, float]):
    """Wall seconds by row label, for the rows whose names match `patterns`."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = patterns

    def __call__(
        self,
        label: str,
        function: Callable[..., Any],
        *arguments: Any,
        after: Sequence[Deferred] = (),
        **options: Any,
    ) -> Deferred:
        """Time `function` if it is selected. `after` and `Deferred` arguments are not timed."""
        is_selected = _is_selected(_get_row_name(label), self.patterns)

        def call_function() -> Any:
            for prerequisite in after:
                _resolve_value(prerequisite)
            values = [_resolve_value(argument) for argument in arguments]
            keywords = {name: _resolve_value(option) for name, option in options.items()}
            start = perf_counter()
            value = function(*values, **keywords)
            if is_selected:
                self[label] = perf_counter() - start
            return value

        result = Deferred(call_function)
        if is_selected:
            _resolve_value(result)
        return result

    def time_call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Deferred:
        return self(f"`{function.__name__}`", function, *arguments, **options)

    def time_plot(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        def save_figure(*values: Any, **keywords: Any) -> None:
            function(*values, **keywords).savefig(io.BytesIO())

        self(f"`pl.{function.__name__}`", save_figure, *arguments, **options)


def _make_pairs(adata: AnnData) -> pd.DataFrame:
    return pd.DataFrame({"ligand": adata.var_names[:100], "receptor": adata.var_names[100:200]})


def _make_gene_sets(adata: AnnData) -> dict[str, list[str]]:
    genes = adata.var.sort_values(["role", "marker_of"]).index
    return {f"set {start}": list(genes[start : start + 40]) for start in range(0, adata.n_vars, 5)}


def _time_analyses(timings: Timings, adata: AnnData, genes: list[str], directory: Path) -> None:
    time_call, time_plot = timings.time_call, timings.time_plot
    markers = time_call(sb.find_markers, adata)
    patterns = time_call(sb.find_patterns, adata)
    time_call(sb.write_report, adata, directory / "report.html", after=[patterns])
    time_call(sb.find_interactions, adata, _make_pairs(adata))
    enriched = time_call(sb.enrich, adata, _make_gene_sets(adata))
    time_call(sb.ripley, adata, genes)
    time_call(sb.composition, adata)
    time_call(sb.pseudobulk, adata)
    time_call(sb.score_domains, adata, "annotation")
    time_call(sb.spari, "annotation", "domain", adata=adata)
    time_call(sb.perm_test, "annotation", "domain", adata=adata)
    time_call(sb.mclust, adata.obsm["X_domain"], 7)
    sweep = time_call(sb.seed_sweep, adata, "prior", 3, truth="annotation")
    time_call(sb.from_spe, time_call(sb.to_spe, adata))

    for plot in (pl.domains, pl.confidence, pl.quality, pl.composition):
        time_plot(plot, adata)
    time_plot(pl.patterns, adata, after=[patterns])
    for plot in (pl.genes, pl.threshold, pl.high_spots, pl.ripley):
        time_plot(plot, adata, genes)
    time_plot(pl.markers, adata, table=markers)
    time_plot(pl.values, adata, "domain_confidence")
    time_plot(pl.interaction, adata, *genes[:2])
    time_plot(pl.enrichment, enriched)
    time_plot(pl.sweep, sweep)
    label = "`find_domains`, choosing the number"
    chosen = timings(label, sb.find_domains, adata, key_added="chosen")
    time_plot(pl.evidence, adata, "chosen", after=[chosen])


def _time_cell_types(timings: Timings, adata: AnnData, simulate: Callable[..., AnnData]) -> None:
    time_call, time_plot = timings.time_call, timings.time_plot
    reference = Deferred(partial(simulate, min(adata.n_obs, 3000), kind="cells"))
    time_call(sb.cluster_cells, adata)
    time_call(sb.annotate_cells, adata, reference, key_added="predicted_type")
    time_plot(pl.fractions, adata, after=[time_call(sb.deconvolve_spots, adata, reference)])
    time_call(sb.score_gene_sets, adata, dict(list(_make_gene_sets(adata).items())[:50]))
    time_plot(pl.colocalization, time_call(sb.find_colocalization, adata, "cell_type"))
    label, pairs = "`find_interactions`, by cell type", _make_pairs(adata)
    typed_pairs = timings(label, sb.find_interactions, adata, pairs, cell_type_key="cell_type")
    time_plot(pl.typed_interactions, typed_pairs)
    gradients = time_call(sb.find_gradients, adata, "annotation", "domain_1")
    time_plot(pl.gradients, adata, after=[gradients])

    def simulate_study() -> AnnData:
        study = simulate(adata.n_obs, n_sections=6)
        study.obs["treated"] = study.obs["sample"].cat.codes >= 3
        return study

    study, options = Deferred(simulate_study), {"groupby": "cell_type", "sample_key": "sample"}
    time_plot(
        pl.conditions, time_call(sb.compare_conditions, study, "treated", "sample", **options)
    )


def _time_models(timings: Timings, adata: AnnData, genes: list[str], directory: Path) -> None:
    time_call, short_fit = timings.time_call, {"n_epochs": 2, "device": "cpu"}
    time_call(sb.star_prior, adata)
    star = timings("`StaR`, two epochs", sb.StaR(**short_fit).fit, adata)
    timings("`StaR.embed`", sb.StaR.embed, star, adata)
    spot2vector = timings("`Spot2vector`, two epochs", sb.Spot2vector(**short_fit).fit, adata)
    timings("`Spot2vector.embed`", sb.Spot2vector.embed, spot2vector, adata)
    model_genes = Deferred(lambda: list(spot2vector.value.genes[:20]))
    time_call(sb.Spot2vector.denoise, spot2vector, adata, model_genes)
    time_call(sb.Spot2vector.subdomains, spot2vector, adata, "1")
    saved = time_call(sb.Spot2vector.save, spot2vector, directory / "model")
    time_call(sb.Spot2vector.load, directory / "model", after=[saved])

    visgp = timings("`VISGP`, 20 genes", sb.VISGP(device="cpu").fit, adata, genes=genes)
    time_call(sb.VISGP.predict, visgp, adata.obsm["spatial"])
    timings.time_plot(pl.posterior, adata, visgp, genes[:2])

    scviva = timings(
        "`ScVIVA`, two epochs", sb.ScVIVA(**short_fit).fit, adata, cell_type_key="cell_type"
    )
    timings("`ScVIVA.embed`", sb.ScVIVA.embed, scviva, adata)
    time_call(sb.ScVIVA.normalised, scviva, adata, genes)
    for output in (sb.ScVIVA.niche_composition, sb.ScVIVA.niche_state, sb.ScVIVA.log_likelihood):
        time_call(output, scviva, adata)
    time_call(sb.ScVIVA.map_query, scviva, adata, n_epochs=1)
    group = ("cell_type", Deferred(lambda: scviva.value.cell_types[0]))
    time_call(sb.ScVIVA.differential_expression, scviva, adata, *group)
    timings.time_plot(pl.niche_de, time_call(sb.ScVIVA.niche_de, scviva, adata, *group))


def _time_python(
    patterns: Sequence[str], n_spots: int, n_genes: int, kind: str, density: float
) -> Timings:
    timings = Timings(patterns)
    simulate = partial(
        sb.simulate, n_genes=n_genes, n_domains=7, kind=kind, density=density, random_state=7
    )
    adata = timings("`simulate`", simulate, n_spots).value
    with tempfile.TemporaryDirectory() as directory:
        if _is_selected("read", patterns):
            for name, path in write_vendor_files(adata, Path(directory)):
                timings(f"`read`, {name}", sb.read, path)
        # Most other rows need these two results.
        _resolve_value(timings.time_call(sb.find_domains, adata, 7))
        _resolve_value(timings.time_call(sb.find_svgs, adata))
        genes = list(adata.var["svg_effect"].nlargest(20).index)
        _time_analyses(timings, adata, genes[:4], Path(directory))
        _time_models(timings, adata, genes, Path(directory))
        _time_cell_types(timings, adata, simulate)
    return timings


def _time_commands(
    commands: Sequence[str], n_spots: int, n_genes: int, kind: str, density: float
) -> Iterator[float]:
    adata = sb.simulate(n_spots, n_genes, 7, kind=kind, density=density, random_state=7)
    time_stbridge = partial(time_command, sys.executable, "-m", "stbridge", repeats=1)
    with tempfile.TemporaryDirectory() as directory:
        file, pairs, sets = (Path(directory, name) for name in ("in.h5ad", "pairs.csv", "sets.gmt"))
        adata.write_h5ad(file)
        _make_pairs(adata).to_csv(pairs, index=False)
        sets.write_text(
            "\n".join("\t".join([k, "", *v]) for k, v in _make_gene_sets(adata).items())
        )
        for line in commands:
            command, *flags = ({"PAIRS": pairs, "SETS": sets}.get(x, x) for x in line.split())
            output_directory = Path(directory, "run" if line == "report" else line)
            arguments = (file, "-o", output_directory, "--domains", "7", *flags)
            if command == "report" and not output_directory.exists():
                time_stbridge("run", *arguments)
            yield time_stbridge(command, *([output_directory] if line == "report" else arguments))


def main(
    patterns: Sequence[str] = ("*",),
    datasets: Sequence[str] = tuple(DATASET_PARAMETERS),
    interfaces: Sequence[str] = _INTERFACES,
) -> None:
    logging.getLogger("stbridge").setLevel(logging.ERROR)
    sizes = {name: DATASET_PARAMETERS.get(name, _WARM_UP_PARAMETERS) for name in datasets}
    labels = list(_time_python(patterns, *_WARM_UP_PARAMETERS))
    names = [_get_row_name(label) for label in labels]
    commands = [line for line in COMMANDS if _is_selected(line.split()[0], patterns)]
    for pattern in patterns:
        if not any(_is_selected(name.split()[0], [pattern]) for name in (*names, *commands)):
            sys.exit(f"No function or command matches {pattern!r}.")
    timers: dict[str, Callable[..., dict[str, float]]] = {
        "Python": partial(_time_python, patterns),
        "R": lambda *parameters: time_r_script("functions.R", *map(str, parameters), *names),
    }
    columns = {
        f"{interface}, {dataset}": time_functions(*parameters)
        for interface, time_functions in timers.items()
        for dataset, parameters in sizes.items()
        if labels and interface in interfaces
    }
    if columns:
        rows = ([label, *(times.get(label, "") for times in columns.values())] for label in labels)
        print_table(["Seconds", *columns], rows)
    if commands and "commands" in interfaces:
        times = (list(_time_commands(commands, *parameters)) for parameters in sizes.values())
        labels = [f"`stbridge {command}`" for command in commands]
        print_table(["Seconds", *map(str.title, sizes)], zip(labels, *times, strict=True), 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.functions", description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=["*"], help="Python names, commands or globs; default: all"
    )
    parser.add_argument(
        "--dataset",
        action="append",
        choices=[*DATASET_PARAMETERS, "tiny"],
        help="repeatable; default: spots and cells",
    )
    parser.add_argument(
        "--interface", action="append", choices=_INTERFACES, help="repeatable; default: all"
    )
    options = parser.parse_args()
    main(options.names, options.dataset or [*DATASET_PARAMETERS], options.interface or _INTERFACES)
