"""Everything that a saved file may name, and where it lives in this release.

The names on the left are part of the format, and never change. To move or rename a class, change
its place on the right. A new class needs only a line, and a new field only a default. Any other
change to the fields, or to their meaning, raises `FORMAT` and adds a migration.
"""

import dataclasses
import pkgutil
from collections.abc import Callable
from typing import Any

FORMAT = 1

Migration = Callable[[str, dict[str, Any]], tuple[str, dict[str, Any]]]

MIGRATIONS: dict[int, Migration] = {}
"""By format: from any object's name and loaded fields to those that the next format has."""

CLASSES = {
    "intake": "intake:Intake",
    "expansion": "features:Expansion",
    "kernel/gaussian": "kernels:Gaussian",
    "kernel/laplace": "kernels:Laplace",
    "kernel/matern": "kernels:Matern",
    "kernel/linear": "kernels:Linear",
    "kernel/polynomial": "kernels:Polynomial",
    "kernel/constant": "kernels:Constant",
    "kernel/sum": "kernels:Sum",
    "kernel/product": "kernels:Product",
    "kernel/switch": "kernels:_Switch",
    "table/encoding": "tables.encoding:Encoding",
    "table/number": "tables.encoding:Number",
    "table/category": "tables.categories:Category",
    "table/category/effects": "tables.categories:EffectCategory",
    "weights": "weights.fitting:Fit",
    "weights/blend": "weights.estimate:Blend",
    "ratio/blend": "weights.estimate:_Ratio",
    "ratio/blend/narrowing": "weights.narrowing:Narrowing",
    "ratio/blend/basis": "weights.basis:Basis",
    "ratio/blend/columns": "weights.basis:Columns",
    "ratio/blend/tails": "weights.ramps:Tails",
    "ratio/blend/focus": "weights.basis:Focus",
    "ratio/kmm": "weights.kmm:_Ratio",
    "ratio/kliep": "weights.kliep:_Mixture",
    "ratio/ulsif": "weights.ulsif:_Positive",
    "ratio/logistic": "weights.logistic:_Odds",
    "ratio/kde": "weights.kde:_Quotient",
    "ratio/kde/density": "weights.kde:_Density",
    "model/regression": "models.fitted:Regression",
    "model/poisson": "models.fitted:PoissonRegression",
    "model/classifier": "models.fitted:Classifier",
    "model/logistic": "models.fitted:LogisticClassifier",
    "model/voting": "models.fitted:VotingClassifier",
    "model/one-class": "models.svm:OneClass",
    "model/joint": "joint.classifiers:JointClassifier",
    "model/gaussian-process": "models.gaussian_process:GaussianProcess",
    "model/gaussian-process/uncertainty": "models.gaussian_process:Uncertainty",
    "model/least-squares": "selection.linear:LeastSquares",
    "model/robust": "robust.training:RobustClassifier",
    "model/heckman": "bias.heckman_model:Heckman",
    "model/heckman/parameters": "bias.heckman_model:Parameters",
    "model/graph": "bias.classifier:GraphClassifier",
    "model/bayesian": "bayes.linear:BayesianRegression",
    "model/plain": "models.fitted:Model",
    "basis/polynomial": "selection.basis:Powers",
    "selection": "selection.candidates:Selection",
    "robust/tuned": "robust.tuning:Tuned",
    "robust/dual": "robust.duality:Dual",
    "labels/estimate": "labels.estimate:PriorEstimate",
    "labels/posterior": "labels.bayesian:Posterior",
    "labels/calibration": "labels.calibration:Calibration",
    "align/affine": "align.affine:Affine",
    "align/gamma": "align.photographs:Gamma",
    "mixtures/proportions": "mixtures.shares:Proportions",
    "mixtures/lines": "mixtures.shares:Lines",
    "mixtures/mixture": "mixtures.gaussians:Mixture",
    "mixtures/normals": "mixtures.gaussians:Normals",
    "mixtures/sphere": "mixtures.sphere:Sphere",
    "mixtures/aggregate": "mixtures.aggregates:Aggregate",
    "mixtures/strengths": "mixtures.factors:Strengths",
    "mixtures/decontaminated": "mixtures.contaminated:Decontaminated",
    "active/query": "active.pool:Query",
    "active/plan": "active.design:Plan",
    "active/outcome": "active.strategies:Campaign",
    "risk": "risk.estimates:Risk",
    "risk/interval": "risk.intervals:Interval",
    "conformal/regression": "risk.conformal:ConformalRegression",
    "conformal/classifier": "risk.conformal:ConformalClassifier",
    # These hold a function, and are listed so that the refusal names the user's own.
    "custom/kernel": "kernels:Custom",
    "custom/alignment": "align.parametric:Parametric",
    "custom/likelihood": "selection.likelihood:Likelihood",
}

FUNCTIONS = {
    "loss/squared": "losses:squared",
    "loss/logistic": "losses:logistic",
    "loss/exponential": "losses:exponential",
    "loss/hinge": "losses:hinge",
    "loss/squared-hinge": "losses:squared_hinge",
    "loss/multinomial": "losses:multinomial",
    "loss/poisson": "losses:poisson",
    "loss/zero-one": "losses:zero_one",
}


def resolve(place: str) -> Any:
    """The class or function at a place in the tables above."""
    return pkgutil.resolve_name(f"shiftlab.{place}")


def name_of(thing: Any, table: dict[str, str]) -> str | None:
    """The name under which `table` lists this very class or function."""
    own = f"{getattr(thing, '__module__', '')}:{getattr(thing, '__qualname__', '')}"
    names = (name for name, place in table.items() if own == f"shiftlab.{place}")
    return next((name for name in names if resolve(table[name]) is thing), None)


def fields(kind: Any) -> dict[str, Any]:
    """The default of each field of a dataclass or named tuple; `MISSING` where it has none."""
    if issubclass(kind, tuple):
        return dict.fromkeys(kind._fields, dataclasses.MISSING) | kind._field_defaults
    return {field.name: field.default for field in dataclasses.fields(kind)}


def build(kind: Any, values: dict[str, Any]) -> Any:
    """An instance with these fields. Its constructor, which may take others, does not run."""
    if issubclass(kind, tuple):
        return tuple.__new__(kind, values.values())
    built = object.__new__(kind)
    for name, value in values.items():
        object.__setattr__(built, name, value)
    return built
