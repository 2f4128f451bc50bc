"""Classifiers that hold up when an adversary deletes or changes features at test time."""

from shiftlab.robust.adversaries import Adversary, Deletion, Entries, Scaling, UniformDeletion
from shiftlab.robust.duality import Dual, dual
from shiftlab.robust.training import RobustClassifier, fdrop
from shiftlab.robust.tuning import Tuned, path, select
from shiftlab.robust.worst_case import attack, deleted, worst_case_accuracy, worst_case_hinge

__all__ = [
    "Adversary",
    "Deletion",
    "Dual",
    "Entries",
    "RobustClassifier",
    "Scaling",
    "Tuned",
    "UniformDeletion",
    "attack",
    "deleted",
    "dual",
    "fdrop",
    "path",
    "select",
    "worst_case_accuracy",
    "worst_case_hinge",
]
