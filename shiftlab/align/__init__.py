"""Domain shift (§1.8, §5.5): the map between two measurements of the same things.

Each fit's `to_train` expresses test rows in the training measurement, where a model applies.
"""

from shiftlab.align.affine import Affine, coral, transport
from shiftlab.align.parametric import Parametric, mmd
from shiftlab.align.photographs import Gamma, gamma

__all__ = ["Affine", "Gamma", "Parametric", "coral", "gamma", "mmd", "transport"]
