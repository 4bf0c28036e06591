"""Labels every spot with a region, from labeled examples."""

import numpy as np
import pandas as pd

from ...core.dask_executor import add_scheduler_option
from ...core.dataset import SpatialDataset
from ...core.empty_spots import drop_empty_spots, extend_to_empty_spots
from ...core.notes import log_note
from ...core.result import Result
from ...core.thread_pool import use_serial_blas
from ...core.validation import InputError, format_names
from .classifier import predict_regions
from .confidence import Evidence, collect_evidence
from .examples import read_examples
from .features import SMOOTHING_STEPS, compute_features, embed_spots
from .reference import join_reference


class _RegionResult(Result):
    def _compute_signature(self, *_: object) -> list[str]:
        """All runs share one id: a user's name means the same in separately labeled sections."""
        return ["annotate_domains"]


@add_scheduler_option
@use_serial_blas()
def annotate_domains(
    dataset: SpatialDataset,
    label_key: str,
    reference: SpatialDataset | None = None,
    *,
    key_added: str = "region",
) -> Result:
    """Label every spot from the column `label_key` of `reference`, or else of `dataset`."""
    columns = [key_added, f"{key_added}_confidence"]
    dataset.check_output_keys(key_added, obs=columns)
    details: dict[str, object] = {}
    if reference is None:
        examples = read_examples(dataset, label_key)
        joined, codes, source = dataset, examples.codes.astype(np.intp), ""
    else:
        examples = _read_reference_examples(reference, label_key)
        joined = join_reference(dataset, reference)
        codes = np.concatenate([np.full(dataset.n_spots, -1), examples.codes])
        details["n_shared_genes"] = n_genes = len(joined.var)
        source = f" of a reference, on the {n_genes:,} genes that it shares with the data"
        if n_genes < len(dataset.var):
            log_note(
                f"Only the {n_genes:,} of {len(dataset.var):,} genes in the reference are used."
            )

    has_counts = joined.counts.totals.spot_counts > 0
    nonempty, usable_codes = drop_empty_spots(joined), codes[has_counts]
    sizes = np.bincount(usable_codes + 1, minlength=len(examples.categories) + 1)[1:]
    if not sizes.all():
        raise InputError(
            f"No example of {format_names(examples.categories[sizes == 0])} in "
            f"label_key={label_key!r} has any counts: label other spots."
        )
    labels, evidence = classify_spots(nonempty, usable_codes, reference is not None)
    labels, confidence = (
        np.where(usable_codes < 0, labels, usable_codes),
        evidence.compute_confidence(),
    )
    if not has_counts.all():
        labels, confidence, _ = extend_to_empty_spots(joined, labels, confidence, labels)
    is_example = codes >= 0
    labels[is_example], confidence[is_example] = codes[is_example], 1

    regions = pd.Categorical.from_codes(labels[: dataset.n_spots], examples.categories)
    n_empty = int((~has_counts & ~is_example)[: dataset.n_spots].sum())
    details |= {
        "n_regions": len(sizes),
        "n_examples": int(sizes.sum()),
        "n_empty_spots": n_empty,
        "description": _describe_method(sizes, source, n_empty),
    }
    return _RegionResult(
        key=key_added,
        options={"label_key": label_key},
        obs=dict(zip(columns, [regions, confidence[: dataset.n_spots]], strict=True)),
        details=details,
    )


def classify_spots(
    dataset: SpatialDataset, codes: np.ndarray, has_reference: bool
) -> tuple[np.ndarray, Evidence]:
    """Predict the region code of spots that all have counts. `codes` is -1 for unlabeled ones."""
    components, spatial_graph = embed_spots(dataset, has_reference)
    features = compute_features(components, dataset.counts.totals.spot_counts, spatial_graph)
    del components
    prediction = predict_regions(features, codes, spatial_graph)
    evidence = collect_evidence(prediction, features, codes, spatial_graph)
    return prediction.probabilities.argmax(axis=1), evidence


def _read_reference_examples(reference: SpatialDataset, label_key: str) -> pd.Categorical:
    """Validate `reference` and return its examples. An error message names the reference."""
    try:
        examples = read_examples(reference, label_key)
        _ = reference.counts, reference.coords, reference.samples
    except InputError as error:
        raise InputError(f"In the reference: {error}") from None
    return examples


def _describe_method(sizes: np.ndarray, source: str, n_empty: int) -> str:
    description = (
        f"{len(sizes)} regions were learned from {sizes.sum():,} labeled spots{source}. Log depth "
        "and the principal components of log-normalized counts were averaged over spatial "
        f"neighbors for {', '.join(map(str, SMOOTHING_STEPS))} steps. Spots were classified by the "
        "weighted mean of a Gaussian process regression and a semi-supervised Gaussian mixture, "
        "with the regions' proportions estimated from the data."
    )
    if n_empty:
        description += (
            f" Unlabeled spots without counts ({n_empty:,}) were given the nearest spot's region "
            "with a confidence of 0."
        )
    return description
