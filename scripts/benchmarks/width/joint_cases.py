"""The integrated classifier and its baseline."""

from functools import partial
from types import SimpleNamespace as Problem

import numpy as np

from benchmarks.width import Case, Side, data
from benchmarks.width.models_cases import RANK, error_rate, ours
from benchmarks.width.texts import texts

baseline = partial(Side, library="benchmarks.width.joint_baselines")
lbfgs = partial(baseline, name="SciPy, L-BFGS")


def sklearn(*solvers: str) -> list[Side]:
    return [baseline(lambda b, p, own=own: b.two_stage(p, own), "scikit-learn") for own in solvers]


def outputs(rows: int) -> Problem:
    p = data.clusters(rows)
    return Problem(arrays=(p.x[:, 0], np.where(p.label, 1, -1), p.x[:, 1], p.x_test[:, 1]))


integrated = Side(lambda sl, p: sl.joint.integrated(p.x, p.label, p.x_test, intercept=False).coef)
two_stage = Side(lambda sl, p: sl.joint.two_stage(p.x, p.label, p.x_test, intercept=False).coef)
exponential = lbfgs(lambda b, p: b.lbfgs(p.x, p.label, p.x_test))

CASES = [
    Case(
        "joint.integrated",
        integrated,
        [exponential, baseline(lambda b, p: b.trust_region(p), "SciPy, trust-exact")],
    ),
    Case("joint.integrated, sparse", integrated, [exponential], problem=texts),
    Case(
        "joint.integrated, logistic loss",
        Side(
            lambda sl, p: (
                sl.joint.integrated(
                    p.x, p.label, p.x_test, loss=sl.losses.logistic, intercept=False
                ).coef
            )
        ),
        [lbfgs(lambda b, p: b.lbfgs(p.x, p.label, p.x_test, "logistic"))],
    ),
    Case(
        f"joint.integrated, rank {RANK}",
        ours(
            lambda sl, p: sl.joint.integrated(
                p.x, p.label, p.x_test, intercept=False, kernel=p.kernel, rank=RANK
            ).decision(p.x_test),
        ),
        [lbfgs(lambda b, p: b.of_rank(p, RANK), most=5000)],
        error=error_rate,
    ),
    Case("joint.two_stage", two_stage, sklearn("lbfgs", "newton-cholesky")),
    Case("joint.two_stage, sparse", two_stage, sklearn("lbfgs", "liblinear"), problem=texts),
    Case(
        "joint.objective",
        Side(lambda sl, p: sl.joint.objective(*p.arrays)),
        [baseline(lambda b, p: b.objective(*p.arrays), "NumPy: the formula")],
        problem=outputs,
    ),
]
