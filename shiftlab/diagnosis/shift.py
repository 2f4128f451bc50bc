"""Whether the features shifted, and in which columns."""

import numpy as np

from shiftlab import detect
from shiftlab.diagnosis.findings import LEVEL, Shift, require_finite
from shiftlab.diagnosis.rows import Rows, masks
from shiftlab.tables import Category, Encoded, Table, categories
from shiftlab.tables.levels import match_levels

TESTS = 3
"""The kernel test, the classifier test and the columns' tests share `LEVEL` equally."""


def detect_shift(
    encoded: Encoded, pair: tuple[Table, Table], train: Rows, test: Rows
) -> tuple[Shift, np.ndarray]:
    """The verdict, and a corrected p-value for each feature.

    Level effects are computed from the table that each row is in, so a permutation test of them is
    not valid. They are set to 0 in every test, and their columns' counts are tested instead.
    """
    columns = encoded.encoding.columns
    last_indices = np.cumsum([len(column.names) for column in columns]) - 1
    has_effects = [isinstance(column, categories.EffectCategory) for column in columns]
    effect_indices = last_indices[has_effects]

    def zero_effects(x: np.ndarray) -> np.ndarray:
        return (
            np.where(np.isin(np.arange(x.shape[1]), effect_indices), 0, x)
            if any(has_effects)
            else x
        )

    x_train, x_test = (zero_effects(np.asarray(rows.x)) for rows in (train, test))
    kernel = detect.mmd_test(x_train, x_test, **masks(train, test))
    classifier = detect.classifier_test(x_train, x_test, **masks(train, test))
    features = detect.feature_tests(
        zero_effects(encoded.train[train.taken]), zero_effects(encoded.test[test.taken])
    )
    p_values = np.minimum(TESTS * np.asarray(features.adjusted, float), 1)
    p_values[last_indices] = np.minimum(p_values[last_indices], _test_rare_levels(encoded, pair))
    joint_p_values = TESTS * np.array([kernel.p_value, classifier.p_value], float)
    p_value = float(np.r_[p_values, joint_p_values].min())
    require_finite("the p-value of the shift", p_value)

    if any(has_effects):  # for its accuracy only
        classifier = detect.classifier_test(train.x, test.x, **masks(train, test))
    return Shift(p_value < LEVEL, p_value, float(classifier.statistic)), p_values


def _test_rare_levels(encoded: Encoded, pair: tuple[Table, Table]) -> np.ndarray:
    """For each column, a corrected p-value for a shift among its rare levels, or 1 if it has none.

    The columns share `categories.SIGNIFICANCE`, so each that is named also has features for it.
    """
    p_values = {}
    for index, column in enumerate(encoded.encoding.columns):
        if isinstance(column, Category):
            p_value = categories.compute_rare_p_value(match_levels(column.name, *pair))
            if p_value is not None:
                p_values[index] = p_value
    correction = len(p_values) * LEVEL / categories.SIGNIFICANCE
    corrected = np.ones(len(encoded.columns))
    corrected[list(p_values)] = correction * np.array(list(p_values.values()))
    return corrected
