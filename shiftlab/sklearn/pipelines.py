"""Getting the test rows through the same transformers as the training rows."""

import inspect
from typing import Any

from sklearn.pipeline import Pipeline

from shiftlab.errors import InputError


def final(estimator: Any) -> Any:
    """The last step of a pipeline, however deeply nested; any other estimator itself."""
    return final(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def fit(estimator: Any, x: Any, y: Any, sample_weight: Any) -> Any:
    """`estimator`, fitted in place. The weights go to its `final` step alone."""
    fit_final(estimator, fit_transformers(estimator, x, y), y, sample_weight)
    return estimator


def fit_final(estimator: Any, rows: Any, y: Any, sample_weight: Any) -> None:
    """Fit the `final` step to the `rows` from `fit_transformers`."""
    last = final(estimator)
    if sample_weight is None:
        last.fit(rows, y)
        return
    parameters = inspect.signature(last.fit).parameters.values()
    if not any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        raise InputError(
            f"{type(last).__name__}.fit takes no sample_weight, so weights cannot reach it. "
            "Choose an estimator whose fit does, or give CovariateShift resample=True."
        )
    last.fit(rows, y, sample_weight=sample_weight)


def fit_transformers(estimator: Any, x: Any, y: Any) -> Any:
    """Fit all steps but `final`, in place, and return the rows that it is to be fitted to."""
    if not isinstance(estimator, Pipeline):
        return x
    if has_transformers(estimator):
        head = estimator[:-1]
        x = head.fit_transform(x, y)
        estimator.steps = [*head.steps, estimator.steps[-1]]  # a caching pipeline fits clones
    return fit_transformers(estimator[-1], x, y)


def transform(estimator: Any, x: Any) -> Any:
    """The rows as the `final` step sees them when it predicts."""
    if not isinstance(estimator, Pipeline):
        return x
    for _, step in estimator.steps[:-1]:
        x = x if step in (None, "passthrough") else step.transform(x)
    return transform(estimator[-1], x)


def has_transformers(pipeline: Pipeline) -> bool:
    """Whether any step before the last one changes the rows."""
    return any(step not in (None, "passthrough") for _, step in pipeline.steps[:-1])
