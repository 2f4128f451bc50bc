"""Two-sample tests, and the bound that takes rows."""

from types import SimpleNamespace as Problem
from typing import Any

from benchmarks.width import Case, Side
from benchmarks.width.weights_cases import KERNEL_ODDS, baseline

_PERMUTATIONS = "NumPy: all permutations as one product"


def _classifier_test(sl: Any, p: Problem) -> tuple:
    found = sl.detect.classifier_test(p.x, p.x_test)
    return found.p_value, found.statistic


def _one_kernel(sl: Any, p: Problem) -> Any:
    return sl.detect.mmd_test(p.x, p.x_test, kernel=sl.kernels.Gaussian(p.width)).p_value


def _bound(sl: Any, p: Problem) -> Any:
    return sl.detect.reweighting_bound(p.x, p.x_test, p.truth, kernel=sl.kernels.Gaussian(p.width))


CASES = [
    Case(
        "detect.mmd_test",
        Side(lambda sl, p: sl.detect.mmd_test(p.x, p.x_test).p_value),
        [baseline(_PERMUTATIONS, lambda b, p: b.mmd_test(p.x, p.x_test))],
    ),
    Case(
        "detect.mmd_test, one kernel",
        Side(_one_kernel),
        [baseline(_PERMUTATIONS, lambda b, p: b.mmd_test(p.x, p.x_test, p.width))],
    ),
    Case(
        "detect.classifier_test",
        Side(_classifier_test),
        [baseline(KERNEL_ODDS, lambda b, p: b.classifier_test(p.x, p.x_test))],
    ),
    Case(
        "detect.a_distance",
        Side(lambda sl, p: sl.detect.a_distance(p.x, p.x_test)),
        [baseline(KERNEL_ODDS, lambda b, p: b.a_distance(p.x, p.x_test))],
    ),
    Case(
        "detect.feature_tests",
        Side(lambda sl, p: sl.detect.feature_tests(p.x, p.x_test).statistic),
        [Side(lambda stats, p: stats.ks_2samp(p.x, p.x_test).statistic, "SciPy", "scipy.stats")],
    ),
    Case(
        "detect.reweighting_bound",
        Side(_bound, most=5000),
        [
            baseline(
                "NumPy: a kernel sum in blocks",
                lambda b, p: b.reweighting_bound(p.x, p.x_test, p.truth, p.width),
                most=5000,
            )
        ],
    ),
]
