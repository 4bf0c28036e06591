"""scVIVA: fitting, query mapping and inference."""

import logging
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.gene_names import find_genes
from ...core.graph_builder import build_spatial_graph
from ...core.groups import find_group
from ...core.limits import MAX_CELL_TYPES, check_dense_size
from ...core.result import Result, create_record
from ...core.validation import (
    InputError,
    check_flag,
    check_integer,
    check_unused_options,
    format_names,
)
from ..base_model.model import BaseModel, sort_genes_canonically
from . import cell_data
from . import differential_expression as de
from .parameters import ScvivaParameters

if TYPE_CHECKING:
    from .minibatches import CellLoader, Minibatch

_DEFAULT_KEY = "scviva"
_WARNING_OVERLAP, _MIN_OVERLAP = 0.8, 0.1
_logger = logging.getLogger("stbridge")


class ScvivaModel(BaseModel):
    NAME = "scVIVA"
    FIT_OPTIONS = ("cell_type_key", "batch_key", "use_rep")
    R_PROPERTIES = (*BaseModel.R_PROPERTIES, "cell_types")
    PARAMETERS = ScvivaParameters

    @property
    def cell_types(self) -> list[str]:
        self.check_fitted()
        return list(self.metadata["types"])

    def _check_option_conflicts(self) -> None:
        if self.options["train_share"] == 1:
            check_unused_options("train_share=1", patience=self.options["patience"])

    def _build_network(self) -> Any:
        from .module import NetworkConfig, ScvivaNetwork

        sizes = {f"n_{name}": len(self.metadata[name]) for name in ("types", "batches")}
        values = (
            self.options | self.metadata["chosen"] | sizes | {"n_genes": len(self.arrays["genes"])}
        )
        return ScvivaNetwork(
            NetworkConfig(**{field.name: values[field.name] for field in fields(NetworkConfig)})
        )

    def fit(
        self,
        dataset: SpatialDataset,
        cell_type_key: str = "cell_type",
        batch_key: str | None = None,
        use_rep: str | None = None,
    ) -> None:
        types = dataset.get_groups("cell_type_key", cell_type_key, allow_missing=True)
        if not 2 <= len(types.categories) <= MAX_CELL_TYPES:
            raise InputError(
                f"cell_type_key={cell_type_key!r} has {len(types.categories):,} different values; "
                f"scVIVA takes 2 to {MAX_CELL_TYPES} cell types."
            )
        if use_rep is not None:
            check_unused_options("use_rep", n_components=self.user_options.get("n_components"))
        spatial_graph = build_spatial_graph(dataset, batch_key=batch_key)
        genes = sort_genes_canonically(
            dataset, np.flatnonzero(dataset.counts.totals.gene_counts > 0)
        )
        with self._start_fit(dataset, genes):
            keys = {"cell_type_key": cell_type_key, "batch_key": batch_key, "use_rep": use_rep}
            self.metadata["chosen"] |= keys
            self.metadata["types"] = sorted(set(cell_data.format_labels(types)))
            self.metadata["batches"] = sorted(self._get_batch_names(dataset))
            counts = dataset.counts.get_columns(genes)
            cell_data.fit_state_embedding(self, dataset, counts, spatial_graph)
            self.network = self._build_network().to(self.device)
            if self.options["recipe"] == "fast":
                self.network.initialize_from_totals(dataset.counts.totals.gene_counts[genes])
            cells = cell_data.prepare_training_cells(self, dataset, counts, spatial_graph.order)
            self._train_network(cells, spatial_graph.order, self.options)
            self.arrays["held_out"] = dataset.spot_selection.indices[self.arrays["held_out"]]

    def map_query(
        self,
        dataset: SpatialDataset,
        cell_type_key: str | None = None,
        batch_key: str | None = None,
        n_epochs: int | None = None,
    ) -> Self:
        """Return a copy with effects for the query's new batches. Nothing else is trained."""
        from ...nn.training import use_seed

        self.check_fitted()
        epochs = self.PARAMETERS.check_options({"n_epochs": n_epochs})["n_epochs"]
        mapped, reference_batches = deepcopy(self), self.metadata["batches"]
        # A query without `batch_key` is one batch, with a name that no earlier query has.
        mapped.metadata["query"] = f"query {len(reference_batches)}"
        mapped.metadata["source"] = create_record(dataset, {})["params"]
        mapped.metadata["chosen"]["batch_key"] = batch_key
        mapped.arrays["held_out"] = np.empty(0, np.int64)
        if cell_type_key is not None:
            dataset.get_column("cell_type_key", cell_type_key)
            mapped.metadata["chosen"]["cell_type_key"] = cell_type_key
        if np.mean((rows := mapped.match_genes(dataset)) >= 0) < _WARNING_OVERLAP:
            _logger.warning(
                "%s. The others count as zero, so the mapping may be poor.", _describe_overlap(rows)
            )
        order, batches = (
            build_spatial_graph(dataset, batch_key=batch_key).order,
            mapped._get_batch_names(dataset),
        )
        new_batches = sorted(batches.difference(reference_batches))
        if not new_batches:
            check_unused_options("a query that has no new batch", n_epochs=n_epochs)
        if shared := sorted(batches.intersection(reference_batches)):
            _logger.warning(
                "The model already has the batches %s, and keeps their effects. "
                "If the query's are other batches, rename them.",
                format_names(shared),
            )
        mapped.metadata["batches"] += new_batches
        counts = cell_data.get_aligned_counts(mapped, dataset)
        cells = cell_data.prepare_training_cells(mapped, dataset, counts, order)
        if new_batches:
            options = self.options | {"train_share": 1, "patience": None, "n_epochs": epochs}
            # weight decay would also change the reference's batch effects
            options["weight_decay"] = 0
            with use_seed(self.options["random_state"], self.device):
                mapped.network.add_batches(len(new_batches))
                mapped._train_network(
                    cells, order[cells.batches[order] >= len(reference_batches)], options
                )
        return mapped

    def embed(self, dataset: SpatialDataset, n_draws: int | None = None) -> np.ndarray:
        """Return the posterior means, or draws with shape (`n_draws`, cells, dimensions)."""
        posterior = self._map_batches(dataset, self.network.encode_moments)
        if n_draws is None:
            return np.ascontiguousarray(posterior[:, 0])
        n_draws = check_integer("n_draws", n_draws, 1)
        check_dense_size(n_draws, posterior[:, 0].size, "fewer draws")
        rng = np.random.default_rng(self.options["random_state"])
        noise = rng.standard_normal((n_draws, *posterior[:, 0].shape), np.float32)
        # Assign the noise by rank in the latent space, so that row order does not matter.
        noise = noise[:, np.argsort(np.argsort(posterior[:, 0, 0]))]
        return np.asarray(posterior[:, 0] + np.sqrt(posterior[:, 1]) * noise)

    def predict_expression(
        self,
        dataset: SpatialDataset,
        genes: str | Sequence[str] | None = None,
        batch: object = None,
    ) -> pd.DataFrame:
        self.check_fitted()
        columns = np.argsort(self.arrays["genes"])
        if genes is not None:
            requested, rows = find_genes(dataset.var, genes), self.match_genes(dataset)
            if len(absent := dataset.var.index[requested[~np.isin(requested, rows)]]):
                raise InputError(
                    f"The model lacks the genes {format_names(absent)}: "
                    "they had no counts in its fit."
                )
            columns = pd.Index(rows).get_indexer_for(requested)
        check_dense_size(dataset.n_spots, len(columns), "fewer genes")
        batch_code = None
        if batch is not None:
            batch_code = find_group("batch", batch, pd.Index(self.metadata["batches"]))
        predict = partial(self.network.predict_expression, genes=columns, batch_code=batch_code)
        values = self._map_batches(dataset, predict, batches=batch_code is None)
        return pd.DataFrame(values, dataset.obs.index, self.genes[columns])

    def compute_log_likelihood(self, dataset: SpatialDataset) -> np.ndarray:
        return self._map_batches(dataset, self.network.compute_log_likelihood, batches=True)

    def get_niche_composition(
        self, dataset: SpatialDataset, observed: bool = False
    ) -> pd.DataFrame:
        observed = check_flag("observed", observed)
        values = self._map_batches(dataset, self.network.predict_niche_composition, niches=observed)
        return pd.DataFrame(values, dataset.obs.index, self.metadata["types"])

    def get_niche_state(self, dataset: SpatialDataset, observed: bool = False) -> np.ndarray:
        """Return an array of cells by types by dimensions of the expression embedding."""
        self.check_fitted()
        observed = check_flag("observed", observed)
        shape = len(self.metadata["types"]), self.metadata["chosen"]["n_components"]
        check_dense_size(dataset.n_spots, shape[0] * shape[1], "one section at a time")
        return self._map_batches(
            dataset, self.network.predict_niche_state, batches=not observed, niches=observed
        )

    @staticmethod
    def check_output_keys(dataset: SpatialDataset, key_added: str = _DEFAULT_KEY) -> None:
        """Check before a fit that the result of `create_result` can be written."""
        dataset.check_output_keys(key_added, obsm=[f"X_{key_added}"])

    def create_result(self, dataset: SpatialDataset, key_added: str = _DEFAULT_KEY) -> Result:
        """Return the latent means as a result for an adapter to write."""
        self.check_output_keys(dataset, key_added)
        return Result(
            key_added, self.get_resolved_options(), obsm={f"X_{key_added}": self.embed(dataset)}
        )

    def compute_lvm_de(self, dataset: SpatialDataset, **options: Any) -> pd.DataFrame:
        return de.compute_differential_expression(self, dataset, False, **options)

    def compute_niche_de(self, dataset: SpatialDataset, **options: Any) -> pd.DataFrame:
        return de.compute_differential_expression(self, dataset, True, **options)

    def _map_batches(
        self,
        dataset: SpatialDataset,
        function: Callable[[Minibatch], Any],
        batches: bool = False,
        niches: bool = False,
    ) -> np.ndarray:
        return cell_data.prepare_inference_cells(self, dataset, batches, niches).map_batches(
            function
        )

    def _train_network(self, cells: CellLoader, order: np.ndarray, options: dict[str, Any]) -> None:
        from .training import train_scviva

        label = f"Training {self.NAME}"
        losses, held_out, precision = train_scviva(self.network, cells, order, options, label)
        self.arrays |= {"losses": losses, "held_out": held_out}
        self.metadata["chosen"] |= {"n_epochs": len(losses), "precision": precision}

    def _get_batch_names(self, dataset: SpatialDataset) -> set[str]:
        return set(cell_data.format_labels(cell_data.get_batches(self, dataset)))

    def match_genes(self, dataset: SpatialDataset) -> np.ndarray:
        """Match the model's genes to `dataset.var`. After `map_query`, absent genes get -1."""
        rows = self._get_gene_indices(dataset, allow_absent="query" in self.metadata)
        if np.mean(rows >= 0) < _MIN_OVERLAP:
            raise InputError(
                f"{_describe_overlap(rows)}. Are they named alike, and of the same species?"
            )
        return rows


def _describe_overlap(rows: np.ndarray) -> str:
    return f"The query has {np.mean(rows >= 0):.0%} of the reference's {len(rows):,} genes"
