"""Samples that are too large to hold as features, or that are spread over devices.

An estimator reaches their rows only through the sums below. Each sum runs over blocks of a device's
own rows and then over the devices, so only its result travels. On a plain `Sample` they do nothing
special, and so one estimator serves every size.
"""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from shiftlab.operators import sum_blocks
from shiftlab.tracing import divide, frozen
from shiftlab.weights.samples import Sample, Samples

LARGE = 32_768
"""Beyond this many rows in a sample, sums run in blocks and searches use this many draws."""


class Part(Sample):
    """The rows of a sample that one device holds. Shares sum to 1 over all devices.

    Attributes:
        landmarks: The rows from which `subset` draws, the same on every device.
        axes: The mesh axes over which the sample is spread, if any.
    """

    landmarks: Sample
    axes: tuple[str, ...] = eqx.field(static=True)

    @property
    def size(self) -> Array:
        return 1 / across(self, self.share @ self.draw_share)

    def subset(self, size: int) -> tuple[Array, Array]:
        return self.landmarks.subset(size)


def in_parts(samples: Samples) -> Samples:
    """`samples`, marked for blockwise sums if either is large."""
    sides = samples.train, samples.test
    if isinstance(sides[0], Part) or max(len(side.x) for side in sides) <= LARGE:
        return samples
    return mark_as_parts(samples)


def mark_as_parts(samples: Samples) -> Samples:
    """`samples`, marked for blockwise sums."""
    sides = samples.train, samples.test
    train, test = (Part(**vars(side), landmarks=side, axes=()) for side in sides)
    return dataclasses.replace(samples, train=train, test=test)


def landmarks(sample: Sample) -> Sample:
    """The sample from which `sample.subset` draws."""
    return sample.landmarks if isinstance(sample, Part) else sample


def axes(sample: Sample) -> tuple[str, ...]:
    """The mesh axes over which `sample` is spread."""
    return sample.axes if isinstance(sample, Part) else ()


def across[T](sample: Sample, value: T) -> T:
    """The sum of `value` over the devices that hold `sample`."""
    return jax.lax.psum(value, axes(sample)) if axes(sample) else value


def compute_mass_scale(sample: Sample) -> Array:
    """The largest row weight. Problems are solved in this unit, so that no scale overflows."""
    largest = frozen(jnp.max(sample.mass))
    return jax.lax.pmax(largest, axes(sample)) if axes(sample) else largest


def summed[T](function: Callable[..., T], sample: Sample, width: int, *masses: Array) -> T:
    """function(x, *masses) over the whole sample, as in `sum_blocks`. The default is the shares."""
    masses = masses or (sample.share,)
    if not isinstance(sample, Part):
        return function(sample.x, *masses)
    return across(sample, sum_blocks(function, sample.x, masses, width))


def pilot(samples: Samples) -> Samples:
    """At most `LARGE` distinct rows of each sample, with the same mass for a draw, to search on."""
    train, test = (_thinned(side) for side in (samples.train, samples.test))
    return dataclasses.replace(samples, train=train, test=test)


def _thinned(sample: Sample) -> Sample:
    if not isinstance(sample, Part):
        return sample
    room = max(LARGE // (jax.lax.axis_size(sample.axes) if sample.axes else 1), 1)
    if len(sample.x) <= room:
        return sample
    index, share, count = sample.choose_with_counts(room)
    share = jnp.nan_to_num(share)
    share /= across(sample, jnp.sum(share))
    per_draw = across(sample, jnp.sum(sample.mass)) / sample.size
    return dataclasses.replace(
        sample,
        x=sample.x[index],
        mass=share * divide(per_draw, across(sample, share @ (share / count))),
        share=share,
        draw_share=share / count,
        value_share=share,
        position=sample.position[index],
        leads=share > 0,
        value_position=sample.value_position[index],
        value_count=count,
        is_retained=None,
    )
