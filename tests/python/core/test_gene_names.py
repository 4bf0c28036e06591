import pandas as pd
import pytest

from stbridge import InputError
from stbridge.core.gene_names import find_genes, get_gene_labels

VAR = pd.DataFrame(
    {"Symbol": ["Gad1", "TWIN", "TWIN", None, None], "gene_ids": list("abcde")},
    index=["E0", "E1", "E2", "E3", None],
)


def test_labels_prefer_symbols_then_names_then_rows():
    assert list(get_gene_labels(VAR)) == ["Gad1", "TWIN", "TWIN", "E3", "gene 5"]


@pytest.mark.parametrize(
    "column", ["real_gene_name", "Gene Symbol", "gene.name", "geneName", "gene_short_name"]
)
def test_symbol_columns_of_other_programs_are_used(column):
    var = pd.DataFrame({column: ["Gad1", "Gad2"]}, index=["E0", "E1"])
    assert list(get_gene_labels(var)) == ["Gad1", "Gad2"]
    assert list(find_genes(var, "Gad2")) == [1]


def test_genes_are_found_by_name_symbol_or_id():
    assert list(find_genes(VAR, ["E2", "Gad1", "e"])) == [2, 0, 4]
    assert list(find_genes(VAR, "E1")) == [1]


@pytest.mark.parametrize(("gene", "message"), [("TWIN", "ambiguous"), ("GAD1", "No gene is named")])
def test_ambiguous_names_are_rejected(gene, message):
    with pytest.raises(InputError, match=message):
        find_genes(VAR, gene)
