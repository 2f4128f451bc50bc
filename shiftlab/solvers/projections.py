"""The constraint set of KMM, KLIEP and the SVM duals, and the exact projection onto it."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from shiftlab.tracing import divide, epsilon, frozen, with_derivative_of

Vector = Float[Array, " n"]
Scalar = Float[Array, ""]


class Face(NamedTuple):
    """Which constraints bind at a point."""

    free: Bool[Array, " n"]
    at_upper: Bool[Array, " n"]
    sum_binds: Bool[Array, ""]
    sum_at_most: Bool[Array, ""]


class BoxSum(eqx.Module):
    """The set lower ≤ x ≤ upper, least ≤ normal·x ≤ most, with finite bounds and normal ≥ 0.

    Build one with `box_sum` or `simplex`.
    """

    lower: Vector
    upper: Vector
    normal: Vector
    least: Scalar
    most: Scalar

    def project(self, point: Vector) -> Vector:
        """The nearest member of the set: clip(point − ν·normal, lower, upper) for one number ν.

        The search for ν is not differentiated. Projecting once more onto the face that it found
        is the Newton correction that makes the derivative exact.
        """
        return self.nearest(point)[0]

    def nearest(self, point: Vector, near: Vector | None = None) -> tuple[Vector, Face]:
        """The projection and its face. A member `near` to it shortens the search."""
        found, face = frozen(self)._search(*frozen((point, point if near is None else near)))
        return with_derivative_of(found, self.onto(face, point)), face

    def _search(self, point: Vector, near: Vector) -> tuple[Vector, Face]:
        """Find ν by Newton steps, bisecting where they leave the bracket."""
        normal, rounding = self.normal, 2 * epsilon(point)
        inside = jnp.where((near > self.lower) & (near < self.upper), normal, 0)
        guess = divide(jnp.sum(inside * (point - near)), jnp.sum(inside**2))
        unshifted = jnp.sum(normal * jnp.clip(point, self.lower, self.upper))
        target = jnp.clip(unshifted, self.least, self.most)
        binds = (target != unshifted) | (self.least == self.most)
        point = point - jnp.where(binds, guess, 0) * normal

        def refine(state: tuple) -> tuple:
            shift, low, high, count, _ = state
            x = jnp.clip(point - shift * normal, self.lower, self.upper)
            excess, size = jnp.sum(normal * x) - target, jnp.sum(jnp.abs(normal * x))
            slope = jnp.sum(jnp.where((x > self.lower) & (x < self.upper), normal**2, 0))
            low, high = jnp.where(excess > 0, shift, low), jnp.where(excess > 0, high, shift)
            newton = shift + excess / slope
            trial = jnp.where((newton > low) & (newton < high), newton, (low + high) / 2)
            going = binds & (jnp.abs(excess) > rounding * size)
            going &= (newton != shift) & (trial != shift) & (count < 200)
            return jnp.where(going, trial, shift), low, high, count + 1, going

        reach = jnp.maximum(jnp.abs(point - self.lower), jnp.abs(point - self.upper))
        reach = 2 * jnp.max(divide(reach, normal))
        start = (jnp.zeros_like(reach), -reach, reach, jnp.int32(0), binds)
        point -= jax.lax.while_loop(lambda state: state[-1], refine, start)[0] * normal
        free = (point > self.lower) & (point < self.upper)
        face = Face(free, point >= self.upper, binds, unshifted > self.most)
        return jnp.clip(point, self.lower, self.upper), face

    def onto(self, face: Face, point: Vector) -> Vector:
        """Project onto the affine hull of `face`."""
        point = jnp.where(face.free, point, jnp.where(face.at_upper, self.upper, self.lower))
        excess = jnp.sum(self.normal * point) - jnp.where(face.sum_at_most, self.most, self.least)
        normal = self.normal_within(face)
        return point - normal * divide(excess, jnp.sum(normal**2))

    def along(self, face: Face, direction: Vector) -> Vector:
        """The part of `direction` that stays within `face`."""
        normal = self.normal_within(face)
        across = divide(jnp.sum(normal * direction), jnp.sum(normal**2))
        return jnp.where(face.free, direction, 0) - across * normal

    def normal_within(self, face: Face) -> Vector:
        """The sum constraint's normal over the free coordinates; zero if it does not bind."""
        return jnp.where(face.free & face.sum_binds, self.normal, 0)

    def optimality(self, x: Vector, gradient: Vector) -> tuple[Scalar, Scalar]:
        """The sum's multiplier ν at `x`, and the largest violation of the KKT conditions.

        At an optimum, gradient / normal + ν is ≥ 0 wherever x can rise and ≤ 0 wherever it can
        fall. Where that leaves a range for ν, this takes the middle.
        """
        rising, falling, sum_can_rise, sum_can_fall = self._room(x)
        pull = -divide(gradient, self.normal)
        low = jnp.max(jnp.where(rising, pull, -jnp.inf))
        high = jnp.min(jnp.where(falling, pull, jnp.inf))
        low = jnp.where(sum_can_fall, jnp.maximum(low, 0), low)
        high = jnp.where(sum_can_rise, jnp.minimum(high, 0), high)
        low, high = jnp.where(jnp.isinf(low), high, low), jnp.where(jnp.isinf(high), low, high)
        low, high = jnp.where(jnp.isinf(low), 0, low), jnp.where(jnp.isinf(high), 0, high)
        multiplier = jnp.where(sum_can_rise & sum_can_fall, 0, (low + high) / 2)
        return multiplier, jnp.maximum(low - high, 0)

    def face(self, x: Vector, gradient: Vector) -> Face:
        """The face on which an optimum `x` lies."""
        rising, falling, sum_can_rise, sum_can_fall = self._room(x)
        pushed_up = gradient + self.optimality(x, gradient)[0] * self.normal < 0
        at_upper = ~rising & (falling | pushed_up)
        return Face(rising & falling, at_upper, ~(sum_can_rise & sum_can_fall), ~sum_can_rise)

    def find_free(self, x: Vector) -> Bool[Array, " n"]:
        """Which coordinates of `x` lie between their bounds, by more than rounding."""
        rising, falling, _, _ = self._room(x)
        return rising & falling

    def is_feasible(self, x: Vector) -> Bool[Array, ""]:
        """Whether `x` is in the set, to within the drift of a long solve."""
        extent = jnp.maximum(jnp.abs(self.lower), jnp.abs(self.upper))
        tolerance = epsilon(x) ** 0.25 * jnp.abs(x) + 8 * epsilon(x) * extent
        total = jnp.sum(self.normal * x)
        excess = jnp.maximum(self.least - total, total - self.most)
        is_in_box = jnp.maximum(self.lower - x, x - self.upper) <= tolerance
        return is_in_box.all() & (excess <= jnp.sum(self.normal * tolerance))

    def _room(self, x: Vector) -> tuple[Array, Array, Array, Array]:
        """Whether each coordinate, and then the sum, can rise and fall by more than rounding."""
        rounding = 8 * epsilon(x)
        total, size = jnp.sum(self.normal * x), jnp.sum(jnp.abs(self.normal * x))
        near, ranged = rounding * jnp.max(jnp.abs(x)), self.least < self.most
        return (
            x < self.upper - near,
            x > self.lower + near,
            ranged & (total < self.most - rounding * size),
            ranged & (total > self.least + rounding * size),
        )


def box_sum(
    lower: ArrayLike,
    upper: ArrayLike,
    total: ArrayLike,
    slack: ArrayLike = 0,
    normal: ArrayLike = 1,
) -> BoxSum:
    """The set lower ≤ x ≤ upper with |normal·x − total| ≤ slack. One argument must be a vector."""
    dtype = jnp.result_type(lower, upper, total, slack, normal, float)
    vectors = jnp.broadcast_arrays(*(jnp.asarray(a, dtype) for a in (lower, upper, normal)))
    middle = jnp.asarray(total, dtype)
    return BoxSum(vectors[0], vectors[1], vectors[2], middle - slack, middle + slack)


def simplex(normal: ArrayLike, total: ArrayLike = 1) -> BoxSum:
    """The weighted simplex x ≥ 0, normal·x = total. Where `normal` is 0, x is held at 0."""
    return box_sum(0, divide(2.0 * total, normal), total, normal=normal)
