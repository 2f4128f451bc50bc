"""The weighted support vector machine (§8.2.2) and the relative one-class SVM (§8.5)."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks, operators, solvers
from shiftlab.features import Expansion, Features
from shiftlab.kernels import Gaussian, KernelLike, Linear, median_width
from shiftlab.models import classes as labels
from shiftlab.models.design import Design, design
from shiftlab.models.fitted import Classifier, Model, VotingClassifier
from shiftlab.solvers.constrained import check_max_steps
from shiftlab.solvers.zero_weights import make_nan_tangent
from shiftlab.tracing import compiled, frozen, require_converged

REMEDY = "Standardise the features, lower c, raise max_steps or use float64."


def svm(
    x: Any,
    y: Any,
    *,
    kernel: KernelLike | None = None,
    c: ArrayLike = 1.0,
    classes: Sequence[Any] | None = None,
    rank: int | None = None,
    tolerance: ArrayLike | None = None,
    max_steps: int = 2_000_000,
    weights: Any = None,
    key: Array | None = None,
) -> Classifier:
    """Minimise ½‖f‖² + c·Σ weight·max(0, 1 − y·f(x)) through its dual: (8.4) for two classes.

    With more classes, one machine for each pair votes. `structured_svm` solves for all at once.

    Args:
        classes: The labels, which must be listed where `y` is traced.
        tolerance: How far a margin may miss its optimality condition: by default 1e-3 in float32
            and 1e-12 in float64.
        max_steps: The most solver steps.

    The other arguments are those of `ridge`.
    """
    intake, rows = design(x, weights, kernel, rank, key)
    found, index, rows = rows.labelled(y, classes)
    c = checks.setting(c, "c", rows.x.dtype, above=0)
    function, converged = _classify(rows, index, c, len(found), _stop(rows, tolerance, max_steps))
    kind = Classifier if len(found) == 2 else VotingClassifier
    return require_converged(kind(function, intake, converged, found), "The SVM", REMEDY)


class OneClass(Model):
    """A model of where rows are typical."""

    def margin(self, x: Any, reference: Any = None) -> Float[Array, " n"]:
        """f(x) − reference, which is negative for novel rows, as in (8.26b)."""
        scores = self.decision(x)
        if reference is None:
            return scores
        return scores - checks.vector(reference, "reference", len(scores), scores.dtype)

    def predict(self, x: Any, reference: Any = None) -> Array:
        """+1 for typical rows and −1 for novel ones."""
        margins = self.margin(x, reference)
        return labels.decode((margins >= 0).astype(np.int32), (-1, 1), margins)


def one_class(
    x: Any,
    *,
    reference: Any = None,
    fraction: ArrayLike = 0.5,
    kernel: KernelLike | None = None,
    rank: int | None = None,
    tolerance: ArrayLike | None = None,
    max_steps: int = 2_000_000,
    weights: Any = None,
    key: Array | None = None,
) -> OneClass:
    """Minimise ½αᵀKα − reference·α with 0 ≤ α ≤ weights and Σα = fraction·Σ weights: (8.27).

    Args:
        reference: log p₀ at each row, to find what is novel relative to a density p₀. With none,
            this is the ordinary one-class SVM.
        fraction: ν, which bounds the share of novel training rows from above.
        kernel: By default a Gaussian of the median width, as a half-space describes no sample.

    The other arguments are those of `svm`.
    """
    if kernel is None:
        kernel = Gaussian(median_width(x, weights=weights, key=key))
    intake, rows = design(x, weights, kernel, rank, key, intercept=False)
    size, dtype = len(rows.x), rows.x.dtype
    reference = np.zeros(size) if reference is None else reference
    function, converged = _enclose(
        rows,
        checks.vector(reference, "reference", size, dtype),
        checks.setting(fraction, "fraction", dtype, above=0, most=1),
        _stop(rows, tolerance, max_steps),
    )
    return require_converged(OneClass(function, intake, converged), "The one-class SVM", REMEDY)


def _stop(rows: Design, tolerance: ArrayLike | None, max_steps: int) -> solvers.Stop:
    if tolerance is None:
        tolerance = 1e-3 if rows.x.dtype == np.float32 else 1e-12
    tolerance = checks.setting(tolerance, "tolerance", rows.x.dtype, above=0)
    return solvers.Stop(tolerance, check_max_steps(max_steps))


@compiled
def _classify(
    rows: Design, index: Array, c: Array, count: int, stop: solvers.Stop
) -> tuple[Expansion, Array]:
    dual = _Dual.of(rows)

    def machine(pair: Array) -> tuple[Array, Array, Array]:
        label = (index == pair[1]).astype(c.dtype) - (index == pair[0]).astype(c.dtype)
        limit = c * rows.weights * label  # the unknowns are label·α
        lower = jnp.where(label < 0, limit, 0)  # `minimum` would halve the derivative at 0
        upper = jnp.where(label > 0, limit, 0)
        allowed = solvers.box_sum(lower, upper, 0)
        return dual.solve(label, allowed, jnp.zeros_like(limit), stop)

    pairs = jnp.array(list(itertools.combinations(range(count), 2)))
    coef, intercept, converged = machine(pairs[0]) if count == 2 else jax.vmap(machine)(pairs)
    return dual.function(coef.T, intercept), jnp.all(converged)


@compiled
def _enclose(
    rows: Design, reference: Array, fraction: Array, stop: solvers.Stop
) -> tuple[Expansion, Array]:
    allowed = solvers.box_sum(0, rows.weights, fraction * jnp.sum(rows.weights))
    # f is proportional to the weights, so small ones need a smaller tolerance.
    mean_weight = frozen(jnp.sum(rows.weights) / jnp.count_nonzero(rows.weights))
    stop = stop._replace(tolerance=stop.tolerance * jnp.minimum(mean_weight, 1))
    dual = _Dual.of(rows)
    coef, intercept, converged = dual.solve(reference, allowed, fraction * rows.weights, stop)
    return dual.function(coef, intercept), converged


class _Dual(NamedTuple):
    """½αᵀKα − linear·α, with K in features where those are few, and else as a kernel matrix."""

    rows: Design
    gram: operators.Operator
    features: Features | None

    @staticmethod
    def of(rows: Design) -> "_Dual":
        size, columns = rows.x.shape
        few = columns <= max(128, size // 4) if rows.kernel is None else rows.rank is not None
        if not few:
            return _Dual(rows, operators.gram(rows.kernel or Linear(), rows.x), None)
        features, expanded = rows.expanded()
        return _Dual(rows, operators.LowRank(expanded), features)

    def solve(
        self, linear: Array, allowed: solvers.BoxSum, start: Array, stop: solvers.Stop
    ) -> tuple[Any, Any, Array]:
        """The coefficients, the intercept and whether the solve converged."""
        if self.features is None:
            found = solvers.pairwise(self.gram, linear, allowed, start, stop)
            return found.point, self._get_intercept(found, allowed), found.converged
        stop = stop._replace(max_steps=jnp.minimum(stop.max_steps, 5_000))  # these steps are long
        found = solvers.projected_gradient(
            solvers.Quadratic(self.gram, linear), allowed, start, stop
        )
        return found.image, self._get_intercept(found, allowed), found.converged

    def _get_intercept(self, solution: solvers.Solution, allowed: solvers.BoxSum) -> Array:
        """The sum's multiplier. With every α on a bound it is the midpoint of an interval.

        It then jumps with any change in the weights, so its derivative in them is NaN.
        """
        is_degenerate = ~frozen(allowed).find_free(frozen(solution.point)).any()
        return solution.multiplier + make_nan_tangent(self.rows.weights, is_degenerate).sum()

    def function(self, coef: Array, intercept: Array) -> Expansion:
        if self.features is not None:
            return self.features.combine(coef, intercept)
        if self.rows.kernel is None:
            return Expansion(self.rows.x.T @ coef, intercept)
        return Expansion(coef, intercept, self.rows.kernel, self.rows.x)
