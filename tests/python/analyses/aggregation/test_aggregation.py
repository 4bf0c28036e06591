import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from tissues import simulate_stripes

import stbridge as st


@pytest.fixture
def study():
    adata = st.simulate(1200, 40, 3, n_sections=4)
    sample_codes = adata.obs["sample"].cat.codes
    adata.obs["donor"] = pd.Categorical(
        np.array(["007", "NA"])[sample_codes // 2], ["NA", "007", "x"]
    )
    adata.obs["age"] = np.array([61, 61, np.nan, np.nan])[sample_codes]
    return adata


def test_composition_of_a_small_table(caplog):
    obs = {"domain": list("aaaabbb"), "cell_type": ["T", "T", "T", "_B", "_B", "_B", None]}
    adata = anndata.AnnData(obs=pd.DataFrame(obs, list("1234567")))
    table = st.composition(adata)
    assert list(table["group"].astype(str) + table["label"].astype(str)) == [
        "aT",
        "a_B",
        "bT",
        "b_B",
    ]
    assert list(table["n_spots"]) == [3, 1, 0, 2]
    assert list(table["fraction"]) == [0.75, 0.25, 0, 1]
    assert list(table["fold_enrichment"]) == [1.5, 0.5, 0, 2]
    assert "leaves out 1 spots" in caplog.text

    figure = st.pl.composition(adata)
    bars = [path.get_extents() for row in figure.axes[0].collections for path in row.get_paths()]
    assert [(bar.x0, bar.x1) for bar in bars] == [(0, 0.75), (0.75, 1), (0, 0), (0, 1)]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["T", "_B"]


def test_pseudobulk_equals_pandas_and_keeps_sample_level_columns(study, tmp_path):
    study.obs.loc[study.obs_names[:7], "annotation"] = np.nan
    summed = st.pseudobulk(study, "annotation", sample_key="sample")
    groups = study.to_df().groupby([study.obs["sample"], study.obs["annotation"]], observed=True)
    assert summed.X.dtype == np.int64
    np.testing.assert_array_equal(summed.X, groups.sum())
    assert list(summed.obs) == ["sample", "annotation", "donor", "age", "n_spots"]
    assert list(summed.obs["n_spots"]) == list(groups.size())
    assert list(summed.obs_names) == ["_".join(pair) for pair in groups.size().index]
    assert list(summed.obs["donor"]) == ["007"] * 6 + ["NA"] * 6
    assert list(summed.obs["donor"].cat.categories) == ["NA", "007"]
    with anndata.settings.override(allow_write_nullable_strings=True):
        summed.write_h5ad(tmp_path / "summed.h5ad")

    donors = st.pseudobulk(study, "donor", sample_key="donor")
    assert list(donors.obs) == ["donor", "age", "n_spots"]
    np.testing.assert_array_equal(donors.X, study.to_df().groupby(study.obs["donor"]).sum()[:2])


@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_sums_are_exact_beyond_float32_and_int32(matrix_type):
    adata = simulate_stripes()
    counts = adata.X.toarray() + 60_001
    counts[3, 0] = 2**33 + 1
    adata.X = matrix_type(counts)
    expected = [counts[adata.obs["truth"] == kind].sum(axis=0) for kind in range(3)]
    np.testing.assert_array_equal(st.pseudobulk(adata, "truth").X, expected)


def test_fractional_sums_are_rounded_when_allowed(caplog):
    adata = simulate_stripes()
    integer_sums = st.pseudobulk(adata, "truth").X
    adata.X = adata.X * 0.375
    with pytest.raises(st.InputError, match="allow_fractional"):
        st.pseudobulk(adata, "truth")
    summed = st.pseudobulk(adata, "truth", allow_fractional=True)
    np.testing.assert_array_equal(summed.X, np.rint(integer_sums * 0.375))
    assert "rounded" in caplog.text


def test_pseudobulk_raises_for_undeclared_samples(study):
    with pytest.raises(st.InputError, match="'sample' seems to name samples"):
        st.pseudobulk(study, "annotation")
    st.find_domains(study, 3, sample_key="sample")
    assert st.pseudobulk(study).obs["sample"].nunique() == 4
