"""The results of a run, in the form that the report and the CSV files need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from ..analyses.domains.depth_check import compute_depth_aucs
from ..core.dataset import SpatialDataset
from ..core.gene_names import get_gene_labels, to_string_index
from ..core.result import select_records
from ..io.observation_unit import ObservationUnit, detect_observation_unit
from ..pl.labels import domain_colors
from ..pl.spatial import MapPlotter, create_map_plotter
from ..stats.multiple_testing import FDR
from .cell_type_results import CellTypeResults
from .filter_results import FilterResults, tabulate_spots

MARKER_COLUMNS = ("group", "gene", "symbol", "gene_index", "score", "auc", "qvalue")
_MAX_MAPPED_SAMPLES = 6


@dataclass
class RegionResults:
    key: str
    example_key: str | None
    """The column with the example labels, unless they are those of a reference."""
    markers: pd.DataFrame


@dataclass
class RunResults:
    """Built by `collect_results`. A key or table that is `None` means that its result is absent."""

    title: str
    adata: AnnData
    dataset: SpatialDataset
    markers: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=MARKER_COLUMNS))
    key: str | None = None
    svg_key: str | None = None
    truth: str | None = None
    scores: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)
    pattern_key: str | None = None
    pairs: pd.DataFrame | None = None
    enrichment: pd.DataFrame | None = None
    filtered: FilterResults | None = None
    sample_composition: pd.DataFrame | None = None
    cell_types: CellTypeResults = field(default_factory=CellTypeResults)
    pseudobulk: AnnData | None = None
    regions: RegionResults | None = None
    colocalization: pd.DataFrame | None = None
    typed_pairs: pd.DataFrame | None = None
    gradient_key: str | None = None
    comparison: dict[str, pd.DataFrame] = field(default_factory=dict)
    """The tables of `compare_conditions` that have rows."""
    extra_genes: Sequence[int] = ()
    """Indices into `dataset.var` of the genes that the user asked the map to include."""
    has_output_files: bool = True
    """Whether result.h5ad and the CSV files are written with the report."""

    @cached_property
    def optional_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that only some runs have, by file name."""
        tables = {
            "interactions.csv": self.pairs,
            "typed_interactions.csv": self.typed_pairs,
            "enrichment.csv": self.enrichment,
            "colocalization.csv": self.colocalization,
        }
        for name, table in self.comparison.items():
            tables[f"comparison_{name}.csv"] = table.drop(columns="gene_index", errors="ignore")
        if self.gradient_key:
            record = self.get_record(self.gradient_key)
            tables["gradients.csv"] = record["genes"]
            tables["gradient_cell_types.csv"] = record["cell_types"]
        tables |= self.cell_types.create_tables(self.dataset)
        if self.regions:
            tables["region_markers.csv"] = self.regions.markers.drop(columns="gene_index")
        if self.filtered:
            tables["dropped.csv"] = self.filtered.spots.dropna(subset="reason")
        if self.sample_composition is not None:
            names = {"group": "sample", "label": "domain"}
            tables["composition.csv"] = self.sample_composition.rename(columns=names)
        if (pseudobulk := self.pseudobulk) is not None:
            # R does not allow duplicate row names.
            genes = make_index_unique(to_string_index(pseudobulk.var_names)).rename("gene")
            counts = pseudobulk.to_df().T.set_axis(genes)
            tables["pseudobulk_counts.csv"] = counts.reset_index()
            samples = pd.DataFrame(pseudobulk.obs).reset_index(names="name", allow_duplicates=True)
            tables["pseudobulk_samples.csv"] = samples
        return {name: table for name, table in tables.items() if table is not None}

    @cached_property
    def unit(self) -> ObservationUnit:
        return detect_observation_unit(self.dataset, self.adata.uns)

    @property
    def noun(self) -> str:
        return "cell" if self.unit.is_cell else "spot"

    @cached_property
    def plotter(self) -> MapPlotter:
        return create_map_plotter(self.adata, self.dataset)

    @cached_property
    def subset_plotter(self) -> tuple[MapPlotter, str]:
        """A plotter of the largest samples, for multi-map figures, and a suffix for captions."""
        viewports = self.plotter.viewports
        if len(viewports) <= _MAX_MAPPED_SAMPLES:
            return self.plotter, ""
        largest = sorted(viewports, key=lambda viewport: -len(viewport.spot_indices))[
            :_MAX_MAPPED_SAMPLES
        ]
        return MapPlotter(largest), f" The {_MAX_MAPPED_SAMPLES} largest sections are shown."

    @cached_property
    def colors(self) -> dict[str, str]:
        assert self.key is not None
        return domain_colors(self.adata, self.key)

    @cached_property
    def domains(self) -> pd.Categorical:
        assert self.key is not None
        return self.dataset.get_groups("key", self.key)

    @cached_property
    def depth_aucs(self) -> pd.DataFrame:
        return compute_depth_aucs(self.dataset, self.domains)

    @property
    def domain_record(self) -> Mapping[str, Any]:
        return self.get_record(self.key)

    @property
    def svg_record(self) -> Mapping[str, Any]:
        return self.get_record(self.svg_key)

    def get_record(self, key: str | None) -> Mapping[str, Any]:
        """The record `key`. Without one, as for a user's own labels, it has only empty `params`."""
        return select_records(self.adata.uns).get(key or "", {"params": {}})

    @cached_property
    def spots(self) -> pd.DataFrame:
        """One row per analyzed spot, in the order of `adata`."""
        dataset, table = self.dataset, tabulate_spots(self.dataset)
        if self.key:
            table["domain"] = self.domains
            if (confidence := dataset.obs.get(f"{self.key}_confidence")) is not None:
                table["confidence"] = confidence.to_numpy()
        if self.regions:
            table["region"] = dataset.obs[self.regions.key].array
            table["region_confidence"] = dataset.obs[f"{self.regions.key}_confidence"].to_numpy()
        if self.gradient_key:
            table["distance"] = dataset.obs[self.gradient_key].to_numpy()
        return table

    @cached_property
    def genes(self) -> pd.DataFrame:
        """One row per gene, indexed as in `dataset.var`: significant first, by effect size."""
        var = self.dataset.var
        table = pd.DataFrame({"gene": var.index, "symbol": get_gene_labels(var)})
        for name in (
            "effect",
            "length_scale",
            "pvalue",
            "qvalue",
            "mean_count",
            "fraction_detected",
        ):
            table[name] = var[f"{self.svg_key}_{name}"].to_numpy()
        if key := self.pattern_key:
            table["pattern"] = var[key].array
            for name in ("correlation", "moran"):
                table[f"pattern_{name}"] = var[f"{key}_{name}"].to_numpy()
        table["untested_reason"] = var[f"{self.svg_key}_untested_reason"].array
        return table.iloc[np.lexsort((table["pvalue"], -table["effect"], ~(table["qvalue"] < FDR)))]

    @property
    def variable_genes(self) -> pd.DataFrame:
        return self.genes[self.genes["qvalue"] < FDR]
