"""Labelled rows, dense or sparse, in the form in which an adversary attacks them."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab import sparse
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.robust.adversaries import Adversary, Entries
from shiftlab.robust.padding import PaddedRows, padded_rows, without_empty_columns
from shiftlab.tracing import frozen, is_traced


class Linear(NamedTuple):
    """Scores coef·x + intercept: one for two classes, and otherwise one for each class."""

    coef: Float[Array, "scores features"]
    intercept: Float[Array, " scores"]


class Block(NamedTuple):
    """Rows of one length. `columns` index `Examples.used`, and are None for dense rows."""

    values: Numbers
    columns: Numbers
    label: Numbers
    weights: Numbers


class Outcome(NamedTuple):
    """An attack on a block: what the adversary saw, its answer, and the margins that are left."""

    rows: Entries
    changed: Float[Array, "n length"]
    margins: Float[Array, " n"]


class Examples(eqx.Module):
    """Rows in blocks. Sparse ones keep only the features that occur, which are listed in `used`."""

    blocks: list[Block]
    place: Numbers  # of each row, among the blocks; None if they keep their order
    used: Numbers  # padded with `width`
    width: int = eqx.field(static=True)

    @staticmethod
    def of(x: Any, label: Numbers, weights: Numbers, pack: bool = False) -> "Examples":
        """From checked rows, and each row's class index and weight.

        `pack` drops the zeros of concrete dense rows that are mostly zeros. They stay one block
        over all features, so that data of one shape share a few compiled programs.
        """
        width, used = x.shape[1], np.arange(x.shape[1], dtype=np.int32)
        if sparse.is_sparse(x):
            packed, used = without_empty_columns(x)
            padded = padded_rows(packed, weights.dtype)
        elif pack and not is_traced(x) and _mostly_zeros(x):
            padded = padded_rows(sparse.checked(x, "x"), weights.dtype, one_group=True)
        else:
            return Examples([Block(x, None, label, weights)], None, used, width)
        parts = padded.values, padded.columns, padded.split(label), padded.split(weights)
        return Examples(list(map(Block, *parts)), padded.place, used, width)

    def join(self, parts: list[Array]) -> Array:
        """A value for each row, from the blocks' values."""
        return parts[0] if self.place is None else jnp.concatenate(parts)[self.place]

    def narrow(self, function: Linear) -> Linear:
        """`function` on the features in use."""
        coef = function.coef.at[:, self.used].get(mode="fill", fill_value=0)
        return Linear(coef, function.intercept)

    def widen(self, function: Linear) -> Linear:
        """The inverse of `narrow`."""
        coef = jnp.zeros((len(function.coef), self.width), function.coef.dtype)
        return Linear(coef.at[:, self.used].set(function.coef, mode="drop"), function.intercept)

    def attack(self, function: Linear, adversary: Adversary) -> list[Outcome]:
        """The worst case of each block for a narrow `function`, against each row's worst rival."""
        return [self._attack(block, function, adversary) for block in self.blocks]

    def _attack(self, block: Block, function: Linear, adversary: Adversary) -> Outcome:
        scores = len(function.coef)
        if scores == 1:
            return self._against(block, function, None, adversary)
        if not adversary.per_row:
            raise InputError(f"{type(adversary).__name__} is for two classes, not {scores}.")

        def margin(turn: Array) -> Array:
            rival = (block.label + turn) % scores
            return self._against(block, frozen(function), rival, adversary).margins

        turn = 1 + jnp.argmin(jax.lax.map(margin, jnp.arange(1, scores)), axis=0)
        return self._against(block, function, (block.label + turn) % scores, adversary)

    def _against(
        self, block: Block, function: Linear, rival: Array | None, adversary: Adversary
    ) -> Outcome:
        (values, columns, label, weights), (coef, intercept) = block, function

        def of_class(own: Array) -> Array:
            return coef[own] if columns is None else coef[own[:, None], columns]

        if rival is None:
            sign = (2 * label - 1).astype(values.dtype)
            slopes = sign[:, None] * (coef if columns is None else coef[0][columns])
            offset = sign * intercept
        else:
            slopes, offset = of_class(label) - of_class(rival), intercept[label] - intercept[rival]
        features = self.used[None] if columns is None else self.used[columns]
        features = jnp.broadcast_to(jnp.minimum(features, self.width - 1), values.shape)
        untouched = frozen(jnp.sum(slopes * values, axis=1) + offset)
        rows = Entries(values, frozen(slopes), features, self.width, untouched, frozen(weights))
        if (changed := adversary(rows)).shape != values.shape:
            raise InputError(
                f"{type(adversary).__name__} must return the shape of rows.values, {values.shape}, "
                f"not {changed.shape}."
            )
        changed = changed.astype(values.dtype)
        return Outcome(rows, changed, jnp.sum(slopes * changed, axis=1) + offset)

    def restore(self, parts: list[Array]) -> Any:
        """A matrix like x, from a value for each of the blocks' entries."""
        if self.blocks[0].columns is None:
            return parts[0]
        if is_traced(parts):
            raise InputError(
                "x is sparse, so the result is a SciPy matrix, which cannot be traced. Pass "
                "x.toarray(), or make this call outside jit, vmap and grad."
            )
        features = [self.used[block.columns] for block in self.blocks]
        values = [block.values for block in self.blocks]
        return PaddedRows(features, values, self.place, self.width).scatter(parts)


def _mostly_zeros(x: np.ndarray) -> bool:
    """Whether every row is. The first row mostly settles that it is not."""
    return all(2 * np.count_nonzero(rows, axis=1).max() < x.shape[1] for rows in (x[:1], x))


def adversary_for(family: Any, k: Any, x: Any) -> Adversary:
    """family(k), checked against the rows that it will attack."""
    makes = callable(family) and not isinstance(family, Adversary)
    if not isinstance(adversary := family(k) if makes else family, Adversary) or not makes:
        raise InputError(
            "adversary must make an Adversary from k, as the class sl.robust.Deletion or "
            f"functools.partial(sl.robust.Scaling, low=0.2) does, but it is {family!r}."
        )
    if sparse.is_sparse(x) and not adversary.keeps_zeros:
        raise InputError(f"{type(adversary).__name__} needs dense rows. Use x.toarray().")
    adversary.check(*x.shape)
    return adversary
