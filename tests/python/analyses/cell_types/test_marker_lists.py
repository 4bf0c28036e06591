"""Every form of the option `markers` gives the same genes by type."""

import pandas as pd
import pytest

from stbridge import InputError
from stbridge.analyses.cell_types.marker_lists import MAX_RANKED_MARKERS, read_markers

EXPECTED = {"T cell": {"CD3E", "CD3D"}, "B": {"MS4A1"}}


@pytest.mark.parametrize(
    "source",
    [
        {"T cell": ["CD3E", " CD3D", None], "B ": "MS4A1"},
        pd.DataFrame({"gene": ["CD3E", "MS4A1", "CD3D"], "type": ["T cell", "B", "T cell"]}),
        pd.DataFrame({"Cell.Type": ["T cell", "B"], "Markers": ["CD3E, CD3D", "MS4A1"]}),
    ],
)
def test_objects_are_converted(source):
    assert read_markers(source).members == EXPECTED


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "cell_type,gene\nT cell,CD3E\nT cell,CD3D\nB,MS4A1\n"),
        ("a.csv", "\ufeffMarkers\r\nCell type;Gene\r\nT cell;CD3E, CD3D\r\n;\r\nB;MS4A1\r\n"),
        ("a.csv", '"","type","gene"\n"1","T cell","CD3E;CD3D"\n"2","B","MS4A1"\n"3","B",NA\n'),
        ("a.tsv", "gene\tcluster\nCD3E\tT cell\nCD3D\tT cell\nMS4A1\tB\n"),
        ("a.txt", '"type"\t"gene"\n"1"\t"T cell"\t"CD3E,CD3D"\n"2"\t"B"\t"MS4A1"\n'),
        ("a.gmt", "T cell\t\tCD3E\tCD3D\nB\t\tMS4A1\n"),
    ],
)
def test_files_are_read(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert read_markers(tmp_path / name).members == EXPECTED


def test_a_ranked_table_gives_its_best_significant_upregulated_genes(tmp_path):
    genes = [f"G{index}" for index in range(MAX_RANKED_MARKERS + 5)]
    rows = [(1, gene, index + 1.0, 0.001) for index, gene in enumerate(genes)]
    rows += [(2, "UP", 1, 0.001), (2, "DOWN", -1, 0.001), (2, "NULL", 1, 0.5), (3, "UP", -1, 0)]
    table = pd.DataFrame(rows, columns=["group", "gene", "score", "qvalue"]).assign(auc=0.7)
    table.to_csv(tmp_path / "markers.csv")
    for source in (table, tmp_path / "markers.csv"):
        assert read_markers(source).members == {"1": set(genes[5:]), "2": {"UP"}, "3": set()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("T,B\nCD3E,MS4A1\n", "one named 'gene'"),
        ("type,gene\nT,CD3E,CD3D\nB,MS4A1\n", "more than the header's 2 cells"),
        ("type,gene\nT,CD3E,CD3D\nB,MS4A1,CD79A\n", "more than the header's 2 cells"),
        ("type,gene\nT,CD3E\n,CD3D\n", "has no cell type"),
    ],
)
def test_an_ambiguous_file_raises(tmp_path, text, message):
    (tmp_path / "markers.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_markers(tmp_path / "markers.csv")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (["CD3E"], "lists of genes by cell type"),
        ({"T": [1, 2]}, "must be gene names"),
        (pd.DataFrame({"a": ["T"], "b": ["CD3E"]}), "but has 'a', 'b'"),
        ("absent.csv", "no such file"),
    ],
)
def test_an_invalid_source_raises(source, message):
    with pytest.raises(InputError, match=message):
        read_markers(source)


@pytest.mark.parametrize(
    "header",
    [
        "cluster,gene,avg_log2FC,p_val_adj",
        "cluster,gene,avg_logFC,p_val_adj",
        "group,names,scores,pvals_adj",
        "group,names,logfoldchanges,pvals_adj",
        "group,feature,logFC,padj",
        "cluster,gene,summary.logFC,FDR",
    ],
)
def test_differential_expression_tables_are_filtered(tmp_path, caplog, header):
    (tmp_path / "a.csv").write_text(f"{header}\nT,UP,2,0\nT,DOWN,-2,0\nT,NULL,2,0.5\n")
    assert read_markers(tmp_path / "a.csv").members == {"T": {"UP"}}
    assert "1 of the 3 rows" in caplog.text


@pytest.mark.parametrize(
    "header", ["Cell Type,Marker Genes", "cell_type,marker_gene", "Cell-type,Gene name"]
)
def test_header_variants_are_recognized(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header}\nT cell,CD3E\nT cell,CD3D\nB,MS4A1\n")
    assert read_markers(tmp_path / "a.csv").members == EXPECTED


def test_the_error_for_a_wide_table_lists_its_columns(tmp_path):
    (tmp_path / "a.csv").write_text("T,B\nCD3E,MS4A1\n")
    with pytest.raises(InputError, match=r"has 'T', 'B'\. If each column is a cell type"):
        read_markers(tmp_path / "a.csv")
