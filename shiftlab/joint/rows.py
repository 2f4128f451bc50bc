"""The input of chapter 9's classifiers: dense, sparse or in a kernel's features."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab import checks, operators, sparse
from shiftlab.definiteness import require_positive_semidefinite
from shiftlab.errors import InputError
from shiftlab.features import Expansion, Features
from shiftlab.intake import Intake, take
from shiftlab.kernels import Kernel, KernelLike
from shiftlab.models import classes as labels
from shiftlab.models.design import Design, kernel_or_none
from shiftlab.sparse import SparseDesign

Matrix = Float[Array, "p n"] | SparseDesign


class Rows(eqx.Module):
    """Both samples, checked. Sparse ones end in the constant feature already."""

    train: Any
    test: Any
    y: Float[Array, " n"]
    p: Float[Array, " n"]
    q: Float[Array, " m"]
    kernel: Kernel | None
    rank: int | None
    seed: Array
    intercept: bool

    def features(self) -> tuple[Features, Matrix, Matrix]:
        """The feature map, and the features of each sample, with a column for each row.

        A kernel's features span both samples, so Newton's step in them is that of (9.45).
        """
        if isinstance(self.train, SparseDesign):
            return Features(), self.train, self.test
        x, mass = jnp.vstack([self.train, self.test]), jnp.append(self.p, self.q)
        features, design = Design(x, mass, self.kernel, self.rank, self.seed).expanded()
        parts = self.train.T, self.test.T
        if self.kernel is not None:
            parts = design[:, : len(self.p)], design[:, len(self.p) :]
        padding = (0, int(self.intercept)), (0, 0)
        train, test = (jnp.pad(own, padding, constant_values=1) for own in parts)
        return features, train, test

    def function(self, features: Features, coef: Array) -> Expansion:
        """The function with these coefficients, of which the last may be the constant's."""
        if self.intercept:
            return features.combine(coef[:-1], coef[-1])
        return features.combine(coef, jnp.zeros((), coef.dtype))


def check(
    x_train: Any,
    y_train: Any,
    x_test: Any,
    intercept: bool,
    kernel: KernelLike | None,
    rank: int | None,
    classes: Sequence[Any] | None,
    train_weights: Any,
    test_weights: Any,
    key: Array | None,
) -> tuple[Intake, tuple, Rows]:
    """The intake for later rows, the two classes, and the rows."""
    chosen, tables = kernel_or_none(kernel), {"x_train": x_train, "x_test": x_test}
    rank = None if rank is None else checks.count(rank, "rank")
    stationary = chosen is not None and chosen.stationary
    if chosen is not None and any(map(sparse.is_sparse, tables.values())):
        raise InputError("Sparse rows take only the linear model. Leave out the kernel.")
    taking = partial(take, center=True) if stationary else sparse.take
    intake, (train, test), p = taking(tables, weights=train_weights, weights_name="train_weights")
    q = checks.row_weights(test_weights, "test_weights", test.shape[0], p.dtype)
    if sparse.is_sparse(train):
        train, test = (SparseDesign.of(own, p.dtype, bool(intercept)) for own in (train, test))
    elif chosen is not None:
        operators.require_dense(np.empty(len(p) + len(q), p.dtype)[:rank])
        train = require_positive_semidefinite(chosen, train)
        test = require_positive_semidefinite(chosen, test)
    found, index, p = labels.targets(y_train, classes, p)
    if len(found) != 2:
        raise InputError(f"y_train has {len(found)} classes, and this classifier is for two.")
    y = (2 * index - 1).astype(p.dtype)
    rows = Rows(train, test, y, p, q, chosen, rank, checks.seed(key), bool(intercept))
    return intake, found, rows
