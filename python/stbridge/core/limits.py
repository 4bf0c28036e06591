"""Size limits of inputs and outputs. docs/limits.md lists them for users."""

from .validation import InputError

MAX_SPOTS = 1_000_000_000  # graph indices are 32-bit
MAX_GENES = 1_000_000
MAX_SAMPLES = 10_000
MAX_DOMAINS = 100
MAX_NEIGHBORS = 100
MAX_PATTERNS = 50
MAX_CELL_TYPES = 200
MAX_COMPONENT_GENES = 30_000  # their covariance matrix is dense
MAX_COMPOSITION_ROWS = 10_000_000
MAX_DENSE_DISTANCES = 50_000  # spots; R/spari-pairs.R has the same
MAX_DENSE_VALUES = 2**28
MAX_SIMULATED_SPOTS = 100_000_000
MAX_SIMULATED_COUNTS = 2**31 - 1  # those that are not zero; R's sparse matrices hold no more


def check_limit(count: int, limit: int, quantity_name: str, hint: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {quantity_name} are more than the limit of {limit:,}: {hint}.")


def check_dense_size(n_rows: int, n_columns: int, hint: str) -> None:
    if n_rows * n_columns > MAX_DENSE_VALUES:
        raise InputError(
            f"{n_rows:,} by {n_columns:,} values is more than the limit of "
            f"{MAX_DENSE_VALUES:,} for a dense result: ask for {hint}."
        )
