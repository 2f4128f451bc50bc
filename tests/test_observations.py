"""How many independent observations a weighted row stands for."""

import jax
import numpy as np
import pytest

from shiftlab import draws


def count_rows(x, x_test, weights, test_weights, **options):
    tables = [np.float32(a).reshape(len(a), -1) for a in (x, x_test)]
    samples = draws.count_observations(
        *tables, np.float32(weights), np.float32(test_weights), **options
    )
    return [sample.count for sample in samples]


@pytest.mark.parametrize("value_count", [2, 3, 20, 400])
@pytest.mark.parametrize("total", [5000, 5_000_000])
@pytest.mark.parametrize("listings", [1, 2])
def test_frequency_table_has_its_counts(value_count, total, listings):
    rng = np.random.default_rng(0)
    x = np.tile(np.arange(value_count), listings)
    counts, test_counts = rng.multinomial(total, np.ones(len(x)) / len(x), size=2)
    test_counts[x < value_count // 2] = 0
    np.testing.assert_array_equal(count_rows(x, x, counts, test_counts), [counts, test_counts])
    x_test = np.repeat(x, np.minimum(test_counts, 50))
    actual = count_rows(x, x_test, counts, np.ones(len(x_test)))
    np.testing.assert_array_equal(actual[0], counts)
    np.testing.assert_array_equal(actual[1], 1)


@pytest.mark.parametrize("value_count", [2, 20, 400, 2000])
@pytest.mark.parametrize("seed", range(5))
def test_discrete_survey_records_are_at_most_one_observation(value_count, seed):
    rng = np.random.default_rng(seed)
    x, x_test = rng.integers(value_count, size=(2, 1000))
    weights = rng.integers(1, 2000, size=1000)
    for counts in count_rows(x, x_test, weights, weights / weights.sum()):
        np.testing.assert_array_equal(counts, 1)


@pytest.mark.parametrize("scale", [1, 1000, 1e-3, 0.37])
def test_continuous_rows_are_one_observation(scale):
    rng = np.random.default_rng(0)
    x, x_test = rng.normal(size=(2, 300, 2))
    weights = scale * rng.integers(1, 5, size=300)
    np.testing.assert_array_equal(count_rows(x, x_test, weights, weights), 1)
    for counts in count_rows(x[:150], x, weights[:150], weights):
        if scale != 1:  # small counts on a value that both samples have are repeated rows
            np.testing.assert_array_equal(counts, 1)
    copies = count_rows(np.repeat(x, 4, axis=0), x_test, np.repeat(weights, 4), weights)[0]
    np.testing.assert_allclose(copies, 0.25, rtol=1e-6)


def test_proportions_give_a_lower_bound_on_the_sample_size():
    counts = np.random.default_rng(0).multinomial(5000, np.ones(20) / 20, size=2)
    for actual in count_rows(np.arange(20), np.arange(20), *counts / 5000):
        assert 2500 <= actual.sum() <= 5000


def test_declared_types_override_inference():
    x = np.arange(20)
    weights = np.arange(20) + 100
    counts = count_rows(x, x + 0.5, weights, weights, weight_types=("counts", "auto"))
    np.testing.assert_array_equal(counts, [weights, np.ones(20)])
    counts = count_rows(x, x, weights, weights + 1, weight_types=("survey", "auto"))
    np.testing.assert_array_equal(counts, [np.ones(20), weights + 1])


def test_traced_counts_equal_concrete_counts():
    x = np.arange(20, dtype=np.float32)[:, None]
    counts = np.float32(np.random.default_rng(0).multinomial(5000, np.ones(20) / 20, size=2))
    arguments = (x, x, counts[0], counts[1] / 5000)
    traced = jax.jit(draws.count_observations)(*arguments)
    for actual, expected in zip(traced, draws.count_observations(*arguments), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5)
