"""Functions of a row that are linear in its features: its own, or those of a kernel."""

import equinox as eqx
from jaxtyping import Array, Bool, Float

from shiftlab.kernels import Kernel, Linear
from shiftlab.operators import kernel_sum, whitening
from shiftlab.tracing import matmul

__all__ = ["Expansion", "Features"]


class Expansion(eqx.Module):
    """f(x) = k(x, centers) @ coef + intercept, or x @ coef + intercept if there is no kernel."""

    coef: Array
    intercept: Array
    kernel: Kernel | None = None
    centers: Array | None = None

    def __call__(self, x: Float[Array, "n d"]) -> Array:
        if self.kernel is None or self.centers is None:
            return matmul(x, self.coef) + self.intercept[None]
        return kernel_sum(self.kernel, x, self.centers, self.coef) + self.intercept[None]


class Features(eqx.Module):
    """A map φ with φ(x)·φ(y) ≈ k(x, y), exact if x or y is a centre (the Nyström method).

    With no kernel, or the linear one, φ(x) = x.
    """

    kernel: Kernel | None = None
    centers: Array | None = None
    mixing: Array | None = None

    @staticmethod
    def of(
        kernel: Kernel | None, centers: Array, used: Bool[Array, " m"] | None = None
    ) -> "Features":
        """The features of `kernel` that the `used` centres span."""
        if kernel is None or isinstance(kernel, Linear):
            return Features()
        return Features(kernel, centers, whitening(kernel.gram(centers, centers), used))

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "rank n"]:
        """φ of each row of `x`, as a column."""
        if self.kernel is None or self.centers is None or self.mixing is None:
            return x.T
        return self.mixing @ self.kernel.gram(self.centers, x)

    def mean(self, x: Float[Array, "n d"], share: Float[Array, " n"]) -> Float[Array, " rank"]:
        """Σ share·φ(x), without holding the features."""
        if self.kernel is None or self.centers is None or self.mixing is None:
            return share @ x
        return self.mixing @ kernel_sum(self.kernel, self.centers, x, share)

    def combine(self, coef: Array, intercept: Array) -> Expansion:
        """The function coef·φ(x) + intercept."""
        if self.mixing is None:
            return Expansion(coef, intercept)
        return Expansion(self.mixing.T @ coef, intercept, self.kernel, self.centers)
