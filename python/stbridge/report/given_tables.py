"""Validates the result tables that are passed to `write_report`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from ..core.validation import InputError, format_names


class _Schema(NamedTuple):
    function: str
    columns: tuple[str, ...]
    attribute: str
    """An entry of `attrs` that only `function` writes."""


_SCHEMAS = {
    "colocalization": _Schema(
        "find_colocalization",
        ("source", "target", "log2_enrichment", "radius", "pvalue", "qvalue"),
        "radii",
    ),
    "comparison": _Schema(
        "compare_conditions",
        ("condition", "groupby", "group", "mean", "baseline_mean", "pvalue", "qvalue"),
        "n_replicates",
    ),
    "pairs": _Schema(
        "find_interactions",
        ("ligand", "receptor", "kl", "pvalue", "qvalue", "specificity_pvalue"),
        "n_listed",
    ),
    "typed_pairs": _Schema(
        "find_interactions",
        ("ligand", "receptor", "sender", "receiver", "n_contacts", "effect", "qvalue"),
        "combinations",
    ),
    "enrichment": _Schema(
        "enrich", ("group", "term", "overlap", "set_size", "fold_enrichment", "qvalue"), "n_sets"
    ),
}


def parse_tables(tables: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `RunResults` for the arguments in `tables` that are not `None`."""
    fields: dict[str, Any] = {}
    for name in ("colocalization", "enrichment"):
        if (table := tables.get(name)) is not None:
            fields[name] = _check_table(name, table, _SCHEMAS[name])
    if (interactions := tables.get("interactions")) is not None:
        for table in interactions if isinstance(interactions, list | tuple) else [interactions]:
            name = "typed_pairs" if "sender" in getattr(table, "columns", ()) else "pairs"
            if name in fields:
                raise InputError(
                    "interactions takes at most one table with cell types, and one without."
                )
            fields[name] = _check_table("interactions", table, _SCHEMAS[name])
    if (comparison := tables.get("comparison")) is not None:
        if not isinstance(comparison, Mapping) or {"abundance", "replicates"} - set(comparison):
            raise InputError("comparison must be the whole result of compare_conditions.")
        _check_table("comparison", comparison["abundance"], _SCHEMAS["comparison"])
        fields["comparison"] = {name: table for name, table in comparison.items() if len(table)}
    return fields


def _check_table(argument: str, table: object, schema: _Schema) -> pd.DataFrame:
    requirement = f"{argument} must be the result of {schema.function}"
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{requirement}, not a {type(table).__name__}.")
    if missing_columns := [name for name in schema.columns if name not in table]:
        raise InputError(f"{requirement}; it lacks the columns {format_names(missing_columns)}.")
    if schema.attribute not in table.attrs:
        raise InputError(
            f"{requirement}, with the attributes that record its options. A CSV file loses them."
        )
    return table
