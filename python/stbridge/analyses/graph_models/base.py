"""The base class of StaR and Spot2vector: input, spatial graph and training configuration."""

import logging
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ...core.dataset import SpatialDataset
from ...core.empty_spots import drop_empty_spots, extend_to_empty_spots
from ...core.graph_builder import build_spatial_graph, compute_spatial_order
from ...core.spatial_graph import SpatialGraph
from ...core.validation import InputError, check_unused_options
from ...stats.hvg import select_highly_variable_genes
from ...stats.laplacian_prior import TARGET_DEPTH, compute_log_expression
from ..base_model.model import BaseModel, sort_genes_canonically

if TYPE_CHECKING:
    from ...nn.training import TrainingConfig

_MIN_EPOCHS = 2


def compute_on_nonempty_spots(
    dataset: SpatialDataset, compute: Callable[[SpatialDataset], np.ndarray]
) -> np.ndarray:
    """Apply `compute` to the spots with counts; an empty spot copies its nearest neighbor."""
    nonempty = drop_empty_spots(dataset)
    values = compute(nonempty)
    if nonempty is dataset:
        return values
    depth = nonempty.counts.totals.spot_counts
    return extend_to_empty_spots(dataset, depth, depth, values)[2]


class GraphModel(BaseModel):
    REQUIRED_MODULES = ("torch_geometric",)

    @abstractmethod
    def _train_network(
        self, log_expression: sparse.csr_array, dataset: SpatialDataset, spatial_graph: SpatialGraph
    ) -> np.ndarray:
        """Train `self.network`, and return the embedding."""

    def _get_unused_options(self) -> dict[str, str]:
        """Map each option that has no effect to the setting that causes this."""
        return {} if self.options["radius"] is None else {"n_neighbors": "radius"}

    def _check_option_conflicts(self) -> None:
        for name, reason in self._get_unused_options().items():
            check_unused_options(reason, **{name: self.user_options.get(name)})

    def get_resolved_options(self) -> dict[str, Any]:
        options, unused = super().get_resolved_options(), self._get_unused_options()
        return {name: value for name, value in options.items() if name not in unused}

    def _get_eligible_genes(self, dataset: SpatialDataset) -> np.ndarray | None:
        return None

    def _choose_target_depth(self, dataset: SpatialDataset) -> float:
        """The total count to which each spot of the network's input is scaled."""
        return TARGET_DEPTH

    def fit(self, dataset: SpatialDataset, spatial_graph: SpatialGraph | None = None) -> np.ndarray:
        """Train, and return the embedding of the spots that have counts."""
        dataset = drop_empty_spots(dataset)
        spatial_graph = spatial_graph or self.build_graph(dataset)
        genes = select_highly_variable_genes(
            dataset.counts, self.options["n_genes"], self._get_eligible_genes(dataset)
        )
        if len(genes) < 2:
            raise InputError(f"{self.NAME} needs at least two genes that vary between spots.")
        genes = sort_genes_canonically(dataset, genes)
        with self._start_fit(dataset, genes):
            self.network = self._build_network().to(self.device)
            depth = self.metadata["target_depth"] = self._choose_target_depth(dataset)
            log_expression = compute_log_expression(dataset.counts, genes, depth)
            return self._train_network(log_expression, dataset, spatial_graph)

    def describe_method(self) -> str:
        batch_size = self.metadata["chosen"].get("batch_size")
        batches = f" in batches of {batch_size:,} spots" if batch_size else ""
        recipe = "stbridge's fast" if self.options["recipe"] == "fast" else "the published"
        return (
            f"{self.NAME} was trained by {recipe} recipe on {len(self.genes):,} variable genes for "
            f"{len(self.arrays['losses']):,} steps{batches}, with {self.options['n_latent']} "
            "latent dimensions."
        )

    def _get_layer_sizes(self) -> tuple[int, int, int]:
        return len(self.arrays["genes"]), self.options["n_hidden"], self.options["n_latent"]

    def build_graph(self, dataset: SpatialDataset) -> SpatialGraph:
        n_neighbors, radius = self.options["n_neighbors"], self.options["radius"]
        return build_spatial_graph(dataset, n_neighbors=n_neighbors, radius=radius)

    def _compute_log_expression(self, dataset: SpatialDataset) -> sparse.csr_array:
        depth = self.metadata.get("target_depth", TARGET_DEPTH)  # not in every saved model
        return compute_log_expression(dataset.counts, self._get_gene_indices(dataset), depth)

    def _create_training_config(
        self,
        dataset: SpatialDataset,
        spatial_graph: SpatialGraph,
        width: int,
        **config_options: Any,
    ) -> tuple[np.ndarray, TrainingConfig]:
        """Return the spot order and the configuration for `width` activations per spot."""
        from ...nn.batching import choose_batch_size
        from ...nn.training import TrainingConfig

        options, n_spots = self.options, dataset.n_spots
        batch_size = options["batch_size"] or choose_batch_size(n_spots, width)
        order, n_steps = spatial_graph.order, options["n_epochs"]
        if batch_size < n_spots:
            order, n_batches = compute_spatial_order(dataset), -(-n_spots // batch_size)
            # The fast recipe needs a fixed number of steps, independent of `n_spots`.
            if "n_epochs" in self.user_options or options["recipe"] == "published":
                n_steps *= n_batches
            else:
                n_steps = max(n_steps, _MIN_EPOCHS * n_batches)
            self.metadata["chosen"] |= {
                "batch_size": batch_size,
                "n_epochs": -(-n_steps // n_batches),
            }
            if options["batch_size"] is None:
                logging.getLogger("stbridge").warning(
                    "%s trains on these %d spots in mini-batches of %d.",
                    self.NAME,
                    n_spots,
                    batch_size,
                )
        rates = options["learning_rate"], options["weight_decay"]
        return order, TrainingConfig(
            f"Training {self.NAME}", n_steps, batch_size, *rates, **config_options
        )
