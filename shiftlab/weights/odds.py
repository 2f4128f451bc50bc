"""The summed logistic loss of telling test rows from training rows, for solvers that add blocks."""

import jax
from jaxtyping import Array, Float

from shiftlab import glm, losses


def terms(
    coef: Float[Array, " p"], features: Float[Array, "p n"], label: Array | int, mass: Array
) -> tuple[Array, Array, Array]:
    """The loss of the log odds coef @ features, its gradient and its Hessian. Test rows are +1."""
    margin = label * (coef @ features)
    miss = jax.nn.sigmoid(-margin)
    hessian = glm.moments(features, mass * miss * (1 - miss))
    return losses.logistic(margin) @ mass, features @ (-label * mass * miss), hessian
