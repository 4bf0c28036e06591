"""VISGP: a Gaussian process for each gene in each sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.dask_executor import add_scheduler_option, map_distributed
from ...core.dataset import SpatialDataset
from ...core.gene_names import Genes, find_genes, get_gene_ids, get_gene_labels
from ...core.groups import find_group
from ...core.limits import check_dense_size
from ...core.neighbors import compute_spacing, get_group_indices
from ...core.row_operations import iter_row_chunks
from ...core.validation import InputError, check_unused_options, format_names
from ...stats.null_model.adjusted_sample import AdjustedSample
from ...stats.null_model.correlogram import estimate_effects, estimate_length_scales
from ...stats.null_model.covariates import (
    build_design_matrix,
    get_covariate_values,
    get_nonempty_spots,
    iter_adjusted_samples,
    parse_covariate_names,
)
from ...stats.null_model.residuals import NullModel, make_regression_model
from ...stats.null_model.score_test import compute_pvalues, compute_score_statistics
from ..base_model.model import BaseModel
from .coordinate_transform import CoordinateTransform, compute_kmeans_centers
from .parameters import LEARNED_POINT_OPTIONS, VisgpParameters

MIN_COUNTS = 10
_MAX_POINTS_REPLACED = 40  # up to this many fixed points, the learned points suffice
_MAX_FIXED_POINTS = 256
_MAX_COVARIANCE_VALUES = 2**26  # over all fits


class Posterior(NamedTuple):
    mean: pd.DataFrame
    variance: pd.DataFrame


@dataclass(frozen=True)
class SampleData:
    """The data of one sample, with its spots in an order independent of the input's."""

    transform: CoordinateTransform
    points: np.ndarray
    counts: sparse.csr_array
    """Genes by spots."""
    null_model: NullModel | None

    def iter_standardized_chunks(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        """Yield standardized chunks of `genes`. The row of a constant gene is NaN."""
        for rows in iter_row_chunks(len(genes), 4 * len(self.points)):
            yield _standardize_counts(self.counts[genes[rows]], self.null_model)


def _standardize_counts(chunk: sparse.csr_array, null_model: NullModel | None) -> np.ndarray:
    scaled = null_model.scale_counts(chunk) if null_model else chunk
    values = null_model.compute_residuals(scaled).T if null_model else chunk.toarray()
    values = values - values.mean(axis=1, keepdims=True)
    deviations = values.std(axis=1)
    varies = deviations > 1e-5 * scaled.max(axis=1).toarray().ravel()
    return np.ascontiguousarray(values / np.where(varies, deviations, np.nan)[:, None])


def _estimate_required_points(
    dataset: SpatialDataset, covariates: Genes, median_radius: float
) -> float:
    """Estimate the tissue area divided by the squared median length scale of variable genes.

    All genes are used, so that a gene's fit does not depend on which others are requested.
    """
    evidence = compute_score_statistics(
        iter_adjusted_samples(dataset, parse_covariate_names(covariates))
    )
    weights = np.nan_to_num(estimate_effects(evidence, compute_pvalues(evidence))) ** 2
    if not weights.any():
        return 0
    length_scales = estimate_length_scales(evidence)
    length_scale = np.quantile(length_scales, 0.5, weights=weights, method="inverted_cdf")
    return float(2 * np.pi * (median_radius / length_scale) ** 2)


def _iter_fits(fitter: Any, sample_data: SampleData) -> Iterator[Any]:
    """Yield fits of chunks of genes, each on one thread, so that results match on any executor."""
    from .sparse_gp import restore_thread_count

    null_model, counts = sample_data.null_model, sample_data.counts

    def fit_chunk(chunk: sparse.csr_array) -> Any:
        return fitter.fit_in_thread(_standardize_counts(chunk, null_model))

    chunk_size = fitter.chunk_size
    with restore_thread_count():
        starts = range(0, counts.shape[0], chunk_size)
        yield from map_distributed(
            fit_chunk, starts, lambda start: counts[start : start + chunk_size], "Fitting genes"
        )


class VisgpModel(BaseModel):
    NAME = "VISGP"
    REQUIRED_MODULES = ("gpytorch",)
    FIT_OPTIONS = ("genes", "covariates", "scheduler")
    PARAMETERS = VisgpParameters

    def _build_network(self) -> Any:
        from .sparse_gp import Posteriors

        n_samples, n_axes = self.arrays["centres"].shape
        n_fits = n_samples * len(self.arrays["genes"])
        return Posteriors(n_fits, self.metadata["chosen"]["n_inducing"], n_axes)

    @add_scheduler_option
    def fit(
        self, dataset: SpatialDataset, genes: Genes = None, covariates: Genes = None
    ) -> list[SampleData]:
        from .sparse_gp import GeneFitter, Kernel

        rows = np.flatnonzero(dataset.counts.totals.gene_counts >= MIN_COUNTS)
        rows = rows if genes is None else pd.unique(find_genes(dataset.var, genes))
        if not len(rows):
            raise InputError(f"There is no gene to fit: none has {MIN_COUNTS} counts.")
        with self._start_fit(dataset, rows):
            samples = self._prepare_samples(dataset, rows, covariates)
            self.metadata["chosen"]["covariates"] = parse_covariate_names(covariates) or None
            n_positions = min(len(np.unique(sample_data.points, axis=0)) for sample_data in samples)
            settings = self._choose_settings(dataset, rows, covariates, samples)
            n_inducing = settings["n_inducing"] = min(settings["n_inducing"], n_positions)
            check_dense_size(
                len(rows) * len(samples), n_inducing**2, "fewer genes or inducing points"
            )
            self.metadata["chosen"] |= settings
            self.metadata["samples"] = list(dataset.samples.categories.astype(str))
            self.metadata["symbols"] = list(get_gene_labels(dataset.var)[rows])
            self.metadata["ids"] = list(get_gene_ids(dataset.var)[rows])
            for name, attribute in (("centres", "center"), ("axes", "axes"), ("radii", "radius")):
                self.arrays[name] = np.array(
                    [getattr(sample_data.transform, attribute) for sample_data in samples]
                )
            self.network, n_fitted = self._build_network().to(self.device), 0
            for sample_data in samples:
                kernel = Kernel(self.options["kernel"], self.device)
                fitter = GeneFitter(
                    kernel,
                    kernel.to_tensor(sample_data.points),
                    kernel.to_tensor(compute_kmeans_centers(sample_data.points, n_inducing)),
                    min_length_scale=compute_spacing(sample_data.points) / 2,
                    n_steps=settings["n_steps"],
                    learn_inducing=settings["learn_inducing"],
                )
                for fit in _iter_fits(fitter, sample_data):
                    self.network.store_fit(n_fitted, fit)
                    n_fitted += len(fit.elbo)
        return samples

    def summarize_fit(self) -> pd.DataFrame:
        genes, samples, get_column = self.genes, self.metadata["samples"], self.network.get_array
        radii = np.repeat(self.arrays["radii"], len(genes))
        statistics = {
            "length_scale": radii * np.exp(get_column("log_scale")),
            "spatial_share": get_column("share"),
            "spatial_variance": get_column("noise") * np.exp(get_column("log_ratio")),
            "noise_variance": get_column("noise"),
            "elbo": get_column("elbo"),
        }
        fitted = np.isfinite(get_column("elbo"))
        return pd.DataFrame(
            {
                "sample": np.repeat(samples, len(genes)),
                "gene": np.tile(genes, len(samples)),
                "symbol": np.tile(self.metadata["symbols"], len(samples)),
                **{name: np.where(fitted, values, np.nan) for name, values in statistics.items()},
                "fitted": fitted,
            }
        )

    def get_inducing_points(self, gene: str, sample: object = None) -> np.ndarray:
        if not isinstance(gene, str):
            raise InputError("gene must be one name.")
        sample_index = self._find_sample(sample)
        transform = self._get_transform(sample_index)
        fit_index = sample_index * len(self.genes) + self._find_gene_columns(gene)[0]
        points = self.network.get_array("inducing")[fit_index]
        return points * transform.radius @ transform.axes.T + transform.center

    def predict(self, coords: Any, genes: Genes = None, sample: object = None) -> Posterior:
        columns, n_axes = self._find_gene_columns(genes), self.arrays["centres"].shape[1]
        try:
            points = np.array(coords, np.float64, ndmin=2)
        except TypeError, ValueError:
            points = np.empty(0)
        if points.shape[1:] != (n_axes,) or not np.isfinite(points).all() or not len(points):
            raise InputError(f"coords must be a table of finite numbers, with {n_axes} columns.")
        check_dense_size(len(points), len(columns), "fewer genes")
        moments = self._predict_moments(points, columns, self._find_sample(sample))
        index = coords.index if isinstance(coords, pd.DataFrame) else None
        return Posterior(*(pd.DataFrame(values, index, self.genes[columns]) for values in moments))

    def embed(self, dataset: SpatialDataset, genes: Genes = None) -> np.ndarray:
        """Return the posterior means at the spots of `dataset`."""
        columns = self._find_gene_columns(genes)
        check_dense_size(dataset.n_spots, len(columns), "fewer genes")
        means = np.empty((dataset.n_spots, len(columns)), np.float32)
        for name, spots in zip(
            dataset.samples.categories, get_group_indices(dataset.samples.codes), strict=True
        ):
            sample = None if dataset.sample_key is None else name
            means[spots] = self.predict(dataset.coords[spots], genes, sample).mean
        return means

    def _prepare_samples(
        self, dataset: SpatialDataset, rows: np.ndarray, covariates: Genes
    ) -> list[SampleData]:
        published = self.options["recipe"] == "published"
        if published:
            check_unused_options("the published recipe", covariates=covariates)
        values = [get_covariate_values(dataset, name) for name in parse_covariate_names(covariates)]
        totals, columns = dataset.counts.totals, dataset.counts.get_columns(rows)
        samples = []
        for spots in get_nonempty_spots(dataset, values):
            transform = CoordinateTransform.from_coords(
                dataset.coords[spots], totals.spot_counts[spots]
            )
            radii = np.linalg.norm(transform(dataset.coords[spots]), axis=1)
            spots = spots[np.lexsort((radii, totals.spot_counts[spots]))]
            null_model = None
            if not published:
                design_matrix = build_design_matrix(values, spots)
                adjusted = AdjustedSample.from_counts(
                    dataset.counts, dataset.coords, spots, design_matrix
                )
                depth = np.empty(dataset.n_spots)
                depth[adjusted.counts.spots] = adjusted.model.depth
                null_model = make_regression_model(
                    depth[spots], totals.spot_counts[spots], design_matrix
                )
            points = transform(dataset.coords[spots])
            samples.append(SampleData(transform, points, columns[spots].T.tocsr(), null_model))
        return samples

    def _choose_settings(
        self,
        dataset: SpatialDataset,
        rows: np.ndarray,
        covariates: Genes,
        samples: list[SampleData],
    ) -> dict[str, Any]:
        """Resolve the inducing point options. Too few points overestimate short length scales."""
        fixed_options = {
            name: value
            for name in LEARNED_POINT_OPTIONS
            if (value := self.options[name]) is not None
        }
        if "n_inducing" in fixed_options:
            return LEARNED_POINT_OPTIONS | fixed_options
        radius = max(sample_data.transform.radius for sample_data in samples)
        n_required = _estimate_required_points(dataset, covariates, radius)
        max_points = np.sqrt(_MAX_COVARIANCE_VALUES / (len(rows) * len(samples)))
        n_inducing = int(min(n_required, max_points, _MAX_FIXED_POINTS))
        # Each inducing point needs two spots to be resolved.
        n_spots = min(len(sample_data.points) for sample_data in samples)
        if min(n_inducing, n_spots / 2) <= _MAX_POINTS_REPLACED:
            return LEARNED_POINT_OPTIONS | fixed_options
        return {"n_inducing": n_inducing, "learn_inducing": False, "n_steps": 2} | fixed_options

    def _get_transform(self, sample_index: int) -> CoordinateTransform:
        return CoordinateTransform(
            *(self.arrays[name][sample_index] for name in ("centres", "axes", "radii"))
        )

    def _predict_moments(
        self, coords: np.ndarray, columns: np.ndarray, sample_index: int
    ) -> np.ndarray:
        from .sparse_gp import Kernel

        kernel = Kernel(self.options["kernel"], self.device)
        fits = sample_index * len(self.genes) + columns
        return self.network.predict(kernel, fits, self._get_transform(sample_index)(coords))

    def _find_gene_columns(self, genes: Genes) -> np.ndarray:
        gene_table = pd.DataFrame(index=self.genes).assign(
            symbol=self.metadata["symbols"], id=self.metadata["ids"]
        )
        return np.arange(len(gene_table)) if genes is None else find_genes(gene_table, genes)

    def _find_sample(self, sample: object) -> int:
        self.check_fitted()
        names = pd.Index(self.metadata["samples"])
        if sample is None and len(names) > 1:
            raise InputError(f"The model has the samples {format_names(names)}: set sample.")
        return 0 if sample is None else find_group("sample", sample, names)
