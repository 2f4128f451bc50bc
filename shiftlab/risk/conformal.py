"""Split conformal prediction under covariate shift."""

import contextlib
from collections.abc import Callable
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from shiftlab import checks, draws, losses
from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.intake import take
from shiftlab.light import hosted
from shiftlab.models import classes as labels
from shiftlab.risk.estimates import weigh
from shiftlab.risk.intervals import confidence
from shiftlab.selection.observations import RowWeights, compute_unit_weights
from shiftlab.tracing import epsilon, frozen, is_traced, nan_unless
from shiftlab.weights import Fit
from shiftlab.weights.weighers import Weigher

Ratio = Fit | Callable[[Any], Any]


def conformal_quantile(
    scores: Any, weights: Any, new_weights: Any, *, level: ArrayLike = 0.9
) -> Float[Array, " m"]:
    """For each new row, the bound that its score stays within with probability `level`.

    It is that quantile of the held-out `scores` under `weights`, with the new row's own weight
    placed at +∞. Both sets of weights must come from one ratio. The bound is infinite where the
    new row outweighs the evidence.

    >>> conformal_quantile([1.0, 2.0, 3.0, 4.0], [1, 1, 1, 1], [1, 4, 6], level=0.5).tolist()
    [3.0, 4.0, inf]
    """
    array, new = checks.matrix(scores, "scores"), checks.matrix(new_weights, "new_weights")
    is_traced_call = is_traced(array, weights, new, level)
    dtype = checks.float_type(array) if is_traced_call else np.dtype(np.float64)
    weight_epsilon = _get_epsilon(
        dtype, checks.numeric(1 if weights is None else weights, "weights"), new
    )
    scores = checks.vector(array, "scores", len(array), dtype)
    weights = checks.row_weights(weights, "weights", len(array), dtype)
    new = checks.setting(
        checks.one_per_row(new, "new_weights", len(new)), "new_weights", dtype, least=0, ndim=1
    )
    level_epsilon = _get_epsilon(np.dtype(np.float64), checks.numeric(level, "level"))
    miscoverage = 1 - confidence(level, dtype if is_traced(level) else np.float64)
    # The tolerance covers the inputs' rounding errors, so that a tie is enough at any scale.
    miscoverage = miscoverage * (1 + 4 * weight_epsilon) + level_epsilon / 2
    return _find_bounds(scores, weights, new, miscoverage.astype(dtype))


def _get_epsilon(dtype: np.dtype, *arrays: Numbers) -> float:
    """The rounding unit of float32 if `dtype` or any array is that coarse; else that of float64."""
    dtypes = [dtype, *(array.dtype for array in arrays)]
    is_coarse = any(own.kind == "f" and own.itemsize < 8 for own in dtypes)
    return float(np.finfo(np.float32 if is_coarse else np.float64).eps)


@hosted
def _find_bounds(scores: Array, weights: Array, new_weights: Array, miscoverage: Array) -> Array:
    """The least score above which, with the new row, lies at most `miscoverage` of the weight."""
    xp = namespace(scores)
    order = xp.argsort(-scores)
    max_weight = weights.max()
    new_weights = new_weights / max_weight
    cumulative = _compute_exact_cumsum(frozen(weights / max_weight)[order])
    budget = miscoverage * (cumulative[-1] + new_weights) - new_weights
    index = xp.searchsorted(
        cumulative, xp.minimum(budget, xp.nextafter(cumulative[-1], 0)), "right"
    )
    bounds = xp.where(budget >= 0, scores[order[xp.minimum(index, len(scores) - 1)]], np.inf)
    is_valid = ~xp.isnan(cumulative[-1] + miscoverage) & ~xp.isnan(scores).any()
    return xp.where(is_valid & ~xp.isnan(new_weights), bounds, np.nan)


def _compute_exact_cumsum(values: Float[Array, " n"]) -> Float[Array, " n"]:
    """The cumulative sum of non-negative `values`, with a rounding error that does not grow with n.

    The leading parts are multiples of a power of 2 that is large enough for their sums to be exact.
    """
    xp = namespace(values)
    exponent = xp.frexp(values.sum())[1]
    quantum = xp.ldexp(xp.asarray(epsilon(values), values.dtype), exponent)
    leading = xp.round(values / quantum) * quantum
    return leading.cumsum() + (values - leading).cumsum()


class Conformal(eqx.Module):
    """A model, a ratio, and the scores and weights of held-out rows."""

    model: Any
    ratio: Ratio
    scores: Float[Array, " n"]
    weights: Float[Array, " n"]

    def _bounds(self, x: Any, level: ArrayLike) -> Numbers:
        return conformal_quantile(self.scores, self.weights, _at(self.ratio, x), level=level)


class ConformalRegression(Conformal):
    """Its score is the absolute residual."""

    def intervals(self, x: Any, *, level: ArrayLike = 0.9) -> tuple[Array, Array]:
        """The lower and upper ends for each row's target; ±∞ where too few rows are like it."""
        center = _predictions(self.model, x)
        reach = self._bounds(x, level)
        return center - reach, center + reach


class ConformalClassifier(Conformal):
    """Its score is 1 − p(label | x)."""

    classes: tuple[Any, ...] = eqx.field(static=True)

    def sets(self, x: Any, *, level: ArrayLike = 0.9) -> Bool[Array, "n classes"]:
        """Which of `classes` each row's label may be. The most probable one is always in."""
        scores = 1 - _probabilities(self.model, x)
        bounds = self._bounds(x, level)[:, None]
        # Under a trace, a NaN excludes no class.
        return ~((scores > bounds) & (scores > scores.min(axis=1, keepdims=True)))


def conformal(
    model: Any,
    x_train: Any,
    y_train: Any,
    x_test: Any = None,
    *,
    weigher: Weigher | None = None,
    ratio: Ratio | None = None,
    train_weights: Any = None,
    test_weights: Any = None,
    key: Array | None = None,
) -> ConformalRegression | ConformalClassifier:
    """Calibrate `model`, so that its intervals or label sets hold on the test distribution.

    Args:
        model: A fitted regression, or a classifier with probabilities, of shiftlab or scikit-learn.
        x_train, y_train: Rows of the training distribution that the model was not fitted to.
        x_test: Test rows, from which the ratio is estimated.
        weigher: The estimator or `Method` for that, by default `shiftlab.weights.estimate`.
        ratio: Instead of `x_test`, a `Fit`, or a function that gives the ratio at some rows.
        train_weights, test_weights: Counts, survey weights of any scale, or masks.
    """
    if (x_test is None) == (ratio is None):
        raise InputError("Give either x_test, to estimate the ratio from, or ratio=, but not both.")
    if weigher is not None and ratio is not None:
        raise InputError("ratio is given, so weigher would be ignored. Give one.")
    if ratio is None:
        own = {"train_weights": train_weights, "test_weights": test_weights}
        ratio = weigh(weigher, x_train, x_test, key=key, **own)
    weights = _at(ratio, x_train)
    rows, dtype = len(weights), checks.float_type(weights)
    mass = _scale_to_observations(train_weights, x_train, rows, dtype)
    weights = checks.row_weights(mass * weights, "The ratio at x_train", rows, dtype)
    given = getattr(model, "classes", getattr(model, "classes_", None))
    if given is None:
        y = checks.one_per_row(checks.numeric(y_train, "y_train"), "y_train", rows)
        scores = abs(losses.subtract(y, _predictions(model, x_train)))
        if is_traced(y):  # 0, or NaN where rounding has erased the variation of y
            scores += 0 * take({"y_train": y}, center=False, weights=weights)[0].high
        return ConformalRegression(model, ratio, scores, weights)
    classes, index, weights = labels.targets(y_train, given, weights)
    chosen = index[:, None] == np.arange(len(classes))[None]
    scores = 1 - (chosen * _probabilities(model, x_train)).sum(axis=1)
    return ConformalClassifier(model, ratio, scores, weights, classes)


def _scale_to_observations(
    train_weights: RowWeights, x_train: Any, row_count: int, dtype: np.dtype
) -> Numbers:
    """The row weights in units of one observation, which is what a new row weighs."""
    train_weights, weight_type = draws.unwrap_weights(train_weights)
    weights = checks.row_weights(train_weights, "train_weights", row_count, dtype)
    x = None
    if weight_type == "auto":
        with contextlib.suppress(InputError):  # a scikit-learn pipeline also takes text
            x = checks.matrix(x_train, "x_train") * 1.0
    unit_weights = compute_unit_weights(weights, weight_type, x)
    return weights / ((weights / weights.sum()) * unit_weights).sum()


def _at(ratio: Ratio, x: Any) -> Numbers:
    if not isinstance(ratio, Fit) and not callable(ratio):
        raise InputError(
            "ratio must be a Fit or a function of rows, since each new row needs its own weight. "
            "For arrays of weights, use conformal_quantile."
        )
    if not isinstance(ratio, Fit):
        return _column(ratio(x), "The ratio", x)
    values = ratio.ratio(x)
    if is_traced(ratio.converged) or not np.all(ratio.converged):
        values = nan_unless(ratio.converged, values)
    return _column(values, "The ratio", x)


def _predictions(model: Any, x: Any) -> Numbers:
    return _column(model.predict(x), "The prediction", x)


def _column(values: Any, name: str, x: Any) -> Numbers:
    return checks.one_per_row(checks.numeric(values, name), name, np.shape(x)[0])


def _probabilities(model: Any, x: Any) -> Numbers:
    method = getattr(model, "probabilities", None) or getattr(model, "predict_proba", None)
    if method is None:
        raise InputError(
            f"{type(model).__name__} gives no probabilities. Use a classifier that does, or pass "
            "scores of your own to conformal_quantile."
        )
    return checks.matrix(method(x), "The probabilities") * 1.0
