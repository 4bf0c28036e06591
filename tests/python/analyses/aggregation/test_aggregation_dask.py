import anndata
import numpy as np
import pytest

import stbridge


@pytest.mark.slow
@pytest.mark.dask
@pytest.mark.pydeseq2
def test_backed_counts_are_summed_on_dask_workers(tmp_path):
    from distributed import Client

    adata = stbridge.simulate(1200, 30, 2, n_sections=4)
    adata.obs["treated"] = adata.obs["sample"].cat.codes >= 2
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "study.h5ad")
    backed = anndata.read_h5ad(tmp_path / "study.h5ad", backed="r")
    options = {"groupby": "annotation", "sample_key": "sample", "colocalization": False}
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        actual = stbridge.compare_conditions(
            backed, "treated", "sample", scheduler=client, **options
        )
    backed.file.close()
    expected = stbridge.compare_conditions(adata, "treated", "sample", **options)
    np.testing.assert_allclose(actual.expression["pvalue"], expected.expression["pvalue"])
