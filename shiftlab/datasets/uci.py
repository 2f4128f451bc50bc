"""The sets of chapter 8 that come from the UCI repository."""

import io

import numpy as np

from shiftlab.datasets.labelled import Labelled
from shiftlab.datasets.sources import Source

_SITE = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_DIGESTS = {
    "abalone": "de37cdcdcaaa50c309d514f248f7c2302a5f1f88c168905eba23fe2fbc78449f",
    "breast-cancer-wisconsin": "402c585309c399237740f635ef9919dc512cca12cbeb20de5e563a4593f22b64",
    "haberman": "b4b7a32586a5668f9f4d6dc8be9d1bc8cd4822523affb1f6b5bfc350681ef3e2",
    "housing": "baadf72995725d76efe787b664e1f083388c79ba21ef9a7990d87f774184735a",
}


def abalone() -> Labelled:
    """4,177 shells: the sex as three 0/1 columns, then 7 measurements. The target counts rings.

    From Warwick Nash and the Marine Research Laboratories, Taroona; donated by Sam Waugh.
    """
    cells = _cells("abalone")
    sex, table = cells[:, :1] == np.array([["M", "F", "I"]]), cells[:, 1:].astype(float)
    return Labelled(np.hstack([sex, table[:, :-1]]), table[:, -1])


def breast_cancer() -> Labelled:
    """The Wisconsin breast cancer data of §8.6.2: 699 rows of 9 scores from 1 to 10.

    The label is +1 for benign and −1 for malignant. The 16 missing scores get their column's
    median. Collected and labelled by William H. Wolberg, University of Wisconsin Hospitals.
    """
    cells = _cells("breast-cancer-wisconsin")
    table = np.where(cells == "?", "nan", cells).astype(float)
    x = table[:, 1:-1]
    return Labelled(
        np.where(np.isnan(x), np.nanmedian(x, axis=0), x), np.where(table[:, -1] == 2, 1, -1)
    )


def haberman() -> Labelled:
    """306 patients, with 3 features. The label is +1 for the 81 who died within five years.

    From S. J. Haberman; donated by Tjen-Sien Lim.
    """
    table = _cells("haberman").astype(float)
    return Labelled(table[:, :-1], np.where(table[:, -1] == 2, 1, -1))


def boston_housing() -> Labelled:
    """506 census tracts, with 13 features. The target is the median value of a home.

    From D. Harrison and D. L. Rubinfeld. One feature is computed from the residents' race: the
    set is here to reproduce Table 8.1, and is unfit for pricing homes.
    """
    table = _cells("housing").astype(float)
    return Labelled(table[:, :-1], table[:, -1])


def _cells(name: str) -> np.ndarray:
    content = Source(f"uci/{name}.data", f"{_SITE}/{name}/{name}.data", _DIGESTS[name]).read()
    return np.loadtxt(io.BytesIO(content.replace(b",", b" ")), str)
