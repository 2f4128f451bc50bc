"""Fitting the families of `estimate`, choosing their shares, and averaging them."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab.solvers.newton import Smooth, descend, minimize
from shiftlab.tracing import compiled, divide, in_groups
from shiftlab.weights import odds
from shiftlab.weights.basis import Basis, Focus
from shiftlab.weights.blocks import FOLDS, Blocks, Rows
from shiftlab.weights.priors import FAMILIES, Priors, precision

ROUNDS, UPDATES = 5, 2


class Choice(eqx.Module):
    """What `choose` settles.

    Its numbers are rounded, so it stays the same under a small change to the data.

    Attributes:
        deviations: Each family's prior standard deviations.
        start: Nearly each family's coefficients.
        scores, shares: The held-out loss of each of `FAMILIES`, and its part in the average.
    """

    focus: Focus
    deviations: Float[Array, "priors features"]
    start: Float[Array, "priors features"]
    scores: Float[Array, " families"]
    shares: Float[Array, " families"]


@compiled
def choose(basis: Basis, blocks: Blocks) -> Choice:
    """Fit every family, and cross-validate the whole of that fit. It works in float32."""
    return in_groups(_choose, lanes=1)(basis, blocks)


def _choose(basis: Basis, blocks: Blocks) -> Choice:
    basis, blocks = jax.tree.map(
        lambda a: a.astype(jnp.float32) if eqx.is_inexact_array(a) else a, (basis, blocks)
    )
    folds = jnp.arange(FOLDS + 1)  # the last fit holds nothing out
    focus = jax.vmap(lambda held: Focus.of(basis, blocks, held))(folds)
    *fits, losses = jax.lax.map(lambda own: _learn(basis, blocks, *own), (focus, folds))
    losses = losses.sum(axis=0)
    votes = jnp.round(64 * jax.nn.softmax(-jnp.nan_to_num(losses, nan=jnp.inf) / 2))
    focus, deviations, start = jax.tree.map(lambda a: a[-1], (focus, *fits))
    return Choice(focus, deviations, start, losses / blocks.rows.mass.sum(), votes / votes.sum())


def _learn(basis: Basis, blocks: Blocks, focus: Focus, held: Array) -> tuple[Array, Array, Array]:
    """Each family's deviations and coefficients without the fold `held`, and its loss on it.

    One pass over the rows gives the loss's quadratic model around the last family's fit, and all
    families tune themselves on that. So their cost does not grow with the rows.
    """
    priors = Priors.of(basis)

    def step(round: Array, state: tuple) -> tuple:
        components, coefs = state[:2]
        scoring = (round == ROUNDS - 1) & (held < FOLDS)  # a fold's last round only scores

        def sums(rows: Rows) -> tuple:
            features, out = basis(focus, rows.x), rows.fold == held
            scores = jnp.pad(coefs, [(1, 0), (0, 0)]) @ features
            losses = jax.nn.softplus(-rows.label[None] * scores) @ (out * rows.mass)
            return *odds.terms(coefs[-1], features, rows.label, ~out * rows.mass)[1:], losses

        gradient, hessian, losses = blocks.sum(sums, lambda rows: (rows.fold == held) == scoring)
        side = hessian @ coefs[-1] - gradient
        tuned = jax.lax.fori_loop(
            0,
            jnp.where(scoring, 0, UPDATES),
            lambda _, state: priors.update(state[0], hessian, side),
            (components, coefs),
        )
        return *tuned, losses, jnp.diagonal(hessian)

    coefs = jnp.zeros_like(priors.deviations(priors.first))
    state = (priors.first, coefs, jnp.zeros(len(FAMILIES), coefs.dtype), coefs[0])
    components, coefs, losses, information = jax.lax.fori_loop(0, ROUNDS, step, state)
    matters = components * priors.totals(information)[None] > 0.01
    rounded = jnp.where(matters, jnp.exp2(jnp.round(2 * jnp.log2(components)) / 2), 0)
    return priors.deviations(rounded), coefs, losses


class _Posterior(Smooth):
    """The logistic loss of the coefficients deviations·x, plus ½‖x‖²."""

    basis: Basis
    focus: Focus
    blocks: Blocks
    deviations: Array

    def __call__(self, x: Array) -> Array:
        return self.evaluate(x)[0]

    def evaluate(self, x: Array) -> tuple[Array, Array, Array]:
        coef = self.deviations * x
        loss, gradient, hessian = self.blocks.sum(
            lambda rows: odds.terms(coef, self.basis(self.focus, rows.x), rows.label, rows.mass)
        )
        return loss + x @ x / 2, self.deviations * gradient + x, precision(hessian, self.deviations)

    def hessian(self, at: Array) -> Array:
        return at


@compiled
def average(basis: Basis, blocks: Blocks, choice: Choice) -> tuple[Array, Bool[Array, ""]]:
    """Solve each family with a share on all rows. Returns the mean coefficients, and success."""
    solve = minimize if isinstance(blocks.count, int) else descend  # which has no derivative

    def fit(deviations: Array, start: Array) -> tuple[Array, Array]:
        problem = _Posterior(basis, choice.focus, blocks, deviations)
        found = solve(problem, divide(start, deviations), 100)[0]
        return deviations * found.point, found.converged

    def skip(_: Array, start: Array) -> tuple[Array, Array]:
        return jnp.zeros_like(start), jnp.bool_(True)

    shares, *priors = (
        a.astype(basis.centers.dtype) for a in (choice.shares[1:], choice.deviations, choice.start)
    )
    coefs, converged = jax.lax.map(
        lambda own: jax.lax.cond(own[0] > 0, fit, skip, *own[1:]), (shares, *priors)
    )
    return shares @ coefs, converged.all()
