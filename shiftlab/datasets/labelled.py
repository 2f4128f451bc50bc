"""What the loaders of real data return."""

from typing import Any, NamedTuple

import numpy as np


class Labelled(NamedTuple):
    """Rows of features, and a target for each.

    Attributes:
        x: A dense array, or a SciPy sparse matrix.
        y: One target for each row.
    """

    x: Any
    y: np.ndarray
