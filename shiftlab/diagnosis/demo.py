"""A diagnosis of real data, which needs no file."""

import dataclasses

import numpy as np
from scipy.special import expit

from shiftlab.diagnosis.examine import diagnose
from shiftlab.diagnosis.findings import Diagnosis

ABOUT = (
    "The data are the ten mean measurements of Breast Cancer Wisconsin (Diagnostic), by W. H. "
    "Wolberg, W. N. Street and O. L. Mangasarian, from the UCI Machine Learning Repository, as "
    "scikit-learn ships them. The shift is made: each of the 569 rows went to the test table with "
    "the probability 1 / (1 + exp(-1.5 z)), where z is its standardised texture."
)


def demo() -> Diagnosis:
    """`diagnose` on the two tables that `ABOUT` describes."""
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer(as_frame=True)
    table = data.data.filter(like="mean ").rename(columns=lambda name: name.removeprefix("mean "))
    table["diagnosis"] = data.target_names[data.target]
    texture = (table["texture"] - table["texture"].mean()) / table["texture"].std()
    is_test = np.random.default_rng(0).random(len(table)) < expit(1.5 * texture)
    found = diagnose(table[~is_test], table[is_test], target="diagnosis")
    return dataclasses.replace(found, notes=(ABOUT, *found.notes))
