"""Any parametric map between measurements, fitted by minimising the maximum mean discrepancy."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

from shiftlab import checks, draws, solvers
from shiftlab.align.samples import Sample, take_apart
from shiftlab.definiteness import require_positive_semidefinite
from shiftlab.distances import median_distance, squared_distances
from shiftlab.errors import InputError
from shiftlab.features import Features
from shiftlab.intake import Intake
from shiftlab.kernels import Kernel, KernelLike, as_kernel
from shiftlab.models.outputs import require_no_nan
from shiftlab.moments import spread
from shiftlab.operators import kernel_sum
from shiftlab.solvers import linear
from shiftlab.solvers.constrained import check_max_steps
from shiftlab.solvers.newton import descend
from shiftlab.solvers.zero_weights import make_nan_tangent
from shiftlab.tracing import compiled, epsilon, frozen, require_converged

Transform = Callable[[Any, Array], Array]

FIRST_ROWS = 256
"""The rows of each sample on which the search starts."""

EXACT_ROWS = 20_000
"""The most rows of both samples together whose MMD is minimised without a `rank`."""

MAX_MASKED_SCORE = 100.0
"""A row of weight 0 that lies more standard deviations than this from the mean is padding."""


class Parametric(eqx.Module):
    """A fitted map.

    Attributes:
        parameters: In the structure of the starting ones.
        discrepancy: The squared MMD that remains.
    """

    parameters: Any
    discrepancy: Float[Array, ""]
    converged: Bool[Array, ""]
    transform: Transform = eqx.field(static=True)
    intake: Intake

    def to_train(self, x: Any) -> Float[Array, "n d"]:
        """Test rows in the training measurement."""
        mapped_rows = _apply(self.transform, self.parameters, self.intake(x))
        return require_no_nan(mapped_rows, self.converged)


@compiled
def _apply(transform: Transform, parameters: Any, x: Array) -> Array:
    return transform(parameters, x).reshape(len(x), -1).astype(x.dtype)


def mmd(
    x_train: Any,
    x_test: Any,
    transform: Transform,
    start: Any,
    *,
    kernel: KernelLike | None = None,
    rank: int | None = 128,
    max_steps: int = 200,
    train_weights: Any = None,
    test_weights: Any = None,
    key: Array | None = None,
) -> Parametric:
    """The parameters under which `transform(parameters, x_test)` is distributed most like x_train.

    Args:
        transform: A JAX function of the parameters and a (rows, columns) matrix, which maps each
            row by itself. The two samples may have different columns.
        start: The parameters to start from: a number, an array or any pytree of them.
        kernel: The default gives a smooth energy distance between standardised rows.
        rank: Compare the kernel's means at this many training rows, drawn by `key`, in time linear
            in the rows. None compares them exactly, in quadratic time.
        max_steps: The most Newton steps.
        train_weights, test_weights: One for each row. A weight of 0 masks it.
    """
    train, test = take_apart(x_train, x_test, train_weights, test_weights, center=False)
    if rank is None and (rows := len(train.x) + len(test.x)) > EXACT_ROWS:
        raise InputError(
            f"rank=None takes at most {EXACT_ROWS:,} rows in all, not {rows:,}. Pass rank=500, say."
        )
    if not callable(transform):
        raise InputError(f"transform must be a function of (parameters, x), not {transform!r}.")
    start = jax.tree.map(lambda leaf: _parameter(leaf, train.x.dtype), start)
    if not any(map(eqx.is_array, jax.tree.leaves(start))):
        raise InputError(f"start must hold at least one number to fit, not be {start!r}.")
    image = eqx.filter_eval_shape(transform, start, test.x).shape
    wanted = len(test.x), train.x.shape[1]
    if image != wanted and (*image, 1) != wanted:
        raise InputError(
            f"transform must give each test row the training columns, in the shape {wanted}, but "
            f"it returned {image}."
        )
    if kernel is not None:
        kernel = as_kernel(kernel)
        train = train._replace(x=require_positive_semidefinite(kernel, train.x))
    fit = _fit(
        train,
        test,
        transform,
        start,
        kernel,
        None if rank is None else checks.count(rank, "rank"),
        check_max_steps(max_steps),
        checks.seed(key),
    )
    remedy = "Check that transform is finite at start and smooth, start closer, or raise max_steps."
    return require_converged(fit, "The alignment", remedy)


def _parameter(leaf: Any, dtype: np.dtype) -> Any:
    """A leaf of `start` as floats, unless it is something like a module's activation function."""
    return leaf if callable(leaf) else checks.cast(checks.numeric(leaf, "start"), dtype, "start")


class _Energy(Kernel):
    """The kernel whose MMD is the energy distance under √(softness² + |x − y|²).

    Unlike a Gaussian's, its pull does not fade with distance.
    """

    softness: Array

    def gram(self, x: Array, y: Array) -> Array:
        across, down = (self.distance(jnp.sum(rows**2, axis=1)) for rows in (x, y))
        return across[:, None] + down[None] - self.distance(squared_distances(x, y))

    def distance(self, squared: Array) -> Array:
        return jnp.sqrt(self.softness**2 + squared)


class _Approach(solvers.Smooth):
    """The energy distance from `image(point)` to `x`, for a start that may be far off.

    There, Newton's own steps are huge, and can land on a mirror image of the right map. So this
    Hessian is that of a parabola above each distance, whose steps never overshoot.
    """

    image: Callable[[Array], Array]
    image_shares: Array
    x: Array
    shares: Array
    energy: _Energy

    def __call__(self, x: Array) -> Array:
        y, q = self.image(x), self.image_shares
        across, within = (self.energy.distance(squared_distances(y, own)) for own in (self.x, y))
        offset = 1e-5 / epsilon(x)  # Newton's method stops at its value's rounding
        return offset + q @ (2 * across @ self.shares - within @ q)

    def hessian(self, at: Array) -> linear.Symmetric:
        y, push = jax.linearize(self.image, at)
        nearness = 1 / self.energy.distance(squared_distances(y, self.x)) @ self.shares
        stiffness, pull = 2 * self.image_shares * nearness, jax.linear_transpose(push, at)

        def product(move: Array) -> Array:
            return pull(stiffness[:, None] * push(move))[0]

        return product if len(at) > 256 else jax.vmap(product)(jnp.eye(len(at), dtype=at.dtype))


class _Discrepancy(solvers.Smooth):
    """The squared MMD at a point, plus the kernel's `height`.

    Newton's method stops at its value's rounding, and the MMD's is that of the kernel.
    """

    compute_distance: Callable[[Array, Array, Array], Array]
    rows: Array
    shares: Array
    height: Array

    def __call__(self, x: Array) -> Array:
        return self.height + self.compute_distance(x, self.rows, self.shares)


@compiled
def _fit(
    train: Sample,
    test: Sample,
    transform: Transform,
    start: Any,
    kernel: Kernel | None,
    rank: int | None,
    max_steps: checks.Numbers,
    seed: draws.Seed,
) -> Parametric:
    numbers, rest = eqx.partition(start, eqx.is_array)
    flat, restore = ravel_pytree(frozen(numbers))
    x, p = _replace_padding(train, jnp.bool_(True))
    y, q = _replace_padding(test, jnp.bool_(False))
    center, scale = spread(x, p)

    def standard(rows: Array) -> Array:
        return (rows - center[None]) / scale[None]

    (few_x, few_p), (few_y, few_q) = (_draw(seed, *own, FIRST_ROWS) for own in ((x, p), (y, q)))
    energy = _Energy(median_distance(standard(few_x[:64]), few_p[:64]) / 4)

    def mapped(flat: Array, rows: Array) -> Array:
        return _apply(transform, eqx.combine(restore(flat), rest), rows)

    units = frozen(_units(lambda flat: standard(mapped(flat, few_y)), flat))

    def image(point: Array, rows: Array) -> Array:
        return mapped(point * units, rows)

    view = standard if kernel is None else lambda rows: rows - center[None] * kernel.stationary
    chosen = kernel or energy
    distance = _distance_to(view(x), p, chosen, rank, seed)
    height = frozen(jnp.mean(chosen.diagonal(view(few_x))))

    def compute_distance(point: Array, rows: Array, shares: Array) -> Array:
        return distance(view(image(point, rows)), shares)

    rough = _Approach(lambda at: standard(image(at, few_y)), few_q, standard(few_x), few_p, energy)
    point = descend(frozen(rough), flat / units, max_steps)[0].point
    objective = _Discrepancy(compute_distance, y, q, height)
    solution = frozen(descend(frozen(objective), frozen(point), max_steps)[0])

    # The derivative in a weight of 0 needs that row, provided that the map is finite there.
    def map_test_rows(point: Array) -> Array:
        return standard(image(point, test.x))

    scores, tangents = jax.jvp(map_test_rows, (solution.point,), (jnp.ones_like(point),))
    is_mappable = ((jnp.abs(scores) < MAX_MASKED_SCORE) & jnp.isfinite(tangents)).all(axis=1)
    y, q = _replace_padding(test, is_mappable)
    objective = _Discrepancy(compute_distance, y, q, height)
    point = solvers.implicit(
        objective.gradient,
        solution.point,
        solution.converged,
        lambda: objective.hessian(solution.point),
    )
    parameters = eqx.combine(restore(point * units), rest)
    remaining = compute_distance(point, y, q)
    return Parametric(parameters, remaining, solution.converged, transform, test.intake)


def _units(image: Callable[[Array], Array], flat: Array) -> Array:
    """About how far each parameter must move to move the image by 1, from random projections."""
    rows, pull = jax.vjp(image, flat)
    probes = np.random.default_rng(0).normal(size=(4, *rows.shape)).astype(rows.dtype)
    size = jnp.mean(jax.vmap(pull)(probes)[0] ** 2, axis=0) / len(rows)
    return jnp.where(size > 0, size**-0.5, 1)


def _replace_padding(sample: Sample, is_usable: Bool[Array, "..."]) -> tuple[Array, Array]:
    """The rows and their shares. A masked row is replaced if it is far out, or not `is_usable`."""
    x, weights, _ = sample
    substitute = frozen(x[jnp.argmax(weights)])[None]
    is_masked = weights == 0
    center, scale = spread(*frozen((jnp.where(is_masked[:, None], substitute, x), weights)))
    is_near = (jnp.abs(x - center[None]) < MAX_MASKED_SCORE * scale[None]).all(axis=1)
    is_padding = is_masked & ~(is_near & is_usable)
    weights = weights + make_nan_tangent(weights, is_padding)
    return jnp.where(is_padding[:, None], substitute, x), weights / jnp.sum(weights)


def _draw(seed: draws.Seed, x: Array, share: Array, size: int) -> tuple[Array, Array]:
    index, mass = draws.subset(seed, draws.positions(share > 0), share, size)
    return x[index], mass


def _distance_to(
    x: Array, p: Array, kernel: Kernel, rank: int | None, seed: draws.Seed
) -> Callable[[Array, Array], Array]:
    """The squared MMD from `x`, as a function of another sample and its shares."""
    if rank is None:
        own = p @ kernel_sum(kernel, x, x, p)
        return lambda y, q: (
            own + q @ (kernel_sum(kernel, y, y, q) - 2 * kernel_sum(kernel, y, x, p))
        )
    centers, mass = _draw(seed, x, p, rank)
    features = Features.of(kernel, centers, mass > 0)
    mean = features.mean(x, p)
    return lambda y, q: jnp.sum((features.mean(y, q) - mean) ** 2)
