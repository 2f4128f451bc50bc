"""The ratio of two kernel density estimates (§8.2.1, §9.3)."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from shiftlab import losses
from shiftlab.kernels import Kernel
from shiftlab.operators import in_blocks
from shiftlab.weights.candidates import Kernels, Search, kernel_list
from shiftlab.weights.fitting import Estimate, Fit
from shiftlab.weights.kernel_checks import require_similarity
from shiftlab.weights.running import fit
from shiftlab.weights.samples import Sample, Samples
from shiftlab.weights.zero_weights import log_sum_exp

VALIDATION_ROWS = 1000


def kde(
    x_train: Any,
    x_test: Any,
    *,
    kernel: Kernels = None,
    train_weights: Any = None,
    test_weights: Any = None,
    check_overlap: bool = True,
    key: Array | None = None,
) -> Fit:
    """The test mean of k(x, ·) over its training mean, scaled to a mean of 1.

    Args:
        kernel: One that is never negative, or a list to choose from by how well the ratio tells
            left-out test rows from left-out training rows. The default is a list of Gaussians on
            standardised features.

    The other arguments are those of `shiftlab.weights.fit`.
    """
    return fit(
        KDE(kernel_list(kernel)),
        x_train,
        x_test,
        train_weights=train_weights,
        test_weights=test_weights,
        check_overlap=check_overlap,
        key=key,
    )


class KDE(Search):
    """See `kde`."""

    def check_kernel(self, kernel: Kernel, x: Array) -> Array:
        return require_similarity(kernel, x, non_negative=True)

    def __call__(self, samples: Samples) -> Estimate:
        scores, (best,) = self.search(samples)
        kernel, train, test = self.kernel(samples, best), samples.train, samples.test
        densities = _Density(kernel, test.x, test.share), _Density(kernel, train.x, train.share)
        logs = _Quotient(*densities, jnp.zeros((), train.x.dtype)).log(train.x)
        log_mean = log_sum_exp(logs, train.share)  # in logs, as every weight may underflow
        ratio = _Quotient(*densities, log_mean)
        return Estimate(ratio, True, kernel, scores=scores, weights=jnp.exp(logs - log_mean))

    def validate(self, kernel: Kernel, samples: Samples) -> Array:
        """The leave-one-out logistic loss on a subset of each sample, and its variance.

        A training row's own kernel is part of the density under its weight, and dominates that at
        a small width. Every row is scored with such a term, so the loss is that of the weights.
        """
        train, test = samples.train, samples.test
        position = jnp.concatenate([train.value_position, test.value_position])

        def log_ratio(index: Array) -> Array:
            x = samples.x[index[:, 0]]

            def log_density(sample: Sample) -> Array:
                is_equal = position[index] == sample.value_position[None]
                rest = sample.share[None] * (1 - is_equal / sample.value_count[None])
                total = jax.nn.logsumexp(kernel.log_gram(x, sample.x), axis=1, b=rest)
                return total - jnp.log(jnp.sum(rest, axis=1))

            own = jnp.log(kernel.diagonal(x) / train.size)
            return log_density(test) - jnp.logaddexp(log_density(train), own)

        i, p, train_count = train.choose_with_counts(VALIDATION_ROWS)
        j, q, test_count = test.choose_with_counts(VALIDATION_ROWS)
        p, q = p / jnp.sum(p), q / jnp.sum(q)
        logs = in_blocks(log_ratio, jnp.concatenate([i, j + len(train.x)])[:, None], len(position))
        logs -= jax.nn.logsumexp(logs[: len(i)], b=p)

        def moments(margin: Array, share: Array, count: Array) -> Array:
            loss = losses.logistic(margin) / 2
            return jnp.stack([loss @ share, (loss - loss @ share) ** 2 @ (share**2 / count)])

        return moments(-logs[: len(i)], p, train_count) + moments(logs[len(i) :], q, test_count)


class _Density(eqx.Module):
    kernel: Kernel
    x: Array
    share: Array

    def log(self, x: Array) -> Array:
        return log_sum_exp(self.kernel.log_gram(x, self.x), self.share)


class _Quotient(eqx.Module):
    test: _Density
    train: _Density
    log_mean: Array

    def log(self, x: Array) -> Array:
        def compute_log_ratio(rows: Array) -> Array:
            test_log = self.test.log(rows)
            return jnp.where(test_log == -jnp.inf, test_log, test_log - self.train.log(rows))

        return in_blocks(compute_log_ratio, x, len(self.test.x) + len(self.train.x))

    def __call__(self, x: Array) -> Array:
        max_exponent = jnp.log(jnp.finfo(x.dtype).max) - 1
        return jnp.exp(jnp.minimum(self.log(x) - self.log_mean, max_exponent))
