import gzip

import numpy as np
import pandas as pd
import pytest

import stbridge as sb
from stbridge.core import table_reader
from stbridge.io.reader import infer_sample_names

RNG = np.random.default_rng(0)
SPOTS = [f"{10 + number}x{number % 4}" for number in range(12)]
GENES = ["Gad1", "NA", "HLA-A", "Snap25", "Mbp"]
COUNTS = pd.DataFrame(RNG.poisson(2, (12, 5)), SPOTS, GENES)
COUNTS.iloc[2, 3] = 1234
COORDINATES = pd.DataFrame((RNG.random((12, 2)) * 3000).round(2), SPOTS, ["x", "y"])


def read_tables(directory, counts, coordinates, encoding="utf-8"):
    (directory / "counts.csv").write_bytes(counts.encode(encoding))
    (directory / "coordinates.csv").write_bytes(coordinates.encode(encoding))
    return sb.read(directory / "counts.csv", coordinates=directory / "coordinates.csv")


def assert_matches_fixture(adata, spots=SPOTS):
    assert (list(adata.obs_names), list(adata.var_names)) == (list(spots), GENES)
    assert (adata.X.format, adata.X.dtype) == ("csr", np.int32)
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS)
    np.testing.assert_array_equal(adata.obsm["spatial"], COORDINATES)


def join_notes(adata):
    return " ".join(adata.uns["stbridge_notes"])


WRITERS = {
    "pandas": lambda table: table.to_csv(),
    "write.table": lambda table: table.to_csv(sep=" ", index_label=False, quoting=2),
    "no corner": lambda table: table.to_csv(sep="\t", index_label=False),
    "decimal commas": lambda table: table.astype(float).to_csv(sep=";", decimal=","),
    "byte-order mark": lambda table: "\ufeff" + table.to_csv(lineterminator="\r\n"),
    "blank rows": lambda table: table.to_csv().replace("\n", "\n\n  \n,,\n"),
    "title": lambda table: "sep=,\nMy section\n\n" + table.to_csv(),
    "spaces": lambda table: table.to_csv().replace(",", ", "),
    "empty columns": lambda table: "".join(f",{line},\n" for line in table.to_csv().splitlines()),
    "row numbers": lambda table: table.rename_axis("id").reset_index().to_csv(),
    "total": lambda table: pd.concat([table, table.sum().to_frame("Summe").T]).to_csv(),
}


@pytest.mark.parametrize("dialect", WRITERS)
@pytest.mark.parametrize("counts", [COUNTS, COUNTS.T], ids=["spots in rows", "genes in rows"])
def test_table_dialects_give_the_same_result(tmp_path, dialect, counts):
    assert_matches_fixture(
        read_tables(tmp_path, WRITERS[dialect](counts), WRITERS[dialect](COORDINATES[::-1]))
    )


def test_utf16_and_other_encodings(tmp_path):
    assert_matches_fixture(
        read_tables(tmp_path, COUNTS.to_csv(sep="\t"), COORDINATES.to_csv(), "utf-16")
    )
    with pytest.raises(sb.InputError, match=r"counts\.csv is not UTF-8"):
        read_tables(tmp_path, COUNTS.to_csv().replace("Mbp", "µ"), COORDINATES.to_csv(), "cp1252")


def test_small_blocks_and_a_directory_of_two_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(table_reader, "_MIN_BLOCK_CHARACTERS", 30)
    monkeypatch.setattr(table_reader, "_CHARACTERS_PER_COLUMN", 1)
    COUNTS.to_csv(tmp_path / "a.tsv.gz", sep="\t")
    COORDINATES.to_csv(tmp_path / "b.csv")
    assert_matches_fixture(sb.read(tmp_path))
    COUNTS.to_csv(tmp_path / "c.csv")
    with pytest.raises(sb.InputError, match="just one count table"):
        sb.read(tmp_path)
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(COUNTS.to_csv().encode())[:-20])
    with pytest.raises(sb.InputError, match=r"Cannot read .*cut\.csv\.gz"):
        sb.read(tmp_path / "cut.csv.gz", coordinates=tmp_path / "b.csv")


def test_ids_match_after_r_make_names(tmp_path):
    counts = COUNTS.T.add_prefix("X").to_csv()
    assert_matches_fixture(read_tables(tmp_path, counts, COORDINATES.rename_axis("X").to_csv()))
    barcodes = [f"AC{number}-1" for number in range(12)]
    counts = COUNTS.set_axis(barcodes).T.to_csv().replace("-1", ".1")
    coordinates = COORDINATES.set_axis(barcodes).rename(columns=str.upper).to_csv()
    assert_matches_fixture(read_tables(tmp_path, counts, coordinates), barcodes)


def test_coordinates_are_parsed_from_spot_ids(tmp_path):
    COUNTS.to_csv(tmp_path / "alone.csv")
    adata = sb.read(tmp_path / "alone.csv")
    assert adata.obsm["spatial"].tolist() == [[10 + n, n % 4] for n in range(12)]
    listed = read_tables(tmp_path, COUNTS.to_csv(), "x,y,layer\n11,1,b\n10,0,a\n")
    assert listed.obs["layer"].to_dict() == {"10x0": "a", "11x1": "b"}


def test_numbered_cells_are_not_joined_by_row_number(tmp_path):
    ids = RNG.permutation(12).astype(str)
    counts, coordinates = (
        table.set_axis(ids).rename_axis("cell_id")[::step].reset_index().to_csv()
        for table, step in ((COUNTS, 1), (COORDINATES, -1))
    )
    assert_matches_fixture(read_tables(tmp_path, counts, coordinates), ids)
    with pytest.raises(sb.InputError, match="could be '' or 'label'"):
        read_tables(tmp_path, counts, coordinates.replace("cell_id", "label"))


def test_dropped_and_suspect_data_is_reported(tmp_path):
    counts = COUNTS.assign(**{"1-Mar": 1, "Blank-3": 1, "Total": 9, "x": 1, "y": 2})
    coordinates = pd.concat([COORDINATES[2:], COORDINATES[:1].set_axis(["other"])]).assign(
        donor="007", area=1.5
    )
    adata = read_tables(tmp_path, counts.to_csv(), coordinates.to_csv())
    assert list(adata.var_names) == [*GENES, "1-Mar"]
    np.testing.assert_array_equal(adata.obsm["spatial"], COORDINATES[2:])
    expected = {"donor": "007", "area": 1.5, "control_codeword_counts": 1, "sample": "counts"}
    assert adata.obs.iloc[0].to_dict() == expected
    for expected in (
        "2 of 12 spots",
        "1 of 11 positions",
        "dates",
        "'Blank-3'",
        "'Total'",
        "'x', 'y'",
    ):
        assert expected in join_notes(adata)


@pytest.mark.parametrize(
    ("counts", "coordinates", "message"),
    [
        (COUNTS.to_csv(sep=";").replace("1234", "1.234"), None, "decimals or thousands"),
        (COUNTS.to_csv(sep="\t").replace("1234", "1,234"), None, "decimals or thousands"),
        (COUNTS.to_csv().replace("1234", ""), None, "row '12x2', column 'Snap25'"),
        (COUNTS.to_csv()[:-5], None, "Expected 6 columns, got 4"),
        ("", None, "holds no table"),
        (COUNTS.to_csv(index=False), None, "No row or column"),
        (COUNTS.T.to_csv(index=False), None, "names of its genes"),
        (COUNTS.iloc[[0, *range(12)]].to_csv(), None, "repeats the ids '10x0'"),
        (COUNTS.rename(columns={"Mbp": "10x0"}).to_csv(), None, "Both the rows and the columns"),
        (None, COORDINATES.iloc[[0, *range(12)]].to_csv(), "repeats the ids '10x0'"),
        (None, COORDINATES.to_csv(header=False), "columns named x and y"),
        (None, COORDINATES.assign(X=1, Y=2).to_csv(), "keep one x and one y"),
        (None, COORDINATES.assign(y=np.nan).to_csv(), "the y of spot '10x0'"),
    ],
    ids=range(13),
)
def test_invalid_or_ambiguous_tables_raise(tmp_path, counts, coordinates, message):
    with pytest.raises(sb.InputError, match=message):
        read_tables(
            tmp_path,
            COUNTS.to_csv() if counts is None else counts,
            coordinates or COORDINATES.to_csv(),
        )


def test_named_samples_each_with_their_coordinates(tmp_path):
    for name, shift in (("a", 0), ("b", 5)):
        COUNTS.to_csv(tmp_path / f"{name}.csv")
        (COORDINATES + shift).to_csv(tmp_path / f"{name}_xy.csv")
    paths = {"left": tmp_path / "a.csv", "right": tmp_path / "b.csv"}
    adata = sb.read(paths, coordinates=[tmp_path / "a_xy.csv", tmp_path / "b_xy.csv"])
    assert list(adata.obs["sample"]) == ["left"] * 12 + ["right"] * 12
    np.testing.assert_allclose(adata.obsm["spatial"], np.vstack([COORDINATES, COORDINATES + 5]))
    with pytest.raises(sb.InputError, match="one file for each of 2"):
        sb.read(paths, coordinates=tmp_path / "a_xy.csv")


METADATA = pd.DataFrame(
    {"nCount_RNA": COUNTS.sum(axis=1), "percent.mt": 1.5, "fov": [1, 2] * 6, "total_counts": 7}
)


@pytest.mark.parametrize("layout", ["last columns", "first columns", "rows"])
def test_metadata_goes_to_obs(tmp_path, layout):
    table = COUNTS.join(METADATA)
    text = {
        "last columns": table.to_csv(),
        "first columns": METADATA.assign(cell_id=SPOTS).join(COUNTS).to_csv(index=False),
        "rows": table.T.to_csv(),
    }[layout]
    adata = read_tables(tmp_path, text, COORDINATES[::-1].to_csv())
    assert_matches_fixture(adata)
    assert adata.obs.drop(columns="sample").to_dict() == METADATA.to_dict()
    assert "moved 4 columns" in join_notes(adata)


def test_text_columns_are_metadata_and_conflicts_are_kept(tmp_path):
    counts = COUNTS.assign(Remarks="CD4 T", fov=1, area=2).to_csv()
    adata = read_tables(tmp_path, counts, COORDINATES.assign(fov=1, area=3).to_csv())
    assert_matches_fixture(adata)
    expected = {"fov": 1, "area": 3, "Remarks": "CD4 T", "area_in_counts": 2, "sample": "counts"}
    assert adata.obs.iloc[0].to_dict() == expected
    adata = read_tables(tmp_path, COUNTS.T.assign(Chr="chr1").to_csv(), COORDINATES.to_csv())
    assert_matches_fixture(adata)
    assert list(adata.var["Chr"]) == ["chr1"] * 5


def test_genes_with_names_like_metadata_are_kept(tmp_path):
    genes = ["Max", "MAX.1", "PC", "Areg", "z"]
    adata = read_tables(tmp_path, COUNTS.set_axis(genes, axis=1).to_csv(), COORDINATES.to_csv())
    assert list(adata.var_names) == genes


def test_ids_may_follow_the_counts(tmp_path):
    counts = COUNTS.assign(barcode=SPOTS).to_csv(index=False)
    assert_matches_fixture(read_tables(tmp_path, counts, COORDINATES.to_csv()))
    without_genes = (COUNTS.T + np.arange(5)[:, None] * 100).to_csv(index=False)
    with pytest.raises(sb.InputError, match="first column is the spot '10x0'"):
        read_tables(tmp_path, without_genes, COORDINATES.to_csv())


@pytest.mark.parametrize("has_ids", [True, False])
def test_one_table_with_counts_and_coordinates(tmp_path, has_ids):
    COORDINATES.join(COUNTS).to_csv(tmp_path / "cells.csv", index=has_ids)
    coordinate_ids = [f"{x}x{y}" for x, y in COORDINATES.to_numpy()]
    assert_matches_fixture(sb.read(tmp_path / "cells.csv"), SPOTS if has_ids else coordinate_ids)


@pytest.mark.parametrize(
    "name", ["tissue_positions_list.csv", "GSM1_list.csv.gz", "positions.csv", "positions.parquet"]
)
def test_space_ranger_positions_are_coordinates(tmp_path, name):
    positions = pd.DataFrame({"barcode": SPOTS, "in_tissue": 1, "array_row": 0, "array_col": 2})
    positions[["pxl_row_in_fullres", "pxl_col_in_fullres"]] = COORDINATES[["y", "x"]].to_numpy()
    COUNTS.to_csv(tmp_path / "counts.csv")
    if name.endswith("parquet"):
        positions[::-1].to_parquet(tmp_path / name, index=False)
    else:
        positions[::-1].to_csv(tmp_path / name, index=False, header="list" not in name)
        assert_matches_fixture(sb.read(tmp_path))
    assert_matches_fixture(sb.read(tmp_path / "counts.csv", coordinates=tmp_path / name))


@pytest.mark.parametrize("spot_count", [1, 4])
def test_small_sections_are_concatenated(tmp_path, spot_count):
    COUNTS.to_csv(tmp_path / "large.csv")
    COUNTS[:spot_count].to_csv(tmp_path / "small.csv")
    adata = sb.read([tmp_path / "large.csv", tmp_path / "small.csv"])
    assert list(adata.obs["sample"]) == ["large"] * 12 + ["small"] * spot_count
    np.testing.assert_array_equal(adata.X.toarray(), pd.concat([COUNTS, COUNTS[:spot_count]]))


def test_sample_names_have_no_compression_suffix(tmp_path):
    paths = [tmp_path / name for name in ("a.zarr.zip", "b.gem.gz", "c.v2.h5ad")]
    for path in paths:
        path.touch()
    assert infer_sample_names(paths) == ["a", "b", "c.v2"]
