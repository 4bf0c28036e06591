import pandas as pd

from stbridge.report.gene_groups import _drop_reversed_pairs


def test_pair_and_its_reverse_are_counted_once():
    rows = [("A", "B_C", 0.0), ("c_b", "a", 0.0), ("A", "D", 0.0)]
    pairs = pd.DataFrame(rows, columns=["ligand", "receptor", "pvalue"])
    assert list(_drop_reversed_pairs(pairs).index) == [0, 2]
    assert _drop_reversed_pairs(pairs[:0]).empty
