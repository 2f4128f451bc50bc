"""Learning the weights and the classifier in one optimisation (chapter 9)."""

from shiftlab.joint.classifiers import JointClassifier, integrated, two_stage
from shiftlab.joint.objective import convexity, is_convex, objective, prior

__all__ = [
    "JointClassifier",
    "convexity",
    "integrated",
    "is_convex",
    "objective",
    "prior",
    "two_stage",
]
