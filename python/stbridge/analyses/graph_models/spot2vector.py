"""Spot2vector: fitting, embedding and denoising."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.dataset import SpatialDataset
from ...core.denoised import DENOISED_DEPTH
from ...core.gene_names import find_genes
from ...core.graph_builder import compute_spatial_order
from ...core.limits import check_dense_size
from ...core.neighbors import add_self_loops, build_similarity_graph
from ...core.row_operations import iter_row_chunks
from ...core.spatial_graph import MAX_FIT_SPOTS, SpatialGraph
from ...core.validation import InputError, check_choice, format_names
from ...stats.laplacian_prior import compute_batch_centered_axes
from .base import GraphModel, compute_on_nonempty_spots
from .mixing import choose_mix, mix_embeddings
from .parameters import DecodedQuantity, Spot2vectorParameters
from .star import create_anchor_loss

_GENE_COUNT_THRESHOLD = 100
_GRAPH_COMPONENTS = {"fast": 30, "published": 10}
# With a loss on log-normalized values, the decoders start untrained, and at their learning rate the
# encoders would lose their PCA initialization before the decoders can use it.
_LOG_LOSS_RATE_FACTORS = {"spatial": 0.02, "expression": 0.02}
# Adam's effect on a layer's output grows with its fan-in, so the encoders' learning rate is
# inversely proportional to the number of genes above this number.
_FULL_RATE_GENE_COUNT = 250
_MEAN_DECODER_RATE_FACTOR = 0.25  # it starts from a least-squares solution


class Spot2vectorModel(GraphModel):
    NAME = "Spot2vector"
    PARAMETERS = Spot2vectorParameters

    def _get_unused_options(self) -> dict[str, str]:
        unused = super()._get_unused_options()
        if not self.options["prior"]:
            unused["beta"] = "prior=False"
        if self.options["loss"] != "published":
            unused["epsilon"] = f"loss={self.options['loss']!r}"
        return unused

    def _build_network(self) -> Any:
        from .spot2vector_module import Spot2vectorNetwork

        return Spot2vectorNetwork(*self._get_layer_sizes(), self.options["loss"] == "counts")

    def _get_eligible_genes(self, dataset: SpatialDataset) -> np.ndarray:
        is_eligible = dataset.counts.totals.gene_counts > _GENE_COUNT_THRESHOLD
        if is_eligible.sum() < 2:
            raise InputError(
                f"Spot2vector needs two genes with over {_GENE_COUNT_THRESHOLD} counts each."
            )
        return is_eligible

    def _choose_target_depth(self, dataset: SpatialDataset) -> float:
        if self.options["loss"] != "counts":  # the other losses reconstruct the input
            return super()._choose_target_depth(dataset)
        # A target far above the depth reduces each gene to whether it was detected.
        return float(np.median(dataset.counts.totals.spot_counts))

    def _train_network(
        self, log_expression: sparse.csr_array, dataset: SpatialDataset, spatial_graph: SpatialGraph
    ) -> np.ndarray:
        from ...nn.training import resolve_precision
        from .spot2vector_module import Objective
        from .zinb import ZeroInflatedLoss

        options, anchor = self.options, None
        if options["prior"]:
            prior_options = {name: options[name] for name in ("n_latent", "beta")}
            anchor = create_anchor_loss(dataset, spatial_graph, **prior_options)
        exact, is_fast = options["loss"] != "published", options["recipe"] == "fast"
        likelihood = ZeroInflatedLoss(exact, options["epsilon"], options["theta_penalty"])
        n_decoded_genes = min(
            options["genes_per_step"] or log_expression.shape[1], log_expression.shape[1]
        )
        precision = resolve_precision(options["precision"], self.device)
        use_bfloat16 = precision == "bfloat16"
        target, depth = log_expression, None
        if options["loss"] == "counts":
            target = dataset.counts.get_columns(self.arrays["genes"]).astype(np.float32)
            depth = dataset.counts.totals.spot_counts.astype(np.float64)
            gene_counts = dataset.counts.totals.gene_counts[self.arrays["genes"]]
            self.network.initialize_count_decoders(gene_counts / depth.sum())
        elif is_fast:
            self.network.initialize_output_biases(log_expression, exact)
        objective = Objective(
            likelihood, target, depth, options["train_mix"], n_decoded_genes, anchor, use_bfloat16
        )
        config_options: dict[str, Any] = {"schedule": "plateau"}
        n_graph_axes = _GRAPH_COMPONENTS[options["recipe"]]
        axes = compute_batch_centered_axes(
            log_expression, spatial_graph, max(options["n_latent"], n_graph_axes)
        )
        self.arrays["graph_axes"] = axes[:, :n_graph_axes]
        if is_fast:
            self.network.initialize_encoders(axes[:, : options["n_latent"]])
            config_options = {"schedule": "ramp", "rate_factors": self._compute_rate_factors()}
        order, config = self._create_training_config(
            dataset, spatial_graph, options["n_hidden"] + n_decoded_genes, **config_options
        )
        graphs = self._build_graphs(log_expression, dataset, spatial_graph)
        embed = partial(self.network.embed, log_expression, graphs, compute_spatial_order(dataset))

        def solve_mean_output(embeddings: np.ndarray, depth: np.ndarray) -> None:
            spots = spatial_graph.subsample_spots(MAX_FIT_SPOTS)
            latent = mix_embeddings(embeddings[:, spots], options["train_mix"])
            self.network.solve_mean_output(latent, target[spots], depth[spots])

        if depth is not None:
            solve_mean_output(embed(), depth)
        self.arrays["losses"] = self.network.fit(log_expression, graphs, order, objective, config)
        embeddings = embed()
        if depth is not None:
            solve_mean_output(embeddings, depth)
        mix = choose_mix(embeddings, spatial_graph) if options["mix"] is None else options["mix"]
        self.metadata["chosen"] |= {"mix": mix, "precision": precision}
        return mix_embeddings(embeddings, mix)

    def _compute_rate_factors(self) -> dict[str, float]:
        if self.options["loss"] != "counts":
            return _LOG_LOSS_RATE_FACTORS
        factor = min(_FULL_RATE_GENE_COUNT / len(self.arrays["genes"]), 1)
        return {"spatial": factor, "expression": factor, "mean": _MEAN_DECODER_RATE_FACTOR}

    @property
    def mix(self) -> float:
        self.check_fitted()
        return float(self.metadata["chosen"]["mix"])

    def describe_method(self) -> str:
        return f"{super().describe_method()} The expression encoder's share was {self.mix:g}."

    def embed(self, dataset: SpatialDataset, mix: float | None = None) -> np.ndarray:
        options = self.PARAMETERS.check_options({"mix": self.mix if mix is None else mix})
        return compute_on_nonempty_spots(
            dataset, lambda nonempty: self._embed_nonempty_spots(nonempty, options["mix"])
        )

    def _embed_nonempty_spots(self, dataset: SpatialDataset, mix: float) -> np.ndarray:
        log_expression = self._compute_log_expression(dataset)
        graphs = self._build_graphs(log_expression, dataset, self.build_graph(dataset))
        return mix_embeddings(
            self.network.embed(log_expression, graphs, compute_spatial_order(dataset)), mix
        )

    def iter_denoised_blocks(
        self,
        dataset: SpatialDataset,
        genes: str | Sequence[str] | None = None,
        mix: float | None = None,
        quantity: DecodedQuantity = "expression",
    ) -> Iterator[pd.DataFrame]:
        """Iterate over blocks of consecutive spots. The arguments are validated eagerly."""
        return self._decode_blocks(dataset, self._find_gene_columns(dataset, genes), mix, quantity)

    def _decode_blocks(
        self, dataset: SpatialDataset, columns: np.ndarray, mix: float | None, quantity: str
    ) -> Iterator[pd.DataFrame]:
        check_choice("quantity", quantity, get_args(DecodedQuantity.__value__))
        # The decoders were trained on `train_mix`, even if another `mix` is best for domains.
        latent = self.embed(dataset, self.options["train_mix"] if mix is None else mix)

        def decode_block(rows: slice) -> pd.DataFrame:
            values = self._decode_quantity(latent[rows], columns, quantity)
            return pd.DataFrame(values, dataset.obs.index[rows], self.genes[columns])

        return map(
            decode_block, iter_row_chunks(len(latent), len(columns) + self.options["n_hidden"])
        )

    def _decode_quantity(
        self, latent: np.ndarray, columns: np.ndarray, quantity: str
    ) -> np.ndarray:
        mean, theta, dropout = self.network.decode(latent, columns)
        if quantity != "expression":
            return np.asarray(theta if quantity == "inverse_dispersion" else dropout)
        loss = self.options["loss"]
        expected = mean if loss == "published" else (1 - dropout) * mean
        return np.asarray(np.log1p(DENOISED_DEPTH * expected) if loss == "counts" else expected)

    def denoise(
        self,
        dataset: SpatialDataset,
        genes: str | Sequence[str] | None = None,
        mix: float | None = None,
        quantity: DecodedQuantity = "expression",
    ) -> pd.DataFrame:
        columns = self._find_gene_columns(dataset, genes)
        check_dense_size(dataset.n_spots, len(columns), "fewer genes, or denoise in blocks")
        return pd.concat(self._decode_blocks(dataset, columns, mix, quantity))

    def _find_gene_columns(
        self, dataset: SpatialDataset, genes: str | Sequence[str] | None
    ) -> np.ndarray:
        """Return the indices of `genes` in the model; by default all, in the dataset's order."""
        rows = self._get_gene_indices(dataset)
        if genes is None:
            return np.argsort(rows)
        requested = find_genes(dataset.var, genes)
        columns = pd.Index(rows).get_indexer(requested)
        if (columns < 0).any():
            absent = dataset.var.index[requested[columns < 0]]
            raise InputError(
                f"The model was not trained on {format_names(absent)}: "
                f"it has the {len(rows):,} most variable genes with over "
                f"{_GENE_COUNT_THRESHOLD} counts."
            )
        return np.asarray(columns)

    def _build_graphs(
        self, log_expression: sparse.csr_array, dataset: SpatialDataset, spatial_graph: SpatialGraph
    ) -> list[sparse.csr_array]:
        from .spot2vector_module import normalize_adjacency

        components = log_expression @ self.arrays["graph_axes"]
        similarity_graph = build_similarity_graph(
            components, dataset.samples.codes, self.options["n_similar"]
        )
        if self.options["reverse_edges"]:
            similarity_graph = similarity_graph.T.tocsr()
        return [
            normalize_adjacency(add_self_loops(graph))
            for graph in (spatial_graph.graph, similarity_graph)
        ]
