"""Radar readings from mine fields."""

import io

import numpy as np
import scipy.io

from shiftlab.datasets.labelled import Labelled
from shiftlab.datasets.sources import Source

LAND_MINES = Source(
    "landmine/LandmineData.mat",
    "https://people.ee.duke.edu/~lcarin/LandmineData.zip",
    "2163ab20a80e33a8b65593c48cf283c540599dcb291105e63fa4af2ce24c2bea",
    mirrors=("http://www.ee.duke.edu/~lcarin/LandmineData.zip",),
)


def land_mines() -> list[Labelled]:
    """The 29 mine fields of §9.9, each with 445 to 690 rows of 9 radar features.

    The label is +1 for a mine. From Ya Xue, Xuejun Liao, Lawrence Carin and Balaji Krishnapuram.
    """
    cells = scipy.io.loadmat(io.BytesIO(LAND_MINES.read()))
    fields = zip(cells["feature"][0], cells["label"][0], strict=True)
    return [Labelled(x, np.where(y.ravel() == 1, 1, -1)) for x, y in fields]
