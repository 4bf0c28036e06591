"""Counts the replicates, profiles and groups that a comparison of conditions did not test."""

from collections.abc import Iterator
from typing import NamedTuple

from ..analyses.conditions.expression import MIN_SPOTS
from .run_results import RunResults


class ExpressionCoverage(NamedTuple):
    key: str
    untested_groups: list[str]
    group_count: int
    small_profile_count: int
    profile_count: int


def count_expression_coverage(results: RunResults) -> Iterator[ExpressionCoverage]:
    """Yield one item for each grouping in which expression was to be compared."""
    tables = results.comparison
    if "replicates" not in tables or not tables["abundance"].attrs["params"]["expression"]:
        return
    replicates, tests = tables["replicates"], tables.get("expression")
    profiles = replicates[~replicates["groupby"].map(results.dataset.is_table_key).astype(bool)]
    if profiles.empty:
        # With only tables of fractions, all spots of a replicate are one profile.
        rows = replicates[replicates["groupby"] == replicates["groupby"].iloc[0]]
        sizes = rows.groupby(["replicate", "condition"])[["n_spots"]].sum().round()
        profiles = sizes.assign(groupby="all", group="all")
    for key, rows in profiles.groupby("groupby", sort=False):
        tested = set() if tests is None else set(tests.loc[tests["groupby"] == key, "group"])
        groups, spot_counts = rows["group"].unique(), rows["n_spots"][rows["n_spots"] > 0]
        yield ExpressionCoverage(
            str(key),
            [group for group in groups if group not in tested],
            len(groups),
            int((spot_counts < MIN_SPOTS).sum()),
            len(spot_counts),
        )


def count_unpaired_replicates(results: RunResults) -> tuple[int, int]:
    """The number of replicates that a paired design excludes, and the number of all replicates."""
    tables = results.comparison
    if "replicates" not in tables or not tables["abundance"].attrs["paired"]:
        return 0, 0
    condition_counts = tables["replicates"].groupby("replicate")["condition"].nunique()
    return int((condition_counts == 1).sum()), len(condition_counts)
