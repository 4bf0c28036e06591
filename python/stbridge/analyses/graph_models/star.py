"""StaR: fitting, embedding and the prior."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ...core.dataset import SpatialDataset
from ...core.graph_builder import compute_spatial_order
from ...core.neighbors import add_self_loops
from ...core.spatial_graph import SpatialGraph
from ...stats.laplacian_prior import (
    compute_batch_centered_axes,
    compute_gene_scales,
    compute_scaled_expression,
    scale_genes,
    smooth_laplacian,
)
from .base import GraphModel, compute_on_nonempty_spots
from .star_parameters import StarParameters

if TYPE_CHECKING:
    from .anchor_loss import AnchorLoss

# Higher learning rates destroy the PCA initialization.
_ENCODER_RATE_FACTORS = {"trunk": 0.1, "mean": 0.1}


class StarModel(GraphModel):
    NAME = "StaR"
    PARAMETERS = StarParameters

    def _get_unused_options(self) -> dict[str, str]:
        unused = super()._get_unused_options()
        return unused if self.options["prior"] else unused | {"alpha": "prior=False"}

    def _build_network(self) -> Any:
        from .star_module import StarNetwork

        return StarNetwork(*self._get_layer_sizes())

    def _train_network(
        self, log_expression: sparse.csr_array, dataset: SpatialDataset, spatial_graph: SpatialGraph
    ) -> np.ndarray:
        options = self.options
        self.arrays["scales"] = compute_gene_scales(log_expression)
        values = scale_genes(log_expression, self.arrays["scales"])
        mean, axes = self.compute_prior(values, spatial_graph)
        averaging_start = 0.75 if options["swa"] else 1.0
        config_options: dict[str, Any] = {"average_from": averaging_start}
        if options["recipe"] == "fast" and options["prior"]:
            self.network.initialize_from_data(values, axes)
            config_options["rate_factors"] = _ENCODER_RATE_FACTORS
        order, config = self._create_training_config(
            dataset, spatial_graph, options["n_hidden"], **config_options
        )
        graph = add_self_loops(spatial_graph.graph)
        self.arrays["losses"] = self.network.fit(
            values, graph, order, self.create_anchor(mean), config
        )
        return self.network.embed(values, graph, compute_spatial_order(dataset))

    def compute_prior(
        self, scaled: sparse.csr_array, spatial_graph: SpatialGraph
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the prior mean and its PCA axes. Further latent dimensions have mean zero."""
        options = self.options
        mean = np.zeros((scaled.shape[0], options["n_latent"]), np.float32)
        axes = np.empty((scaled.shape[1], 0), np.float32)
        if options["prior"]:
            axes = compute_batch_centered_axes(scaled, spatial_graph, options["n_latent"])
            scores = spatial_graph.center_batches(scaled @ axes)
            mean[:, : axes.shape[1]] = smooth_laplacian(
                scores, spatial_graph.graph, options["alpha"]
            )
        return mean, axes

    def create_anchor(self, mean: np.ndarray) -> AnchorLoss:
        from .anchor_loss import AnchorLoss

        return AnchorLoss(mean, self.options["beta"], self.options["anneal"])

    def embed(self, dataset: SpatialDataset) -> np.ndarray:
        return compute_on_nonempty_spots(dataset, self._embed_nonempty_spots)

    def _embed_nonempty_spots(self, dataset: SpatialDataset) -> np.ndarray:
        values = scale_genes(self._compute_log_expression(dataset), self.arrays["scales"])
        graph = add_self_loops(self.build_graph(dataset).graph)
        return self.network.embed(values, graph, compute_spatial_order(dataset))


def create_anchor_loss(
    dataset: SpatialDataset, spatial_graph: SpatialGraph | None = None, **options: Any
) -> AnchorLoss:
    """Create a loss term that anchors another network to StaR's prior."""
    model = StarModel(**options)

    def compute_mean(nonempty: SpatialDataset) -> np.ndarray:
        scaled = compute_scaled_expression(nonempty.counts, model.options["n_genes"])
        return model.compute_prior(scaled, spatial_graph or model.build_graph(nonempty))[0]

    return model.create_anchor(compute_on_nonempty_spots(dataset, compute_mean))
