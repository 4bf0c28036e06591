import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge as sb
from stbridge.cli import main
from stbridge.cli.domain_names import parse_domain_names
from stbridge.cli.label_input import load_example_labels
from stbridge.io.anndata_adapter import to_dataset


def load_labels(directory, files, sections="AB", label_key=None):
    """Return the labels by spot name, and the notes. Each section has the barcodes p, q and r."""
    obs = pd.DataFrame(
        [(section, barcode) for section in sections for barcode in "pqr"],
        columns=["sample", "visium_barcode"],
    )
    is_study = len(sections) > 1
    names = obs["sample"] + "_" + obs["visium_barcode"] if is_study else obs["visium_barcode"]
    adata = anndata.AnnData(obs=obs.set_axis(list(names)))
    for name, text in files.items():
        (directory / name).write_text(text)
    examples = load_example_labels(
        adata,
        to_dataset(adata, sample_key="sample" if is_study else None),
        [directory / name for name in files],
        label_key,
        region_key="region",
        input_name="A",
        source={},
    )
    return adata.obs[examples.label_key].dropna().to_dict(), examples.notes


@pytest.mark.parametrize(
    "text",
    [
        "Barcode,Pathology\np,tumor\nq,\nr,-x\n",
        "#Selection\ncell_id,group,color\np,tumor,#ff0000\nr,-x,#00ff00\n",
        "\ufeffTitle;\r\n\r\nlabel;barcode\r\n tumor ;p\r\n-x;r\r\n;\r\n",
        '"","label"\n"p","tumor"\n"q",NA\n"r","-x"\n',
        "spot,sample,x,y,domain,confidence\nA_p,A,0,0,tumor,1\nA_r,A,0,1,'-x,1\nB_q,B,0,0,y,1\n",
    ],
)
def test_file_layouts_give_the_same_labels(tmp_path, text):
    assert load_labels(tmp_path, {"labels.csv": text}, "A")[0] == {"p": "tumor", "r": "-x"}


@pytest.mark.parametrize(
    "files",
    [
        {"labels.csv": "Barcode,label\nA_p,x\nB_p,y\nC_p,z\n"},
        {"labels.csv": "Barcode,sample,label\np,A,x\np,B,y\np,C,z\n"},
        {"loupe_A.csv": "Barcode,label\np,x\n", "B.csv": "Barcode,label\np,y\ns,z\n"},
    ],
)
def test_sections_are_identified_and_unmatched_ids_are_counted(tmp_path, files):
    labels, notes = load_labels(tmp_path, files)
    assert labels == {"A_p": "x", "B_p": "y"}
    assert " 1 of " in notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Barcode,label\np,x\n", "matches several spots, in the sections 'A', 'B'"),
        ("Barcode,label\ns,x\n", "No id in"),
        ("Barcode,label\nA_p,x\nA_p,y\n", "several labels: 'x', 'y'"),
        ("Barcode,one,two\nA_p,x,y\n", "set label_key"),
        ("Barcode,label\nA_p,x, y\n", "Row 2 .* more than 2 cells"),
        ('Barcode,label\nA_p,"x\nA_q,y\n', "unclosed quote"),
        ("Barcode,label\n", "has no labels"),
        ("A_p,x\n", "with a header"),
    ],
)
def test_invalid_label_file_is_rejected(tmp_path, text, message):
    with pytest.raises(sb.InputError, match=message):
        load_labels(tmp_path, {"labels.csv": text})


@pytest.mark.parametrize("header", ["", "domain;name\n"])
def test_domain_names_come_from_pairs_and_files(tmp_path, header):
    path = tmp_path / "a=b.csv"
    path.write_text(f"{header}1;tumor, invasive\n2;\n")
    assert parse_domain_names([str(path), "3=x=y"], 3) == {"1": "tumor, invasive", "3": "x=y"}


@pytest.mark.parametrize("arguments", [["4=x"], ["a=x"], ["1="], ["absent.csv"], ["1=x", "1=y"]])
def test_invalid_domain_names_are_rejected(arguments):
    with pytest.raises(sb.InputError, match="--rename"):
        parse_domain_names(arguments, 3)


@pytest.mark.slow
def test_run_writes_the_names_and_the_regions(tmp_path):
    adata = sb.simulate(600, 80, 3, n_sections=2)
    adata.obs["visium_barcode"] = adata.obs_names
    adata.write_h5ad(tmp_path / "input.h5ad")
    truth = adata.obs["annotation"].map("area {}".format).astype(str)
    truth.iloc[::8].to_csv(tmp_path / "labels.csv")
    output_directory = tmp_path / "out"
    arguments = [tmp_path / "input.h5ad", "-o", output_directory, "--sample-key", "sample"]
    arguments += ["--labels", tmp_path / "labels.csv", "--domains", 3]
    arguments += ["--rename", "1=<tumor>", "2=stroma", "3=<tumor>"]
    assert main(["run", *map(str, arguments)]) == 0

    spots = pd.read_csv(output_directory / "domains.csv", index_col="spot")
    assert np.mean(spots["region"] == truth) > 0.85
    result = anndata.read_h5ad(output_directory / "result.h5ad")
    exports = pd.concat(pd.read_csv(path, index_col=0) for path in output_directory.glob("loupe*"))
    for key in ("domain", "region"):
        assert spots[key].to_dict() == result.obs[key].to_dict() == exports[key].to_dict()
    for name, column, expected in [
        ("markers.csv", "group", {"<tumor>", "stroma"}),
        ("composition.csv", "domain", {"<tumor>", "stroma"}),
        ("pseudobulk_samples.csv", "domain", {"<tumor>", "stroma"}),
        ("region_markers.csv", "group", set(truth)),
    ]:
        assert set(pd.read_csv(output_directory / name)[column]) == expected
    page = (output_directory / "report.html").read_text()
    assert "markers of each region" in page
    assert "&lt;tumor&gt;" in page
    assert "<tumor>" not in page


@pytest.mark.slow
def test_run_takes_an_annotated_reference(tmp_path):
    study = sb.simulate(800, 80, 3, n_sections=2)
    is_query = study.obs["sample"] == study.obs["sample"].iloc[0]
    query = study[is_query].copy()
    truth = query.obs.pop("annotation").astype(str)
    query.write_h5ad(tmp_path / "query.h5ad")
    study[~is_query].copy().write_h5ad(tmp_path / "reference.h5ad")
    arguments = [tmp_path / "query.h5ad", "-o", tmp_path / "out", "--domains", 2]
    arguments += ["--labels", tmp_path / "reference.h5ad", "--label-key", "annotation"]
    assert main(["run", *map(str, arguments)]) == 0
    spots = pd.read_csv(tmp_path / "out" / "domains.csv", index_col="spot", dtype=str)
    assert np.mean(spots["region"] == truth) > 0.85
