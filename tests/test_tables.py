import datetime
import subprocess
import sys
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftlab import tables
from shiftlab.errors import InputError
from shiftlab.tables import limits

CLEAN = "age,pay\n31,1.5\n45,-2.25\n28,1000\n"
VALUES = [[31, 1.5], [45, -2.25], [28, 1000]]
NAN = float("nan")


@pytest.fixture
def pair(tmp_path):
    def encode(train, test=CLEAN, **options):
        paths = tmp_path / "train[1].csv", tmp_path / "test.csv"
        for path, text in zip(paths, (train, test), strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return tables.encode(*map(tables.read, paths), **options)

    return encode


def column(train, test=None, **options):
    frames = (pd.DataFrame({"x": cells}) for cells in (train, train if test is None else test))
    return tables.encode(*frames, **options)


def day(text):
    return (np.datetime64(text) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\r\n \n", 2),
        CLEAN.replace("\n", "\n,\n"),
        CLEAN.replace("1000", '"1,000"'),
        "Survey of pay\n\n" + CLEAN,
        "Survey of pay,\n,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "'age','pay'\n'31','1.5'\n45,-2.25\n28,1000\n",
        ' PAY ,Age\n1.5,31\n"-2.25",45\n1e3,28',
    ],
)
def test_files_as_people_save_them(pair, text):
    found = pair(CLEAN, text)
    assert found.train.tolist() == found.test.tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("45", "about 45"), "column 'age', row 2 .*'about 45'"),
        (CLEAN.replace("45", "inf"), "column 'age', row 2"),
        (CLEAN.replace("45", "1e999"), "column 'age', row 2 .*infinite"),
        ("age,pay\n1,low\n2,high\n", "column 'pay', row 1 .*not a number"),
        ("age;pay\n1;1,500\n2;2,250\n", "column 'pay', row 1 .*thousands or a fraction"),
        ("age;pay\n1,5;950\n2;2.250\n", "column 'pay', row 2 .*thousands or a fraction"),
        ("age;pay\n1;1.250\n2;2.125\n3;1,5\n", "column 'pay', row 1 .*thousands or a fraction"),
        ("age;pay\n1;1,5\n2;2.25\n3;1,25\n", "column 'pay', row 2 .*decimal mark"),
        ("age,pay\n1,$5\n2,€6\n", "column 'pay', row . .*unit"),
        ("age,pay\n1,5%\n2,6\n3,7%\n", "column 'pay', row 2 .*unit"),
        (CLEAN.replace("pay\n", "pay\nyears,EUR\n"), "column 'age', row 1 .*'years'"),
        (CLEAN.replace("pay\n", "pay\n-,\n"), "dashes"),
        (CLEAN + "Total,999.25\n", "totals"),
        ("age,AGE\n1,2\n", "two columns"),
        (CLEAN.partition("\n")[2], "header"),
        ("age,pay\n", "no rows"),
        ("", "no rows"),
        ("a,b\n1,2\n", "share no column"),
        (CLEAN + "1,2,3\n4,5\n", "same number of cells"),
        ("id,age,pay\n" + "r,1,2,3\n" * 9, "same number of cells.*'id,age,pay'"),
        ("age,pay\n1,2\n3\n4,5\n", "same number of cells.*'3'"),
        (CLEAN.replace("-2.25", '"-2.25'), "same number of cells|row 2"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_unclear_files_are_refused(pair, text, message):
    with pytest.raises(InputError, match=message):
        pair(text)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "2.000,25", "-3"], [1.5, 2000.25, -3]),
        (["1,234.5", "12,345,678", "1,23,456"], [1234.5, 12345678, 123456]),
        (["1\u00a0234,5", "1'000", "７"], [1234.5, 1000, 7]),
        (["$5", "-$1,200.50", "$-2", "($3)", "0"], [5, -1200.5, -2, -3, 0]),
        (["−2.5", "4-", "+1e-3", "1.", ".5"], [-2.5, -4, 0.001, 1, 0.5]),
        (["25%", "-12.5 %"], [0.25, -0.125]),
        (["12.5 kg", "3 kg"], [12.5, 3]),
        (["TRUE", "false"], [1, 0]),
        (["1", "n/a", "", None, "#DIV/0!", "NaN"], [1, NAN, NAN, NAN, NAN, NAN]),
        ([Decimal("1.50"), 2, "3", None], [1.5, 2, 3, NAN]),
        (pd.array([True, None, False]), [1, NAN, 0]),
        (pd.array([4, None], "Int8"), [4, NAN]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    np.testing.assert_array_equal(column(cells).columns[0].train, values)


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=6),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.integers(0, 4),
)
def test_a_formatted_number_is_read_right_or_refused(wholes, marks, places):
    values = np.array(wholes) / 10**places
    cells = [f"{value:,.{places}f}".translate(str.maketrans(",.", marks)) for value in values]
    if marks == ".," and places == 0 and all(1e3 <= abs(v) < 1e6 or v == 0 for v in values):
        return  # 1.500, with nothing else to go by, is the plain number that it looks like
    try:
        np.testing.assert_array_equal(column(cells).train[:, 0], values)
    except tables.CellError as error:
        assert "thousands or a fraction" in str(error) and places in (0, 3)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2023-02-03"],
        ["2024/01/31", "2023/2/3"],
        ["31/01/2024", "03/02/2023"],
        ["1/31/24", "2/3/23 12:00 AM"],
        ["31.01.2024", "3.2.2023, 00:00"],
        ["31 Jan 2024", "February 3, 2023"],
        ["31-JAN-24", "03-Feb-23"],
        ["2024-01-31T01:00+01:00", "2023-02-03 00:00:00Z"],
        [datetime.date(2024, 1, 31), datetime.datetime(2023, 2, 3)],
        pd.to_datetime(["2024-01-31 09:00", "2023-02-03 09:00"]).tz_localize("Asia/Tokyo"),
    ],
)
def test_dates_as_people_write_them(cells):
    assert column(cells).train[:, 0].tolist() == [day("2024-01-31"), day("2023-02-03")]


def test_times_and_durations_are_days():
    for cells in (["06:00", "6:00:00 PM", ""], pd.to_timedelta(["6h", "18h", None])):
        np.testing.assert_array_equal(column(cells).columns[0].train, [0.25, 0.75, NAN])


def test_the_order_of_day_and_month_is_never_guessed():
    found = column(["13/02/2024"], ["01/02/2024"])
    later = found.encoding(pd.DataFrame({"x": ["01/02/2024"]}))
    assert found.test[0, 0] == later[0, 0] == day("2024-02-01")
    for cells, message in [
        (["01/01/2024", "01/02/2024"], "row 2 .*the day or the month first"),
        (["13/02/2024", "14/02/2024", "02/15/2024"], "row 3 .*another order"),
        (["2024-02-30", "2024-02-01"], "row 1 .*not a date"),
    ]:
        with pytest.raises(InputError, match=message):
            column(cells)


MIXED = pd.DataFrame(
    {
        "pay": [1.5, None, 1000.125] * 4,
        "city": ["Zürich", "Paris, TX", None] * 4,
        "joined": pd.to_datetime(["2024-01-13", "2024-02-03", None] * 4),
        "member": [True, False, True] * 4,
    }
)
FEATURES = [
    [1.5, 0, 0, 0, 1, day("2024-01-13"), 0, 1],
    [1.5, 1, 0, 1, 0, day("2024-02-03"), 0, 0],
    [1000.125, 0, 1, 0, 0, day("2024-01-13"), 1, 1],
] * 4


@pytest.mark.parametrize("kind", ["pandas", "polars", "csv", "TSV", "parquet", "xlsx"])
def test_every_format_gives_the_same_features(tmp_path, kind):
    path = tmp_path / f"table.{kind}"
    if kind == "parquet":
        MIXED.set_index("city").to_parquet(path)
    elif kind == "xlsx":
        MIXED.to_excel(path, index=False, startrow=2, startcol=1)
    else:
        MIXED.to_csv(path, index=False, sep="\t" if kind == "TSV" else ",")
    frames = {"pandas": MIXED.set_axis([7] * 12), "polars": pl.from_pandas(MIXED)}
    table = frames[kind] if kind in frames else tables.read(path)
    found = tables.encode(MIXED, table)
    assert tables.is_frame(table) and found.train.dtype == np.float64
    assert found.train.tolist() == found.test.tolist() == found.encoding(table).tolist() == FEATURES
    assert found.names[1:4] == ("pay is blank", "city = (blank)", "city = Paris, TX")
    assert {found.encoding} == {tables.encode(MIXED, table).encoding}


@pytest.mark.parametrize(
    ("text", "name", "cells"),
    [
        ("a,b\n'90s,1\nx,2\nkids',3\n", "a", ["'90s", "x", "kids'"]),
        ("a,b\n" + "1,x\n" * 30_000 + '2,"y, ""z"""\n', "b", ["x"] * 30_000 + ['y, "z"']),
        ("a;b, kg\n1;2,5\n3;4,5\n", "b, kg", ["2,5", "4,5"]),
        ('"a","b"\n"x, y",1\n"z, w",2\n', "a", ["x, y", "z, w"]),
        ('a,b\n1,"x\n2,y"\n3,""\n', "b", ["x 2,y", ""]),
        (",a\n0,5\n1,6\n", "a", ["5", "6"]),
    ],
    ids=[
        "apostrophes",
        "a late quote",
        "commas everywhere",
        "quoted commas",
        "two lines",
        "an index",
    ],
)
def test_files_that_mislead_a_sniffer(tmp_path, text, name, cells):
    (tmp_path / "t.csv").write_text(text)
    assert tables.read(tmp_path / "t.csv")[name].text.tolist() == cells


def test_a_blank_in_a_single_column_keeps_its_row(pair):
    assert pair('age\n1\n""\n3\n').train.tolist() == [[1, 0], [28, 1], [3, 0]]


def test_a_category_that_only_the_test_table_has_is_reported():
    found = column([*"ab"] * 20, [*"abac"] * 10)
    assert "only x_test has, in 25% of its rows: 'c'" in found.notes[0] and not found.separating


def test_spellings_of_a_category_match_unless_one_table_tells_them_apart():
    found = column(["Zürich", "", "Oslo"] * 5, ["ZU\u0308RICH ", "NA", "ｏslo"] * 5)
    assert (found.train == found.test).all() and len(found.names) == 3
    assert len(column(["New York", "New\u00a0York", "New\n York\0", "Oslo"] * 5).names) == 1
    assert len(column(["m", "M", "NA", ""] * 5).names) == 4


def test_codes_are_categories_on_request():
    cells = [1, 2, 3] * 5
    for found in (
        column(cells, np.array(cells, float), categorical=["X"]),
        column(pd.Categorical(cells), cells),
    ):
        assert found.train.tolist() == found.test.tolist() == np.eye(3)[[0, 1, 2] * 5].tolist()


def test_rare_and_later_values():
    found = column([*"ab"] * 20 + [*"cdef"])
    assert found.names == ("x = a", "x = b", "x = (other)")
    assert found.encoding(pd.DataFrame({"X": ["z", "B"], "y": 0})).tolist() == [
        [0, 0, 1],
        [0, 1, 0],
    ]
    with pytest.raises(InputError, match="x_new has no column 'x'"):
        found.encoding(pd.DataFrame({"y": [0]}))


def test_columns_that_are_left_out_are_reported():
    def table(rows, **more):
        names = [f"{rows}-{row}x" for row in range(rows)]
        return pd.DataFrame({"": 1, "row": range(rows), "name": names, "void": None, **more})

    found = tables.encode(
        table(40, age=3, y=1, Z=2), table(20, age=4, extra=1), target="Y", ignore="z"
    )
    notes = "\n".join(found.notes)
    assert found.names == ("age",) and "'y'" not in notes and "'Z'" not in notes
    assert all(word in notes for word in ("no name", "'row'", "'name'", "'void'", "'extra'"))


def test_separating_columns_are_found():
    train = pd.DataFrame({"id": range(40), "day": "2024-01-01", "lot": [*"ab"] * 20, "x": 1.0})
    test = pd.DataFrame({"id": range(40, 80), "day": "2024-02-01", "lot": [*"cd"] * 20, "x": NAN})
    found = tables.encode(train.assign(fine=1), test.assign(fine=1))
    assert found.separating == ["id", "day", "lot", "x"]


def test_wrong_arguments_are_refused(pair):
    with pytest.raises(InputError, match="Did you mean 'pay'"):
        pair(CLEAN, target="pey")
    with pytest.raises(InputError, match="x_test must be a pandas or Polars DataFrame"):
        tables.encode(MIXED, np.ones((2, 4)))


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.xls", "a.ods", "a.csv.gz", "a.zip"])
def test_a_file_that_is_not_of_its_kind_is_refused(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match=f"{name} cannot be read as"):
        tables.read(tmp_path / name)


def test_the_sheet_with_the_table_is_read_and_a_second_one_is_a_question(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["Made in May"]}).to_excel(book, sheet_name="About")
        MIXED.to_excel(book, sheet_name="Old", index=False)
    assert tables.read(path).rows == 12
    with pd.ExcelWriter(path, mode="a") as book:
        MIXED[1:].to_excel(book, sheet_name="New", index=False)
    assert tables.read(path, sheet="New").rows == 11
    with pytest.raises(InputError, match="'Old', 'New'.*--sheet"):
        tables.read(path)


def test_a_small_workbook_with_one_far_cell_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ1000000"] = "age", 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="1,000,000 rows of 702 columns"):
        tables.read(tmp_path / "far.xlsx")


def test_limits(tmp_path, monkeypatch):
    frame = pd.DataFrame({"a": [*"xyz"] * 5000, "b": 1})
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "wide.csv").write_text("a," * 100_000)
    (tmp_path / "long.csv").write_text("a" * 400_000)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(3_000_000))
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2_000_000)
    smaller = {"BYTES": 10**6, "LINE": 300_000, "CELLS": 20_000, "FEATURE_CELLS": 50_000}
    for name, value in smaller.items():
        monkeypatch.setattr(limits, name, value)
    for name, message in {
        "t.csv": "20,000 cells",
        "t.parquet": "20,000 cells",
        "wide.csv": "100,001 columns",
        "long.csv": "300,000 characters",
        "t.xlsx": "holds 3 MB",
        "huge.csv": "holds 2 MB",
    }.items():
        with pytest.raises(InputError, match=message):
            tables.read(tmp_path / name)
    with pytest.raises(InputError, match="4 features.*Column 'a'"):
        tables.encode(frame, frame)


def test_asking_for_a_frame_loads_no_table_library():
    code = (
        "import sys, shiftlab.tables as t; assert not t.is_frame([1]);"
        "assert not {'pandas', 'duckdb', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
