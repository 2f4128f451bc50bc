"""A linear model, fitted with and without the weights, and its error on the test rows."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from shiftlab import checks, draws, models, risk
from shiftlab.checks import Numbers
from shiftlab.diagnosis.findings import Baseline, Range
from shiftlab.diagnosis.rows import Rows, masks
from shiftlab.diagnosis.target import LEAST_ROWS, Target

FOLDS = 5
PENALTIES = (1.0, 10.0, 100.0, 1000.0)


class Task(NamedTuple):
    """Rows whose masks hide those with no label. A number to predict is divided by `unit`."""

    train: Rows
    test: Rows
    y: np.ndarray
    y_test: np.ndarray
    classes: tuple[int, ...] | None
    unit: float
    folds: np.ndarray

    @staticmethod
    def of(train: Rows, test: Rows, target: Target, draw: np.ndarray) -> "Task":
        """The folds share out each class, and keep the rows of one `draw` together."""
        y, y_test = train.take(target.train, np.nan), test.take(target.test, np.nan)
        train = train._replace(mask=np.isfinite(y).astype(float))
        group = np.nan_to_num(y * (target.classes is not None), nan=-1)
        position = np.unique(group * (draw.max() + 1) + draw, return_inverse=True)[1]
        place: Numbers = position.astype(np.int32)
        folds = np.asarray(draws.folds(checks.seed(None), place, FOLDS))
        if target.classes is not None:
            classes = tuple(range(len(target.classes)))
            return Task(train, test, np.nan_to_num(y).astype(np.int32), y_test, classes, 1.0, folds)
        middle = np.nanmedian(y)
        unit = float(np.nanmean(np.abs(y - middle))) or 1.0
        y, y_test = np.nan_to_num((y - middle) / unit), (y_test - middle) / unit
        return Task(train, test, y, y_test, None, unit, folds)

    def predict(self, weights: np.ndarray, penalty: float, x: np.ndarray) -> np.ndarray:
        """The numbers, or the log-probabilities, that a fit with these weights gives for `x`."""
        options: dict[str, Any] = {"weights": weights, "penalty": penalty}
        if self.classes is None:
            return np.asarray(models.ridge(self.train.x, self.y, **options).predict(x), float)
        model = models.logistic(self.train.x, self.y, classes=self.classes, **options)
        scores = np.asarray(model.decision(x), float)
        return log_softmax(scores if scores.ndim > 1 else np.outer(scores, [0, 1]), axis=1)

    def held_out(self, weights: np.ndarray, penalty: float) -> np.ndarray:
        """Each training row's prediction, from a fit without its fold."""
        every = [self.predict(weights * ~held, penalty, self.train.x) for held in self.folds]
        return np.stack(every)[self.folds.argmax(axis=0), np.arange(len(self.y))]

    def losses(self, predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Squared errors, or 1 for a wrong class; 0 where there is no label."""
        wrong = (predicted - y) ** 2 if self.classes is None else predicted.argmax(axis=1) != y
        return np.where(np.isnan(y), 0.0, wrong)


class Fitted(NamedTuple):
    """The unweighted model's penalty, and its predictions for held-out rows and for test rows."""

    penalty: float
    held_out: np.ndarray
    test: np.ndarray


def fit(task: Task) -> Fitted:
    """The unweighted model, at the penalty with the least held-out squared error or log-loss."""
    mask, best = task.train.mask, None
    for penalty in PENALTIES:
        held = task.held_out(mask, penalty)
        losses = -held[np.arange(len(mask)), task.y] if task.classes else task.losses(held, task.y)
        if best and mask @ losses > best[0]:
            break
        best = mask @ losses, penalty, held
    assert best is not None
    return Fitted(best[1], best[2], task.predict(mask, best[1], task.test.x))


def assess(task: Task, plain: Fitted, weights: np.ndarray | None) -> Baseline:
    """The errors of `plain`, and of the same model fitted with `weights`, if there are any."""
    losses = task.losses(plain.held_out, task.y)
    known = Baseline(
        model="logistic regression" if task.classes else "ridge regression",
        metric="error rate" if task.classes else "RMSE",
        train=mean(task, losses, task.train.mask),
        observed=_observed(task, plain.test),
        labelled_fraction=float(np.isfinite(task.y_test).sum() / task.test.mask.sum()),
    )
    if weights is None:
        return known

    def on_test(losses: np.ndarray) -> risk.Interval:
        both = masks(task.train, task.test)
        return risk.estimate(
            losses, task.train.x, task.test.x, importance=weights, **both
        ).doubly_robust

    others = task.losses(task.held_out(weights, plain.penalty), task.y)
    test, weighted, gain = map(on_test, (losses, others, losses - others))
    if not np.isfinite([_ends(test), _ends(weighted), _ends(gain)]).all():
        return known  # as when the weights rest on a single row
    # a − b = (a² − b²) / (a + b) brings a gain in squared error to the scale of the RMSE.
    roots = 1.0 if task.classes else float(test.value) ** 0.5 + float(weighted.value) ** 0.5
    return dataclasses.replace(
        known,
        test=_in_units(task, test),
        weighted_test=_in_units(task, weighted),
        gain=Range(*(task.unit * end / (roots or 1) for end in _ends(gain))),
        confirmed=known.observed.agrees(_in_units(task, test)) if known.observed else None,
        weighted_observed=_observed(task, task.predict(weights, plain.penalty, task.test.x)),
    )


def _observed(task: Task, predicted: np.ndarray) -> Range | None:
    """The error that the test labels show, if at least `LEAST_ROWS` test rows have one."""
    labelled = np.isfinite(task.y_test).astype(float)
    if labelled.sum() < min(LEAST_ROWS, 0.9 * task.test.mask.sum()):
        return None
    return mean(task, task.losses(predicted, task.y_test), labelled)


def mean(task: Task, losses: np.ndarray, weights: np.ndarray) -> Range:
    """The error under weights that are taken as known."""
    return _in_units(task, risk.average(losses, weights))


def _in_units(task: Task, found: risk.Interval) -> Range:
    return Range(*(end if task.classes else task.unit * end**0.5 for end in _ends(found)))


def _ends(found: risk.Interval) -> list[float]:
    return [float(found.value), float(found.low), float(found.high)]
