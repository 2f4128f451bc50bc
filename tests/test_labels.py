"""Prior probability shift. Most cases share one shape, so that they share a compile."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import finite_difference
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression

from shiftlab import labels
from shiftlab.draws import Counts, SurveyWeights
from shiftlab.errors import InputError

ROWS, EQUAL, NEW = 3000, np.ones(3) / 3, np.array([0.6, 0.3, 0.1])
MEANS = 2 * np.eye(3)


def draw(seed, prior, rows=ROWS, means=MEANS, old=EQUAL):
    """Gaussian classes, their labels, and the true p(y | x) under the prior `old`."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(prior), rows, p=prior)
    x = rng.normal(size=(rows, 3)) + means[y]
    return x, y, special.softmax(x @ means.T - (means**2).sum(1) / 2 + np.log(old), axis=1)


def log_likelihood(p, prior, mass=1):
    return np.sum(mass * np.log(p @ (prior / EQUAL)))


def test_adjust_gives_the_posterior_under_the_new_prior():
    old = np.array([0.1, 0.2, 0.7])
    adjusted = labels.adjust(draw(0, NEW, old=old)[2], 100 * old, NEW)
    np.testing.assert_allclose(adjusted, draw(0, NEW, old=NEW)[2], atol=1e-6)
    np.testing.assert_allclose(labels.adjust([0.5, 1.0], 0.5, 0.0), [[1, 0], [1, 0]])


@given(*[st.floats(0.02, 0.98)] * 2, *[st.floats(0.1, 10)] * 2)
def test_the_threshold_is_where_the_cheapest_decision_changes(old, new, false_alarm, miss):
    cut = float(labels.threshold(old, new, false_positive=false_alarm, false_negative=miss))
    near = special.expit(special.logit(cut) + np.array([-0.1, 0.1]))
    decisions = labels.decide(labels.adjust(near, old, new), [[0, false_alarm], [miss, 0]])
    assert decisions.tolist() == [0, 1]


@given(st.integers(0, 10**6), st.sampled_from([0.2, 1, 5]), st.sampled_from([1, 3, 30, 300]))
def test_em_is_at_least_as_likely_as_many_em_steps(seed, scale, rows):
    rng = np.random.default_rng(seed)
    p = draw(seed, rng.dirichlet(EQUAL), means=scale * MEANS)[2]
    mass = rng.integers(1, 4, ROWS) * (np.arange(ROWS) < rows)
    found = labels.em(p, EQUAL, test_weights=mass, check_identifiable=False).prior
    p, prior = np.repeat(p, mass, axis=0), EQUAL
    for _ in range(300):
        prior = prior * np.mean(p / (p @ prior)[:, None], axis=0)
    assert np.min(found) >= 0
    found = np.asarray(found, float) / np.sum(np.asarray(found, float))
    assert log_likelihood(p, found) >= log_likelihood(p, prior) - 1e-5 * len(p)


def test_estimators_recover_the_prior_and_ignore_padding():
    (_, y, held), (_, _, test) = draw(0, EQUAL), draw(1, NEW)
    live = np.arange(ROWS) < 2500
    test[~live], held[~live], text = 0, 7, np.where(live, np.array(list("abc"))[y], "pad")
    masks = {"train_weights": live, "test_weights": live}
    for found in (
        labels.em(test, EQUAL, test_weights=live),
        labels.bbse(held, text, test, **masks),
        labels.bbse(held, text, test, soft=False, **masks),
        labels.posterior(test, EQUAL, test_weights=live),
    ):
        np.testing.assert_allclose(found.prior, NEW, atol=0.03)
        np.testing.assert_allclose(found.class_weights, 3 * NEW, atol=0.15)


def test_bbse_without_a_penalty_inverts_the_confusion_matrix():
    (_, y, held), (_, _, test) = draw(0, EQUAL), draw(1, NEW)
    confusion = np.stack([held[y == k].mean(0) for k in range(3)], axis=1)
    expected = np.linalg.solve(confusion, test.mean(0))
    np.testing.assert_allclose(labels.bbse(held, y, test, penalty=0).prior, expected, atol=1e-4)
    beyond = labels.bbse(held, y, np.tile([1.0, 0, 0], (ROWS, 1)))  # the inverse is negative
    np.testing.assert_allclose(beyond.prior, [1, 0, 0], atol=1e-5)


def test_a_class_that_is_never_the_most_probable():
    old, new = np.array([0.45, 0.1, 0.45]), np.array([0.2, 0.5, 0.3])
    world = {"means": np.outer([-1.5, 0, 1.5], [1, 0, 0]), "old": old}
    (_, y, held), (_, _, test) = draw(0, old, **world), draw(1, new, **world)
    assert 1 not in np.r_[held, test].argmax(axis=1)
    np.testing.assert_allclose(labels.em(test, old).prior, new, atol=0.06)
    np.testing.assert_allclose(labels.bbse(held, y, test).prior, new, atol=0.1)
    hard = labels.bbse(held, y, test, soft=False).prior
    assert hard.min() >= 0
    assert hard.sum() == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_pure_noise_features_are_not_identifiable(seed):
    (x, y, _), (held, y_held, _), (test, _, _) = (
        draw(3 * seed + i, prior, means=0 * MEANS) for i, prior in enumerate([EQUAL, EQUAL, NEW])
    )
    model = LogisticRegression().fit(x[:300], y[:300])
    held, test = model.predict_proba(held), model.predict_proba(test)
    calibration = labels.calibrate(held, y_held)
    for call in (
        lambda: labels.em(test, np.bincount(y[:300])),
        lambda: labels.em(calibration(test), calibration.prior),
        lambda: labels.posterior(calibration(test), calibration.prior),
        lambda: labels.bbse(held, y_held, test),
    ):
        with pytest.raises(labels.NotIdentifiableError, match="not identifiable"):
            call()


def test_twin_classes_are_named_unless_both_are_absent():
    twins = 3 * MEANS[[0, 1, 1]]
    with pytest.raises(labels.NotIdentifiableError, match="class 1 from class 2"):
        labels.em(draw(0, NEW, means=twins)[2], EQUAL)
    assert labels.em(draw(0, [1, 0, 0], means=twins)[2], EQUAL).prior[0] > 0.999


def test_calibration_undoes_a_temperature_and_a_bias():
    def spoil(p):
        return special.softmax(2.5 * np.log(p) + [1, 0, -1], axis=1)

    (_, y, held), test = draw(0, EQUAL), spoil(draw(1, NEW)[2])
    fit, logs = labels.calibrate(spoil(held), y), np.log(spoil(held))

    def loss(x):
        return -special.log_softmax(x[0] * logs + x[1:], axis=1)[range(ROWS), y].mean()

    best = optimize.minimize(loss, [1, 0, 0, 0]).x
    assert fit.temperature == pytest.approx(1 / best[0], rel=1e-3)
    assert fit.temperature == pytest.approx(2.5, rel=0.1)
    np.testing.assert_allclose(fit.bias, best[1:], atol=2e-3)
    np.testing.assert_allclose(labels.em(fit(test), fit.prior).prior, NEW, atol=0.025)


@pytest.mark.parametrize("flawless", [False, True])
def test_calibration_of_zeros_and_ones_gives_the_observed_precision(flawless):
    _, y, held = draw(0, EQUAL)
    guess = y if flawless else held.argmax(axis=1)
    calibrated = labels.calibrate(np.eye(3)[guess], y)(np.eye(3)[guess])
    assert calibrated.max(axis=1).mean() == pytest.approx(np.mean(guess == y), abs=1e-3)


@pytest.mark.parametrize(("counts", "concentration"), [((7, 2, 0), 0.5), ((2000, 900, 1), 1.0)])
def test_sure_rows_give_a_dirichlet_posterior(counts, concentration):
    p, mass = np.resize(np.eye(3), (ROWS, 3)), np.pad(counts, (0, ROWS - 3))
    found = labels.posterior(p, EQUAL, test_weights=mass, concentration=concentration)
    shape = np.add(counts, concentration)
    marginal = stats.beta(shape, shape.sum() - shape)
    assert np.all(np.abs(found.prior - marginal.mean()) < 0.12 * marginal.std())
    np.testing.assert_allclose(
        marginal.cdf(found.interval(0.8)), [[0.1] * 3, [0.9] * 3], atol=0.035
    )


def test_posterior_and_its_predictions_match_quadrature():
    p = draw(0, [0.8, 0.2, 0], means=MEANS / 2)[2]
    found = labels.posterior(p, EQUAL, test_weights=np.arange(ROWS) < 40)
    grid = np.array([[a, b, 149.5 - a - b] for a in range(150) for b in range(150 - a)]) + [
        0.25,
        0.25,
        0,
    ]
    grid /= 150
    mixed = grid @ p[:40].T
    chance = special.softmax(np.log(mixed).sum(axis=1))
    np.testing.assert_allclose(found.prior, chance @ grid, atol=0.01)
    predictions = p[:40] * ((chance[:, None] / mixed).T @ grid)  # (1.11)
    np.testing.assert_allclose(found.adjust(p[:40]), predictions, atol=0.015)


def test_the_posterior_mean_has_the_dirichlet_derivative():
    def first(concentration):
        return labels.posterior(np.eye(2)[[0, 0, 0, 1]], 0.5, concentration=concentration).prior[0]

    assert jax.grad(first)(jnp.ones(2)) == pytest.approx(np.array([2, -4]) / 36, rel=0.2)


def test_derivatives_through_calibration_and_both_estimators(x64):
    (_, y, held), (_, _, test) = draw(0, EQUAL, 100), draw(1, NEW, 100)

    @jax.jit
    def shares(logs):
        held, test = (jax.nn.softmax(scores) for scores in logs)
        fit = labels.calibrate(held, jnp.asarray(y))
        return jnp.stack([labels.em(fit(test), fit.prior).prior, labels.bbse(held, y, test).prior])

    point, direction = (
        (np.log(held), np.log(test)),
        tuple(np.random.default_rng(0).normal(size=(2, 100, 3))),
    )
    both = jax.jit(lambda point: jax.jvp(shares, (point,), (direction,)))
    expected = finite_difference(lambda point: both(point)[0], point, direction, 1e-4)
    np.testing.assert_allclose(both(point)[1], expected, atol=1e-6)


def test_failure_under_a_trace_stays_in_its_lane():
    good = draw(0, NEW, 100)[2]
    lanes = np.stack([good, np.full_like(good, 1 / 3), 2 * good])
    assert jax.vmap(labels.em, (0, None))(lanes, EQUAL).converged.tolist() == [True, False, False]


@jax.jit
def check(x, y, z, live):
    masks = {"train_weights": live, "test_weights": live}
    return labels.goodness_of_fit(x, y, z, permutations=99, rank=32, classes=(0, 1, 2), **masks)


@pytest.mark.parametrize(
    ("old", "new", "trials", "least"),
    [(EQUAL, NEW, 1000, 0.025), (EQUAL, [1, 0, 0], 150, 0), ([0.8, 0.15, 0.05], NEW[::-1], 150, 0)],
)
def test_label_shift_is_rejected_at_no_more_than_the_nominal_rate(old, new, trials, least):
    live = np.ones(200, bool)
    found = [
        check(*draw(i, old, 200)[:2], draw(i + 1000, new, 200)[0], live) for i in range(trials)
    ]
    rate = np.mean([outcome.p_value <= 0.0501 for outcome in found])
    assert least <= rate <= 0.05 + 3 * np.sqrt(0.05 * 0.95 / trials)
    np.testing.assert_allclose(np.mean([outcome.prior for outcome in found], 0), new, atol=0.05)


@pytest.mark.parametrize("change", ["moved", "unseen class"])
def test_other_shifts_are_rejected_at_the_defaults(change):
    (x, y, _), (z, _, _) = draw(0, EQUAL, 300), draw(1, NEW, 300)
    assert labels.goodness_of_fit(x, y, z).p_value > 0.05
    if change == "moved":
        z[:, 0] += 1
    else:
        z[:150] = draw(2, [1.0], 150, -np.ones((1, 3)), 1)[0]
    for scale, offset in ((1, 0), ([1, 1, 1e9], 0), (1, 1e8)):
        found = labels.goodness_of_fit(x * scale + offset, y, z * scale + offset)
        assert found.p_value == pytest.approx(1 / 1001)


def test_the_check_ignores_padding():
    (x, y, _), (z, _, _) = draw(0, EQUAL, 200), draw(1, NEW, 200)
    live = np.arange(200) < 150
    front = check(x, y, z, live)
    x[~live], y[~live], z[~live] = 1e9, -1, -1e9
    back = check(*(np.roll(a, 50, axis=0) for a in (x, y, z, live)))
    np.testing.assert_allclose(back.prior, front.prior, atol=1e-3)
    assert back.p_value == pytest.approx(float(front.p_value), abs=0.011)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y, p: labels.em(x, EQUAL), "must hold class probabilities.*row 0"),
        (lambda x, y, p: labels.em(p, [0.5, 0.5]), "train_prior has 2 values"),
        (lambda x, y, p: labels.em(p, [1, 0, 1]), "train_prior is 0 for class 1"),
        (lambda x, y, p: labels.adjust(p, EQUAL, [0, 0, 0]), "test_prior is 0 for every"),
        (lambda x, y, p: labels.bbse(p, y > 0, p), "3 columns, but there are 2 classes"),
        (lambda x, y, p: labels.bbse(p, y, p[:, 0]), "test_probabilities has 2 columns"),
        (lambda x, y, p: labels.calibrate(p, y % 2, classes=[0, 1, 2]), "no row of the class 2"),
        (lambda x, y, p: labels.posterior(p, EQUAL, concentration=[1, 1]), "has 2 values"),
        (lambda x, y, p: labels.decide(p, [[0, 1], [1, 0]]), "a row for each of the 3"),
        (lambda x, y, p: labels.goodness_of_fit(x, y, x[:1]), "x_test has one row"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(*draw(0, EQUAL, 50))


def make_frequency_table(seed, prior, size=5000, offset=0):
    """The counts of a binomial feature from 0 to 19, by class: values, labels and counts."""
    values, y = np.tile(np.arange(20.0), 2), np.repeat([0, 1], 20)
    joint = np.take(prior, y) * stats.binom.pmf(values, 19, 0.4 + 0.2 * y + offset)
    return values, y, np.random.default_rng(seed).multinomial(size, joint)


def test_counts_equal_repeated_rows():
    values, y, counts = make_frequency_table(0, [0.5, 0.5], ROWS)
    test_counts = make_frequency_table(1, [0.8, 0.2], ROWS)[2]
    p = special.expit(2 * np.log(1.5) * (values - 9.5))

    def compute_results(held, y, test, train_weights=None, test_weights=None):
        calibration = labels.calibrate(held, y, weights=train_weights)
        bbse = labels.bbse(held, y, test, train_weights=train_weights, test_weights=test_weights)
        posterior = labels.posterior(test, 0.5, test_weights=test_weights)
        em = labels.em(test, 0.5, test_weights=test_weights)
        return np.r_[calibration.slope, bbse.prior, em.prior, posterior.interval().ravel()]

    expected = compute_results(p.repeat(counts), y.repeat(counts), p.repeat(test_counts))
    actual = compute_results(p, y, p, counts.astype(np.uint16), test_counts.astype(np.int16))
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("offset", [0, 0.1])
def test_goodness_of_fit_treats_counts_as_repeated_rows(offset):
    values, y, counts = make_frequency_table(0, [0.5, 0.5])
    test_counts = make_frequency_table(1, [0.5, 0.5], offset=offset)[2].reshape(2, 20).sum(axis=0)
    options = {"permutations": 199, "rank": 20}
    table = labels.goodness_of_fit(
        values, y, values[:20], train_weights=counts, test_weights=test_counts, **options
    )
    repeated = labels.goodness_of_fit(
        values.repeat(counts), y.repeat(counts), values[:20].repeat(test_counts), **options
    )
    assert table.p_value == pytest.approx(float(repeated.p_value), abs=0.006)
    np.testing.assert_allclose(table.prior, repeated.prior, atol=1e-3)
    assert (table.p_value < 0.01) == (offset > 0)


@pytest.mark.parametrize("scale", [1e-30, 1 / 3, 1000, 1e35])
def test_the_scale_of_survey_weights_changes_nothing(scale):
    (_, y, held), (_, _, test) = draw(0, EQUAL), draw(1, NEW)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, ROWS).round(3)

    def compute_results(weights):
        calibration = labels.calibrate(np.eye(3)[y], y, weights=weights)  # set by the penalty
        bbse = labels.bbse(held, y, test, train_weights=weights, test_weights=weights)
        interval = labels.posterior(test, EQUAL, test_weights=weights).interval()
        return np.r_[calibration.slope, bbse.prior, 10 * (interval[1] - interval[0])]

    np.testing.assert_allclose(
        compute_results(scale * weights), compute_results(weights), rtol=0.02
    )


def test_declared_weight_types_set_the_sample_size():
    p = np.resize(np.eye(3), (ROWS, 3))
    for weights, size in [
        (np.full(ROWS, 100), ROWS),
        (Counts(np.full(ROWS, 100)), 100 * ROWS),
        (np.full(ROWS, 2, np.uint8), 2 * ROWS),
        (SurveyWeights(np.full(ROWS, 2)), ROWS),
    ]:
        deviation = labels.posterior(p, EQUAL, test_weights=weights).draws[:, 0].std()
        assert deviation == pytest.approx(np.sqrt(2 / 9 / size), rel=0.1)


def test_oversampled_rows_are_not_evidence_against_label_shift():
    mask = np.ones(200, bool)
    p_values = [
        check(*draw(i, EQUAL, 200)[:2], draw(i + 1000, NEW, 50)[0].repeat(4, axis=0), mask).p_value
        for i in range(60)
    ]
    assert np.mean(np.array(p_values) <= 0.05) <= 0.15


def test_the_derivative_in_a_weight_of_0_is_one_sided(x64):
    (_, y, held), (_, _, test) = draw(0, EQUAL, 100), draw(1, NEW, 100)
    direction = np.eye(100)[held.min(axis=1).argmin()]
    weights = np.random.default_rng(0).uniform(0.5, 2, 100) * (1 - direction)

    def estimate_priors(weights):
        bbse = labels.bbse(held, y, test, train_weights=weights, test_weights=weights)
        bias = labels.calibrate(held, y, weights=weights, classes=(0, 1, 2)).bias
        return jnp.stack([labels.em(test, EQUAL, test_weights=weights).prior, bbse.prior, bias])

    differentiate = jax.jit(lambda weights: jax.jvp(estimate_priors, (weights,), (direction,)))
    value, derivative = differentiate(weights)
    expected = (differentiate(weights + 1e-4 * direction)[0] - value) / 1e-4
    np.testing.assert_allclose(derivative, expected, rtol=1e-2, atol=1e-7)


def test_padding_may_be_sure_of_an_absent_class():
    p = np.eye(3)[np.repeat([0, 1, 2], [1500, 500, 1000])]
    for estimator in (labels.em, labels.posterior):
        prior = estimator(p, EQUAL, test_weights=p[:, 2] == 0).prior
        np.testing.assert_allclose(prior, [0.75, 0.25, 0], atol=2e-3)


def test_extreme_priors_and_costs_do_not_overflow():
    np.testing.assert_allclose(labels.adjust([0.2], [3e38, 3e38], [1, 1]), [[0.8, 0.2]], rtol=1e-5)
    np.testing.assert_allclose(labels.adjust([0.2], [1, 1e-40], [1, 1]), [[0, 1]], atol=1e-6)
    assert labels.threshold(0.9, 0.1, false_positive=3e38, false_negative=3e38) == pytest.approx(
        81 / 82
    )
    narrow = np.array([200, 200], np.uint8)
    assert labels.adjust(np.uint8([1]), narrow, narrow).tolist() == [[0, 1]]


def test_invalid_traced_probabilities_give_no_decision():
    p = jnp.array([[0.2, 0.8], [jnp.nan, 0.5], [-0.5, 1.5]])
    assert jax.jit(labels.decide)(p, 1 - np.eye(2)).tolist() == [1, -1, -1]


def test_derivatives_that_do_not_exist_are_nan():
    def get_interval_end(concentration):
        rows = np.eye(2)[[0, 0, 0, 1]]
        return labels.posterior(rows, 0.5, concentration=concentration).interval()[0, 0]

    assert np.isnan(jax.grad(get_interval_end)(jnp.ones(2))).all()
    unidentified = draw(0, NEW, 100, means=MEANS / 20)[2]
    gradient = jax.jit(jax.grad(lambda p: labels.em(p, EQUAL).prior[0]))(unidentified)
    assert np.isnan(gradient).all()


def test_an_indefinite_kernel_is_an_error():
    x, y, _ = draw(0, EQUAL, 50)
    with pytest.raises(InputError, match="not positive semi-definite"):
        labels.goodness_of_fit(x, y, x + 1, kernel=lambda a, b: jnp.sum((a - b) ** 2))
