"""Active learning. Where inputs come from a density, the rows are those that it draws."""

from functools import partial
from types import SimpleNamespace as Problem
from typing import Any

import numpy as np

from benchmarks import loops
from benchmarks.width import Case, Side

COUNT, DRAWS, TOLERANCE = 50, 32, 1e-3

baseline = partial(Side, name="NumPy: the formula", library="benchmarks.width.active_baselines")
one_at_a_time = partial(baseline, name="NumPy: a loop over the designs")


def influential(sl: Any, p: Problem) -> None:
    p.influence = p.y**2


def formula(ours: Any, theirs: Any) -> tuple[Side, list[Side]]:
    return Side(ours, setup=influential), [baseline(theirs, setup=influential)]


def largest_leverage(p: Problem, share: np.ndarray) -> float:
    """Over the least that it can be, less 1."""
    phi = np.column_stack([np.ones(p.rows), p.x])
    spread = np.sum(phi @ np.linalg.inv((phi.T * share) @ phi) * phi, axis=1)
    return spread.max() / phi.shape[1] - 1


def setting(sl: Any, p: Problem) -> None:
    """That of Tables 7.2 and 7.3."""
    import jax

    def label(key: Any, x: Any) -> Any:
        z = (x[:, 0] - 0.2) / 0.4
        mean = 1 - x[:, 0] + x[:, 0] ** 2 + 0.05 * (z**3 - 3 * z) / 6**0.5
        return mean + 0.3 * jax.random.normal(key, z.shape)

    p.oracle, p.basis = label, sl.selection.Powers(2)
    p.choices = [sl.active.Normal(0.2, 0.4 * c) for c in loops.WIDTHS], sl.active.Normal(0.2, 0.4)
    p.least_squares = partial(sl.selection.least_squares, basis=p.basis)


def strategy(name: str, stages: int, powers: tuple) -> Case:
    def call(sl: Any, p: Problem) -> Any:
        step = {"step": p.rows // stages} if stages > 1 else {}
        return getattr(sl.active, name)(
            p.oracle, *p.choices, p.rows, basis=p.basis, **step
        ).model.coef

    theirs = one_at_a_time(lambda b, p: b.staged(p.rows, p.rows // stages, powers))
    return Case(f"active.{name}", Side(call, setup=setting), [theirs], error=generalization)


def generalization(p: Problem, coef: np.ndarray) -> float:
    return loops.distance(coef)


def alice_of(p: Problem, z: np.ndarray) -> float:
    return p.rows * loops.variance(loops.basis(z[0]), z[1])


def best_draw(sl: Any, p: Problem) -> Any:
    plan = sl.active.best_draw(*p.choices, p.rows, basis=p.basis)
    return (np.ravel(plan.x) - 0.2) / 0.4, plan.importance


CASES = [
    Case(
        "active.alice",
        Side(lambda sl, p: sl.active.alice(p.x, p.truth, p.x_test)),
        [baseline(lambda b, p: b.alice(p, p.truth))],
    ),
    Case(
        "active.vols",
        Side(lambda sl, p: sl.active.vols(p.x, p.x_test)),
        [baseline(lambda b, p: b.alice(p, None))],
    ),
    Case(
        "active.fevo",
        Side(lambda sl, p: sl.active.fevo(p.x_test, p.truth, COUNT)),
        [baseline(lambda b, p: b.fevo(p, COUNT))],
    ),
    Case(
        "active.febv",
        *formula(
            lambda sl, p: sl.active.febv(p.influence, p.truth, COUNT),
            lambda b, p: np.mean(p.influence * p.truth) / COUNT,
        ),
    ),
    Case(
        "active.gain",
        *formula(
            lambda sl, p: sl.active.gain(p.influence, p.truth),
            lambda b, p: np.mean(p.influence * (1 - p.truth)),
        ),
    ),
    Case(
        "active.optimal_density",
        *formula(
            lambda sl, p: sl.active.optimal_density(p.influence),
            lambda b, p: (root := np.sqrt(p.influence)) / root.mean(),
        ),
    ),
    Case(
        "active.query",
        Side(lambda sl, p: sl.active.query(p.x, COUNT).density),
        [baseline(lambda b, p: b.query(p, COUNT), name="NumPy: leverages, priority sampling")],
    ),
    Case(
        "active.d_optimal",
        Side(lambda sl, p: sl.active.d_optimal(p.x, tolerance=TOLERANCE).point),
        [baseline(lambda b, p: b.d_optimal(p, TOLERANCE), name="NumPy: Wolfe–Atwood steps")],
        error=largest_leverage,
    ),
    Case(
        "active.best_draw",
        Side(best_draw, setup=setting),
        [one_at_a_time(lambda b, p: b.best_draw(p.rows))],
        error=alice_of,
    ),
    strategy("sequential", 5, (0.5,)),
    strategy("batch", 1, (0.5,)),
    strategy("ensemble", 1, loops.MODELS),
    Case(
        "active.two_stage",
        Side(
            lambda sl, p: (
                sl.active.two_stage(
                    p.oracle, *p.choices, p.rows, first=p.rows // 5, learner=p.least_squares
                ).model.coef
            ),
            setup=setting,
        ),
        [one_at_a_time(lambda b, p: b.two_stage(p.rows, p.rows // 5))],
        error=generalization,
    ),
    Case(
        "active.optimize",
        Side(
            lambda sl, p: (
                sl.active.optimize(
                    p.choices[1], p.choices[1], p.rows, basis=p.basis, draws=DRAWS
                ).point.sd
            ),
            setup=setting,
        ),
        [baseline(lambda b, p: b.optimize(p.rows, DRAWS), name="SciPy, BFGS", most=5000)],
    ),
]
