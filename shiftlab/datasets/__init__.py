"""Real data sets, synthetic shifts, and ways to draw a biased sample."""

from shiftlab.datasets.biased import (
    feature_bias,
    joint_bias,
    label_bias,
    logistic_bias,
    principal_component,
    projection_bias,
    select,
)
from shiftlab.datasets.digits import mnist, usps
from shiftlab.datasets.kinds import (
    Shifted,
    Truth,
    contamination,
    covariate_shift,
    domain_shift,
    imbalance,
    prior_shift,
    selection_bias,
    source_shift,
    target_shift,
)
from shiftlab.datasets.labelled import Labelled
from shiftlab.datasets.microarrays import has_microarray, microarray_studies
from shiftlab.datasets.mines import land_mines
from shiftlab.datasets.mroz import womens_wages
from shiftlab.datasets.selected import SelectedGaussians, SelectedRows, checkerboard
from shiftlab.datasets.sources import Source
from shiftlab.datasets.synthetic import Draw, NormalShift, cubic_shift, sinc_shift
from shiftlab.datasets.text import has_spam_task_a, newsgroups, spam_inboxes, spam_task_a
from shiftlab.datasets.torgo import regression
from shiftlab.datasets.uci import abalone, boston_housing, breast_cancer, haberman

__all__ = [
    "Draw",
    "Labelled",
    "NormalShift",
    "SelectedGaussians",
    "SelectedRows",
    "Shifted",
    "Source",
    "Truth",
    "abalone",
    "boston_housing",
    "breast_cancer",
    "checkerboard",
    "contamination",
    "covariate_shift",
    "cubic_shift",
    "domain_shift",
    "feature_bias",
    "haberman",
    "has_microarray",
    "has_spam_task_a",
    "imbalance",
    "joint_bias",
    "label_bias",
    "land_mines",
    "logistic_bias",
    "microarray_studies",
    "mnist",
    "newsgroups",
    "principal_component",
    "prior_shift",
    "projection_bias",
    "regression",
    "select",
    "selection_bias",
    "sinc_shift",
    "source_shift",
    "spam_inboxes",
    "spam_task_a",
    "target_shift",
    "usps",
    "womens_wages",
]
