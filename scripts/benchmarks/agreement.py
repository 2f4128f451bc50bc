"""The methods, as calls whose results and programs can be compared between devices."""

import re
from collections.abc import Callable
from types import SimpleNamespace as Problem
from unittest import mock

import jax
import numpy as np

import shiftlab as sl
from benchmarks import problems

KERNEL = sl.kernels.Gaussian(3.0)
BINARY = {"classes": (0, 1)}

CASES: dict[str, Callable] = {  # from training rows, their classes and test rows, to one array
    "exact-kmm": lambda x, y, t: sl.weights.kmm(x, t, kernel=KERNEL, ridge=1.0).weights,
    "kmm": lambda x, y, t: sl.weights.kmm(x, t).weights,
    "kliep": lambda x, y, t: sl.weights.kliep(x, t).weights,
    "ulsif": lambda x, y, t: sl.weights.ulsif(x, t).weights,
    "logistic-weights": lambda x, y, t: sl.weights.logistic(x, t).weights,
    "estimate": lambda x, y, t: sl.weights.estimate(x, t).weights,
    "ridge": lambda x, y, t: sl.models.ridge(x, y, kernel=KERNEL).predict(t),
    "logistic": lambda x, y, t: sl.models.logistic(x, y, **BINARY).coef,
    "svm": lambda x, y, t: sl.models.svm(x, y, kernel=KERNEL, **BINARY).decision(t),
    "integrated": lambda x, y, t: sl.joint.integrated(x, y, t, **BINARY).coef,
    "fdrop": lambda x, y, t: sl.robust.fdrop(x, y, k=1, **BINARY).coef,
    "graph": lambda x, y, t: sl.bias.graph_classifier(x, y, t, **BINARY).test_scores,
    "em": lambda x, y, t: sl.labels.em(jax.nn.softmax(3 * t[:, :3]), np.full(3, 1 / 3)).prior,
    "proportions": lambda x, y, t: sl.mixtures.proportions(x, t, components=2).weights,
    "mmd-test": lambda x, y, t: sl.detect.mmd_test(x, t).statistic,
}

HOST_CALLS = re.compile(r"(?:_callback|debug_print)\[")


def device(p: Problem) -> Callable[[], dict]:
    """The device's kind and platform."""
    found = jax.devices()[0]
    return lambda: {"kind": found.device_kind, "platform": found.platform}


def results(p: Problem) -> Callable[[], dict]:
    """Each case's result, in float32 and float64."""
    found = {}
    for bits in (32, 64):
        with jax.enable_x64(bits == 64):
            found |= {f"{name} {bits}": call(*_rows(p)) for name, call in _chosen(p).items()}
    return lambda: found


def loops(p: Problem) -> Callable[[], dict]:
    """For each case, the loops and the calls to the host in its program for CUDA.

    A Python loop that looked at a result would fail to trace. Only a callback needs a GPU to lower.
    """
    found = {}
    with mock.patch("jax.default_backend", lambda: "gpu"):
        for name, call in _chosen(p).items():
            traced = jax.jit(call).trace(*_rows(p))
            calls = len(HOST_CALLS.findall(str(traced.jaxpr)))
            text = traced.lower(lowering_platforms=None if calls else ("cuda",)).as_text()
            found[name] = text.count("stablehlo.while"), calls
    return lambda: found


def _chosen(p: Problem) -> dict[str, Callable]:
    return {name: CASES[name] for name in p.cases} if len(p.cases) else CASES


def _rows(p: Problem) -> tuple[np.ndarray, ...]:
    problem = problems.build("gaussian", int(p.size))
    return problem["x"], problem["y"].astype(int), problem["x_test"]
