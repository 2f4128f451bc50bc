"""Problem 9.3 for linear models, and the two halves of it that the baselines solve in turn."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from shiftlab import glm, losses, solvers
from shiftlab.joint.objective import objective, prior, ratio
from shiftlab.joint.rows import Matrix
from shiftlab.losses import Loss
from shiftlab.solvers import linear
from shiftlab.solvers.zero_weights import get_exponent_limit, limit_masked_scores, make_nan_tangent
from shiftlab.sparse import SparseDesign, side_by_side


class Problem(solvers.Smooth):
    """The objective (9.26) in the unknowns [v, w], of shape (2, features)."""

    train: Matrix
    test: Matrix
    y: Float[Array, " n"]
    p: Float[Array, " n"]
    q: Float[Array, " m"]
    loss: Loss
    variances: Float[Array, "2"]

    def __call__(self, x: Array) -> Array:
        priors = prior(x[0], self.variances[0]) + prior(x[1], self.variances[1])
        return self._data(*self._scores(x)) + priors

    def hessian(self, at: Array) -> linear.Symmetric:
        """XΛXᵀ + S, as in (9.38), with the Λ of (9.37) by automatic differentiation."""
        train, test, scores = self.train, self.test, self._scores(at)
        bend = jax.linearize(jax.grad(self._data, (0, 1, 2)), *scores)[1]
        ones, zeros = (jax.tree.map(fill, scores) for fill in (jnp.ones_like, jnp.zeros_like))
        vv, vw, on_test = bend(ones[0], zeros[1], ones[2])
        ww = bend(zeros[0], ones[1], zeros[2])[1]
        priors = jnp.broadcast_to(1 / self.variances[:, None], at.shape)
        if isinstance(train, SparseDesign) and isinstance(test, SparseDesign):
            squares = [train.squares(vv) + test.squares(on_test), train.squares(ww)]
            return linear.Uneven(self.product(at), jnp.abs(jnp.stack(squares)) + priors)
        if at.size > glm.DENSE_UNKNOWNS:
            return self.product(at)
        vv, vw, ww = (glm.moments(train, own) for own in (vv, vw, ww))
        return jnp.block([[vv + glm.moments(test, on_test), vw], [vw, ww]]) + jnp.diag(
            priors.ravel()
        )

    def weights(self, v: Array) -> Array:
        """The ω of (9.25) at each training row; 0 at those that do not count."""
        is_masked = self.p == 0
        selector = jnp.where(is_masked, jnp.inf, v @ self.train)
        return self._compute_ratio(selector) + make_nan_tangent(self.p, is_masked)

    def compute_row_weights(self, v: Array) -> Array:
        """p·ω: each training row's weight in the classifier's loss."""
        selector, p = limit_masked_scores(v @ self.train, self.p, get_exponent_limit(v.dtype))
        return p * self._compute_ratio(selector)

    def _compute_ratio(self, selector: Array) -> Array:
        return ratio(selector, jnp.sum(self.p) / jnp.sum(self.q))

    def selector_alone(self) -> solvers.Solution:
        """The v that best tells the samples apart."""
        side = jnp.concatenate([jnp.ones_like(self.p), -jnp.ones_like(self.q)])
        both, mass = side_by_side(self.train, self.test), jnp.concatenate([self.p, self.q])
        return _ridged(losses.logistic, both, side, mass, self.variances[0])

    def classifier_alone(self, row_weights: Array) -> solvers.Solution:
        """The best w under fixed `row_weights`, which include p."""
        return _ridged(self.loss, self.train, self.y, row_weights, self.variances[1])

    def _scores(self, x: Array) -> tuple[Array, Array, Array]:
        """v·x and w·x on the training rows, and v·x on the test rows."""
        return x[0] @ self.train, x[1] @ self.train, x[0] @ self.test

    def _data(self, v: Array, w: Array, v_test: Array) -> Array:
        limit = get_exponent_limit(v.dtype)
        v, p = limit_masked_scores(v, self.p, limit)
        w, p = limit_masked_scores(w, p, limit)
        return objective(w, self.y, v, v_test, loss=self.loss, train_weights=p, test_weights=self.q)


def _ridged(
    loss: Loss, design: Matrix, y: Array, weights: Array, variance: Array
) -> solvers.Solution:
    zeros = jnp.zeros(len(design), weights.dtype)
    return solvers.newton(glm.Risk(loss, design, y, weights, zeros + 1 / variance, zeros), zeros)
