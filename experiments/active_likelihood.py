"""Figures 6.5, 6.6 and 6.8: active learning with the weighted likelihood."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jax.scipy.stats import norm
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import shiftlab as sl

TEST, NOISE = sl.active.Normal(0.2, 0.4), 0.3
START = np.array([1.0, 0.0, 0.0, 0.0])


def log_likelihood(parameters: Array, x: Array, y: Array) -> Array:
    """A quadratic, with the log of the noise's deviation last."""
    return norm.logpdf(y, jnp.polyval(parameters[2::-1], x[0]), jnp.exp(parameters[3]))


FIT = partial(sl.selection.maximum_likelihood, log_likelihood, START)


def cubic(deviation: Array, x: Array) -> Array:
    return 1 - x[:, 0] + x[:, 0] ** 2 + deviation * x[:, 0] ** 3


def label(deviation: Array, key: Array, x: Array) -> Array:
    return cubic(deviation, x) + NOISE * jax.random.normal(key, (len(x),))


def two_stage(key: Array, *, divergence: Array, n: int, first: int, widths: list[float]) -> dict:
    """Figure 6.5. The best quadratic misses δx³ by 6·δ²·0.4⁶, which fixes δ for a divergence."""
    deviation = NOISE * jnp.sqrt(jnp.expm1(2 * divergence) / (6 * 0.4**6))
    oracle, designs = (
        jax.tree_util.Partial(label, deviation),
        [sl.active.Normal(0, w) for w in widths],
    )
    act = sl.active.two_stage(oracle, designs, TEST, n, first=first, learner=FIT, key=key)
    found = sl.selection.iwic({"quadratic": (log_likelihood, START)}, act.x, act.y, act.importance)
    power = jnp.array([candidate["flattening"] for candidate in found.candidates])[found.index]
    inputs, labels = jax.random.split(jax.random.fold_in(key, 99))
    x = TEST.sample(inputs, n - first)
    passive = jnp.concatenate([act.x[:first], x]), jnp.append(act.y[:first], oracle(labels, x))
    flattened = FIT(act.x, act.y, weights=sl.weights.flatten(act.importance, power))

    def judge(model: sl.selection.Likelihood, converged: Array | bool) -> dict:
        """The expected loss. Labels a deviation above and below the mean have its two moments."""
        nodes, share = TEST.nodes()
        both = [model.losses(nodes, cubic(deviation, nodes) + side) for side in (-NOISE, NOISE)]
        return {"loss": share @ (both[0] + both[1]) / 2, "converged": model.converged & converged}

    return {
        "ols": judge(FIT(*passive), True),
        "act": judge(act.model, act.converged),
        "actIC": judge(flattened, act.converged & found.converged) | {"λ": power},
    }


def draw_gap(axes: Axes, results: sl.runner.Results, first: str, second: str) -> None:
    ((key, places),) = results.config.grid.items()
    gaps = pd.DataFrame(results.gap("loss", first, second, **{key: place}) for place in places)
    axes.axhline(0, color="0.7", lw=0.7)
    axes.errorbar(
        np.array(places), gaps["mean"], gaps["margin"], marker="o", elinewidth=0.7, label=second
    )
    axes.set_xlabel(key)


def two_stage_figure(results: sl.runner.Results) -> Figure:
    figure, (passive, plain, chosen) = sl.plots.panels(1, 3)
    for axes, letter, other in ((passive, "a", "ols"), (plain, "b", "act")):
        draw_gap(axes, results, other, "actIC")
        axes.set_title(f"({letter}) Loss of {other} less that of actIC")
    sl.plots.lines(chosen, results.select("λ"), "divergence")
    chosen.set(ylim=(0, 1), title="(c) The λ that IC_w chooses")
    return figure


def flattening_grows(results: sl.runner.Results) -> tuple[bool, str]:
    means = results.select("λ")["mean"].to_numpy()
    holds = means[0] < 0.5 < means[-1] and (np.diff(means) > 0).all()
    return holds, f"its mean goes from {means[0]:.2f} to {means[-1]:.2f}"


LINE = np.linspace(-1, 1, 201)


def line_influence(deviation: Array) -> Array:
    """A(x) of §6.5.1 on a grid over [−1, 1]: the mean influence of labels 1 above and below."""
    x, y = np.tile(LINE, 2), deviation * np.tile(LINE, 2) ** 2 + np.repeat([-1, 1], len(LINE))
    return sl.selection.least_squares(x, y).influence(x, y).reshape(2, -1).mean(axis=0)


def densities(key: Array, *, deviation: Array, n: int) -> dict:
    """Figure 6.6, and the error of a line fitted to n rows from each design."""
    influence, (inputs, noise) = line_influence(deviation), jax.random.split(key)
    optimal = sl.active.query(LINE, n, influence=influence, replace=True, key=inputs)
    ends = sl.active.d_optimal(LINE).point
    rows = {
        "uniform": (jax.random.choice(inputs, len(LINE), (n,)), None),
        "optimal": (optimal.rows, optimal.weights),
        "D-optimal": (jax.random.choice(inputs, len(LINE), (n,), p=ends), None),
    }

    def judge(index: Array, weights: Array | None) -> dict:
        x = jnp.asarray(LINE)[index]
        y = deviation * x**2 + jax.random.normal(noise, (n,))
        line = sl.selection.least_squares(x, y, weights=weights)
        return {"error": line.risk(LINE, deviation * LINE**2), "converged": line.converged}

    return {name: judge(*own) for name, own in rows.items()}


def densities_figure(results: sl.runner.Results) -> Figure:
    figure, (shapes, errors) = sl.plots.panels(1, 2)
    for point, style in zip(results.config.points, ("-", "--", ":"), strict=False):
        density = sl.active.optimal_density(line_influence(point["deviation"])) / 2
        shapes.plot(LINE, density, style, label=f"optimal, δ = {point['deviation']:g}")
    ends = np.asarray(sl.active.d_optimal(LINE).point)
    shapes.vlines(
        LINE[ends > 0.01], 0, ends[ends > 0.01], sl.plots.COLORS[2], label="D-optimal (masses)"
    )
    shapes.set(xlabel="x", ylabel="density", ylim=(0, 0.9))
    sl.plots.bars(errors, results.select("error"))
    errors.set_ylabel("mean squared error of the line")
    shapes.legend(loc="upper center")
    errors.legend()
    return figure


def pooled(key: Array, *, deviation: Array, n: int, pool_size: int, count: int) -> dict:
    """Figure 6.8. The best linear model is Σx + 25δ, so the expected loss has a closed form."""
    keys, spread = jax.random.split(key, 4), sl.active.Normal(np.zeros(10), 5.0)
    x, pool = spread.sample(keys[0], n), spread.sample(keys[1], pool_size)
    noise = jax.random.normal(keys[2], (n + count,))

    def mean(x: Array) -> Array:
        return x.sum(axis=1) + deviation * x[:, 0] ** 2

    truth = (1 + (deviation * (pool[:, 0] ** 2 - 25)) ** 2) * (1 + jnp.sum(pool**2, axis=1) / 25)
    labelled = x, mean(x) + noise[:n]
    ask = partial(sl.active.query, pool, count, labelled=labelled, replace=True, key=keys[3])
    queries = {
        "ols": ask(influence=jnp.ones(pool_size)),
        "act": ask(),
        "true A": ask(influence=truth),
    }

    def judge(query: sl.active.Query) -> dict:
        line = query.fit(mean(query.x) + noise[n:], sl.selection.least_squares)
        error = (line.intercept - 25 * deviation) ** 2 + 25 * jnp.sum((line.coef - 1) ** 2)
        loss = (np.log(2 * np.pi) + 1 + 1250 * deviation**2 + error) / 2
        return {"loss": loss, "converged": query.converged & line.converged}

    return {name: judge(query) for name, query in queries.items()}


def pooled_figure(results: sl.runner.Results) -> Figure:
    figure, (axes,) = sl.plots.panels()
    for method in ("act", "true A"):
        draw_gap(axes, results, "ols", method)
    axes.set(xlabel="deviation δ", ylabel="loss of ols less that of the design")
    axes.legend()
    return figure
