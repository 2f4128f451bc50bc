"""Learning under dataset shift, in JAX.

Submodules load on first use, so importing the package is instant and the command line starts
without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shiftlab import (
        active,
        align,
        bayes,
        bias,
        datasets,
        detect,
        diagnosis,
        errors,
        features,
        joint,
        kernels,
        labels,
        losses,
        mixtures,
        models,
        operators,
        plots,
        risk,
        robust,
        runner,
        selection,
        sklearn,
        solvers,
        tables,
        weights,
    )
    from shiftlab.diagnosis import diagnose
    from shiftlab.saving import load, save

__version__ = "0.1.0"

__all__ = [
    "active",
    "align",
    "bayes",
    "bias",
    "datasets",
    "detect",
    "diagnose",
    "diagnosis",
    "errors",
    "features",
    "joint",
    "kernels",
    "labels",
    "load",
    "losses",
    "mixtures",
    "models",
    "operators",
    "plots",
    "risk",
    "robust",
    "runner",
    "save",
    "selection",
    "sklearn",
    "solvers",
    "tables",
    "weights",
]
_FUNCTIONS = {"diagnose": "diagnosis", "load": "saving", "save": "saving"}


def __getattr__(name: str) -> Any:
    if name in _FUNCTIONS:
        return getattr(importlib.import_module(f"shiftlab.{_FUNCTIONS[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"shiftlab.{name}")
    raise AttributeError(f"module 'shiftlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
