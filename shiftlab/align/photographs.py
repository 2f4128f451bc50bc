"""Gamma correction, the example of §1.8."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from shiftlab import checks
from shiftlab.align.parametric import mmd
from shiftlab.backend import by_group, namespace
from shiftlab.errors import InputError
from shiftlab.models.outputs import require_no_nan
from shiftlab.tracing import divide, frozen, is_traced, nan_unless

BINS = 2048
"""Enough for each level of an 8-bit image to have its own."""


class Gamma(eqx.Module):
    """The correction x_train = white·(x_test / white) ** exponent, for arrays of any shape."""

    exponent: Float[Array, ""]
    white: Float[Array, ""]
    converged: Bool[Array, ""]

    def to_train(self, x: Any) -> Array:
        """Test intensities as the training camera would record them."""
        return self._apply_power(self.exponent, x)

    def to_test(self, x: Any) -> Array:
        """Training intensities as the test camera would record them."""
        return self._apply_power(1 / self.exponent, x)

    def _apply_power(self, exponent: Array, x: ArrayLike) -> Array:
        intensities = _intensities(x, "x", self.white)
        return require_no_nan(self.white * _power(exponent, intensities), self.converged)


def gamma(x_train: Any, x_test: Any, *, white: ArrayLike = 1.0, key: Array | None = None) -> Gamma:
    """The gamma correction under which two photographs' intensities agree best, by `mmd`.

    The arrays may have any shapes, with intensities from 0 to `white`: 255 for 8 bits.
    """
    white = checks.setting(white, "white", above=0)
    x, y = _intensities(x_train, "x_train", white), _intensities(x_test, "x_test", white)
    for name, own in (("x_train", x), ("x_test", y)):
        if not is_traced(own) and not ((own > 0) & (own < 1)).any():
            raise InputError(f"{name} is all black or white, which shows no exponent.")
    (x, p), (y, q) = _histogram(x.ravel()), _histogram(y.ravel())
    fit = mmd(x, y, _power, 1.0, rank=32, train_weights=p, test_weights=q, key=key)
    return Gamma(fit.parameters, white.astype(fit.parameters.dtype), fit.converged)


def _histogram(x: Array) -> tuple[Array, Array]:
    """The mean and the count in each bin. Bins are narrower near black, where a power is steep."""
    place = namespace(x).nan_to_num((BINS - 1) * frozen(x) ** 0.25).astype(np.int32)
    wide = x if is_traced(x) else x.astype(np.float64)
    totals, counts = (
        by_group("add", part, place, BINS, 0) for part in (wide, 1 + 0 * frozen(wide))
    )
    return divide(totals, counts).astype(x.dtype), counts.astype(x.dtype)


def _intensities(value: Any, name: str, white: Array) -> Array:
    array = checks.numeric(value, name)
    x = (array / (white if is_traced(white) else float(white))).astype(checks.float_type(array))
    valid = (x >= 0) & (x <= 1 + 1e-6)
    if is_traced(x):
        return nan_unless(valid, x)
    if not valid.all():
        raise InputError(
            f"{name} must lie between 0 and white={float(white):g}, but it runs from "
            f"{array.min():g} to {array.max():g}. For 8-bit images, pass white=255."
        )
    return x


@jax.jit
def _power(exponent: Array, x: Array) -> Array:
    black = x == 0
    return jnp.where(black, 0, jnp.exp(exponent * jnp.log(jnp.where(black, 1, x))))
