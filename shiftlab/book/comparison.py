"""One of our means against the printed one."""

import math
from decimal import Decimal
from typing import NamedTuple

from scipy import special

from shiftlab.runner.config import Published


class Comparison(NamedTuple):
    """A printed value, and our `mean` and `sd` over the `trials` that did not fail."""

    printed: Published
    mean: float = math.nan
    sd: float = math.nan
    trials: int = 0

    @property
    def is_finite(self) -> bool:
        """Whether our mean, and the square of our variance that the test needs, are finite."""
        variance = self.sd * self.sd if self.trials > 1 else 0.0
        return math.isfinite(self.mean) and math.isfinite(variance * variance)

    @property
    def decimals(self) -> int:
        """The printed value's decimal places. YAML drops a last 0, which its spread may show."""
        numbers = (self.printed.mean, self.printed.sd, self.printed.se)
        return max(-int(Decimal(repr(n)).as_tuple().exponent) for n in numbers if n is not None)

    @property
    def errors(self) -> float:
        """Ours less the printed value, in standard errors of that difference."""
        return (self.mean - self.printed.mean) / math.sqrt(sum(own for own, _ in self._variances()))

    @property
    def p_value(self) -> float:
        """Of Welch's two-sided t-test."""
        parts = self._variances()
        spread = sum(variance**2 / freedom for variance, freedom in parts)
        freedom = sum(variance for variance, _ in parts) ** 2 / spread if spread else math.inf
        return float(2 * special.stdtr(freedom, -abs(self.errors)))

    def _variances(self) -> list[tuple[float, float]]:
        """The difference's variance in parts, each with its degrees of freedom.

        A side with no deviation of its own takes the other's, as it would if both were the same
        experiment. A printed value with no count of trials and no `se` has only its rounding.
        """
        printed, count = self.printed, self.printed.trials or math.inf
        parts = [(100.0**-self.decimals / 12, math.inf)]
        error = printed.se if printed.sd is None else printed.sd / math.sqrt(count)
        if self.trials > 1:
            borrowed = 1 / count if error is None else 0
            parts.append((self.sd**2 * (1 / self.trials + borrowed), self.trials - 1))
        if error is not None:
            borrowed = (printed.trials or 0) if self.trials == 1 else 0
            parts.append((error**2 * (1 + borrowed), max(count - 1, 1)))
        return parts
