"""A forked worker returns the same results as its parent."""

import sys

import pytest
from isolation import run_isolated_script

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux"),
]


@pytest.mark.torch
def test_workers_forked_after_fitting_match_the_parent() -> None:
    run_isolated_script("fork_after_fit.py")


def test_stbridge_can_be_imported_in_a_worker_after_the_parent_used_openmp() -> None:
    run_isolated_script("fork_before_import.py")


@pytest.mark.dask
def test_worker_connects_to_dask_by_address_and_rejects_the_parents_client() -> None:
    pytest.importorskip("distributed")
    run_isolated_script("fork_with_dask.py")
