"""Mroz's data on married women's wages, the standard example of Heckman's model."""

import gzip
import io
from typing import TYPE_CHECKING

from shiftlab.datasets.sources import Source

if TYPE_CHECKING:
    import pandas as pd

MROZ = Source(
    "mroz/Mroz87.txt.gz",
    "https://raw.githubusercontent.com/cran/sampleSelection/master/data/Mroz87.txt.gz",
    "a964e6b0345bfbd6852850deae53938ec99ba10b39ffcddd16f810f287caa2c3",
)


def womens_wages() -> "pd.DataFrame":
    """753 women in 22 columns. `lfp` is 1 for the 428 who worked; `wage` is NaN for the others.

    Thomas A. Mroz (1987) drew them from the Panel Study of Income Dynamics. This is the data set
    Mroz87 of the R package sampleSelection, by Ott Toomet and Arne Henningsen.
    """
    import pandas as pd

    table = pd.read_csv(io.BytesIO(gzip.decompress(MROZ.read())), sep=r"\s+")
    return table.assign(wage=table["wage"].where(table["lfp"] == 1)).reset_index(drop=True)
