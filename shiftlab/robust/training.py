"""FDROP: the linear classifier with the lowest worst-case hinge loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from shiftlab import checks, sparse
from shiftlab.checks import Numbers
from shiftlab.features import Expansion
from shiftlab.intake import Intake
from shiftlab.losses import hinge
from shiftlab.models import classes as labels
from shiftlab.models.fitted import Classifier
from shiftlab.robust.adversaries import Adversary, Deletion, Family
from shiftlab.robust.examples import Examples, Linear, Outcome, adversary_for
from shiftlab.solvers.bundle import REMEDY, BundleOptions, Certified, minimize, not_differentiable
from shiftlab.tracing import compiled, frozen, in_groups, require_converged


class RobustClassifier(Classifier):
    """A linear classifier from `fdrop`.

    Attributes:
        objective: (10.3) at `coef` and `intercept`.
        gap: The objective is certain to be within this share of its minimum.
        steps: The bundle method's evaluations of the risk.
    """

    objective: Float[Array, ""]
    gap: Float[Array, ""]
    steps: Int[Array, ""]


class Risk(eqx.Module):
    """Σ weight·(worst-case hinge), of coefficients whose last column is the constant feature's."""

    examples: Examples
    adversary: Adversary
    constant: Numbers

    def function(self, w: Array) -> Linear:
        return Linear(w[:, :-1], self.constant * w[:, -1])

    def __call__(self, w: Array) -> Array:
        return self.total(self.examples.attack(self.function(w), self.adversary))

    def total(self, outcomes: list[Outcome]) -> Array:
        pairs = zip(self.examples.blocks, outcomes, strict=True)
        return jnp.sum(jnp.stack([block.weights @ hinge(own.margins) for block, own in pairs]))


class Problem(NamedTuple):
    """Checked training data: what all fits along a path share."""

    x: Any
    intake: Intake
    classes: tuple[Any, ...]
    label: Numbers
    weights: Numbers
    constant: Numbers
    options: BundleOptions

    @staticmethod
    def of(
        x: Any,
        y: Any,
        weights: Any = None,
        intercept: bool = True,
        classes: Sequence[Any] | None = None,
        options: BundleOptions | None = None,
    ) -> "Problem":
        intake, (x,), weights = sparse.take({"x": x}, weights=weights)
        found, label, weights = labels.targets(y, classes, weights)
        if options is None:  # small problems go on towards rounding, for some milliseconds
            options = BundleOptions(min_steps=min(2_000_000 // max(x.size, 1), 500))
        constant = np.asarray(bool(intercept), weights.dtype)
        return Problem(x, intake, found, label, weights, constant, options.checked())

    def origin(self, examples: Examples) -> Numbers:
        scores = 1 if len(self.classes) == 2 else len(self.classes)
        return np.zeros((scores, len(examples.used) + 1), self.weights.dtype)

    def path(self, family: Family, k: Sequence[Any], c: Sequence[Any]) -> list[RobustClassifier]:
        """A model for each k and c, with c varying fastest. Each fit starts from a neighbour's."""
        adversaries = [adversary_for(family, own, self.x) for own in k]
        penalties = [checks.setting(own, "c", self.weights.dtype, above=0) for own in c]
        examples = Examples.of(self.x, self.label, self.weights, adversaries[0].keeps_zeros)
        points, models = [self.origin(examples)], []
        for adversary in adversaries:
            start = points[max(len(points) - len(c), 0)]
            for penalty in penalties:
                risk = Risk(examples, adversary, self.constant)
                found, function = _fit(risk, start, penalty, self.options)
                require_converged(found, "fdrop", REMEDY)
                points.append(start := found.point)
                fields = found.converged, self.classes, found.objective, found.error, found.steps
                models.append(RobustClassifier(function, self.intake, *fields))
        return models


def fdrop(
    x: Any,
    y: Any,
    *,
    k: Any = 1,
    c: Any = 1.0,
    intercept: bool = True,
    adversary: Family = Deletion,
    classes: Sequence[Any] | None = None,
    options: BundleOptions | None = None,
    weights: Any = None,
) -> RobustClassifier:
    """Minimise ½‖w‖² + c Σ weight·[1 − margin after the worst k deletions]₊, which is (10.3).

    With `k=0` this is the linear SVM. With more than two classes, each has coefficients, and the
    margin is the true class's score less its closest rival's (Crammer and Singer's form).

    Args:
        x: Dense rows, or a SciPy sparse matrix.
        intercept: Adds a constant feature of 1, which is penalised and cannot be deleted.
        adversary: Makes the adversary from k. See `Scaling`, `UniformDeletion` and `Adversary`.
        classes: Needed where `y` is traced.
        options: For the solver. By default the objective ends within 0.1% of its minimum.
    """
    return Problem.of(x, y, weights, intercept, classes, options).path(adversary, [k], [c])[0]


def _solve(risk: Risk, start: Array, c: Array, options: BundleOptions) -> Certified:
    return minimize(risk, start, c, options, nonnegative=True)


@compiled
def _fit(risk: Risk, start: Array, c: Array, options: BundleOptions) -> tuple[Certified, Expansion]:
    found = not_differentiable(in_groups(_solve, 1)(*frozen((risk, start, c, options))), risk, c)
    coef, intercept = risk.examples.widen(risk.function(found.point))
    if len(coef) == 1:
        return found, Expansion(coef[0], intercept[0])
    return found, Expansion(coef.T, intercept)
