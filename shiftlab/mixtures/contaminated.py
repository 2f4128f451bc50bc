"""The Gaussian-process mixture of §1.10: training rows from two sources, test rows from one."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from shiftlab import checks, draws, operators
from shiftlab.intake import Intake
from shiftlab.kernels import Kernel, KernelLike
from shiftlab.mixtures import gaussians
from shiftlab.mixtures.gaussians import Pool, pick
from shiftlab.mixtures.variational import Division, expected_fit
from shiftlab.models.evidence import Observed, Settings
from shiftlab.models.gaussian_process import GaussianProcess, checked, condition
from shiftlab.moments import spread
from shiftlab.solvers.constrained import check_max_steps
from shiftlab.tracing import compiled, frozen, require_converged


class Decontaminated(eqx.Module):
    """The two sources of the training rows.

    Attributes:
        model: The Gaussian process of the test source.
        other: That of the contaminating source.
        responsibility: The chance that each training row came from the test source.
        proportion: The test source's share of the training rows, β₁.
        components: The numbers of Gaussians that BIC chose for each source's inputs. The second is
            0 if the data show no contamination.
        bic: Of that choice, with the variational bound in place of the likelihood.
    """

    model: GaussianProcess
    other: GaussianProcess
    responsibility: Float[Array, " n"]
    proportion: Float[Array, ""]
    components: Int[Array, "2"]
    bic: Float[Array, ""]
    converged: Bool[Array, ""]

    def predict(self, x: Any) -> Float[Array, " m"]:
        """The expected target of test rows."""
        return self.model.predict(x)


def decontaminate(
    x_train: Any,
    y_train: Any,
    x_test: Any,
    *,
    kernel: KernelLike | None = None,
    components: int | Sequence[int] = (1, 2, 3),
    other_components: int | Sequence[int] = (0, 1, 2, 3),
    restarts: int = 14,
    subset: int = 500,
    rank: int | None = None,
    max_steps: int = 500,
    train_weights: Any = None,
    test_weights: Any = None,
    key: Array | None = None,
) -> Decontaminated:
    """Regression on the one source of the training rows that the test rows come from.

    Each source has a Gaussian mixture for x and a Gaussian process for y (1.22, 1.23), and
    variational EM divides the rows between them (1.24 to 1.29).

    Args:
        kernel: The form of both sources' kernels. Each tunes its own parameters and noise.
        components: The test source's number of Gaussians, or the numbers to choose from by BIC.
        other_components: Likewise for the other source. 0 stands for no contamination.
        restarts: How many divisions of the rows to start from.
        subset: The most training rows for EM. All rows are then divided, and enter the posteriors.
        rank: Approximate the kernel in those posteriors with this many rows.
        max_steps: The most EM steps from the best start.
        train_weights, test_weights: One for each row. A weight of 0 masks it.
    """
    intake, origin, train, chosen, rank = checked(
        x_train, y_train, train_weights, kernel, rank, "train"
    )
    x_test = intake(x_test, "x_test")
    q = checks.row_weights(test_weights, "test_weights", len(x_test), x_test.dtype)
    subset = checks.count(subset, "subset", 2)
    operators.require_dense(train.x[:subset])
    _, test = gaussians.build_effective_samples(train.x, x_test, train.weights, q)
    fit = _fit(
        intake,
        train.effective(),
        test,
        chosen,
        _layouts(
            gaussians.counts(components, "components", 1),
            gaussians.counts(other_components, "other_components", 0),
        ),
        np.int32(checks.count(restarts, "restarts")),
        subset,
        rank,
        check_max_steps(max_steps),
        checks.seed(key),
    )
    fit = dataclasses.replace(
        fit, model=origin.add_to_model(fit.model), other=origin.add_to_model(fit.other)
    )
    return require_converged(fit, "Variational EM", "Raise max_steps, or use float64.")


def _layouts(own: Sequence[int], other: Sequence[int]) -> np.ndarray:
    """Which components each candidate has, by sample, source and place.

    Either Gaussian process may turn out to be the test source's, so each size appears both ways.
    """
    places = np.arange(max(*own, *other))
    ones = np.array(
        [
            [[places < a, places < b], [places < a, places < 0]]
            for a, b in itertools.product(own, other)
        ]
    )
    return np.concatenate([ones, ones[:, :, ::-1]])


@compiled
def _fit(
    intake: Intake,
    train: Observed,
    test: Observed,
    kernel: Kernel | None,
    layouts: checks.Numbers,
    restarts: checks.Numbers,
    subset: int,
    rank: int | None,
    max_steps: checks.Numbers,
    seed: draws.Seed,
) -> Decontaminated:
    inputs, (train, test, kernel) = (train, test, kernel), frozen((train, test, kernel))
    sphere, level = gaussians.pooled_sphere(train, test), spread(train.y, train.weights)[0]
    train = train._replace(y=train.y - level)
    few, few_test = train.subset(seed, subset), test.subset(seed, subset)
    settings, pool = Settings.around(train, kernel, None), Pool.of(sphere, few, few_test)
    standard = sphere.standard(jnp.concatenate([few.x, few_test.x]))
    best = Division(few, pool, standard, settings, layouts).search(restarts, max_steps, seed)

    def posterior(
        rows: Observed, weights: Array, point: Array, rank: int | None
    ) -> GaussianProcess:
        rows = rows._replace(weights=weights)
        return condition(intake, rows, level, *settings.at(point, rows), True, rank, seed)

    def fit_all_rows(source: tuple[Array, Array]) -> Array:
        model = posterior(few, *source, None)
        doubt = model.uncertainty(train.x)
        return expected_fit(train.y + level, model.function(train.x), doubt, model.noise**2)

    fits = jax.lax.map(fit_all_rows, (best.shares, best.points))
    logits = (
        best.mixture.normals.log_densities(sphere(train.x)) + jnp.log(best.mixture.train)[:, None]
    )
    logits = jax.nn.logsumexp(logits.reshape(2, -1, len(train.x)), axis=1) + fits
    layout = layouts[best.layout]
    order = jnp.where(layout[1, 0].any(), np.array([0, 1]), np.array([1, 0]))
    shares = jax.nn.softmax(logits, axis=0)[order]

    both = eqx.filter_vmap(lambda share, point: posterior(train, share, point, rank))(
        shares * train.weights[None], best.points[order]
    )
    model, other = pick(both, 0), pick(both, 1)
    fit = Decontaminated(
        model,
        other,
        shares[0],
        jnp.average(shares[0], weights=train.weights),
        jnp.sum(layout[0], axis=1)[order],
        best.bic - 2 * jnp.sum(pool.weights) * sphere.log_volume(),
        best.converged & model.converged,
    )
    return gaussians.without_derivative(fit, inputs)
