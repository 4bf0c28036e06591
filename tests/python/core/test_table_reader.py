"""Decoding and delimiter detection, which all text inputs share."""

import gzip

import pytest

from stbridge import InputError
from stbridge.core import text
from stbridge.core.spreadsheet import read_sheet
from stbridge.core.table_reader import TextTable

ENCODERS = {
    "utf-8": str.encode,
    "utf-8 with BOM": lambda content: content.encode("utf-8-sig"),
    "utf-16-le": lambda content: f"\ufeff{content}".encode("utf-16-le"),
    "utf-16-be": lambda content: f"\ufeff{content}".encode("utf-16-be"),
}


def read_name_sheet(path):
    return read_sheet(path, lambda keys: "name" in keys and "value" in keys, "name and value")


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("chunk_size", [1, 5, 2**16])
@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz"])
def test_lines_do_not_depend_on_encoding_or_chunk_size(
    tmp_path, monkeypatch, encoding, chunk_size, name
):
    monkeypatch.setattr(text, "_CHUNK_BYTES", chunk_size)
    for content, expected in {
        "µ,😀\r\n\r\na\u2028b\x0c\rc\nend": ["µ,😀\n", "\n", "a\u2028b\x0c\n", "c\n", "end"],
        "a\r": ["a\n"],
        "": [],
    }.items():
        data = ENCODERS[encoding](content)
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        with text.open_text_lines(tmp_path / name) as lines:
            assert list(lines) == expected


@pytest.mark.parametrize(
    "read_table", [read_name_sheet, lambda path: TextTable.from_matrix(path).read_frame()]
)
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("name,value\nMüller,1\n".encode("cp1252"), "UTF-8 text .*0xfc .*ller.* invalid start"),
        (b"name,value\n" + b"a,1\n" * 20_000 + b"\xb5,2\n", "UTF-8 text .*0xb5"),
        ("name,value\na,1\n".encode("utf-16")[:-1], "UTF-16-LE text .*truncated data"),
    ],
    ids=["first chunk", "later chunk", "truncated"],
)
def test_undecodable_bytes_raise_with_the_file_and_cause(tmp_path, read_table, data, message):
    (tmp_path / "table.csv").write_bytes(data)
    with pytest.raises(InputError, match=rf"table\.csv is not {message}"):
        read_table(tmp_path / "table.csv")


@pytest.mark.parametrize("delimiter", "\t;,")
def test_delimiters_in_titles_and_quoted_cells_are_ignored(tmp_path, delimiter):
    path = tmp_path / "table.csv"
    rows = [["name", "value", "a", "b"], ["x", '"1,5; 2"', "3", "4"], ["y", "5", "6", "7"]]
    path.write_text("Run 1; lane 2, left\n\n" + "\n".join(map(delimiter.join, rows)))
    expected = [["x", "1,5; 2", "3", "4"], ["y", "5", "6", "7"]]
    assert read_name_sheet(path).rows == dict(enumerate(expected, 4))
    assert TextTable.from_matrix(path).read_frame().to_numpy().tolist() == expected
