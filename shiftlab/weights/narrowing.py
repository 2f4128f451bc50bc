"""Bringing any number of columns to one of the few widths that `estimate` compiles for."""

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Int

from shiftlab.backend import namespace, top
from shiftlab.tables.padding import bucket
from shiftlab.tracing import divide, frozen
from shiftlab.weights.blocks import Rows
from shiftlab.weights.samples import Samples

WIDEST = 256


class Narrowing(eqx.Module):
    """Pads a table with columns of zeros, to one of eight widths from 16 to `WIDEST`.

    A wider table is replaced by up to `WIDEST` / 2 columns that have plainly shifted, and by each
    row's inner products with as many random rows, which span the directions that vary most.
    """

    picked: Int[Array, " half"] | None = None
    kept: Array | None = None
    anchors: Float[Array, "half d"] | None = None

    @staticmethod
    def of(samples: Samples) -> "Narrowing":
        xp, columns = namespace(samples.scale), len(samples.scale)
        if columns <= WIDEST:
            return Narrowing()
        rows = frozen(Rows.some(samples))
        assert rows.count is not None
        squared_mass = rows.mass**2 / rows.count

        def z_squared(values: Array) -> Array:
            values = values - (values @ rows.mass / rows.mass.sum())[:, None]
            return divide((values @ (rows.label * rows.mass)) ** 2, values**2 @ squared_mass)

        # The folds come after this choice, so it is strict: noise passes in under 1% of fits.
        evidence = xp.maximum(z_squared(rows.x), z_squared(abs(rows.x)))
        picked = top(evidence, WIDEST // 2)
        anchors, share = samples.subset(WIDEST // 2)
        kept = evidence[picked] > 2 * np.log(columns) + 8
        return Narrowing(picked, kept, anchors * (share > 0)[:, None] / columns)

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n width"]:
        xp, width = namespace(x), min(bucket(x.shape[1], 16), WIDEST)
        if self.kept is not None and self.anchors is not None:
            x = xp.concatenate([x[:, self.picked] * self.kept[None], x @ self.anchors.T], axis=1)
        return xp.pad(x, [(0, 0), (0, width - x.shape[1])])
