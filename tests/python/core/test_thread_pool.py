import os
import subprocess
import sys

import pytest

from stbridge.core.thread_pool import get_thread_count, map_threads

SCRIPT = """
import hashlib, stbridge
adata = stbridge.simulate(30_000, 40, 3, kind="cells")
stbridge.find_domains(adata, 3)
stbridge.find_svgs(adata)
for values in (adata.var["svg_pvalue"], adata.obs["domain_confidence"], adata.obsm["X_domain"]):
    print(hashlib.sha256(values.astype("f8").__array__().tobytes()).hexdigest())
"""


def test_blas_has_one_thread_in_each_worker_and_all_of_them_afterwards():
    before = get_thread_count()
    assert list(map_threads(lambda _: get_thread_count(), range(8))) == [1] * 8
    assert get_thread_count() == before


@pytest.mark.slow
def test_the_number_of_cores_changes_no_bit():
    one, two = (
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT], env=os.environ | {"OMP_NUM_THREADS": n}
        )
        for n in "12"
    )
    assert one.split() == two.split()
