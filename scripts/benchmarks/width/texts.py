"""A sparse problem for the width table."""

from types import SimpleNamespace as Problem

import numpy as np
from scipy import sparse

WORDS = 20_000


def texts(rows: int) -> Problem:
    """Unit-length bags of about 30 words with Zipf's frequencies, and a noisy linear `label`."""
    fixed, rng = np.random.default_rng(2027), np.random.default_rng(rows)
    slope, tilt = fixed.normal(size=(2, WORDS))

    def draw(shift: float) -> sparse.csr_array:
        chance = np.exp(shift * tilt) / np.arange(10, WORDS + 10)
        owner = np.repeat(
            np.arange(rows, dtype=np.int32), np.ceil(rng.lognormal(3.2, 0.6, rows)).astype(int)
        )
        words = rng.choice(WORDS, len(owner), p=chance / chance.sum()).astype(np.int32)
        x = sparse.csr_array((np.ones(len(owner)), (owner, words)), (rows, WORDS))
        x.data /= np.repeat(np.sqrt(x.power(2).sum(axis=1)), np.diff(x.indptr))
        return x

    x, x_test = draw(0.0), draw(0.2)
    return Problem(rows=rows, x=x, label=x @ slope + rng.normal(size=rows) / 2 > 0, x_test=x_test)
