"""Checking and preparing the samples that an estimator is given."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from shiftlab import checks, draws
from shiftlab.errors import InputError, OverlapError
from shiftlab.intake import Intake, take_samples
from shiftlab.kernels import Kernel
from shiftlab.tracing import compiled, frozen, is_traced
from shiftlab.weights.overlap import Overlap, overlap
from shiftlab.weights.samples import Samples, prepare

HOST_ROWS = 50_000
"""From this many rows on, an accelerator prepares the samples faster than the host."""

KERNEL_CHECK_ROWS = 128


class Needs(NamedTuple):
    """What an estimator asks of its samples.

    Attributes:
        least_rows: How many independent rows each must have.
        overlap: Whether they must overlap.
        kernels: The user's. With none, the features are standardised.
        names: What an error calls the columns, where the samples are plain arrays.
        check_kernel: `Method.check_kernel`, applied to each of the `kernels`.
    """

    least_rows: int
    overlap: bool
    kernels: tuple[Kernel, ...] = ()
    names: tuple[str, ...] | None = None
    check_kernel: Callable[[Kernel, Array], Array] | None = None


def examine(
    x_train: Any, x_test: Any, train_weights: Any, test_weights: Any, key: Any, needs: Needs
) -> tuple[Intake, Samples, Array]:
    """Check and prepare an estimator's input. The flag is what a traced call gets for an error."""
    train_weights, train_type = draws.unwrap_weights(train_weights)
    test_weights, test_type = draws.unwrap_weights(test_weights)
    _require_local(x_train, x_test, train_weights, test_weights)
    center = all(kernel.stationary for kernel in needs.kernels)
    intake, x, y, p, q = take_samples(x_train, x_test, train_weights, test_weights, center=center)
    weight_types = (train_type, test_type)
    row_limits = zip((len(x), len(y)), weight_types, strict=True)
    _require_rows(
        tuple(rows if kind == "survey" else np.inf for rows, kind in row_limits), needs.least_rows
    )
    are_weights_traced = (_may_have_tangent(train_weights), _may_have_tangent(test_weights))
    arrays = (x, y, p, q, checks.seed(key))
    on_host = not is_traced(arrays) and (
        jax.default_backend() == "cpu" or len(x) + len(y) < HOST_ROWS
    )
    with np.errstate(all="ignore"):
        samples, counts, verdict, usable = (_examine if on_host else _compiled_examine)(
            *arrays,
            not needs.kernels,
            needs.overlap,
            needs.least_rows,
            weight_types,
            are_weights_traced,
        )
    if not is_traced(samples):
        require_usable(verdict, counts, needs._replace(names=needs.names or intake.names))
    return intake, samples, usable & check_kernels(samples, needs)


def _may_have_tangent(weights: Any) -> bool:
    leaves = jax.tree.leaves(weights)
    return is_traced(leaves) and jnp.issubdtype(jnp.result_type(*leaves), jnp.floating)


def check_kernels(samples: Samples, needs: Needs) -> Array | np.bool_:
    """Refuse a kernel that the method cannot use. Under a trace, the result is then False."""
    is_valid: Array | np.bool_ = np.True_
    if needs.check_kernel is None or not needs.kernels:
        return is_valid
    x, _ = samples.subset(KERNEL_CHECK_ROWS)
    for kernel in needs.kernels:
        checked = needs.check_kernel(kernel, x)
        if checked is not x:
            is_valid = jnp.isfinite(checked).all() & is_valid
    return is_valid


def _examine(
    x: Array,
    y: Array,
    p: Array,
    q: Array,
    seed: Array,
    standardize: bool,
    judge: bool,
    least: int,
    weight_types: tuple[draws.WeightType, draws.WeightType],
    are_weights_traced: tuple[bool, bool],
) -> tuple[Samples, tuple[Array, Array], Overlap | None, Array]:
    """The samples, their numbers of draws, their overlap, and whether they can be used."""
    samples = prepare(x, y, p, q, seed, standardize, weight_types, are_weights_traced)
    counts = (samples.train.draw_count.round(), samples.test.draw_count.round())
    verdict = overlap(frozen(samples)) if judge else None
    usable = (counts[0] >= least) & (counts[1] >= least)
    usable &= (x * 0).sum() + (y * 0).sum() + (p * 0).sum() + (q * 0).sum() == 0  # all finite
    return samples, counts, verdict, usable & (verdict is None or ~verdict.disjoint)


_compiled_examine = compiled(_examine)


def _require_local(*arrays: Any) -> None:
    held = [a for a in arrays if isinstance(a, jax.Array) and not is_traced(a)]
    if not all(a.is_fully_addressable or a.is_fully_replicated for a in held):
        raise InputError(
            "These rows are spread over several hosts. That needs kliep, ulsif, logistic, or kmm "
            "with a low rank and a ridge; and both samples and their weights must be sharded by "
            "rows alone, in the same way."
        )


def require_usable(verdict: Overlap | None, counts: tuple, needs: Needs) -> None:
    """Refuse samples that do not overlap, or whose `counts` of draws are too low."""
    if verdict is not None and verdict.disjoint:
        raise _no_overlap(verdict, needs.names)
    _require_rows(counts, needs.least_rows)


def _require_rows(counts: tuple, least: int) -> None:
    for name, rows in zip(("x_train", "x_test"), counts, strict=True):
        if rows < least:
            raise InputError(
                f"{name} has too few rows to cross-validate: {rows:.0f} independent, where "
                f"{least} are needed. Give more rows, or one kernel and one penalty."
            )


def _no_overlap(verdict: Overlap, names: tuple[str, ...] | None) -> OverlapError:
    column = int(verdict.column)
    where = "" if column < 0 else f" in column {names[column] if names else column!r}"
    return OverlapError(
        f"The samples do not overlap: {float(verdict.uncovered):.0%} of the test rows lie beyond "
        f"all training rows{where}, so no weights can correct the shift.",
        "Leave out any column that holds an id or a time, or pass check_overlap=False to go on.",
    )
