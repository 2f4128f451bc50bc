"""The two samples as a weighting method sees them."""

import dataclasses

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from shiftlab import draws
from shiftlab.backend import by_group, namespace
from shiftlab.distances import median_distance
from shiftlab.outliers import compute_robust_moments
from shiftlab.tracing import divide, frozen
from shiftlab.weights.zero_weights import restore_rows

NEGLIGIBLE_WEIGHT = 2e-3
"""A row below this fraction of an observation's mean weight takes no part in random choices, which
therefore do not change as its weight rises from 0."""


class Sample(eqx.Module):
    """One sample.

    A draw is one independent observation, as `draws.count_observations` counts them. Subsets and
    folds are chosen by distinct value, so a frequency table gives those of its expanded rows.

    Attributes:
        x: The rows. Those of weight 0 are replaced by a row that counts.
        mass: The rows' weights, as given.
        share: The same, scaled to sum to 1.
        draw_share: The share of one draw of each row.
        value_share: The share of all equal rows, on the first of them; 0 on the rest.
        position: The number of each row's record. Copies of a record share one.
        leads: Whether a row is the first copy of its record.
        value_position: The number of each row's distinct value.
        value_count: The effective number of draws of that value: a whole number of at least 1.
        is_retained: Whether a row has its own features, if the weights are traced; else None.
        has_traced_counts: Whether a row may be several draws that are unknown until run time.
    """

    seed: draws.Seed
    x: Float[Array, "n d"]
    mass: Float[Array, " n"]
    share: Float[Array, " n"]
    draw_share: Float[Array, " n"]
    value_share: Float[Array, " n"]
    position: Int[Array, " n"]
    leads: Bool[Array, " n"]
    value_position: Int[Array, " n"]
    value_count: Float[Array, " n"]
    is_retained: Bool[Array, " n"] | None
    has_traced_counts: bool = eqx.field(static=True)

    @property
    def size(self) -> Float[Array, ""]:
        """The effective number of independent draws."""
        return 1 / (self.share * self.draw_share).sum()

    @property
    def draw_count(self) -> Float[Array, ""]:
        """The number of independent draws, whatever their weights."""
        return divide(self.share, self.draw_share).sum()

    def choose(self, size: int) -> tuple[Array, Array]:
        """The indices and shares of up to `size` distinct random rows.

        Any spare entries repeat the first index, with a share of 0.
        """
        index, share = draws.subset(self.seed, self.value_position, self.value_share, size)
        return namespace(index, share).where(share > 0, index, index[0]), share

    def choose_with_counts(self, size: int) -> tuple[Array, Array, Array]:
        """The same, and each row's number of draws.

        A row that was chosen by chance also stands for rows that were not, and is one draw.
        """
        index, share = self.choose(size)
        is_certain = share == self.value_share[index]
        return index, share, namespace(share).where(is_certain, self.value_count[index], 1)

    def subset(self, size: int) -> tuple[Array, Array]:
        """Those rows, and their shares."""
        index, share = self.choose(size)
        return self.x[index], share


class Samples(eqx.Module):
    """Both samples, after subtracting `center` and dividing by `scale`.

    Once they are standardised, `width` is the median distance between unequal rows of a subset.
    """

    train: Sample
    test: Sample
    center: Float[Array, " d"]
    scale: Float[Array, " d"]
    width: Float[Array, ""]

    @property
    def x(self) -> Array:
        """The training rows, then the test rows."""
        return jnp.concatenate([self.train.x, self.test.x])

    @property
    def share(self) -> Array:
        """The shares of the rows of `x`, with a half for each sample."""
        return jnp.concatenate([self.train.share, self.test.share]) / 2

    @property
    def is_test(self) -> Bool[Array, " n"]:
        return jnp.arange(len(self.train.x) + len(self.test.x)) >= len(self.train.x)

    def folds(self, count: int) -> Bool[Array, "count n"]:
        """The rows of `x` that each fold holds out, with every row in a single fold."""
        position = jnp.concatenate([self.train.position, self.test.position])
        return draws.folds(self.train.seed, position, count)

    def split_folds(self, count: int) -> Float[Array, "count n"]:
        """The fraction of each row of `x` that each fold holds out, which splits a row's count."""
        xp = namespace(self.train.value_count, self.test.value_count)
        position = xp.concatenate([self.train.value_position, self.test.value_position])
        counts = xp.concatenate([self.train.value_count, self.test.value_count])
        return draws.split_counts(self.train.seed, position, counts, count)

    def subset(self, size: int) -> tuple[Array, Array]:
        """Up to `size` random rows, half from each sample, and their shares."""
        (x, p), (y, q) = self.train.subset(size // 2), self.test.subset(size - size // 2)
        return namespace(x).concatenate([x, y]), namespace(p).concatenate([p, q])


def prepare(
    x_train: Array,
    x_test: Array,
    p: Array,
    q: Array,
    seed: draws.Seed,
    standardize: bool,
    weight_types: tuple[draws.WeightType, draws.WeightType] = ("auto", "auto"),
    are_weights_traced: tuple[bool, bool] = (False, False),
) -> Samples:
    """Find the draws among the rows, which have the weights `p` and `q`, and scale the columns."""
    xp = namespace(x_train, x_test, p, q, seed)
    tables = (x_train, x_test)
    x = xp.concatenate(tables)
    is_live = xp.concatenate([p, q]) != 0
    anchor = frozen(x[xp.where(is_live, xp.arange(len(x)), 0).max()])[None]

    masses = [xp.asarray(p), xp.asarray(q)]
    retained_masks: list[Array | None] = [None, None]
    for side in np.flatnonzero(are_weights_traced).tolist():
        live_rows = xp.where(is_live[:, None], x, anchor)
        retained_masks[side], masses[side] = restore_rows(tables[side], masses[side], live_rows)

    observations = draws.count_observations(x_train, x_test, masses[0], masses[1], weight_types)
    sides: list[Sample] = []
    for side, (mass, is_retained) in enumerate(zip(masses, retained_masks, strict=True)):
        rows = xp.where(
            (mass != 0 if is_retained is None else is_retained)[:, None], tables[side], anchor
        )
        sample = _build_sample(seed, rows, mass, observations[side], sides[0] if sides else None)
        has_traced_counts = xp is jnp and weight_types[side] != "survey"
        sides.append(
            dataclasses.replace(
                sample, is_retained=is_retained, has_traced_counts=has_traced_counts
            )
        )
    train, test = sides
    samples = Samples(
        train, test, xp.zeros_like(anchor[0]), xp.ones_like(anchor[0]), xp.ones((), x.dtype)
    )
    return _standardize_samples(samples) if standardize else samples


def _build_sample(
    seed: draws.Seed,
    x: Array,
    mass: Array,
    observations: draws.Observations,
    previous: Sample | None,
) -> Sample:
    """A sample whose positions follow those of `previous`."""
    xp = namespace(x, mass, seed)
    index = xp.arange(len(x))
    first_index = observations.first_index
    scale = frozen(mass.max())  # so that no product overflows, and equal weights sum exactly
    weights = mass / scale
    unit_weight = observations.unit_weight / scale
    total = weights.sum()
    value_weight = by_group("add", weights, first_index, len(x), 0)
    value_squares = by_group("add", weights * unit_weight, first_index, len(x), 0)
    value_count = xp.fmax(xp.round(frozen(divide(value_weight**2, value_squares))), 1)

    threshold = NEGLIGIBLE_WEIGHT * total / observations.count.sum()
    is_first = value_weight > threshold
    record = xp.where(observations.is_independent, index, first_index)
    leads = (mass != 0) & (record == index)
    is_numbered = xp.where(observations.is_independent, weights > threshold, is_first)
    position = draws.positions(is_numbered)[record]
    position = xp.minimum(position, is_numbered.sum(dtype=np.int32) - 1)
    value_position = draws.positions(is_first)[first_index]
    if previous is not None:
        position += previous.position.max() + 1
        value_position += (previous.value_share > 0).sum(dtype=np.int32)
    return Sample(
        seed=seed,
        x=x,
        mass=mass,
        share=weights / total,
        draw_share=unit_weight / total,
        value_share=xp.where(is_first, value_weight / total, 0),
        position=position,
        leads=leads,
        value_position=value_position,
        value_count=value_count[first_index],
        is_retained=None,
        has_traced_counts=False,
    )


def _standardize_samples(samples: Samples) -> Samples:
    train, test = samples.train, samples.test
    xp = namespace(train.x, train.share, test.x, test.share)
    x = xp.concatenate([train.x, test.x])
    center, scale = compute_robust_moments(x, xp.concatenate([train.share, test.share]))
    x = (x - center[None]) / scale[None]
    train = dataclasses.replace(train, x=x[: len(train.x)])
    test = dataclasses.replace(test, x=x[len(train.x) :])
    samples = Samples(train, test, center, scale, samples.width)
    return dataclasses.replace(samples, width=median_distance(*samples.subset(80)))
