"""The prior that explains the mean prediction, given the confusion matrix."""

from collections.abc import Sequence
from typing import Any

from jaxtyping import Array, ArrayLike

from shiftlab import checks, light
from shiftlab.backend import namespace
from shiftlab.labels import inputs
from shiftlab.labels.derivatives import differentiate_if
from shiftlab.labels.estimate import PriorEstimate, confusable, require_identified
from shiftlab.labels.mixing import nearest_mixture
from shiftlab.labels.observations import RowWeights, WeightsLike
from shiftlab.tracing import epsilon, frozen


def bbse(
    train_probabilities: Any,
    y_train: Any,
    test_probabilities: Any,
    *,
    soft: bool = True,
    penalty: ArrayLike = 1.0,
    classes: Sequence[Any] | None = None,
    train_weights: WeightsLike = None,
    test_weights: WeightsLike = None,
    check_identifiable: bool = True,
) -> PriorEstimate:
    """Black-box shift estimation, which needs no calibration.

    With C[:, k] the mean prediction on class k and μ the mean prediction on the test rows, this
    minimises ‖Cπ − μ‖² + penalty·‖π − train_prior‖² over the simplex. The first norm is in units of
    sampling noise, so the penalty acts only in directions on which the data are silent.

    Args:
        train_probabilities, y_train: Predictions for labelled rows that the classifier did not see,
            and their labels.
        soft: Whether to average the probabilities, or to count the most probable classes. Counts
            are blind to a class that is never the most probable.
        classes: The label of each column. The default is the sorted labels, or 0, 1, … if traced.

    The other arguments are those of `em`.
    """
    held, p = inputs.probabilities(
        train_probabilities, "train_probabilities", train_weights, "train_weights"
    )
    found, index, values = inputs.targets(y_train, classes, p.values, held.shape[1])
    p = RowWeights(values, p.unit)
    test, q = inputs.probabilities(
        test_probabilities, "test_probabilities", test_weights, "test_weights", len(found)
    )
    penalty = checks.setting(penalty, "penalty", values.dtype, least=0)
    *fields, pairs = _bbse(held, index, p, test, q, penalty, bool(soft), bool(check_identifiable))
    return require_identified(PriorEstimate(*fields), pairs, "BBSE", "Use float64.", found)


@light.hosted
def _bbse(
    held: Array,
    index: Array,
    train_weights: RowWeights,
    test: Array,
    test_weights: RowWeights,
    penalty: Array,
    soft: bool,
    check: bool,
) -> tuple[Array, Array, Array, Array]:
    """The fields of the estimate, and the confusable pairs. Each row is a column here."""
    xp, count, dtype = namespace(held), held.shape[1], train_weights.values.dtype
    held, test = (light.wide(array.T.copy()) for array in (held, test))
    p, train_unit = _normalize(train_weights)
    q, test_unit = _normalize(test_weights)
    identity = xp.eye(count, dtype=held.dtype)
    members = (index[None] == xp.arange(count, dtype=index.dtype)[:, None]) * p[None]
    old = members.sum(axis=1)
    members /= old[:, None]
    alike = xp.zeros((count, count), bool)
    if check:
        alike = _alike(*frozen((held, members, members @ train_unit / old)))
    if not soft:
        held, test = _most_probable(held), _most_probable(test)
    mean, test_mean = held @ p, test @ q
    held, test = held - mean[:, None], test - test_mean[:, None]
    noise = (held * p[None]) @ held.T * (p @ train_unit)
    noise += (test * q[None]) @ test.T * (q @ test_unit)
    noise += (1e-4 * noise.trace() / count + epsilon(held) ** 2) * identity
    gaps = light.inverse_factor(noise) @ (held @ members.T + (mean - test_mean)[:, None])
    pull = identity - old[:, None]
    prior, converged = nearest_mixture(gaps.T @ gaps + penalty * pull.T @ pull, old)
    pairs = confusable(alike, prior)
    converged = converged & ~pairs.any()
    return differentiate_if(converged, prior.astype(dtype)), old.astype(dtype), converged, pairs


def _normalize(weights: RowWeights) -> RowWeights:
    """The same weights, scaled to sum to 1."""
    values = light.wide(weights.values)
    total = values.sum()
    return RowWeights(values / total, weights.unit / total)


def _most_probable(p: Array) -> Array:
    """1 at each row's most probable class. Classes that tie share it."""
    best = (p == p.max(axis=0, keepdims=True)) + 0 * p[:1]
    return best / best.sum(axis=0, keepdims=True)


def _alike(held: Array, members: Array, inverse_size: Array) -> Array:
    """Classes whose mean probabilities are within three standard errors of each other."""
    xp, held = namespace(held), held - held.mean(axis=1, keepdims=True)
    means = members @ held.T
    products = means @ means.T
    squares = products.diagonal()
    spread = abs(members @ xp.einsum("kn,kn->n", held, held) - squares)
    variance = spread * inverse_size + epsilon(held) * (squares + epsilon(held) ** 0.5)
    distance = squares[:, None] + squares[None] - 2 * products
    return distance < 9 * (variance[:, None] + variance[None])
