"""The generators of chapter 1's kinds of shift."""

import jax
import numpy as np
import pytest

from shiftlab import runner
from shiftlab.datasets import kinds
from shiftlab.errors import InputError

ROWS = 100_000


@pytest.mark.parametrize(
    ("generator", "settings"),
    [
        (kinds.covariate_shift, {}),
        (kinds.target_shift, {}),
        (kinds.selection_bias, {"on_y": 0.6}),
        (kinds.imbalance, {}),
        (kinds.domain_shift, {"gamma": 1.03}),  # at 2.2, the weights' variance is vast
        (kinds.source_shift, {}),
    ],
)
def test_the_truth_describes_the_samples(generator, settings):
    @jax.jit
    def draw(key):
        data = generator(key, ROWS, ROWS, **settings)
        return *data[:4], data.truth.weights, data.truth.predict(data.x_test)

    x, y, x_test, y_test, weights, expected = (
        np.asarray(a, float) for a in draw(jax.random.key(0))
    )

    def views(x, y):
        return np.array([np.ones_like(x), np.tanh(x), np.tanh(y), np.tanh(x * y)])

    for gaps in (
        weights * views(x, y) - views(x_test, y_test),
        views(x_test, x_test) * (y_test - expected),
    ):
        assert (np.abs(gaps.mean(1)) < 4 * gaps.std(1) / ROWS**0.5).all()
    shift = views(x, y)[1:] - views(x_test, y_test)[1:]
    assert (np.abs(shift.mean(1)) > 4 * shift.std(1) / ROWS**0.5).any()


def test_bad_settings():
    with pytest.raises(InputError, match="test must be at least 0 and at most 1"):
        kinds.prior_shift(jax.random.key(0), 5, 5, test=20)
    with pytest.raises(InputError, match="key must come from"):
        kinds.domain_shift(0, 5, 5)


def test_figure_1_2(tmp_path):
    results = runner.run("figure-1.2", tmp_path, overrides=["trials=8"])
    assert all(verdict.holds for verdict in results.verdicts) and (tmp_path / "figure.pdf").exists()
