"""The graph classifier of §3.6, which spreads labels along the clusters of the test rows."""

from collections.abc import Sequence
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from shiftlab import checks, draws, weights
from shiftlab.backend import by_group, namespace
from shiftlab.bias import trust
from shiftlab.bias.graph import gaussian_weights
from shiftlab.bias.neighbors import nearest, on_host
from shiftlab.bias.propagation import Problem, propagate
from shiftlab.checks import Numbers
from shiftlab.errors import InputError, suggestion
from shiftlab.features import Expansion
from shiftlab.intake import take
from shiftlab.kernels import Gaussian
from shiftlab.models import Classifier
from shiftlab.models import classes as labels
from shiftlab.models.outputs import require_no_nan
from shiftlab.moments import spread
from shiftlab.solvers.constrained import check_max_steps
from shiftlab.tracing import compiled, frozen, require_converged

MOST_ROWS = 100_000
IMPORTANCE_RANGE = (0.1, 10.0)
LEAST_ROWS_FOR_IMPORTANCE = 10


class GraphClassifier(Classifier):
    """A score F at each training and test row. F > 0 means the second of `classes`.

    Attributes:
        neighbors, smoothness: The chosen k and μ.
        label_weights: γ, for each training row. RL2 gives 0 to the labels that it drops.
        validation: Each candidate's held-out loss, by k and then by μ; None if there is only one.
        candidates: Each candidate's scores at the test rows.
    """

    scale: Float[Array, " d"]
    neighbors: Int[Array, ""]
    smoothness: Float[Array, ""]
    label_weights: Float[Array, " n"]
    validation: Float[Array, "ks mus"] | None
    candidates: Float[Array, "ks mus m"]
    most: int = eqx.field(static=True)

    @property
    def test_scores(self) -> Float[Array, " m"]:
        """F at the test rows."""
        return self.coef[len(self.label_weights) :]

    @property
    def test_labels(self) -> Any:
        """The label of each test row."""
        scores = require_no_nan(self.test_scores, self.converged, "x_test")
        return labels.decode((scores > 0).astype(np.int32), self.classes, scores)

    def decision(self, x: Any) -> Array:
        """F at a row of the graph. Any other row gets the weighted mean over its k neighbours."""
        x = self.intake(x) / self.scale[None]
        index = nearest(x, self.function.centers, self.most)
        return require_no_nan(_interpolate(self.function, x, index, self.neighbors), self.converged)


@compiled
def _interpolate(function: Any, x: Array, index: Array, k: Array) -> Array:
    squares = jax.lax.map(lambda end: jnp.sum((x - function.centers[end]) ** 2, axis=1), index.T)
    width = function.kernel.width.astype(x.dtype)
    same = squares <= (1e-4 * width) ** 2
    share = jnp.where(same[:1], same, gaussian_weights(squares, width))
    share = jnp.where(jnp.arange(len(share))[:, None] < k, share, 0)
    return jnp.einsum("kn,kn->n", share, function.coef[index.T]) / jnp.sum(share, axis=0)


def graph_classifier(
    x_train: Any,
    y_train: Any,
    x_test: Any,
    *,
    loss: Literal["SL", "RL1", "RL2"] = "SL",
    regularizer: Literal["SR", "AR"] = "AR",
    neighbors: int | Sequence[int] = (5, 10, 20, 40),
    smoothness: ArrayLike | Sequence[float] = (1e-4, 1e-2, 1.0, 1e2, 1e4),
    folds: int = 5,
    importance: Any = None,
    rejected: bool = False,
    selection_rate: ArrayLike | None = None,
    pilot: Any = None,
    standardize: bool = True,
    classes: Sequence[Any] | None = None,
    tolerance: ArrayLike | None = None,
    max_steps: int = 5000,
    key: Array | None = None,
) -> GraphClassifier:
    """Minimise Σ γᵢ(Fᵢ − Yᵢ)² + ½·smoothness·Σ wᵢⱼ(Fᵢ − Fⱼ)² over all rows, which is (3.4).

    Two rows share an edge if either is among the other's `neighbors` nearest. Its weight w is a
    Gaussian, as wide as the mean distance to the last of those neighbours.

    Args:
        y_train: Labels of two classes. Where they are traced, list the `classes`.
        loss: "SL" has γ = 1 and "RL1" has γ = importance. "RL2" also drops up to half of each
            class's labels: those furthest outside the safe region of Lemma 3.6.
        regularizer: "SR" takes w as it is. "AR" cuts the edges between training rows, and
            multiplies their others by `importance`, so that labels follow the test clusters.
        neighbors, smoothness: k and μ. Lists are cross-validated, by the loss above.
        importance: p_test(x) / p_train(x) at the training rows, by default from
            `weights.estimate`. It is clipped to [0.1, 10].
        rejected: Whether `x_test` holds the rows that selection left out, rather than a sample of
            the whole population. It matters to the default `importance` alone.
        selection_rate: p(s = 1), for RL2; by default the training rows' share of all rows.
        pilot: Estimates of 2·p(second class | x) − 1 at the training rows, for RL2; by default
            from an SVM with the squared hinge loss.
        standardize: Whether distances measure each feature in its standard deviations.
        tolerance: The solver's, relative to the largest score: by default 1e-5 in float32 and
            1e-10 in float64.
    """
    _require_choice(loss, "loss", ("SL", "RL1", "RL2"))
    _require_choice(regularizer, "regularizer", ("SR", "AR"))
    intake, (train, test), ones = take({"x_train": x_train, "x_test": x_test}, center=True)
    rows, size, dtype = len(train), len(train) + len(test), train.dtype
    if size > MOST_ROWS:
        raise InputError(
            f"The graph takes at most {MOST_ROWS:,} rows in all, not {size:,}. Fit it to a sample, "
            "and label the other rows with .predict(x)."
        )
    found, index, ones = labels.targets(y_train, classes, ones)
    if len(found) != 2:
        raise InputError(f"The graph classifier takes two classes, but y_train has {len(found)}.")
    ks = np.minimum([checks.count(k, "neighbors") for k in _listed(neighbors)], size - 1)
    smoothness = checks.setting(smoothness, "smoothness", dtype, above=0, ndim=1).reshape(-1)
    folds = checks.count(folds, "folds", 2) if ks.size * smoothness.size > 1 else 0
    rate = rows / size if selection_rate is None else selection_rate
    rate, seed = checks.setting(rate, "selection_rate", dtype, above=0, most=1), checks.seed(key)
    if tolerance is None:
        tolerance = 1e-5 if dtype == np.float32 else 1e-10
    tolerance = checks.setting(tolerance, "tolerance", dtype, above=0)
    step_limit = check_max_steps(max_steps)

    def padded(values: Numbers, fill: int) -> Numbers:
        return namespace(values).pad(values.astype(dtype), (0, size - rows), constant_values=fill)

    converged: Any = np.True_
    if importance is not None:
        importance = checks.row_weights(importance, "importance", rows, dtype)
    elif (loss, regularizer) == ("SL", "SR") or min(rows, len(test)) < LEAST_ROWS_FOR_IMPORTANCE:
        importance = ones
    else:
        fit = weights.estimate(train, test, check_overlap=False, key=key)
        importance, converged = on_host((fit.weights, fit.converged))
        importance = rate + (1 - rate) * importance if rejected else importance
    importance = padded(importance.clip(*IMPORTANCE_RANGE), 1)

    x, y = namespace(train, test).concatenate([train, test]), padded(2 * index - 1, 0)
    scale: Numbers = np.ones(x.shape[1], dtype)
    if standardize:
        scale = spread(x, namespace(x).ones(len(x), x.dtype))[1]
    x, labelled = x / scale[None], np.arange(size) < rows
    label_weights = padded(ones, 0) * (1 if loss == "SL" else importance)
    if loss == "RL2":
        if pilot is None:
            pilot, fitted = on_host(trust.pilot_scores(frozen(x), y, seed))
            converged = converged & fitted
        else:
            pilot = padded(checks.vector(pilot, "pilot", rows, dtype), 0)
        label_weights = label_weights * on_host(
            trust.trusted(*frozen((pilot, y, importance, rate)))
        )

    adaptive = regularizer == "AR"
    result = propagate(
        Problem(
            x=x,
            y=y,
            label_weights=label_weights,
            density=importance if adaptive else np.ones(size, dtype),
            apart=labelled & adaptive,
            folds=_folds(seed, x, labelled, folds),
            neighbors=ks.astype(np.int32),
            smoothness=smoothness,
            tolerance=tolerance,
            max_steps=step_limit,
        )
    )
    model = GraphClassifier(
        function=Expansion(result.scores, 0 * result.width, Gaussian(result.width), x),
        intake=intake,
        converged=result.converged & converged,
        classes=found,
        scale=scale,
        neighbors=result.neighbors,
        smoothness=result.smoothness,
        label_weights=label_weights[:rows],
        validation=result.validation if folds else None,
        candidates=result.candidates[..., rows:],
        most=int(ks.max()),
    )
    remedy = "Raise tolerance or max_steps, or use float64."
    return require_converged(model, "The graph classifier", remedy)


def _require_choice(value: Any, name: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {suggestion(value, choices)}")


def _listed(value: Any) -> list:
    """The entries of a list. Anything else, an empty list too, is its own only entry."""
    return (list(value) if np.iterable(value) else []) or [value]


def _folds(seed: Array, x: Numbers, labelled: Numbers, count: int) -> Numbers:
    """Which fold holds out each label.

    A held-out row should be as new as a test row. So equal training rows share a fold, unless a
    test row equals them too, as with a few discrete features.
    """
    if count == 0:
        return np.zeros((len(x), 0), bool)
    own, first = np.arange(len(x)), draws.first_equal(x, labelled | True)
    tested = by_group("add", namespace(x).asarray(~labelled, np.int32), first, len(x), 0) > 0
    first = namespace(x).where(tested[first], own, first)
    return draws.folds(seed, draws.positions(first == own)[first], count).T & labelled[:, None]
