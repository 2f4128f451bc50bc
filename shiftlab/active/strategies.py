"""Whole procedures, for when labels can be had on demand (Figure 6.4, §7.5)."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from shiftlab import checks
from shiftlab.active.criteria import febv
from shiftlab.active.densities import Density, chosen, log_importance, stacked
from shiftlab.active.design import Planner
from shiftlab.checks import Numbers
from shiftlab.draws import Seed, jax_key
from shiftlab.errors import InputError
from shiftlab.selection import LeastSquares, aiwls, iwsic, least_squares
from shiftlab.selection.basis import COLLINEAR, Basis
from shiftlab.tracing import compiled, require_converged

Oracle = Callable[[Array, Float[Array, "n d"]], Array]
"""label(key, x) gives a label for each row. It is a JAX function."""

Designs = Density | Sequence[Density]
MODELS = (0.0, 0.5, 1.0)  # (7.84)


class Campaign(eqx.Module):
    """The labelled rows, and the model fitted to them.

    Attributes:
        importance: p_test over the density that each row came from (7.82).
        designs: The index of the design chosen at each stage.
        flattenings: The flattening chosen after each stage. The model has the last.
    """

    model: Any
    x: Float[Array, "n d"]
    y: Array
    importance: Float[Array, " n"]
    designs: Int[Array, " stages"]
    flattenings: Float[Array, " stages"]
    converged: Bool[Array, ""]


def two_stage(
    label: Oracle,
    designs: Designs,
    test: Density,
    count: int,
    *,
    first: int,
    learner: Callable[..., Any] = least_squares,
    key: Array | None = None,
) -> Campaign:
    """Label `first` test inputs, then the rest of `count` from the design with the lowest `febv`.

    This is Figure 6.4. To flatten the final weights, pass the campaign's rows to `iwic`.

    Args:
        learner: learner(x, y, weights=...) gives a model with `influence`, as `least_squares` and
            `maximum_likelihood` do.
    """
    if checks.count(first, "first") >= checks.count(count, "count"):
        raise InputError(f"first must be below count, but they are {first} and {count}.")
    found = _two_stage(label, stacked(designs, test), test, count, first, learner, checks.seed(key))
    return require_converged(found, "Two-stage learning", "Label more rows in the first stage.")


@compiled
def _two_stage(
    label: Oracle, designs: Density, test: Density, count: int, first: int, fit: Any, seed: Seed
) -> Campaign:
    keys = jax.random.split(jax_key(seed), 4)
    x_first = test.sample(keys[0], first)
    y_first = label(keys[1], x_first)
    pilot = fit(x_first, y_first, weights=jnp.ones(first, x_first.dtype))
    influence = jnp.maximum(pilot.influence(x_first, y_first), 0)

    def score(design: Density) -> Array:
        return febv(influence, jnp.exp(log_importance(test, design, x_first)), count)

    scores = jax.vmap(score)(designs)
    index = jnp.argmin(scores)
    design = chosen(designs, index)
    x_second = design.sample(keys[2], count - first)
    x = jnp.concatenate([x_first, x_second])
    y = jnp.concatenate([y_first, label(keys[3], x_second)])
    importance = jnp.concatenate([jnp.ones(first, x.dtype), test.over(design, x_second)])
    model = fit(x, y, weights=importance)
    converged = pilot.converged & model.converged & jnp.isfinite(scores[index])
    return Campaign(model, x, y, importance, index[None], jnp.ones(1, x.dtype), converged)


def sequential(
    label: Oracle,
    designs: Designs,
    test: Density,
    count: int,
    *,
    step: int = 10,
    basis: Basis | None = None,
    flattening: Any = MODELS,
    preference: Any = None,
    key: Array | None = None,
) -> Campaign:
    """Alternate: `step` inputs by ALICE for the current flattening, then a flattening by IWSIC.

    This is §7.5.2. The first flattening is drawn by `preference`. The other arguments are those of
    `best_draw`.
    """
    if checks.count(count, "count") % checks.count(step, "step"):
        raise InputError(f"count must be a multiple of step, but they are {count} and {step}.")
    planner = Planner.of(designs, test, basis, flattening, preference)
    return _checked(_sequential(label, planner, count, step, checks.seed(key)))


def batch(
    label: Oracle,
    designs: Designs,
    test: Density,
    count: int,
    *,
    basis: Basis | None = None,
    flattening: Any = MODELS,
    preference: Any = None,
    key: Array | None = None,
) -> Campaign:
    """Choose all inputs for one flattening, drawn at random (§7.5.3): `sequential` in one step."""
    planner, count = (
        Planner.of(designs, test, basis, flattening, preference),
        checks.count(count, "count"),
    )
    return _checked(_sequential(label, planner, count, count, checks.seed(key)))


def ensemble(
    label: Oracle,
    designs: Designs,
    test: Density,
    count: int,
    *,
    basis: Basis | None = None,
    flattening: Any = MODELS,
    preference: Any = None,
    key: Array | None = None,
) -> Campaign:
    """Choose the inputs for all flattenings at once (7.83), and then a flattening by IWSIC."""
    planner = Planner.of(designs, test, basis, flattening, preference)
    return _checked(_ensemble(label, planner, checks.count(count, "count"), checks.seed(key)))


def _checked(campaign: Campaign) -> Campaign:
    return require_converged(campaign, "Active learning", COLLINEAR)


@compiled
def _ensemble(label: Oracle, planner: Planner, count: int, seed: Seed) -> Campaign:
    inputs, labels = jax.random.split(jax_key(seed))
    plan = planner.plan(inputs, count)
    y = label(labels, plan.x)
    index, selected = _select(planner, plan.x, y, plan.importance)
    fine = plan.converged & selected
    return _campaign(planner, plan.x, y, plan.importance, plan.index[None], index[None], fine)


@compiled
def _sequential(label: Oracle, planner: Planner, count: int, step: int, seed: Seed) -> Campaign:
    def stage(state: tuple, given: tuple) -> tuple:
        (rows, model), (start, key) = state, given
        inputs, labels = jax.random.split(key)
        own = dataclasses.replace(
            planner, powers=planner.powers[model][None], preference=jnp.ones(1, rows[0].dtype)
        )
        earlier = own.evidence(rows[0], jnp.log(rows[2]), jnp.arange(count) < start)
        plan = own.plan(inputs, step, earlier)
        new = plan.x, label(labels, plan.x).reshape(step).astype(plan.x.dtype), plan.importance
        rows = jax.tree.map(
            lambda old, own: jax.lax.dynamic_update_slice_in_dim(old, own, start, 0), rows, new
        )
        x, y, importance = rows
        model, selected = _select(planner, x, y, importance, jnp.arange(count) < start + step)
        return (rows, model), (plan.index, model, plan.converged & selected)

    initial, rest = jax.random.split(jax_key(seed))
    model = jax.random.choice(initial, len(planner.powers), p=planner.preference)
    blank = jnp.repeat(planner.test.nodes()[0][:1], count, axis=0)  # a row that the basis accepts
    rows = blank, jnp.zeros(count, blank.dtype), jnp.ones(count, blank.dtype)
    stages = jnp.arange(0, count, step), jax.random.split(rest, count // step)
    history: tuple[Array, Array, Array]
    (rows, _), history = jax.lax.scan(stage, (rows, model), stages)
    return _campaign(planner, *rows, history[0], history[1], history[2].all())


def _select(
    planner: Planner, x: Array, y: Array, w: Array, mask: Any = None
) -> tuple[Numbers, Numbers]:
    nodes, share = planner.test.nodes()
    options = {"basis": planner.basis, "train_weights": mask, "test_weights": share}
    found = iwsic(x, y, w, nodes, flattening=planner.powers, **options)
    return found.index, found.converged


def _campaign(
    planner: Planner, x: Array, y: Array, w: Array, designs: Array, models: Array, fine: Array
) -> Campaign:
    powers = planner.powers[models]
    model: LeastSquares = aiwls(x, y, w, flattening=powers[-1], basis=planner.basis)
    return Campaign(model, x, y, w, designs, powers, fine & model.converged)
