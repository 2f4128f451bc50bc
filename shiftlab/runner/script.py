"""A Python file as a whole experiment, with no YAML beside it."""

import inspect
import json
import math
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shiftlab.errors import InputError


def config(module: types.ModuleType, path: Path) -> dict[str, Any]:
    """The module's `CONFIG` as a YAML file would give it. By default the trial is `trial`."""

    def plain(value: Any) -> Any:
        if inspect.isfunction(value):
            return f"{Path(inspect.getfile(inspect.unwrap(value))).resolve()}:{value.__name__}"
        if hasattr(value, "tolist"):
            return value.tolist()
        raise InputError(f"{path}: CONFIG holds {value!r}. Give numbers, text, lists or functions.")

    if not isinstance(own := getattr(module, "CONFIG", {}), dict):
        raise InputError(f"{path}: CONFIG must be a dictionary, with keys such as trials and grid.")
    return {"trial": f"{path.name}:trial"} | json.loads(json.dumps(own, default=plain))


def defaults(trial: Callable) -> dict[str, Any]:
    """The numbers and text among the trial's defaults, so that the run's folder records them."""
    every = list(inspect.signature(trial).parameters.values())[1:]
    return {
        own.name: own.default
        for own in every
        if own.name not in ("number", "data")
        and (type(own.default) is str or _is_finite(own.default))
    }


def _is_finite(value: Any) -> bool:
    return type(value) in (bool, int, float) and math.isfinite(value)
