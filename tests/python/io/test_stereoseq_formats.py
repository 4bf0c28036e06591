import h5py
import numpy as np
import pandas as pd
import pytest

import stbridge as sb
from stbridge.core import table_reader
from stbridge.io.formats import gef

RNG = np.random.default_rng(0)
RECORDS = pd.DataFrame(
    {
        "geneID": np.sort(RNG.choice(["E1", "E3", "E2"], 300)),
        "x": RNG.integers(0, 200, 300),
        "y": RNG.integers(0, 200, 300),
        "MIDCount": RNG.integers(100, 256, 300),  # sums overflow the GEF's uint8
    }
)
GRID = pd.DataFrame(
    [("A", x, y, 10) for x in range(12) for y in range(12)], columns=RECORDS.columns
)
# Cell n has the counts n + 1 and 2, at (20 n, 5) and (20 n + 2, 7).
CELLS = pd.DataFrame(
    [row for n in range(12) for row in (("A", 20 * n, 5, n + 1, n), ("B", 20 * n + 2, 7, 2, n))],
    columns=[*RECORDS.columns, "CellID"],
).sort_values("geneID")


def write_gem(directory, records, preamble="", sep="\t"):
    path = directory / "chip.gem"
    path.write_text(preamble + records.to_csv(sep=sep, index=False))
    return path


def write_gef(directory, records, stored_bin_size=1, name_fields=("geneID", "geneName")):
    lengths = records.groupby("geneID").size()
    genes = [
        (*[name] * len(name_fields), offset, length)
        for name, offset, length in zip(
            lengths.index, lengths.cumsum() - lengths, lengths, strict=True
        )
    ]
    gene_type = [*((field, "S32") for field in name_fields), ("offset", "u4"), ("count", "u4")]
    with h5py.File(directory / "chip.gef", "w") as file:
        group = file.create_group(f"geneExp/bin{stored_bin_size}")
        group["gene"] = np.array(genes, gene_type)
        group["expression"] = np.array(
            [row[2:] for row in records.itertuples()], [("x", "i4"), ("y", "i4"), ("count", "u1")]
        )
    return directory / "chip.gef"


def scale_grid(step):
    return GRID.assign(x=GRID["x"] * step, y=GRID["y"] * step)


@pytest.mark.parametrize(
    ("preamble", "step", "sep"),
    [
        ("#BinType=Bin\n#BinSize=20\n", 20, "\t"),
        ("#BinSize=20;;;\n", 20, ";"),
        ("#BinSize=20\n", 1, "\t"),
        ("", 20, "\t"),
    ],
    ids=["positions", "spreadsheet", "bin indices", "undeclared"],
)
def test_binned_gem_keeps_its_bins(tmp_path, preamble, step, sep):
    path = write_gem(tmp_path, scale_grid(step), preamble, sep)
    adata = sb.read(path)
    assert adata.X.toarray().tolist() == [[10]] * 144
    np.testing.assert_array_equal(adata.obsm["spatial"], GRID[["x", "y"]] * 20 + 9.5)
    assert sb.read(path, bin_size=60).X.toarray().tolist() == [[90]] * 16
    with pytest.raises(sb.InputError, match="multiple of 20, not 50"):
        sb.read(path, bin_size=50)


@pytest.mark.parametrize("column", ["CellID", "label"])
def test_gem_cells_are_summed_across_blocks(tmp_path, monkeypatch, column):
    monkeypatch.setattr(table_reader, "_MIN_BLOCK_CHARACTERS", 30)
    monkeypatch.setattr(table_reader, "_CHARACTERS_PER_COLUMN", 1)
    path = write_gem(tmp_path, CELLS.rename(columns={"CellID": column}), "#BinSize=Cell\n")
    adata = sb.read(path)
    assert list(adata.obs_names) == list(map(str, range(12)))
    assert adata.X.toarray().tolist() == [[n + 1, 2] for n in range(12)]
    assert adata.obsm["spatial"].tolist() == [[20 * n + 1, 6] for n in range(12)]
    assert sb.read(path, bin_size=1000).X.toarray().tolist() == [[78, 24]]


@pytest.mark.parametrize("background_id", [0, -1, np.nan])
def test_gem_background_is_dropped_and_counted(tmp_path, background_id):
    records = pd.concat([CELLS[CELLS["CellID"] > 0], scale_grid(20).assign(CellID=background_id)])
    adata = sb.read(write_gem(tmp_path, records))
    assert list(adata.obs_names) == list(map(str, range(1, 12)))
    assert "dropped 1,440 of 1,539 counts" in adata.uns["stbridge_notes"][-1]


def test_gem_total_row_is_not_a_gene(tmp_path):
    total = pd.DataFrame([["Total", "", "", 1440]], columns=GRID.columns)
    adata = sb.read(write_gem(tmp_path, pd.concat([GRID, total])))
    assert (list(adata.var_names), adata.X.toarray().tolist()) == (["A"], [[1440]])


@pytest.mark.parametrize("name_fields", [("geneID", "geneName"), ("gene",)])
@pytest.mark.parametrize("bin_size", [None, 7])
def test_gef_equals_gem(tmp_path, monkeypatch, name_fields, bin_size):
    monkeypatch.setattr(gef, "_BLOCK_RECORDS", 64)
    expected = sb.read(write_gem(tmp_path, RECORDS), bin_size=bin_size)
    adata = sb.read(write_gef(tmp_path, RECORDS, name_fields=name_fields), bin_size=bin_size)
    assert adata.X.sum() == RECORDS["MIDCount"].sum()
    pd.testing.assert_frame_equal(adata.to_df(), expected.to_df())
    np.testing.assert_array_equal(adata.obsm["spatial"], expected.obsm["spatial"])


def test_gef_without_bin1_and_invalid_gef(tmp_path):
    path = write_gef(tmp_path, scale_grid(20), stored_bin_size=20)
    assert sb.read(path).X.toarray().tolist() == [[10]] * 144
    with pytest.raises(sb.InputError, match="multiple of 20, not 50"):
        sb.read(path, bin_size=50)
    with h5py.File(path, "a") as file:
        file["geneExp/bin20/gene"][0, "count"] = 3
    with pytest.raises(sb.InputError, match="do not partition the 144 records"):
        sb.read(path)
    with h5py.File(path, "a") as file:
        file.move("geneExp", "other")
    with pytest.raises(sb.InputError, match=r"needs a group .* but has 'other'"):
        sb.read(path)


def test_cell_gef(tmp_path, monkeypatch):
    monkeypatch.setattr(gef, "_BLOCK_RECORDS", 2)
    cell_type = [(name, "u4") for name in ("id", "x", "y", "offset", "geneCount", "area")]
    with h5py.File(tmp_path / "chip.cellbin.gef", "w") as file:
        file["cellBin/cell"] = np.array([(0, 1, 2, 0, 2, 30), (1, 8, 9, 2, 1, 40)], cell_type)
        file["cellBin/gene"] = np.array([("B",), ("A",), ("C",)], [("geneName", "S32")])
        file["cellBin/cellExp"] = np.array(
            [(0, 5), (1, 6), (1, 7)], [("geneID", "u4"), ("count", "u2")]
        )
    adata = sb.read(tmp_path / "chip.cellbin.gef")
    assert adata.to_df().to_dict("list") == {"A": [6, 7], "B": [5, 0], "C": [0, 0]}
    assert adata.obsm["spatial"].tolist() == [[1, 2], [8, 9]]
    assert adata.obs["area"].to_dict() == {"0": 30, "1": 40}
    with pytest.raises(sb.InputError, match="bin_size cannot be used"):
        sb.read(tmp_path / "chip.cellbin.gef", bin_size=50)
