import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge
from stbridge.cli import label_exports, main
from stbridge.cli.csv_writer import write_minimal_csv
from stbridge.io.anndata_adapter import to_dataset
from stbridge.report import RunResults

BARCODE = "ACGTACGTACGTACGT"


def create_results(obs):
    adata = anndata.AnnData(np.ones((len(obs), 2)), obs=obs)
    dataset = to_dataset(adata, sample_key="sample" if "sample" in obs else None)
    return RunResults("title", adata, dataset, key="domain")


def test_section_names_give_distinct_safe_file_names():
    names = ["../a", "..\\A", "x" * 300, "a\nb", "脳"]
    obs = pd.DataFrame({"sample": pd.Categorical(names * 2, names), "domain": list("0123456789")})
    obs["visium_barcode"] = ["A-1"] * 5 + ["C-1"] * 5
    results = create_results(obs.rename(index=str))
    tables = label_exports.create_export_tables(results)
    stems = ["_a", "_A_2", "x" * 100, "a_b", "脳"]
    assert {name: list(table["domain"]) for name, table in tables.items()} == {
        f"loupe_{stem}.csv": [str(index), str(index + 5)] for index, stem in enumerate(stems)
    }
    assert len(results.notes) == 4


@pytest.mark.parametrize(
    ("template", "name", "expected_text"),
    [
        ("s1_" + BARCODE + "-{}", "loupe.csv", f"Barcode,domain\n{BARCODE}-1,'=1\n{BARCODE}-3,"),
        ("aaaabbbp-{}", "xenium_explorer.csv", "cell_id,group\naaaabbbp-1,'=1\naaaabbbp-3,"),
    ],
)
def test_ids_in_spot_names_are_used_and_unlabeled_spots_are_counted(
    tmp_path, template, name, expected_text
):
    labels = pd.Categorical(["=1", None, "a,b", *[None] * 7])
    results = create_results(pd.DataFrame({"domain": labels}, map(template.format, range(1, 11))))
    write_minimal_csv(label_exports.create_export_tables(results)[name], tmp_path / name)
    assert (tmp_path / name).read_text() == expected_text + '"a,b"\n'
    assert results.notes == [f"{name} omits 8 spots without a label."]


@pytest.mark.slow
def test_run_exports_vendor_ids_and_removes_stale_files(tmp_path):
    ids = [f"{number:04}" for number in range(150)]
    for name, column in (("a", "visium_barcode"), ("b", "xenium_cell_id")):
        adata = stbridge.simulate(150, 30, n_domains=2)
        adata.obs[column] = ids
        adata.write_h5ad(tmp_path / f"{name}.h5ad")
    output_directory = tmp_path / "out"
    inputs = [str(tmp_path / "a.h5ad"), str(tmp_path / "b.h5ad")]
    options = ["--domains", "2", "-o", str(output_directory)]
    assert main(["run", *inputs, *options]) == 0
    domains = list(pd.read_csv(output_directory / "domains.csv", dtype=str)["domain"])
    for name, expected in {
        "loupe_a.csv": {"Barcode": ids, "domain": domains[:150]},
        "xenium_explorer_b.csv": {"cell_id": ids, "group": domains[150:]},
    }.items():
        assert pd.read_csv(output_directory / name, dtype=str).to_dict("list") == expected
    (output_directory / "loupe_a.csv").write_text("user data")
    assert main(["run", inputs[0], *options]) == 0
    assert not list(output_directory.glob("xenium*"))
    assert {path.name for path in output_directory.glob("loupe*")} == {"loupe.csv", "loupe_a.csv"}
