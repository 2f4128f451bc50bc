"""A config's settings and grid, checked against the signatures of the functions that get them."""

import inspect
import json
import types
import typing
from collections.abc import Callable
from typing import Any

import jax
from pydantic import PydanticSchemaGenerationError, TypeAdapter, ValidationError

from shiftlab import checks
from shiftlab.errors import InputError, suggestion
from shiftlab.runner.config import Config, wrong_value
from shiftlab.runner.document import Document, Place
from shiftlab.selection import combinations

Parameters = dict[str, inspect.Parameter]


def arguments(
    config: Config, document: Document, trial: Callable, load: Callable | None
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The trial's keywords at each grid point, and the keywords of the function that loads data."""
    (of_trial, takes_any), (of_load, _) = _parameters(trial), _parameters(load or (lambda: None))
    if not of_trial:
        raise document.error(("trial",), "the function must take a random key first.")
    del of_trial[next(iter(of_trial))]
    places: dict[str, Place] = {key: ("settings", key) for key in config.settings}
    places |= {key: ("grid", key) for key in config.grid}
    for key, place in places.items():
        if key not in of_trial | of_load and not takes_any:
            known = [
                *of_trial,
                *of_load,
                *(["seed", "trials"] if document.overridden(place) else []),
            ]
            raise document.error(
                place, f"no function takes this argument. {suggestion(key, known)}"
            )
    if config.data and "data" not in of_trial and not takes_any:
        raise document.error(("data",), "the trial has no argument called data to receive it.")
    provided = {"number", *(["data"] if config.data else [])}
    for role, wanted, given in (
        ("trial", of_trial, {*places, *provided}),
        ("data", of_load, places),
    ):
        for name, parameter in wanted.items():
            if parameter.default is parameter.empty and name not in given:
                raise document.error(
                    (role,), f"it needs {name!r}. Add that under settings or grid."
                )

    def convert(wanted: Parameters, place: Place, value: Any) -> Any:
        try:
            name = str(place[1])
            return _convert(value, wanted[name].annotation) if name in wanted else value
        except ValidationError as fault:
            raise document.error(place, wrong_value(fault.errors()[0])) from None
        except InputError:
            raise document.error(
                place, f"it should be a number or an array, not {value!r}."
            ) from None

    lists = {key: [value] for key, value in config.settings.items()} | config.grid
    axes = {
        key: [convert(of_trial, (*places[key], i), value) for i, value in enumerate(values)]
        for key, values in lists.items()
    }
    points = [
        {k: v for k, v in point.items() if k in of_trial or takes_any}
        for point in combinations(axes)
    ]
    whole = config.settings | config.grid
    return points, {
        key: convert(of_load, places[key], whole[key]) for key in of_load if key in whole
    }


def _parameters(function: Callable) -> tuple[Parameters, bool]:
    """The function's named parameters, and whether it takes any other keyword."""
    every = inspect.signature(function, eval_str=True).parameters
    named = {k: p for k, p in every.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    return named, any(p.kind is p.VAR_KEYWORD for p in every.values())


def _convert(value: Any, annotation: Any) -> Any:
    """`value` as the annotated type. An array annotation makes it one, which is then traced."""
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    kinds = typing.get_args(annotation) if is_union else [annotation]
    if value is not None and any(k is jax.Array or hasattr(k, "array_type") for k in kinds):
        return checks.numeric(value, "value")
    if annotation is inspect.Parameter.empty:
        return value
    try:
        adapter = TypeAdapter(annotation)
    except PydanticSchemaGenerationError:
        return value
    return adapter.validate_json(json.dumps(value), strict=True)
