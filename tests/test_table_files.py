"""Headers, titles, blank lines and file formats."""

import datetime
import gzip
import struct
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
import xlwt
from pyarrow import parquet

from shiftlab import tables
from shiftlab.errors import InputError
from shiftlab.tables import limits

FRAME = pd.DataFrame(
    {"u": ["Oslo", "New York"] * 3, "v": [31, 45, 28, 50, 33, 61], "w": np.arange(6) / 4 - 1}
)
ROWS = [list(FRAME), *FRAME.values.tolist()]


def read_text(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return tables.read(tmp_path / "t.csv")


def write_sheet(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def assert_same_features(table, frame=FRAME):
    expected = tables.encode(frame, frame)
    actual = tables.encode(table, table)
    assert actual.names == expected.names
    np.testing.assert_array_equal(actual.train, expected.train)


@pytest.mark.parametrize("names", [["u", "v", "w"], ["v", "w"], ["u", "v"], ["v"]], ids="".join)
@pytest.mark.parametrize(
    "title",
    [
        [["Quarterly report"], ["Exported", "2024-01-31"], []],
        [["Exported", "2024-01-31"], [], ["Source", "CRM"], ["Confidential"], [], []],
        [["Sales", "by region", "by month", "final"], []],
    ],
    ids=["two lines", "two blocks", "wide"],
)
def test_title_block_is_skipped(tmp_path, title, names):
    frame = FRAME[names]
    rows = [*title, names, *frame.astype(object).values.tolist()]
    assert_same_features(tables.read(write_sheet(tmp_path / "t.xlsx", rows)), frame)
    for width in (0, 4):
        lines = (",".join(map(str, [*row, *[""] * (width - len(row))])) for row in rows)
        assert_same_features(read_text(tmp_path, "\n".join(lines)), frame)


def test_title_without_an_empty_row_and_footnotes_are_skipped(tmp_path):
    rows = [["Exported", "2024-01-31"], *ROWS, [], ["Source: our CRM"], ["* Before tax"]]
    table = tables.read(write_sheet(tmp_path / "t.xlsx", rows))
    assert_same_features(table)
    assert len(table.notes) == 1 and "Source: our CRM" in table.notes[0]


def test_second_table_does_not_replace_the_first(tmp_path):
    table = read_text(tmp_path, "v,w\n1,2\n3,4\n\nv,w\n5,6\n7,8\n")
    with pytest.raises(InputError, match="row 3 .*'v' is not a number"):
        tables.encode(table, table)


@pytest.mark.parametrize("blank_rows", [range(0, 80, 4), range(3, 80, 4), range(60, 80)])
@pytest.mark.parametrize("blank", ["", " ", '""'])
def test_blank_lines_in_one_column_are_rows(tmp_path, blank_rows, blank):
    cells = [blank if row in blank_rows else f"{row}.5" for row in range(80)]
    table = read_text(tmp_path, "".join(f"{cell}\n" for cell in ["x", *cells]))
    expected = [np.nan if row in blank_rows else row + 0.5 for row in range(80)]
    np.testing.assert_array_equal(tables.encode(table, table).columns[0].train, expected)


def test_ambiguous_blank_lines_in_one_column_are_reported(tmp_path):
    table = read_text(tmp_path, "x\n1\n2\n\n")
    assert table.rows == 2 and "ends in blank lines" in table.notes[0]
    with pytest.raises(InputError, match="blank line before every value"):
        read_text(tmp_path, "x\n\n1\n\n2\n\n3\n")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("pay", ["1,5", "2,25", "3"]),
        ("pay", ["1,5", "2,25", "3,5"]),
        ("net pay", ["1 500", "12 250"]),
        ("net weight", ["12 kg", "3 kg"]),
        ("date of birth", ["31 Jan 2024", "3 Feb 2023"]),
        ("home town", ["New York", "San Jose", "", "New York"]),
    ],
)
def test_one_column_is_not_split(tmp_path, name, cells):
    assert read_text(tmp_path, "\n".join([name, *cells]))[name].text.tolist() == cells


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(index=False, header=False),
        "Export\n\n" + FRAME.to_csv(index=False, header=False, sep=";", decimal=","),
        "1.5,2.5\n0.5,3.25\n2.5,1.75\n",
        "7\n3\n9\n",
        "2024-01-31,$5\n2024-02-01,$7\n",
        "red,True\nblue,False\nred,True\n",
    ],
)
def test_file_without_a_header_is_rejected(tmp_path, text):
    with pytest.raises(InputError, match="has no header"):
        read_text(tmp_path, text)


@pytest.mark.parametrize(
    "names", [[0, 1, 2], [2019, 2020, 2021], [400.5, 410.5, 420.5], ["0-9", "10-19", "20+"]]
)
def test_numeric_header_is_kept(tmp_path, names):
    frame = pd.DataFrame(np.random.default_rng(0).integers(5, size=(20, 3)), columns=names)
    assert_same_features(read_text(tmp_path, frame.to_csv(index=False)), frame)


@pytest.mark.parametrize(
    ("separator", "options"),
    [
        (" ", {"quoting": 2}),
        (" ", {"quoting": 2, "decimal": ","}),
        (",", {"quoting": 2}),
        (",", {}),
        ("\t", {}),
        (";", {"decimal": ","}),
    ],
)
@pytest.mark.parametrize("names", [["u", "v", "w"], ["u", "v"]], ids="".join)
def test_r_write_table_is_read(tmp_path, separator, options, names):
    frame = FRAME[names].set_axis([*"123456"])
    text = frame.to_csv(sep=separator, index_label=False, **options)
    assert_same_features(read_text(tmp_path, text), frame)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"x"\n"1" 3.5\n"2" 4\n', ["3.5", "4"]),
        ('"x" "y"\n"Mazda RX4" "a \\"b\\" c" 1\n"Fiat" "d" 3\n"VW" "e" 0\n', ['a "b" c', *"de"]),
        ("x y\n1 Oslo 2.5\n2 Rome 3\n", ["Oslo", "Rome"]),
        ("  x     y\n1.5   2.5\n 10     3\n", ["1.5", "10"]),
        ("x,y\n1,2,\n3,4,\n", ["1", "3"]),
        ("# Lab, run 2, final\n# By: me\nx,y\n1,2\n3,4\n", ["1", "3"]),
        ("# Lab, run 2\n# y,x\n2,1\n4,3\n", ["1", "3"]),
        ("x,y,\n1,2\n3,4\n", ["1", "3"]),
    ],
)
def test_header_is_aligned_with_its_rows(tmp_path, text, expected):
    assert read_text(tmp_path, text)["x"].text.tolist() == expected


def test_decimal_comma_is_not_taken_for_row_names(tmp_path):
    with pytest.raises(InputError, match="same number of cells"):
        read_text(tmp_path, "age,pay\n31,1,5\n45,2,25\n28,3,5\n")


@pytest.mark.parametrize("number_format", ["[h]:mm:ss", "h:mm"])
def test_durations_in_a_sheet(tmp_path, number_format):
    days = [0.25, 1.25, 2, 70.5]
    book = openpyxl.Workbook()
    book.active["A1"] = "x"
    for row, value in enumerate(days, 2):
        book.active.cell(row, 1, value).number_format = number_format
    book.save(tmp_path / "t.xlsx")
    table = tables.read(tmp_path / "t.xlsx")
    assert tables.encode(table, table).train.tolist() == [[value] for value in days]


def test_stored_number_among_text_keeps_its_value(tmp_path):
    table = tables.read(write_sheet(tmp_path / "t.xlsx", [["x"], [1.125], ["1.234,5"]]))
    assert tables.encode(table, table).train.tolist() == [[1.125], [1234.5]]


@pytest.mark.parametrize("suffix", ["gz", "GZ", "bz2", "xz", "zip", "zst", "lz4"])
def test_compressed_file_is_read(tmp_path, suffix):
    path = tmp_path / f"t.csv.{suffix}"
    if suffix in ("zst", "lz4"):
        with pyarrow.output_stream(path) as stream:
            stream.write(FRAME.to_csv(index=False).encode())
    else:
        FRAME.to_csv(path, index=False)
    table = tables.read(path)
    assert table.source == str(path)
    assert_same_features(table)


def test_truncated_archive_and_archive_of_two_files_are_rejected(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(FRAME.to_csv().encode())[:-20])
    with pytest.raises(InputError, match="cannot be read as a .gz file"):
        tables.read(tmp_path / "t.csv.gz")
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("train.csv", "x\n1\n")
        archive.writestr("test.csv", "x\n2\n")
    with pytest.raises(InputError, match="'train.csv', 'test.csv'"):
        tables.read(tmp_path / "t.zip")


def write_xls(path, rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row_index, row in enumerate(rows):
        for column_index, value in enumerate(row):
            sheet.write(row_index, column_index, value)
    book.save(path)


def write_ods(path, rows):
    pd.DataFrame(rows).to_excel(path, index=False, header=False, engine="odf")


def write_xlsb(path, rows):
    """The records of [MS-XLSB] that a workbook with one sheet needs."""

    def pack_record(record_type, payload=b""):
        is_short = record_type < 128
        head = [record_type] if is_short else [record_type % 128 + 128, record_type // 128]
        return bytes([*head, len(payload)]) + payload

    def pack_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = pack_record(148, struct.pack("<4I", 0, len(rows), 0, 2)) + pack_record(145)
    for row_index, row in enumerate(rows):
        sheet += pack_record(0, struct.pack("<I13x", row_index))
        for column_index, value in enumerate(row):
            cell = struct.pack("<I4x", column_index)
            if isinstance(value, str):
                sheet += pack_record(6, cell + pack_text(value))
            else:
                sheet += pack_record(5, cell + struct.pack("<d", value))
    book = pack_record(156, bytes(8) + pack_text("rId1") + pack_text("data"))
    schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    relation = '<Relationships><Relationship Id="rId1" Type="{}/{}" Target="{}"/></Relationships>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "_rels/.rels", relation.format(schema, "officeDocument", "xl/workbook.bin")
        )
        archive.writestr("xl/workbook.bin", book + pack_record(144) + pack_record(132))
        archive.writestr(
            "xl/_rels/workbook.bin.rels", relation.format(schema, "worksheet", "worksheets/s.bin")
        )
        archive.writestr("xl/worksheets/s.bin", sheet + pack_record(146))


@pytest.mark.parametrize(
    ("suffix", "write"), [("xls", write_xls), ("ods", write_ods), ("xlsb", write_xlsb)]
)
def test_other_workbook_formats_are_read_within_the_limits(tmp_path, monkeypatch, suffix, write):
    write(path := tmp_path / f"t.{suffix}", ROWS)
    assert_same_features(tables.read(path))
    if suffix != "xls":  # that format cannot exceed the limits
        monkeypatch.setattr(limits, "CELLS", 20)
        with pytest.raises(InputError, match="7 rows of 3 columns"):
            tables.read(path)


def test_repeated_rows_of_an_ods_sheet_count_unless_they_are_empty(tmp_path):
    write_ods(tmp_path / "small.ods", ROWS)
    for name, cell in {"empty": "", "filled": 'office:value-type="float" office:value="1"'}.items():
        row = (
            '<table:table-row table:number-rows-repeated="1000000">'
            f'<table:table-cell table:number-columns-repeated="1000" {cell}/>'
            "</table:table-row></table:table>"
        )
        with (
            zipfile.ZipFile(tmp_path / "small.ods") as small,
            zipfile.ZipFile(tmp_path / f"{name}.ods", "w") as large,
        ):
            for member in small.namelist():
                large.writestr(member, small.read(member).replace(b"</table:table>", row.encode()))
    assert_same_features(tables.read(tmp_path / "empty.ods"))
    with pytest.raises(InputError, match="1,000,007 rows of 1,000 columns"):
        tables.read(tmp_path / "filled.ods")


def test_unpacked_size_is_limited(tmp_path, monkeypatch):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10**6))
    monkeypatch.setattr(limits, "BYTES", 2 * 10**6)
    with pytest.raises(InputError, match="unpacks to over 2 MB"):
        tables.read(tmp_path / "t.csv.gz")


def test_directory_of_parquet_files_is_one_table(tmp_path, monkeypatch):
    FRAME[:4].to_parquet(tmp_path / "part-0.parquet")
    FRAME[4:].astype({"v": float}).to_parquet(tmp_path / "part-1.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert_same_features(tables.read(tmp_path))
    monkeypatch.setattr(limits, "CELLS", 15)
    with pytest.raises(InputError, match="6 rows of 3 columns"):
        tables.read(tmp_path)
    FRAME.assign(extra=1).to_parquet(tmp_path / "part-2.parquet")
    with pytest.raises(InputError, match="differ in the columns 'extra'"):
        tables.read(tmp_path)


def test_partition_keys_are_columns(tmp_path):
    with pytest.raises(InputError, match="no Parquet files"):
        tables.read(tmp_path)
    FRAME.to_parquet(tmp_path, partition_cols=["u"])
    assert_same_features(tables.read(tmp_path), FRAME.sort_values("u", kind="stable")[[*"vwu"]])


def test_parquet_keeps_large_integers_beside_nulls(tmp_path):
    columns = {"x": [2**60 + 1, None], "day": [datetime.date(1970, 1, 3)] * 2}
    parquet.write_table(pyarrow.table(columns), tmp_path / "t.parquet")
    table = tables.read(tmp_path / "t.parquet")
    assert table["x"].text.tolist() == [str(2**60 + 1), ""]
    assert tables.encode(table, table).train[0, -1] == 2
