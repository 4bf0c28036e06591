"""The report's interactive map. The Python modules pack its data, and `scripts/` draws it."""

import json
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from ..assets import read_assets
from ..run_results import RunResults
from .genes import pack_genes, rank_genes
from .layers import collect_layers, pack_colormaps
from .packing import pack_array, pack_strings
from .sections import pack_sections, sample_spots

MAX_POINTS = 200_000
_MAX_LAYER_VALUES = 4_000_000  # points times layers; each value takes at most about 2 bytes
_MAX_GENE_BYTES = 12_000_000
_BOKEH_BUNDLE = "bokeh/server/static/js/bokeh.min.js"


def read_map_scripts() -> list[str]:
    """BokehJS, which is read without importing bokeh, and then the map's own script."""
    bundle = Path(str(distribution("bokeh").locate_file(_BOKEH_BUNDLE))).read_text("utf-8")
    source = "\n".join(read_assets("viewer/scripts", ".js"))
    return [bundle, f'"use strict";\n{{\n{source}\nstartViewer();\n}}']


def pack_map_data(results: RunResults, table_genes: Iterable[str], max_bytes: int) -> str:
    """The map's data as ASCII JSON that is safe inside a script element.

    `table_genes` are the symbols in the report's tables. Genes are added while the result is
    within `max_bytes`.
    """
    dataset, layers = results.dataset, collect_layers(results)
    viewports = results.plotter.viewports
    spots = sample_spots(viewports, min(MAX_POINTS, _MAX_LAYER_VALUES // len(layers)))
    data = {
        "noun": results.noun,
        "spotCount": dataset.n_spots,
        "pointCount": len(spots),
        "ids": pack_strings(dataset.obs.index[spots].tolist()),
        "depths": pack_array(dataset.counts.totals.spot_counts[spots].astype("float32")),
        "medianDepth": _compute_median_depth(results),
        "sections": pack_sections(results, spots),
        "layers": [layer.pack(spots) for layer in layers],
        "colormaps": pack_colormaps(),
        "genesOption": "--genes" if results.has_output_files else "the argument genes",
        "geneCount": len(dataset.var),
    }
    gene_bytes = min(_MAX_GENE_BYTES, max_bytes - len(_encode_json(data)))
    data["genes"] = pack_genes(dataset, rank_genes(results, table_genes), spots, gene_bytes)
    return _encode_json(data)


def _compute_median_depth(results: RunResults) -> float:
    depths = results.dataset.counts.totals.spot_counts
    return float(np.median(depths[depths > 0]))


def _encode_json(data: object) -> str:
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
