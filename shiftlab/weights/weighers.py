"""Estimators as arguments: whatever other methods and the command line may be told to weigh by."""

import functools
import inspect
import sys
from collections.abc import Callable

from shiftlab.errors import InputError
from shiftlab.weights.estimate import estimate
from shiftlab.weights.fitting import Fit, Method
from shiftlab.weights.running import fit

Weigher = Method | Callable[..., Fit]
"""A `Method`, or an estimator such as `shiftlab.weights.kmm`."""


def as_weigher(weigher: Weigher | None) -> Callable[..., Fit]:
    """`weigher` as a function with an estimator's arguments. None gives `estimate`."""
    if weigher is None:
        return estimate
    if isinstance(weigher, Method):
        return functools.partial(fit, weigher)
    if not callable(weigher) or isinstance(weigher, type):
        raise InputError(
            "weigher must be a function such as shiftlab.weights.kmm, or an instance of a Method, "
            f"not {weigher!r}."
        )
    return weigher


def estimators() -> dict[str, Callable[..., Fit]]:
    """By name, each function of `shiftlab.weights` that takes `x_train` and `x_test` first.

    >>> estimators()["estimate"] is estimate
    True
    """
    package = sys.modules[__package__]
    exported = {name: getattr(package, name) for name in package.__all__}
    return {
        name: function
        for name, function in exported.items()
        if inspect.isfunction(function)
        and list(inspect.signature(function).parameters)[:2] == ["x_train", "x_test"]
    }
