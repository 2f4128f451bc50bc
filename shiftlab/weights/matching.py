"""Low-rank KMM from sums over the rows, for samples whose features are never held."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab import factorize
from shiftlab.features import Features
from shiftlab.solvers.implicit import implicit
from shiftlab.solvers.newton import Smooth, descend
from shiftlab.tracing import divide, frozen
from shiftlab.weights.parts import summed
from shiftlab.weights.samples import Sample, Samples


class Matching(Smooth):
    """The dual of KMM per unit of mass, in which β = clip(1 + u·φ + u₀, 0, bound).

    It minimises mean ψ(u·φ + u₀) − u·gap − u₀·excess + ½·ridge·‖u‖², where ψ′ = β − 1. At the
    optimum, mean(β) − 1 = excess. The unknowns are u and the value of u·φ + u₀ at the mean of φ.

    Attributes:
        mean: The training mean of φ.
        gap: The test mean of φ, less `mean`.
        loose: Whether mean(β) is free, in which case u₀ is 0.
    """

    features: Features
    train: Sample
    mean: Float[Array, " rank"]
    gap: Float[Array, " rank"]
    ridge: Array
    bound: Array
    excess: Array
    loose: Bool[Array, ""]

    def __call__(self, x: Array) -> Array:
        return self.evaluate(x)[0]

    def evaluate(self, x: Array) -> tuple[Array, Array, tuple[Array, Array]]:
        """The value, the gradient, and then the Hessian and mean(β) − 1."""
        origin, last = self._origin, jnp.where(self.loose, 0, jnp.ones_like(x[-1]))

        def sums(rows: Array, share: Array) -> tuple[Array, ...]:
            on = self.features(rows) - origin[:, None]
            on = jnp.concatenate([on, jnp.full_like(on[:1], last)])
            score = x @ on
            free = (score > -1) & (score < self.bound - 1)
            change = jnp.where(free, score, jnp.where(score < 0, -1, self.bound - 1))
            bend = (on * jnp.where(free, share, 0)[None]) @ on.T
            pull = share * change
            return pull @ (score - change / 2), on @ pull, bend, jnp.sum(pull)

        value, slope, bend, excess = summed(sums, self.train, len(x))
        target = jnp.append(self.gap - self.excess * origin, self.excess)
        penalties = jnp.append(jnp.full_like(origin, self.ridge), 1 - last)
        value += x @ (penalties * x / 2 - target)
        return value, slope + penalties * x - target, (bend + jnp.diag(penalties), excess)

    def hessian(self, at: tuple[Array, Array]) -> Array:
        return at[0]

    def magnitude(self, value: Array) -> Array:
        return jnp.abs(value) + 1e-3  # β is rounded near 1, however small β − 1 is

    @property
    def _origin(self) -> Array:
        return jnp.where(self.loose, 0, self.mean)

    def solve(self, slack: Array, max_steps: int) -> tuple[Array, Array, Bool[Array, ""], Array]:
        """u, u₀, success and the Hessian, with |mean(β) − 1| ≤ slack.

        With any slack, the mean is first left free. If it then passes a limit, it is held there.
        """

        def attempt(state: tuple) -> tuple:
            problem = frozen(self)._hold_mean(state[0], frozen(slack))
            found, (hessian, excess) = descend(problem, zeros, max_steps)
            again = problem.loose & (jnp.abs(excess) > frozen(slack))
            side = jnp.where(again, jnp.sign(excess), state[0])
            return side, found.point, found.converged, hessian, again

        zeros = jnp.zeros(len(self.gap) + 1, self.gap.dtype)
        start = (zeros[0], zeros, jnp.bool_(False), jnp.diag(zeros), jnp.bool_(True))
        side, point, converged, hessian, _ = jax.lax.while_loop(lambda s: s[-1], attempt, start)
        problem = self._hold_mean(side, slack)
        return *problem._differentiate(point, converged, lambda: hessian), converged, hessian

    def differentiate(
        self, coef: Array, constant: Array, slack: Array, converged: Bool[Array, ""]
    ) -> tuple[Array, Array]:
        """An optimal u and u₀ from another solver, with derivatives."""
        problem = self._hold_mean(-jnp.sign(frozen(constant)), slack)
        point = frozen(jnp.append(coef, constant + coef @ problem._origin))
        hessian = problem.hessian(problem.evaluate(point)[2])
        return problem._differentiate(point, converged, lambda: frozen(hessian))

    def _hold_mean(self, side: Array, slack: Array) -> "Matching":
        """The problem with mean(β) = 1 + side·slack, or with a free mean if `side` is 0."""
        return dataclasses.replace(self, excess=side * slack, loose=(side == 0) & (slack > 0))

    def _differentiate(
        self, point: Array, converged: Array, hessian: Callable[[], Array]
    ) -> tuple[Array, Array]:
        x = implicit(self.gradient, point, converged, hessian)
        return x[:-1], x[-1] - x[:-1] @ self._origin


def last_gain(coef: Array, hessian: Array, samples: Samples) -> Array:
    """The share of the weights' variance that the second half of the features adds, beyond chance.

    The first half are the features of a fit of half the rank. So this is what doubling that rank
    gained, which estimates what is still missing.
    """
    coef, hessian, half = *frozen((coef, hessian)), len(coef) // 2
    bend = (
        hessian[:-1, :-1] - divide(jnp.outer(hessian[-1], hessian[-1]), hessian[-1, -1])[:-1, :-1]
    )
    pull = bend @ coef
    variance = coef @ pull
    first = pull[:half] @ factorize.solve(bend[:half, :half], pull[:half])
    chance = half * ((1 + variance) / samples.train.size + 1 / samples.test.size)
    return frozen(jnp.fmax((variance - first - chance) / (variance + 0.01), 0))
