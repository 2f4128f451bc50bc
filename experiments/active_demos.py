"""Active learning beyond the book: a real pool, and designs tuned by gradient."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from active_design import BASIS, DESIGNS, MEAN, SD, TEST, Target
from jax import Array
from jax.scipy.stats import norm
from matplotlib.figure import Figure

import shiftlab as sl


def load(table: list[str]) -> dict:
    return {name: sl.datasets.regression(name) for name in table}


def real_pool(key: Array, *, data: dict, table: str, count: int, pool_size: int) -> dict:
    """A linear model's test error from `count` labels, over that from the whole pool's."""
    keys = jax.random.split(key, 3)
    order = jax.random.permutation(keys[0], len(data[table].y))
    x, y = (jnp.asarray(array)[order] for array in data[table])
    pool, labels, half = x[:pool_size], y[:pool_size], count // 2
    fit = partial(sl.models.ridge, penalty=0.0)
    blind = sl.active.query(pool, count, key=keys[1])
    pilot = pool[:half], labels[:half]
    informed = sl.active.query(pool[half:], count - half, labelled=pilot, key=keys[2])
    models = {
        "random": fit(pool[:count], labels[:count]),
        "query": blind.fit(labels[blind.rows]),
        "half random, half query": informed.fit(labels[half:][informed.rows]),
    }
    best = fit(pool, labels).risk(x[pool_size:], y[pool_size:])
    return {
        name: {
            "relative error": own.risk(x[pool_size:], y[pool_size:]) / best,
            "converged": own.converged,
        }
        for name, own in models.items()
    }


def real_pool_figure(results: sl.runner.Results) -> Figure:
    tables = results.config.grid["table"]
    figure, axes = sl.plots.panels(1, len(tables))
    for own, table in zip(axes, tables, strict=True):
        sl.plots.lines(own, results.select("relative error", table=table), "count")
        own.set(xlabel="labels", xscale="log", title=table)
        sl.plots.ticks(own, results.config.grid["count"])
    axes[0].set_ylabel("relative test error")
    sl.plots.legend_below(figure, axes[0], 3)
    return figure


class Humps(sl.active.Density):
    """An even mixture of two normals, `offset` to either side of the test mean."""

    offset: Array
    sd: Array

    def sample(self, key: Array, count: int) -> Array:
        side, standard = jax.random.normal(key, (2, count, 1))
        return MEAN + jnp.sign(side) * self.offset + self.sd * standard

    def log_density(self, x: Array) -> Array:
        sides = (norm.logpdf(x[:, 0], MEAN + s * self.offset, jnp.abs(self.sd)) for s in (-1, 1))
        return jnp.logaddexp(*sides) - np.log(2)


def tune(n: int) -> dict:
    starts = {"tuned normal": TEST, "tuned pair": Humps(jnp.array(SD), jnp.array(SD))}
    return {
        name: sl.active.optimize(own, TEST, n, basis=BASIS).point for name, own in starts.items()
    }


def tuned_designs(key: Array, *, data: dict, deviation: Array, n: int) -> dict:
    """Each design gets as many draws as the grid has widths, and keeps the best."""
    target, (inputs, noise) = Target(deviation), jax.random.split(key)
    lists = {"grid": DESIGNS} | {name: [own] * len(DESIGNS) for name, own in data.items()}
    plans = {
        k: sl.active.best_draw(own, TEST, n, basis=BASIS, key=inputs) for k, own in lists.items()
    }
    return {
        name: target.learn(noise, plan.x, plan.importance) | {"ALICE": plan.scores[plan.index]}
        for name, plan in plans.items()
    }
