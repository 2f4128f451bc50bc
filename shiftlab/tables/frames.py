"""Arrow and Polars data as the pandas dtypes that `Column` reads."""

from typing import TYPE_CHECKING

import pandas as pd
import pyarrow

from shiftlab.errors import InputError

if TYPE_CHECKING:
    import polars

_NANOSECOND_TIME = pyarrow.time64("ns")
# These stay in Arrow: pandas rounds integers beside a null to float64, and refuses such a time.
_KEPT_DTYPES = {
    dtype: pd.ArrowDtype(dtype) for dtype in (pyarrow.int64(), pyarrow.uint64(), _NANOSECOND_TIME)
}


def convert_arrow_table(table: pyarrow.Table) -> pd.DataFrame:
    return table.to_pandas(types_mapper=_KEPT_DTYPES.get, date_as_object=False)


def convert_polars_frame(frame: "polars.DataFrame", source: str) -> pd.DataFrame:
    """128-bit integers, which Arrow lacks, become text and so keep their digits."""
    names = [name for name, dtype in frame.schema.items() if str(dtype) in ("Int128", "UInt128")]
    if names:
        frame = frame.with_columns(frame[name].cast(str) for name in names)
    try:
        return frame.to_pandas(types_mapper=_KEPT_DTYPES.get)
    except pyarrow.ArrowException as error:
        raise InputError(
            f"{source} has a dtype that Arrow cannot convert ({error}). Cast or drop that column."
        ) from None


def convert_arrow_series(series: pd.Series) -> pd.Series:
    """An Arrow-backed series with the plain dtype of its kind. Numbers stay as they are."""
    if not isinstance(series.dtype, pd.ArrowDtype) or series.dtype.kind in "biuf":
        return series
    values = pyarrow.array(series)
    if values.type == _NANOSECOND_TIME:
        values = values.cast(pyarrow.time64("us"), safe=False)
    return values.to_pandas(date_as_object=False)
