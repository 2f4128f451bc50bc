"""The default estimator."""

import functools
import warnings
from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab import tables
from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.intake import Intake
from shiftlab.operators import in_blocks
from shiftlab.tracing import compiled, frozen, is_traced, require_converged
from shiftlab.weights import families
from shiftlab.weights.basis import Basis, Focus
from shiftlab.weights.blocks import FOLDS, Blocks, Rows
from shiftlab.weights.fitting import Fit, normalized
from shiftlab.weights.inputs import Needs, examine
from shiftlab.weights.narrowing import Narrowing
from shiftlab.weights.priors import FAMILIES
from shiftlab.weights.samples import Samples

CHUNK = 2048
"""Concrete rows are evaluated this many at a time, so that a new count does not compile."""


class Blend(Fit):
    """The `Fit` of `estimate`. Its `scores` are in the order of `shiftlab.weights.FAMILIES`.

    Attributes:
        shares: Each family's part in the log ratio, by name. They sum to 1.
        notes: How the columns of data frames were read, and which were left out.
        encoding: What turns a data frame into features, if the fit was on data frames.
    """

    shares: dict[str, Array]
    notes: tuple[str, ...] = eqx.field(static=True)
    encoding: Any = eqx.field(static=True)

    def ratio(self, x_new: Any) -> Float[Array, " m"]:
        if self.encoding is not None and tables.is_frame(x_new):
            x_new = self.encoding(x_new, "x_new")
        if is_traced(self, x_new):
            return super().ratio(x_new)
        fit = jax.device_get(self)
        assert fit.function is not None
        x = (fit.intake(x_new, "x_new") - fit.center) / fit.scale
        return jax.device_put(fit.function(x) / fit.normalizer)


def estimate(
    x_train: Any,
    x_test: Any,
    *,
    target: str | None = None,
    ignore: Iterable[str] = (),
    train_weights: Any = None,
    test_weights: Any = None,
    check_overlap: bool = True,
    key: Array | None = None,
) -> Blend:
    """Importance weights with no settings.

    The log ratio is an average over six families of logistic model: no shift, linear, sparse
    linear, additive, kernel, and all of these combined. A family's share is proportional to
    exp(−L / 2), where L is its summed logistic loss under 5-fold cross-validation.

    Args:
        x_train, x_test: Rows of numbers; or two pandas or Polars frames, which may hold text, dates
            and blanks.
        target, ignore: Columns of the frames that are not features.

    The other arguments are those of `shiftlab.weights.fit`.
    """
    notes: tuple[str, ...] = ()
    encoding, names = None, None
    if tables.is_frame(x_train) and tables.is_frame(x_test):
        found = tables.encode_weighted(
            x_train, x_test, train_weights, test_weights, target=target, ignore=ignore
        )
        x_train, x_test, notes, encoding = found.train, found.test, found.notes, found.encoding
        names = found.names
        for note in found.note_records:
            if note.is_warning:
                warnings.warn(note.text, stacklevel=2)
    elif target is not None or list(ignore):
        raise InputError("target and ignore name columns, so both samples must be data frames.")

    needs = Needs(least_rows=FOLDS, overlap=check_overlap, names=names)
    intake, samples, usable = examine(x_train, x_test, train_weights, test_weights, key, needs)
    learn = _compiled_blend if is_traced(samples) else _blend
    fit = learn(intake, samples, usable, notes, encoding)
    return require_converged(jax.device_put(fit), "estimate", "Try float64, or another key.")


def _blend(
    intake: Intake, samples: Samples, usable: Array, notes: tuple[str, ...], encoding: Any
) -> Blend:
    """On concrete samples, all that depends on their size runs in NumPy, and needs no compile."""
    samples = _fetched(samples)
    narrowing = Narrowing.of(samples)
    narrowed = narrowing(samples.train.x), narrowing(samples.test.x)
    narrow = eqx.tree_at(lambda both: (both.train.x, both.test.x), samples, narrowed)
    basis = Basis.of(narrow)
    choice = families.choose(frozen(basis), Blocks.of(Rows.some(frozen(narrow))))
    coef, converged = families.average(basis, Blocks.of(Rows.every(narrow)), choice)
    function, choice = _fetched((_Ratio(narrowing, basis, choice.focus, coef), choice))
    weights, normalizer, size = normalized(function(samples.train.x), samples.train)
    return Blend(
        weights=weights,
        converged=_fetched(converged) & usable & (size > 0),
        effective_size=size,
        kernel=None,
        penalty=None,
        scores=choice.scores,
        function=function,
        intake=intake,
        center=samples.center,
        scale=samples.scale,
        normalizer=normalizer,
        shares=dict(zip(FAMILIES, choice.shares, strict=True)),
        notes=notes,
        encoding=encoding,
    )


_compiled_blend = compiled(_blend)


def _fetched[T](tree: T) -> T:
    """`tree` as NumPy arrays, unless it is traced."""
    return tree if is_traced(tree) else jax.device_get(tree)


class _Ratio(eqx.Module):
    narrowing: Narrowing
    basis: Basis
    focus: Focus
    coef: Array

    def __call__(self, x: Array) -> Array:
        evaluate = functools.partial(_evaluate, self.basis, self.focus, self.coef)
        narrow, rows = self.narrowing(x), len(x)
        if is_traced(self, x):
            return evaluate(narrow)
        padded: Numbers = np.pad(narrow, [(0, -rows % CHUNK), (0, 0)])
        parts = _fetched([evaluate(padded[at : at + CHUNK]) for at in range(0, rows, CHUNK)])
        return namespace(*parts).concatenate(parts)[:rows]


@compiled
def _evaluate(basis: Basis, focus: Focus, coef: Array, x: Array) -> Array:
    log_ratio = in_blocks(lambda rows: coef @ basis(focus, rows.T), x, len(coef))
    return jnp.exp(jnp.minimum(log_ratio, 50))  # never infinite
