"""Two mistakes that leave no trace in the arguments of `fit`, so only the call stack shows them.

scikit-learn passes `X_test` on without the transformers that `X` went through, and slices it in
cross-validation if it is as long as `X`. These checks only raise; they never change a result.
"""

import sys
import traceback
from collections.abc import Iterator
from types import FrameType

import numpy as np
from sklearn.pipeline import Pipeline

from shiftlab.errors import InputError
from shiftlab.intake import column_key
from shiftlab.sklearn import pipelines
from shiftlab.sklearn.arrays import Features, count_rows


def refuse_sliced_test_rows(name: str, X_test: Features, parameter_name: str) -> None:
    """Refuse an `X_test` whose row count differs from the one that scikit-learn was given.

    Cross-validation slices fit parameters inside the job that fits the fold. The job's own
    arguments are therefore on the stack, also with `n_jobs`.
    """
    row_count = count_rows(X_test)
    for frame in _iterate_frames():
        if not frame.f_globals.get("__name__", "").startswith("sklearn."):
            continue
        for original in _find_parameters(tuple(frame.f_locals.values()), parameter_name):
            if count_rows(original) != row_count:
                raise InputError(
                    f"{name} got {row_count} of the {count_rows(original)} rows of X_test, because "
                    "scikit-learn slices every fit parameter that is as long as X. Pass it in a "
                    "tuple, as X_test=(X_test,), so that every fold gets all of it."
                )


def _find_parameters(container: object, name: str, depth: int = 3) -> Iterator[Features]:
    """The arrays under the key `name` or `step__name`, in nested dicts and argument tuples."""
    if depth == 0 or not isinstance(container, dict | tuple):
        return
    items = container.items() if isinstance(container, dict) else enumerate(container)
    for key, value in items:
        has_name = isinstance(key, str) and key.rpartition("__")[2] == name
        if has_name and (hasattr(value, "shape") or isinstance(value, list)):
            yield value
        elif len(container) < 100:  # a longer one holds data, not arguments
            yield from _find_parameters(value, name, depth - 1)


def refuse_skipped_transformers(name: str, argument: str, rows: Features | None = None) -> None:
    """Refuse an `argument` made from raw rows, where a pipeline has transformed the training rows.

    A Pipeline hands its last step's arguments on untouched, and tells that step nothing. Scaled
    training rows against raw test rows look like any other shift, so only the callers show this
    mistake. The argument passes if its `rows` are plainly unlike the pipeline's input.
    """
    fitting = set()
    for frame in _iterate_frames():
        caller = frame.f_locals.get("self") if frame.f_code.co_name.startswith("fit") else None
        fitting.add(id(caller))
        if (
            isinstance(caller, Pipeline)
            and "X" in frame.f_locals
            and id(caller[-1]) in fitting
            and pipelines.has_transformers(caller)
            and argument not in (caller.transform_input or ())
            and (rows is None or _may_be_like(rows, frame.f_locals["X"]))
        ):
            raise InputError(
                f"The pipeline transforms X before {name} sees it, but not the rows behind "
                f"{argument}. Wrap the whole pipeline: {name}(make_pipeline(transformer, model))."
            )


def _may_be_like(rows: Features, x: Features) -> bool:
    if hasattr(rows, "columns") and hasattr(x, "columns"):
        return set(map(column_key, rows.columns)) <= set(map(column_key, x.columns))
    shapes = [a.shape if hasattr(a, "shape") else np.asarray(a, object).shape for a in (rows, x)]
    return shapes[0][1:] == shapes[1][1:]


def _iterate_frames() -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
