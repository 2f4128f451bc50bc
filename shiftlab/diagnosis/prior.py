"""Whether the test table could be the training classes in other shares (§1.5)."""

import dataclasses

import numpy as np

from shiftlab import labels
from shiftlab.diagnosis.baseline import Fitted, Task, mean
from shiftlab.diagnosis.findings import LEVEL, Prior
from shiftlab.diagnosis.rows import masks


def check(task: Task, plain: Fitted, names: tuple[str, ...]) -> Prior:
    """Test the fit, and where it holds, estimate the shares from the baseline's probabilities."""
    train, test, y = task.train, task.test, task.y
    outcome = labels.goodness_of_fit(train.x, y, test.x, classes=task.classes, **masks(train, test))
    old = np.bincount(y, train.mask) / train.mask.sum()
    found = Prior(
        bool(outcome.p_value >= LEVEL), float(outcome.p_value), names, tuple(old.tolist())
    )
    if not found.fits:
        return found
    held = np.exp(plain.held_out)
    calibrated = labels.calibrate(held, y, weights=train.mask, classes=task.classes)
    try:
        new = labels.em(calibrated(np.exp(plain.test)), old, test_weights=test.mask)
    except labels.NotIdentifiableError:
        return found
    weights = train.mask * np.asarray(new.class_weights)[y]
    error, adjusted = (
        mean(task, task.losses(np.asarray(predicted), y), weights)
        for predicted in (held, new.adjust(calibrated(held)))
    )
    shares = tuple(new.prior.tolist())
    return dataclasses.replace(found, test=shares, error=error, adjusted_error=adjusted)
