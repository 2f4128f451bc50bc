"""An estimated prior, and the refusal to give one that the data do not determine."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float

from shiftlab.errors import InputError
from shiftlab.labels.known import adjust
from shiftlab.tracing import is_traced, require_converged


class NotIdentifiableError(InputError):
    """The classifier does not tell two classes apart, so the data cannot give their shares."""


class PriorEstimate(eqx.Module):
    """The class shares of the test sample.

    Attributes:
        prior: Those shares, in the order of the probabilities' columns.
        train_prior: The shares under which the probabilities hold.
    """

    prior: Float[Array, " classes"]
    train_prior: Float[Array, " classes"]
    converged: Bool[Array, ""]

    @property
    def class_weights(self) -> Float[Array, " classes"]:
        """p_test(y) / p_train(y): the importance weight of a training row of each class."""
        return self.prior / self.train_prior

    def adjust(self, probabilities: Any) -> Float[Array, "n classes"]:
        """The probabilities under the estimated prior."""
        return adjust(probabilities, self.train_prior, self.prior)


def confusable(alike: Bool[Array, "classes classes"], prior: Array) -> Array:
    """The pairs of `alike` classes that matter: those with at least an average class's share."""
    large = (prior[:, None] + prior[None]) * len(prior) >= 1
    return alike & large & ~np.eye(len(prior), dtype=bool)


def require_identified[Found: PriorEstimate](
    result: Found, pairs: Array, name: str, remedy: str, classes: Sequence[Any] | None = None
) -> Found:
    """Return `result`, unless it is concrete and failed, or some `pairs` are confusable."""
    if not is_traced(pairs) and np.asarray(pairs).any():
        found = np.argwhere(np.asarray(pairs))[0].tolist()
        first, second = (classes[index] if classes else index for index in found)
        raise NotIdentifiableError(
            "The prior is not identifiable: on this many rows, the probabilities barely tell "
            f"class {first!r} from class {second!r}. Use better features or more rows, or merge "
            "the two classes; or pass check_identifiable=False to go on."
        )
    return require_converged(result, name, remedy)
