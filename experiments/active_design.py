"""§7.4.3 and §7.5.5: choosing the width of a normal training density, for a quadratic model."""

from collections.abc import Callable
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.figure import Figure

import shiftlab as sl

MEAN, SD, NOISE = 0.2, 0.4, 0.3
TEST, BASIS = sl.active.Normal(MEAN, SD), sl.selection.Powers(2)
WIDTHS = [step / 10 for step in range(8, 26)]  # (7.80)
DESIGNS = [sl.active.Normal(MEAN, SD * width) for width in WIDTHS]
FIT = partial(sl.selection.least_squares, basis=BASIS)


class Target(eqx.Module):
    """(7.76) and (7.77). A call gives noisy labels."""

    deviation: Array

    def mean(self, x: Array) -> Array:
        x, z = x[:, 0], (x[:, 0] - MEAN) / SD
        return 1 - x + x**2 + self.deviation * (z**3 - 3 * z) / np.sqrt(6)

    def __call__(self, key: Array, x: Array) -> Array:
        return self.mean(x) + NOISE * jax.random.normal(key, (len(x),), jnp.float32)

    def judge(self, model: sl.models.Regression, converged: Array | bool = True) -> dict:
        """G − σ², by a quadrature that is exact here."""
        nodes, share = TEST.nodes()
        error = model.risk(nodes, self.mean(nodes), weights=share)
        return {"error": error, "converged": model.converged & converged}

    def learn(self, key: Array, x: Array, weights: Array | None = None) -> dict:
        return self.judge(FIT(x, self(key, x), weights=weights))


def by_fevo(key: Array, n: int) -> tuple[Array, Array]:
    nodes, share = TEST.nodes()
    importance = jax.vmap(lambda c: TEST.over(sl.active.Normal(MEAN, SD * c), nodes))
    criterion = partial(sl.active.fevo, nodes, count=n, basis=BASIS, test_weights=share)
    widths = jnp.array(WIDTHS)
    best = widths[jnp.argmin(jax.vmap(criterion)(importance(widths)))]
    design = sl.active.Normal(MEAN, SD * best)
    x = design.sample(key, n)
    return x, TEST.over(design, x)


def on_grid(key: Array, n: int) -> tuple[Array, sl.active.Query]:
    """FEVO's closed-form density (7.70), on a fine grid, and a sample from it."""
    grid = MEAN + SD * jnp.linspace(-7, 7, 1024)[:, None]
    share = jnp.exp(TEST.log_density(grid))
    return grid, sl.active.query(BASIS(grid)[:, 1:], n, pool_weights=share, replace=True, key=key)


def criteria(key: Array, *, deviation: Array, n: int, first: int) -> dict:
    """Table 7.2."""
    target, (inputs, noise) = Target(deviation), jax.random.split(key)
    draw = partial(sl.active.best_draw, DESIGNS, TEST, n, basis=BASIS, key=inputs)
    alice, vols, (grid, drawn) = draw(), draw(flattening=0.0), on_grid(inputs, n)
    febv = sl.active.two_stage(target, DESIGNS, TEST, n, first=first, learner=FIT, key=key)
    return {
        "ALICE": target.learn(noise, alice.x, alice.importance),
        "FEVO": target.learn(noise, *by_fevo(inputs, n)),
        "FEVO*": target.learn(noise, grid[drawn.rows], drawn.weights),
        "FEBV": target.judge(febv.model, febv.converged),
        "VOLS": target.learn(noise, vols.x),
        "Passive": target.learn(noise, TEST.sample(inputs, n)),
    }


def strategies(key: Array, *, deviation: Array, n: int, step: int) -> dict:
    """Table 7.3."""
    target, (inputs, noise) = Target(deviation), jax.random.split(key)
    runs: dict[str, Callable] = {
        "Sequential": partial(sl.active.sequential, step=step),
        "Batch": sl.active.batch,
        "Ensemble": sl.active.ensemble,
    }
    found = {
        name: run(target, DESIGNS, TEST, n, basis=BASIS, key=key) for name, run in runs.items()
    }
    return {"Passive": target.learn(noise, TEST.sample(inputs, n))} | {
        name: target.judge(own.model, own.converged) for name, own in found.items()
    }


def dilemma(key: Array, *, deviation: Array, n: int, total: int, step: int) -> dict:
    """Figure 7.9: each model's error at each width, and the models that `sequential` chooses."""
    target, (inputs, noise), powers = Target(deviation), jax.random.split(key), (0.0, 0.5, 1.0)

    def error(width: Array, power: Array) -> Array:
        design = sl.active.Normal(MEAN, SD * width)
        x = design.sample(inputs, n)
        weights = sl.weights.flatten(TEST.over(design, x), power)
        return target.learn(noise, x, weights)["error"]

    table = jax.vmap(jax.vmap(error, (0, None)), (None, 0))(jnp.array(WIDTHS), jnp.array(powers))
    path = sl.active.sequential(target, DESIGNS, TEST, total, step=step, basis=BASIS, key=key)
    return {
        f"λ = {power:g}": {f"error at c={c:g}": value for c, value in zip(WIDTHS, row, strict=True)}
        | {f"chosen at n={step * (i + 1)}": own == power for i, own in enumerate(path.flattenings)}
        | {"converged": path.converged}
        for power, row in zip(powers, table, strict=True)
    }


def dilemma_figure(results: sl.runner.Results) -> Figure:
    figure, (errors, shares) = sl.plots.panels(1, 2)
    for axes, prefix, scale in ((errors, "error at c=", 1000), (shares, "chosen at n=", 1)):
        table = scale * results.curves(prefix)
        for (method, values), marker in zip(table.items(), sl.plots.MARKERS, strict=False):
            axes.plot(values, marker=marker, label=method)
    errors.set(xlabel="width c", ylabel="G − σ², × 1000", ylim=(0, 20), title="(a) Error")
    shares.set(xlabel="labelled rows", ylabel="share of trials", title="(b) Sequential's choice")
    shares.set_ylim(0, 1)
    shares.legend()
    return figure


def best_width_depends(results: sl.runner.Results) -> tuple[bool, str]:
    best = results.curves("error at c=").idxmin()
    return best.max() - best.min() > 0.25, ", ".join(f"c = {c:g} for {m}" for m, c in best.items())


def best_for_ols(results: sl.runner.Results) -> tuple[bool, str]:
    best = results.curves("error at c=")["λ = 0"].idxmin()
    return abs(best - 1.1) < 0.15, f"the best c is {best:g}"


def model_drifts(results: sl.runner.Results) -> tuple[bool, str]:
    shares = results.curves("chosen at n=")
    first, last = (shares.iloc[[0, -1]].to_numpy() @ [0, 0.5, 1]).tolist()
    return last > first + 0.1, f"the mean λ goes from {first:.2f} to {last:.2f}"


def setting(key: Array, *, deviation: Array) -> dict:
    """Figure 7.5: how far the target is from the model."""
    target, (nodes, share) = Target(deviation), TEST.nodes()
    error = target.judge(FIT(nodes, target.mean(nodes), weights=share))["error"]
    return {"best quadratic": {"distance": jnp.sqrt(error)}}


def distance_is_deviation(results: sl.runner.Results) -> tuple[bool, str]:
    rows = results.select("distance")
    miss = np.abs(rows["mean"] - [point["deviation"] for point in rows["point"]]).max()
    return miss < 1e-9, f"the distance and δ differ by at most {miss:.1g}"


def setting_figure(results: sl.runner.Results) -> Figure:
    figure, (curves, densities) = sl.plots.panels(2, 1, height=2.0, sharex=True)
    x = jnp.linspace(-1.5, 2, 300)[:, None]
    for point, style in zip(results.config.points, ("-", "--", ":"), strict=False):
        deviation = point["deviation"]
        curves.plot(x, Target(deviation).mean(x), style, label=f"δ = {deviation:g}")
    densities.fill_between(x[:, 0], jnp.exp(TEST.log_density(x)), color="0.85", label="test")
    for width in (0.8, 1.3, 2.5):
        density = jnp.exp(sl.active.Normal(MEAN, SD * width).log_density(x))
        densities.plot(x, density, label=f"training, c = {width:g}")
    grid, drawn = on_grid(jax.random.key(0), 1)
    densities.plot(grid, drawn.density / (grid[1] - grid[0]), "--", label="FEVO*")
    curves.set(ylabel="f(x)")
    densities.set(xlabel="x", ylabel="density", xlim=(-1.5, 2))
    curves.legend()
    densities.legend()
    return figure
