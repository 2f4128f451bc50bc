"""Running an estimator on rows that are sharded across devices, on one host or on many."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

from shiftlab import checks, draws
from shiftlab.distances import median_distance
from shiftlab.errors import InputError
from shiftlab.intake import Intake
from shiftlab.tracing import compiled, divide
from shiftlab.weights import fitting, inputs, overlap
from shiftlab.weights.fitting import Fit, Method
from shiftlab.weights.parts import Part, across
from shiftlab.weights.samples import Sample, Samples, prepare

NAMES = ("x_train", "x_test", "train_weights", "test_weights")
WeightTypes = tuple[draws.WeightType, draws.WeightType]


def solve(
    method: Method,
    arrays: tuple,
    weight_types: WeightTypes,
    key: Array | None,
    needs: inputs.Needs,
    layout: NamedSharding,
) -> Fit:
    """Check the `arrays` that `NAMES` lists, and run `method` on them where they are."""
    rank = max(method.landmarks or 0, overlap.ROWS)
    weights, rest = _fit(
        method, arrays, weight_types, checks.seed(key), layout, rank, needs.overlap
    )
    local, valid, counts, verdict, landmarks = jax.tree.map(
        lambda a: jnp.asarray(np.asarray(a)) if isinstance(a, jax.Array) else a, rest
    )
    for name, good in zip(NAMES, np.asarray(valid), strict=True):
        if not good:
            wanted = "finite" if name in NAMES[:2] else "finite, at least 0, and not all 0"
            raise InputError(f"{name} must be {wanted}. Fill in or remove the other values first.")
    inputs.require_usable(verdict, tuple(np.asarray(counts)), needs)
    inputs.check_kernels(jax.device_get(landmarks), needs)
    return dataclasses.replace(local, weights=weights)


def layout(arrays: tuple) -> NamedSharding | None:
    """The sharding by rows that all arrays have, if there is one."""
    first = getattr(arrays[0], "sharding", None)
    if not isinstance(first, NamedSharding) or first.is_fully_replicated or not first.spec[0]:
        return None
    by_rows = NamedSharding(first.mesh, PartitionSpec(first.spec[0]))
    given = {name: array for name, array in zip(NAMES, arrays, strict=True) if array is not None}
    if not all(
        isinstance(array, jax.Array) and array.sharding.is_equivalent_to(by_rows, array.ndim)
        for array in given.values()
    ):
        return None
    x, y = arrays[:2]
    if max(x.ndim, y.ndim) > 2 or x.shape[1:] != y.shape[1:] or 0 in (x.size, y.size):
        raise InputError(
            "x_train and x_test must have the shape (rows, columns), with the same columns, not "
            f"{x.shape} and {y.shape}."
        )
    for name, rows in zip(NAMES[2:], (x, y), strict=True):
        if name in given:
            jax.eval_shape(lambda a, n=name, x=rows: checks.one_per_row(a, n, len(x)), given[name])
    return by_rows


@compiled
def _fit(
    method: Method,
    arrays: tuple,
    weight_types: WeightTypes,
    seed: Array,
    layout: NamedSharding,
    rank: int,
    judge: bool,
) -> tuple[Array, tuple]:
    """The sharded weights; then the rest of the fit and what its checks need, on every device."""
    names, dtype = layout.spec[0], checks.float_type(*arrays[:2])
    axes, static = names if isinstance(names, tuple) else (names,), []
    settings, fixed = eqx.partition(method, eqx.is_array)

    def on_device(arrays: tuple, settings: Method, seed: Array) -> tuple[Array, tuple]:
        method = eqx.combine(settings, fixed)
        x, y = (a.astype(dtype).reshape(len(a), -1) for a in arrays[:2])
        p, q = (
            jnp.ones(len(rows), dtype) if a is None else a.astype(dtype).ravel()
            for a, rows in zip(arrays[2:], (x, y), strict=True)
        )
        faults = [~jnp.isfinite(a) for a in (x, y)] + [~jnp.isfinite(a) | (a < 0) for a in (p, q)]
        valid = jax.lax.psum(jnp.stack([a.any() for a in faults]).astype(int), axes) == 0
        totals = jax.lax.psum(jnp.stack([p.sum(), q.sum()]), axes)
        valid &= jnp.append(jnp.ones(2, bool), totals > 0)
        intake, samples, counts = _samples(
            method, prepare(x, y, p, q, seed, False, weight_types), axes, rank
        )
        few = dataclasses.replace(
            samples, train=samples.train.landmarks, test=samples.test.landmarks
        )
        verdict = overlap.overlap(few) if judge else None
        found = fitting.solve(method, intake, samples, valid.all())
        weights, found = found.weights, dataclasses.replace(found, weights=found.weights[:0])
        moving, still = eqx.partition((found, valid, counts, verdict, few), eqx.is_array)
        static.append(still)
        return weights, moving

    shared = PartitionSpec()
    weights, moving = jax.shard_map(
        on_device,
        mesh=layout.mesh,
        in_specs=(layout.spec, shared, shared),
        out_specs=(layout.spec, shared),
        check_vma=False,
    )(arrays, settings, seed)
    return weights, eqx.combine(moving, static[0])


def _samples(method: Method, own: Samples, axes: tuple, rank: int) -> tuple[Intake, Any, Array]:
    """This device's part of both samples, scaled as the whole would be, and the counts of draws."""
    sides = (own.train, own.test)
    zeros = jnp.zeros_like(own.center)
    draw_counts = jnp.nan_to_num(jnp.stack([side.draw_count for side in sides]))
    value_counts = jnp.stack([(side.value_share > 0).sum(dtype=jnp.int32) for side in sides])
    every = jax.lax.all_gather(value_counts, axes)
    before = (every.cumsum(axis=0, dtype=jnp.int32) - every)[jax.lax.axis_index(axes)]
    offsets = before[0], before[1] + every[:, 0].sum(dtype=jnp.int32) - value_counts[0]
    train, test = (_part(*both, axes, rank) for both in zip(sides, offsets, strict=True))

    stationary = all(kernel.stationary for kernel in method.kernels)
    origin, center, scale = train.subset(1)[0][0] if stationary else zeros, zeros, zeros + 1

    def mean(function: Any) -> Any:
        return across(train, sum(s.share @ function(s.x - origin[None]) for s in (train, test))) / 2

    if not method.kernels:
        center = mean(lambda x: x)
        unit = mean(lambda x: jnp.abs(x - center[None]))  # so that no square overflows
        spread = unit * jnp.sqrt(mean(lambda x: divide(x - center[None], unit[None]) ** 2))
        scale = jnp.where(unit > 0, spread, 1)
    samples = eqx.tree_at(
        lambda s: (s.train.x, s.test.x, s.train.landmarks.x, s.test.landmarks.x),
        Samples(train, test, center, scale, own.width),
        replace_fn=lambda x: (x - origin[None] - center[None]) / scale[None],
    )
    if not method.kernels:
        samples = dataclasses.replace(samples, width=median_distance(*samples.subset(80)))
    return Intake(origin, zeros, None), samples, jax.lax.psum(draw_counts, axes).round()


def _part(own: Sample, offset: Array, axes: tuple, rank: int) -> Part:
    """`own` as part of the whole sample. Each device offers rank + 1 rows as landmarks."""
    mass = jnp.sum(own.mass)
    fraction = mass / jax.lax.psum(mass, axes)
    shares: dict[str, Any] = {
        name: jnp.where(mass > 0, fraction * getattr(own, name), 0)
        for name in ("share", "draw_share", "value_share")
    }
    own = dataclasses.replace(own, value_position=own.value_position + offset, **shares)
    index, _ = draws.subset(own.seed, own.value_position, own.value_share, rank + 1)
    rows = {name: a[index] for name, a in vars(own).items() if eqx.is_array(a) and name != "seed"}
    offered = dataclasses.replace(own, **jax.lax.all_gather(rows, axes, tiled=True))
    index, share = offered.choose(rank)
    share = jnp.zeros_like(offered.share).at[index].add(share / jnp.sum(share))
    landmarks = dataclasses.replace(offered, share=share, draw_share=share / offered.value_count)
    return Part(**vars(own), landmarks=landmarks, axes=axes)
