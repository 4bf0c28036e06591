import csv

import pandas as pd

from stbridge.cli.csv_writer import write_csv


def test_only_spreadsheet_formulas_are_escaped(tmp_path):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\tx"]
    plain = ["<b>", "../x", 'a,"b"\nc', "-0.04", "1234567890123456789", "HLA-A"]
    names = formulas + plain
    table = pd.DataFrame({"text": names, "category": pd.Categorical(names), "number": -1.5})
    write_csv(table, tmp_path / "table.csv")
    with open(tmp_path / "table.csv", newline="") as stream:
        rows = list(csv.reader(stream))[1:]
    assert rows == [[name, name, "-1.5"] for name in [f"'{name}" for name in formulas] + plain]
