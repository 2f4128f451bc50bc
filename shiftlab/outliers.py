"""Column means and standard deviations that a few extreme values cannot dominate."""

import numpy as np
from jaxtyping import Array, Bool, Float

from shiftlab.backend import namespace, repeat
from shiftlab.moments import spread
from shiftlab.tracing import divide, frozen, square_root

OUTLIER_STDS = 6
TRIMMING_ROUNDS = 3
"""Each round removes the outliers of one order of magnitude, which hid the smaller ones."""

type Moments = tuple[Float[Array, " d"], Float[Array, " d"]]


def compute_robust_moments(x: Float[Array, "n d"], weights: Float[Array, " n"]) -> Moments:
    """Each column's weighted mean and standard deviation, which is 1 for a constant.

    Values beyond `OUTLIER_STDS` are left out where they hold over three quarters of the variance,
    unless the rest are constant. Otherwise one mistyped value would shrink its standardised column
    to nearly 0, and hide any shift in it.
    """
    xp = namespace(x, weights)
    if xp is np:
        mean, std = spread(x, weights)
        max_distance = np.maximum(x.max(axis=0) - mean, mean - x.min(axis=0))
        if (max_distance <= OUTLIER_STDS * std).all():
            return mean, std
    mask = _find_inliers(*frozen((x, weights)))
    mean, std = _compute_masked_moments(x, weights, mask)
    return mean, xp.where(std == 0, 1, std)


def _find_inliers(x: Float[Array, "n d"], weights: Float[Array, " n"]) -> Bool[Array, "n d"]:
    xp = namespace(x, weights)

    def trim(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        """Accept each candidate mask that halves its column's deviation, and propose the next."""
        mask, candidate, previous_std = state
        mean, std = _compute_masked_moments(x, weights, candidate)
        is_accepted = (std > 0) & (std < previous_std / 2)
        mask = xp.where(is_accepted[None], candidate, mask)
        candidate = mask & (abs(x - mean[None]) <= OUTLIER_STDS * std[None])
        candidate = xp.where(is_accepted[None], candidate, mask)
        return mask, candidate, xp.where(is_accepted, std, previous_std)

    all_values = xp.ones(x.shape, bool)
    initial_state = all_values, all_values, xp.full(x.shape[1], np.inf, x.dtype)
    return repeat(TRIMMING_ROUNDS + 1, trim, initial_state, like=all_values)[0]


def _compute_masked_moments(
    x: Float[Array, "n d"], weights: Float[Array, " n"], mask: Bool[Array, "n d"]
) -> Moments:
    xp = namespace(x, weights, mask)
    is_counted = mask & (weights != 0)[:, None]
    anchor = frozen(xp.where(is_counted, x, -np.inf).max(axis=0))  # a constant becomes exactly 0
    offsets = xp.where(mask, x - anchor[None], 0)
    unit = frozen(xp.where(is_counted, -offsets, 0).max(axis=0))  # so that no square overflows
    unit = xp.where(unit > 0, unit, 1)
    offsets = offsets / unit[None]
    weights = weights / weights.sum()
    total_weight = weights @ mask.astype(x.dtype)
    mean = divide(weights @ offsets, total_weight)
    variance = divide(weights @ xp.where(mask, offsets - mean[None], 0) ** 2, total_weight)
    return anchor + unit * mean, unit * square_root(variance)
