import anndata
import pytest
from tissues import simulate_stripes

import stbridge as st


@pytest.fixture
def sample_directory(tmp_path):
    (tmp_path / "my data").mkdir()
    one, two = simulate_stripes(side=6), st.simulate(200, 80, 3, n_sections=2)
    two.var_names = one.var_names
    with anndata.settings.override(allow_write_nullable_strings=True):
        one.write_h5ad(tmp_path / "my data" / "a.h5ad")
        two.write_h5ad(tmp_path / "b.h5ad")
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        "path,sample,donor\nmy data/a.h5ad,007,NA\nb.h5ad,NA,\n",
        "\ufeffMy study;;\r\nDonor;Sample ;PATH\r\nNA;007;my data\\a.h5ad\r\n;;\r\n;NA;b.h5ad\r\n",
        '""\t"path"\t"sample"\t"donor"\n1\t"my data/a.h5ad"\t"007"\tNA\n2\tb.h5ad\tNA',
    ],
)
def test_sample_sheet_values_are_read_as_strings(sample_directory, text):
    (sample_directory / "sheet.csv").write_bytes(text.encode())
    obs = st.read_samples(sample_directory / "sheet.csv").obs.rename(columns=str.lower)
    assert list(obs["sample"][:36]) == ["007"] * 36
    assert obs["sample"][36:].str.startswith("NA_").all()  # that file holds two sections
    assert list(obs["donor"][:36]) == ["NA"] * 36
    assert obs["donor"][36:].isna().all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,name\nb.h5ad,x", "columns named 'path' and 'sample'"),
        ("path,sample\n", "lists no samples"),
        ("path,sample\nb.h5ad,", "Row 2 of .* has no sample"),
        ("path,sample\nc.h5ad,x", "Row 2 of .*c.h5ad', which does not exist"),
        ("path,sample\nb.h5ad,x\nmy data/a.h5ad,x", "'x' more than once"),
        ("path,sample,dose\nb.h5ad,x,1,5", "'5' in a column without a name"),
        ("path,sample,Sample\nb.h5ad,x,y", "'sample' of .* needs a name of its own"),
        ("path,sample\nb.h5ad,Müller", "save the sheet in UTF-8"),
        ("path,sample,annotation\nb.h5ad,x,tumour", "a column 'annotation' of their own"),
    ],
)
def test_invalid_sample_sheet_raises(sample_directory, text, message):
    (sample_directory / "sheet.csv").write_text(text, "cp1252")
    with pytest.raises(st.InputError, match=message):
        st.read_samples(sample_directory / "sheet.csv")


def test_sample_name_prefixed_by_another_keeps_its_metadata(tmp_path):
    with anndata.settings.override(allow_write_nullable_strings=True):
        st.simulate(400, 20, 2, n_sections=2).write_h5ad(tmp_path / "two.h5ad")
        st.simulate(200, 20, 2).write_h5ad(tmp_path / "one.h5ad")
    (tmp_path / "s.csv").write_text("path,sample,arm\ntwo.h5ad,A,old\none.h5ad,A_section,new\n")
    assert list(st.read_samples(tmp_path / "s.csv").obs["arm"]) == ["old"] * 400 + ["new"] * 200
