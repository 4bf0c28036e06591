"""Concatenates several inputs into one AnnData, and labels each spot with its sample."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from ..core.dataset import MIN_SPOTS
from ..core.gene_names import get_gene_ids, get_gene_labels
from ..core.result import create_options_record, get_recorded_options
from ..core.sample_detection import find_sample_column
from ..core.sample_overlap import find_overlapping_column
from ..core.validation import InputError, format_names
from ..r_runtime.layout_conversion import R_NAMES_KEY, SAMPLE_ID_COLUMN, SAMPLES_KEY
from .anndata_adapter import find_raw_counts, to_dataset
from .concatenated_results import merge_records
from .source import Source

NOTES_KEY = "stbridge_notes"


def get_notes(adata: AnnData) -> list[str]:
    """The stored notes. R returns a single note as a string rather than a list."""
    return [str(note) for note in np.atleast_1d(adata.uns.get(NOTES_KEY, []))]


def concatenate_inputs(
    adatas: Sequence[AnnData], sources: Sequence[Source], has_user_names: bool
) -> AnnData:
    """Concatenate `adatas` on their shared genes. They are modified and must not be reused.

    Whatever an input loses is noted in its source. If `has_user_names`, the sources' names replace
    the sample names in the files.
    """
    file_samples = [
        _find_samples(adata, source) for adata, source in zip(adatas, sources, strict=True)
    ]
    if len({np.asarray(adata.obsm["spatial"]).shape[1] for adata in adatas}) > 1:
        raise InputError("The inputs' coordinates have different numbers of axes.")
    records = merge_records(adatas)
    gene_indices = _match_shared_genes(adatas)
    var = adatas[0].var.iloc[gene_indices[0]]
    _align_raw_counts(adatas, sources, gene_indices)
    # The sample names in the files are kept, unless two inputs have the same one.
    original_names = pd.Index(
        [
            name
            for source, samples in zip(sources, file_samples, strict=True)
            for name in ([source.sample] if samples is None else samples.categories)
        ]
    )
    keep_names = original_names.is_unique and not has_user_names

    _rename_ambiguous_sample_ids(adatas, sources)
    images: dict[str, Any] = {}
    subsets = []
    for adata, source, samples, genes in zip(
        adatas, sources, file_samples, gene_indices, strict=True
    ):
        images |= _assign_samples(adata, source, samples, keep_names)
        _report_dropped_data(adata, adatas, source, genes)
        subsets.append(adata if np.array_equal(genes, np.arange(adata.n_vars)) else adata[:, genes])
    names = pd.Index([name for adata in adatas for name in adata.obs["sample"].cat.categories])
    if not names.is_unique:  # for example, sample "1" of input "A", and input "A_1"
        duplicates = format_names(names[names.duplicated()])
        raise InputError(f"Two inputs would both have a section {duplicates}: rename one input.")
    combined = _concatenate_subsets(subsets, sources, var, images)
    combined.uns.update(records)
    return combined


def check_inputs_not_merged(adata: AnnData, sample_key: str) -> None:
    """Each input has its own coordinate system, so no group of `sample_key` may span two."""
    groups = to_dataset(adata, detect_samples=False, select=False).get_groups(
        "sample_key", sample_key
    )
    sample_counts = pd.Series(adata.obs["sample"]).groupby(groups, observed=True).nunique()
    if len(merged_groups := sample_counts.index[sample_counts > 1]):
        raise InputError(
            f"sample_key={sample_key!r} would lay several sections over each other as "
            f"{format_names(merged_groups)}: omit it, or pass the column as batch_key."
        )


def rename_samples(adata: AnnData, source: Source) -> None:
    """Name the samples of a single input after the user's `source.sample`."""
    if images := _assign_samples(adata, source, _find_samples(adata, source), keep_names=False):
        adata.uns["spatial"] = images


def record_sample_key(adata: AnnData, column: str) -> None:
    """Record `column` like a result's `sample_key` option, so that later steps default to it."""
    if adata.obs[column].nunique() > 1:
        adata.uns[SAMPLES_KEY] = create_options_record({"sample_key": column})
        if "sample" not in adata.obs:
            adata.obs["sample"] = adata.obs[column].astype("category")


def _align_raw_counts(
    adatas: Sequence[AnnData], sources: Sequence[Source], gene_indices: Sequence[np.ndarray]
) -> None:
    """Move counts that are only in `.raw` to `X`, unless the joined `.raw` will hold them all."""
    raw_counts = [find_raw_counts(adata) for adata in adatas]
    shared_names = adatas[0].var_names[gene_indices[0]]
    if all(
        counts is not None
        and adata.raw is not None
        and adata.raw.var_names.is_unique
        and shared_names.isin(adata.raw.var_names).all()
        and shared_names.equals(adata.var_names[genes])
        for adata, counts, genes in zip(adatas, raw_counts, gene_indices, strict=True)
    ):
        return
    for adata, source, counts in zip(adatas, sources, raw_counts, strict=True):
        if counts is not None:
            adata.X = counts
            source.add_note("X does not hold counts, so it is replaced by those in .raw.")


def _concatenate_subsets(
    subsets: list[AnnData], sources: Sequence[Source], var: pd.DataFrame, images: dict[str, Any]
) -> AnnData:
    for subset, source in zip(subsets, sources, strict=True):
        subset.var_names = pd.RangeIndex(len(var)).astype(str)  # the genes are already aligned
        subset.obs_names = f"{source.sample}_" + subset.obs_names
    combined = anndata.concat(subsets, join="inner")
    # Only data frames take an outer join, which would fill a matrix with zeros.
    combined.obs = _concatenate_obs([pd.DataFrame(subset.obs, copy=True) for subset in subsets])
    combined.obs_names_make_unique()
    for name in list(combined.obsm):
        tables = [subset.obsm[name] for subset in subsets]
        if all(isinstance(table, pd.DataFrame) for table in tables):
            # The inner join would drop the columns, such as cell types, that an input lacks.
            combined.obsm[name] = _concatenate_obs(
                [pd.DataFrame(table, copy=True) for table in tables]
            ).set_axis(combined.obs_names)
    combined.var = var.copy()
    if images:
        combined.uns["spatial"] = images
    return combined


def _concatenate_obs(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """The outer join of `tables`, with dtypes that preserve the values and that HDF5 can store."""
    for table in tables:
        for name, column in table.items():
            # Missing values would cast integers to floats, which cannot represent long ids.
            if column.dtype.kind in "iu" and not all(name in other for other in tables):
                table[name] = column.convert_dtypes()
    obs = pd.DataFrame(anndata.concat([AnnData(obs=table) for table in tables], join="outer").obs)
    for name, column in obs.items():
        values = column.cat.categories if column.dtype == "category" else column
        if values.dtype == object and pd.api.types.infer_dtype(values, skipna=False) != "string":
            obs[name] = pd.Categorical([None if pd.isna(value) else str(value) for value in column])
        elif column.dtype.kind == "f":
            obs[name] = column.to_numpy(na_value=np.nan)
    return obs


def _find_samples(adata: AnnData, source: Source) -> pd.Categorical | None:
    """Each spot's sample within one input, or `None` if no column identifies the samples."""
    coords = adata.obsm["spatial"] = _get_coordinates(adata, source)
    column = get_recorded_options(adata.uns, SAMPLES_KEY).get("sample_key")
    if column is None or column not in adata.obs:
        column = "sample"
        if adata.n_obs >= MIN_SPOTS:
            column = (
                find_overlapping_column(coords, adata.obs)
                or find_sample_column(coords, adata.obs)
                or column
            )
    if column not in adata.obs:
        return None
    samples = pd.Categorical(adata.obs[column]).remove_unused_categories().rename_categories(str)
    if samples.isna().any():
        raise InputError(f"{source.path} has spots without a value in {column!r}.")
    return samples


def _get_coordinates(adata: AnnData, source: Source) -> np.ndarray:
    """The finite coordinates of one input, which may have fewer spots than an analysis needs."""
    try:
        dataset = to_dataset(adata, detect_samples=False, select=False)
        if dataset.positions is None:
            raise InputError(
                "There are no coordinates. Inputs are joined by obsm['spatial']: put them there; "
                f"obsm has {format_names(adata.obsm)}."
            )
        dataset = replace(dataset, embeddings={"spatial": dataset.positions})
        return dataset.get_embedding("spatial_key", "spatial")
    except InputError as error:
        raise InputError(f"{source.path}: {error}") from None


def _rename_ambiguous_sample_ids(adatas: Sequence[AnnData], sources: Sequence[Source]) -> None:
    """R identifies samples by `sample_id`, and would merge inputs that share a value of it."""
    inputs = [pair for pair in zip(adatas, sources, strict=True) if SAMPLE_ID_COLUMN in pair[0].obs]
    ids = pd.Index(
        [name for adata, _ in inputs for name in adata.obs[SAMPLE_ID_COLUMN].astype(str).unique()]
    )
    if ids.nunique() < 2 or (ids.is_unique and len(inputs) == len(adatas)):
        return
    for adata, source in inputs:
        _copy_original_column(adata, source, SAMPLE_ID_COLUMN)
        adata.obs = pd.DataFrame(adata.obs).drop(columns=SAMPLE_ID_COLUMN)


def _copy_original_column(adata: AnnData, source: Source, column: str) -> None:
    backup_column = f"{column}_in_file"
    if backup_column in adata.obs:
        raise InputError(f"{source.path} has a column {backup_column!r}; rename it.")
    adata.obs[backup_column] = adata.obs[column].astype(str).astype("category")
    source.add_note(f"its own column {column!r} is kept as {backup_column!r}.")


def _assign_samples(
    adata: AnnData, source: Source, samples: pd.Categorical | None, keep_names: bool
) -> dict[str, Any]:
    """Write `obs["sample"]`, and remove and return `uns["spatial"]`, keyed by the new names."""
    if samples is None:
        samples = pd.Categorical([source.sample] * adata.n_obs)
    old_names = list(samples.categories)
    if not keep_names:
        prefixed = [f"{source.sample}_{name}" for name in old_names]
        samples = samples.rename_categories(prefixed if len(old_names) > 1 else [source.sample])
    if "sample" in adata.obs and list(adata.obs["sample"].astype(str)) != list(samples):
        _copy_original_column(adata, source, "sample")
    adata.obs["sample"] = samples
    libraries = adata.uns.pop("spatial", {})  # CELLxGENE adds the flag is_single
    images = {name: value for name, value in libraries.items() if isinstance(value, Mapping)}
    if len(images) == 1 == len(old_names):
        old_names = list(images)
    new_names = dict(zip(old_names, samples.categories, strict=True))
    if unmatched := [name for name in images if name not in new_names]:
        source.add_note(f"dropped the images of {format_names(unmatched)}, which name no section.")
    images = {new_names[name]: image for name, image in images.items() if name in new_names}
    if invalid_names := [name for name in images if "/" in name]:
        source.add_note(
            f"dropped the images of {format_names(invalid_names)}: HDF5 names cannot hold a slash."
        )
    return {name: image for name, image in images.items() if name not in invalid_names}


def _match_shared_genes(adatas: Sequence[AnnData]) -> list[np.ndarray]:
    """Each input's column indices of the shared genes, by id, or by symbol if that matches more."""
    best_indices: list[np.ndarray] = []
    for get_names in (get_gene_ids, get_gene_labels):
        gene_names = [pd.Index(get_names(adata.var)) for adata in adatas]
        if all(gene_names[0].equals(names) for names in gene_names):
            return [np.arange(len(gene_names[0]))] * len(adatas)
        # A duplicated name cannot be matched between different lists.
        indices = [
            pd.Series(np.arange(len(names)), names)[~names.duplicated(keep=False)]
            for names in gene_names
        ]
        shared = pd.concat(indices, axis=1, join="inner").sort_values(0).to_numpy()
        if len(shared) > (len(best_indices[0]) if best_indices else 0):
            best_indices = list(shared.T)
    if not best_indices:
        examples = format_names(name for adata in adatas for name in adata.var_names[:1])
        raise InputError(f"The inputs share no gene; their first genes are {examples}.")
    return best_indices


def _report_dropped_data(
    adata: AnnData, adatas: Sequence[AnnData], source: Source, gene_indices: np.ndarray
) -> None:
    """Note the genes and elements of `adata` that the concatenation of `adatas` omits."""
    if len(gene_indices) < adata.n_vars:
        dropped_genes = np.delete(get_gene_labels(adata.var), gene_indices)
        source.add_note(
            f"dropped {len(dropped_genes):,} of {adata.n_vars:,} genes that have no match in every "
            f"other input ({format_names(dropped_genes, 3)})."
        )
    dropped_elements = [
        f"{slot}[{name!r}]"
        for slot in ("layers", "obsm")
        for name in getattr(adata, slot)
        if not all(name in getattr(other, slot) for other in adatas)
    ]
    dropped_elements += [
        f"{slot}[{name!r}]"
        for slot in ("obsp", "varm", "varp", "uns")
        for name in getattr(adata, slot)
        if name not in (NOTES_KEY, R_NAMES_KEY, SAMPLES_KEY)
    ]
    if adata.raw is not None and any(other.raw is None for other in adatas):
        dropped_elements.append("raw")
    if dropped_elements:
        source.add_note(f"joining left out {', '.join(dropped_elements)}.")
