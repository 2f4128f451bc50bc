"""One reading of a column's marks, unit and date order, from both tables and for later rows."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pytest

import shiftlab as sl
from shiftlab import tables
from shiftlab.errors import InputError

AMBIGUOUS = "could be thousands or a fraction"


def encode_column(train, test=None, **other_columns):
    cells = (train, train if test is None else test)
    return tables.encode(*(pd.DataFrame({"x": column, **other_columns}) for column in cells))


def read_values(train, test=None, **other_columns):
    column = encode_column(train, test, **other_columns).columns[0]
    return column.train.tolist(), column.test.tolist()


def encode_later_rows(encoding, cells):
    return encoding(pd.DataFrame({"x": cells}))[:, 0].tolist()


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        (["1.500", "12.250", "950"], ["1.500", "1.212.250"], ([1500, 12250, 950], [1500, 1212250])),
        (["1,500", "950"], ["1,234.5"], ([1500, 950], [1234.5])),
        (["1,500", "950"], ["2,5"], ([1.5, 950], [2.5])),
        (["1.500", "950"], ["2.5"], ([1.5, 950], [2.5])),
        (["1.500 €"], ["1.200,50 €"], ([1500], [1200.5])),
        (["1.500", "0"], ["2.125"], ([1.5, 0], [2.125])),
        (["1,500", "1,234.5"], ["1,500", "1.234,5"], ([1500, 1234.5], [1.5, 1234.5])),
        ([1.125, "1.234,5", "2.000"], [Decimal("1.500")], ([1.125, 1234.5, 2000], [1.5])),
    ],
)
def test_decimal_mark_is_inferred_from_both_tables(train, test, expected):
    assert read_values(train, test) == expected
    assert read_values(test, train) == expected[::-1]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (["1.500", "12.250", "950"], None),
        (["1.500", "12.250"], ["950"]),
        (["1.500", "12.250"], [1500, 12250]),
        (["1.500", "12.250"], ["2,5"]),
        (["1,500", "12,250"], ["2.5"]),
        (["1.500 €", "12.250 €"], None),
        (["$1,500", "$12,250"], None),
    ],
)
def test_ambiguous_mark_is_rejected(train, test):
    with pytest.raises(tables.CellError, match=f"column 'x', row 1 .*{AMBIGUOUS}"):
        encode_column(train, test)


def test_other_columns_resolve_the_mark_of_a_price():
    assert read_values(["1.500 €", "950 €"], y=["2,5", "1"])[0] == [1500, 950]
    assert read_values(["$1,500", "$950"], y=["2.5", "1"])[0] == [1500, 950]


def test_later_rows_get_the_saved_notation_and_unit(tmp_path):
    sl.save(tmp_path / "e.shiftlab", encode_column(["1.500 kg"], ["1.212.250 kg"]).encoding)
    encoding = sl.load(tmp_path / "e.shiftlab")
    assert encode_later_rows(encoding, ["2.500 KG", "0"]) == [2500, 0]
    with pytest.raises(tables.CellError, match=AMBIGUOUS):
        encode_later_rows(encoding, ["2.500 kg", "1.25 kg"])
    with pytest.raises(tables.CellError, match="'lb'.*'kg'"):
        encode_later_rows(encoding, ["2 lb"])


def test_later_rows_cannot_override_the_date_order():
    encoding = encode_column(["13/02/2024"]).encoding
    assert encode_later_rows(encoding, ["01/15/1970"]) == [14]
    with pytest.raises(tables.CellError, match="row 2 .*the day or the month first"):
        encode_later_rows(encoding, ["01/15/1970", "01/02/1970"])


def test_number_without_a_stored_reading_follows_its_cells():
    def read(cells, **fields):
        return encode_later_rows(tables.Encoding((tables.Number("x", **fields),)), cells)

    assert read(["25%"]) == [0.25] and read(["3 kg"]) == [3] and read(["1.500"]) == [1.5]
    assert read(["01/15/1970", "01/02/1970"], date=True, day_first=True) == [14, 1]
    assert read(pd.to_timedelta(["36h"]), date=True) == [1.5]


@pytest.mark.parametrize("seed", range(8))
def test_each_fitted_row_is_encoded_alone_as_in_its_table(seed):
    rng = np.random.default_rng(seed)
    marks = str.maketrans(",.", [",.", ".,"][seed % 2])
    template = ["{:,.0f}", "{:,.3f} kg", "${:,.0f}", "R$ {:,.2f}"][seed // 2]
    values = np.append(rng.integers(1, 20_000, 7) / [1, 1000, 1, 100][seed // 2], 1_234_567)
    cells = [template.format(value).translate(marks) for value in values]
    encoded = encode_column(cells[:4], cells[4:])
    assert [*encoded.train[:, 0], *encoded.test[:, 0]] == values.tolist()
    assert [encode_later_rows(encoded.encoding, [cell])[0] for cell in cells] == values.tolist()


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (["25%"], ["25"], "no unit.*'%'"),
        ([25], ["25%"], "'%'.*no unit"),
        (["25 kg"], ["55 lb"], "'lb'.*'kg'"),
        (["25 kg"], [25.0], "no unit.*'kg'"),
        (["25 kg", "30 kg", "55 lb"], None, "'lb'.*'kg'"),
        (["25 kg", "30 kg", "55"], None, "no unit.*'kg'"),
        (["$25"], ["€25"], r"'€'.*'\$'"),
        (["$25"], [25], r"no unit.*'\$'"),
        (["USD 25"], ["25 CHF"], "'CHF'.*'USD'"),
        (["5 mW"], ["5 MW"], "'MW'.*'mW'"),
        (["3 days", "4 days", "2 weeks"], None, "'weeks'.*'days'"),
        (["2024-01-31"], ["09:30"], "is a time or duration.*hold a date"),
        (pd.to_timedelta(["1h"]), pd.to_datetime(["2024-01-31"]), "is a date.*time or duration"),
    ],
)
def test_different_units_are_rejected(train, test, message):
    with pytest.raises(tables.CellError, match=f"column 'x'.*{message}"):
        encode_column(train, test)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["R$ 10,50", "-R$ 1.200,00", "(R$ 3)"], [10.5, -1200, -3]),
        (["CHF 10.50", "CHF 1'200.-", "CHF -3"], [10.5, 1200, -3]),
        (["USD 25", "30 USD", "US$5"], [25, 30, 5]),
        (["EUR10.50", "3 €"], [10.5, 3]),
        (["Rs.500", "Rs. 1,23,456"], [500, 123456]),
        (["10,5 zł", "1 200 zł"], [10.5, 1200]),
        (["₩500", "₩1,200,000"], [500, 1200000]),
        (["PEN 10.50", "PEN 3"], [10.5, 3]),
        (["$10.50", "3.25", "$ (1)"], [10.5, 3.25, -1]),
        (["1 year", "2 years", "0"], [1, 2, 0]),
        (["80 m2", "45.5 m2"], [80, 45.5]),
    ],
)
def test_currencies_and_units_are_numbers(cells, expected):
    assert read_values(cells) == (expected, expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["A12", "A13"],
        ["SKU 25", "SKU 30"],
        ["CAD101", "CAD202"],
        ["USD-25", "USD-30"],
        ["TOP 10", "TOP 40"],
        ["12A", "14C"],
        ["12-A", "14-A"],
        ["1st", "2nd"],
        ["< 1 year", "2 years", "3 years", "10+ years"],
    ],
)
def test_codes_are_categories(cells):
    assert isinstance(encode_column(cells * 10).encoding.columns[0], tables.Category)


@pytest.mark.parametrize(
    "cells",
    [
        ["0 days 06:00:00", "1 days 12:00:00", "3 days", "-1 days +18:00:00"],
        [datetime.timedelta(hours=hours) for hours in (6, 36, 72, -6)],
        ["6:00:00", "36:00:00", "72:00:00", "-6:00:00"],
        ["PT6H", "P1DT12H", "P3D", "-PT5H59M60S"],
        ["6h", "1d 12h", "3d", "-5h 60m"],
    ],
)
def test_durations_are_one_feature_in_days(cells):
    expected = [0.25, 1.5, 3, -0.25]
    typed = pd.to_timedelta(expected, "D")
    assert read_values(pd.Series(cells, dtype=object), typed) == (expected, expected)
    assert read_values(pd.Series(cells, dtype=object))[0] == expected


def test_minutes_among_hours_are_rejected():
    with pytest.raises(tables.CellError, match="'59:30' could be hours or minutes"):
        encode_column(["59:30", "1:02:10"])


PLAIN_FRAME = pd.DataFrame(
    {
        "date text": ["31/01/2024", "01/02/2024", None] * 5,
        "number text": ["1,5", "2,25", None] * 5,
        "level": pd.Categorical(["1", "2", None] * 5),
        "date": [datetime.date(2024, 1, 31), datetime.date(2024, 2, 1), None] * 5,
        "instant": pd.to_datetime(["2024-01-31 09:00", "2024-02-01 10:00", None] * 5, utc=True),
        "time": [datetime.time(6), datetime.time(18), None] * 5,
        "duration": pd.to_timedelta(["6h", "36h", None] * 5),
        "decimal": [Decimal("1.500"), Decimal("950.000"), None] * 5,
        "integer": pd.array([1, 2, None] * 5),
        "flag": pd.array([True, False, None] * 5),
        "empty": None,
    }
)


def convert_to_arrow_dtypes(frame):
    return pyarrow.table(frame).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)


def convert_to_polars_dtypes(frame):
    dtypes = {"integer": pl.Int128, "level": pl.Enum(["1", "2"])}
    return pl.from_arrow(pyarrow.table(frame)).cast(dtypes)


@pytest.mark.parametrize("convert", [convert_to_arrow_dtypes, convert_to_polars_dtypes])
def test_arrow_and_polars_dtypes_match_the_plain_ones(convert):
    expected = tables.encode(PLAIN_FRAME, PLAIN_FRAME)
    actual = tables.encode(convert(PLAIN_FRAME), convert(PLAIN_FRAME))
    assert actual.names == expected.names and len(actual.columns) == 10
    np.testing.assert_array_equal(actual.train, expected.train)
    assert actual.train[0, actual.names.index("decimal")] == 1.5


def test_time_with_nanoseconds_is_read():
    times = pl.DataFrame({"x": [6 * 3600 * 10**9 + 1]}).cast(pl.Time)
    for frame in (times, times.to_pandas(use_pyarrow_extension_array=True)):
        assert tables.encode(frame, frame).train[0, 0] == pytest.approx(0.25)


def test_integer_column_names():
    train = pd.DataFrame(np.arange(12.0).reshape(3, 4))
    encoded = tables.encode(train, train[[2, 1, 0]], target=3, ignore=0)
    assert encoded.names == ("1", "2") and encoded.test.tolist() == train[[1, 2]].values.tolist()
    assert tables.encode(train, train[[1, 2, 3]], target=0).names == ("1", "2", "3")


@pytest.mark.parametrize("kind", ["numpy", "text", "polars", "int128"])
def test_integers_beyond_2_to_the_53_keep_their_differences(kind):
    base = -(2**100 if kind == "int128" else 2**60)
    integers = [base + offset for offset in (0, 1, 3)]
    frame = {
        "numpy": lambda: pd.DataFrame({"x": integers}),
        "text": lambda: pd.DataFrame({"x": map(str, integers)}),
        "polars": lambda: pl.DataFrame({"x": [*integers, None]}),
        "int128": lambda: pl.DataFrame({"x": integers}, {"x": pl.Int128}),
    }[kind]()
    encoded = tables.encode(frame, frame)
    origin = encoded.encoding.columns[0].origin
    assert [origin + int(value) for value in encoded.train[:3, 0]] == integers
    assert encode_later_rows(encoded.encoding, [str(base + 7)]) == [base + 7 - origin]


@pytest.mark.parametrize("name", [r"in\out", "it's", """it's 5" wide""", "online only flag"])
def test_names_appear_as_typed(name):
    frame = pd.DataFrame({name: [1, None], "y": 1})
    encoded = tables.encode(frame, frame)
    assert name in encoded.notes[0] and not any(note.is_warning for note in encoded.note_records)
    assert name in tables.encode(frame, frame[["y"]]).notes[0]
    for later in (frame[["y"]], frame.assign(**{name: "text"})):
        with pytest.raises(InputError) as error:
            encoded.encoding(later)
        assert name in str(error.value)
