"""The families of `estimate`: Gaussian priors on one set of features.

A family is a logistic model of the log ratio. A coefficient's prior variance is a sum of two
components: one of its own, and one that its group shares. Each family switches on some of the
components, and sets them by their marginal likelihood, which drives the needless ones to 0.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab import factorize
from shiftlab.tracing import divide
from shiftlab.weights.basis import Basis

_BY_COLUMN = ("linear", "rank", "square")
_ADDITIVE = (*_BY_COLUMN, "ramp")
PRIORS = {
    "linear": (("linear",), ()),
    "sparse": ((), ("linear",)),
    "additive": (_ADDITIVE, _ADDITIVE),
    "kernel": (("bump",), ()),
    "combined": ((*_ADDITIVE, "bump"), (*_ADDITIVE, "product")),
}
"""By family: the kinds of feature with a shared variance, and those with variances of their own."""

SETTINGS: dict[str, list[tuple[float, int, int]]] = {
    "linear": [(0.1, 1, 0), (0.1, 1, 1)],
    "rank": [(0.1, 1, 0), (0.1, 1, 1)],
    "square": [(0.1, 1, 0), (0.1, 1, 1)],
    "ramp": [(0.02, 1, 1), (0.02, 3, 1)],
    "product": [(0, 0, 0), (0.02, 1, 2)],
    "bump": [(0.02, 2, 0), (0, 0, 0)],
    "constant": [(0, 0, 0), (0, 0, 0)],
}
"""By kind, for shared and then own variances: the first value, the cost, and the cost's rise with
log(columns). Where every column has a feature, the columns divide the first value among them."""

FAMILIES = ("none", *PRIORS)
"""The names of the families that `estimate` averages, in the order of its `scores`."""

LARGEST = 100.0
"""The largest variance, and that of the intercept."""


Components = Float[Array, "priors components"]
Coefficients = Float[Array, "priors features"]


class Priors(NamedTuple):
    """The components: first the one that each group shares, and then each feature's own.

    Attributes:
        groups: Which features each group holds.
        used: The features of each family. The last feature is the intercept.
        first: Each family's first values, which are 0 for the components that it leaves off.
        costs: A component of one feature lives if its z² is above 1 + cost. The more columns there
            are, the larger the z² that chance gives, so the cost grows with their logarithm.
    """

    groups: np.ndarray
    used: list[np.ndarray]
    first: Components
    costs: Float[Array, " components"]

    @staticmethod
    def of(basis: Basis) -> "Priors":
        kinds, groups = basis.layout
        names, leaders = np.unique(groups, return_index=True)
        kind = np.r_[kinds[leaders], kinds]
        own = np.arange(len(kind)) >= len(names)
        on = [np.where(own, np.isin(kind, b), np.isin(kind, a)) for a, b in PRIORS.values()]
        used = [np.flatnonzero(np.isin(kinds, [*a, *b, "constant"])) for a, b in PRIORS.values()]

        table = np.array([SETTINGS[k][int(o)] for k, o in zip(kind, own, strict=True)], np.float32)
        columns = jnp.maximum(basis.columns.varied.sum(dtype=jnp.float32), 1)
        first = table[:, 0] / jnp.where(np.isin(kind, _BY_COLUMN), columns, 1)
        costs = jnp.log(columns) * table[:, 2] + table[:, 1]
        members = (groups[None] == names[:, None]).astype(np.float32)
        return Priors(members, used, jnp.array(on) * first[None], costs)

    def deviations(self, components: Components) -> Coefficients:
        """Each coefficient's prior standard deviation."""
        shared, own = jnp.split(components, [len(self.groups)], axis=1)
        return jnp.sqrt((shared @ self.groups + own).at[:, -1].set(LARGEST))

    def totals(self, values: Float[Array, "... features"]) -> Float[Array, "... components"]:
        """The sum of `values` over the features that each component covers."""
        return jnp.concatenate([values @ self.groups.T, values], axis=-1)

    def update(
        self, components: Components, hessian: Array, side: Array
    ) -> tuple[Components, Coefficients]:
        """One of MacKay's steps up the marginal likelihood, and the coefficients before it.

        The loss is ½ bᵀ·hessian·b − side·b. A component is multiplied by the size of its
        coefficients, in prior deviations, over the number of them that the data determine.
        """
        deviations, found = self.deviations(components), []
        for own, used in zip(deviations, self.used, strict=True):
            own, among = own[used], hessian if len(used) == len(side) else hessian[used][:, used]
            factor = factorize.inverse_factor(precision(among, own, jitter=1e-5))
            mean = (factor @ (own * side[used])) @ factor
            found.append(jnp.stack([mean, jnp.maximum(1 - jnp.sum(factor**2, axis=0), 0)]))
        places = np.concatenate([i * len(side) + used for i, used in enumerate(self.used)])
        table = jnp.zeros((2, deviations.size), side.dtype).at[:, places].set(jnp.hstack(found))
        scaled, determined = table.reshape(2, *deviations.shape)
        evidence = divide(jnp.stack([scaled**2, determined]), deviations[None] ** 2)
        size, count = components[None] * self.totals(evidence)
        growth = size / (count * (1 + self.costs[None] / jnp.maximum(count, 1)) + 1e-6)
        grown = jnp.where(components > 0, jnp.clip(components * growth, 1e-7, LARGEST), 0)
        return grown, deviations * scaled


def precision(hessian: Array, deviations: Array, jitter: float = 0) -> Array:
    """The posterior precision of the coefficients, in units of their prior deviations."""
    scaled = deviations[:, None] * hessian * deviations[None]
    return jnp.where(jnp.eye(len(scaled), dtype=bool), 1 + (1 + jitter) * scaled, scaled)
