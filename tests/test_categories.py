"""Categorical columns: matching their spellings, and testing and weighting many levels."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import shiftlab as sl
from shiftlab import draws, tables
from shiftlab.tables import level_effects, level_tests
from shiftlab.tables.notes import NoteKind
from shiftlab.tables.row_counts import encode_weighted

UNIFORM = np.full(1000, 1 / 1000)
FIRST_400 = np.repeat([1 / 400, 0], [400, 600])


def make_zipf(level_count, exponent):
    probabilities = np.arange(1.0, level_count + 1) ** -exponent
    return probabilities / probabilities.sum()


def perturb(probabilities, std):
    noise = np.random.default_rng(1).normal(size=len(probabilities))
    perturbed = probabilities * np.exp(std * noise)
    return perturbed / perturbed.sum()


def sample_codes(p, q, sizes=(5000, 5000)):
    """Two frames of one text column, and the training rows' true weights."""
    random = np.random.default_rng(0)
    train, test = random.choice(len(p), sizes[0], p=p), random.choice(len(q), sizes[1], p=q)
    frames = [pd.DataFrame({"code": [f"c{i}" for i in codes]}) for codes in (train, test)]
    return *frames, q[train] / p[train]


def encode_column(train, test):
    return tables.encode(pd.DataFrame({"x": train}), pd.DataFrame({"x": test}), categorical="x")


def compute_rmse(weights, expected):
    return np.sqrt(np.mean((np.asarray(weights) - expected / np.mean(expected)) ** 2))


def test_estimate_weights_1000_codes_of_which_the_test_table_uses_400(tmp_path):
    train, test, expected = sample_codes(UNIFORM, FIRST_400)
    with warnings.catch_warnings(action="error"):  # about 0.7% of test rows are unseen by chance
        fit = sl.weights.estimate(train, test)
    weights = np.asarray(fit.weights)
    assert weights[expected == 0].mean() < 0.05 and compute_rmse(weights, expected) < 0.2
    sl.save(tmp_path / "fit.shiftlab", fit)
    loaded = sl.load(tmp_path / "fit.shiftlab")
    np.testing.assert_allclose(loaded.ratio(train), weights, rtol=1e-3, atol=1e-5)
    assert 0 <= loaded.ratio(pd.DataFrame({"code": ["new"]}))[0] < 3


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (make_zipf(200, 0), perturb(make_zipf(200, 0), 0.3)),
        (make_zipf(4000, 0), perturb(make_zipf(4000, 0), 1)),
        (make_zipf(2000, 0.5), perturb(make_zipf(2000, 0.5), 0.6)),
        (np.r_[0.4, 0.3, [0.001] * 300], np.r_[0.4, 0.3, [0.0004, 0.0016] * 150]),
    ],
    ids=["200 levels", "3 rows a level", "zipf", "long tail"],
)
def test_effects_beat_uniform_weights_and_raw_ratios(p, q):
    train, test, expected = sample_codes(p, q)
    encoded = tables.encode(train, test)
    assert encoded.names[-1] == "code (level effect)"
    shrunken = np.exp(encoded.train[:, -1])
    raw = train.code.map(test.code.value_counts() / train.code.value_counts()).fillna(0)
    errors = [compute_rmse(weights / np.mean(weights), expected) for weights in (shrunken, raw, 1)]
    assert errors[0] < 0.85 * min(errors[1:])


def test_columns_that_show_the_same_shift_are_counted_once():
    p = make_zipf(200, 0)
    q = perturb(p, 0.6)
    train, test, expected = sample_codes(p, q, (1000, 1000))
    effects = np.exp(tables.encode(train, test).train[:, -1])
    single_error = compute_rmse(effects / effects.mean(), expected)
    copies = [frame.assign(second=frame.code + "x", third=frame.code) for frame in (train, test)]
    assert compute_rmse(sl.weights.estimate(*copies).weights, expected) < 1.1 * single_error

    log_ratios = {f"c{i}": value for i, value in enumerate(np.log(q / p))}
    explained = [frame.assign(score=frame.code.map(log_ratios)) for frame in (train, test)]
    assert compute_rmse(sl.weights.estimate(*explained).weights, expected) < single_error / 2


@pytest.mark.parametrize(
    ("p", "sizes"),
    [
        (make_zipf(400, 0), (500, 500)),
        (make_zipf(500, 1), (2000, 100)),
        (make_zipf(500, 0.5), (100, 2000)),
    ],
)
def test_level_tests_are_calibrated_without_shift(p, sizes):
    random = np.random.default_rng(0)
    p_values, unseen_fractions = [], []
    for _ in range(300):
        counts = np.array([random.multinomial(size, p) for size in sizes])
        counts = counts[:, counts.any(axis=0)]
        p_values.append(level_tests.compute_homogeneity_p_value(*counts))
        unseen_fractions.append(level_tests.estimate_unseen_fraction(*counts))
    for level in (0.01, 0.1):
        assert np.sum(np.less(p_values, level)) <= stats.binom.ppf(0.99, 300, level)
    assert np.mean(np.less(p_values, 0.2)) > 0.05 and np.mean(unseen_fractions) < 0.005


def test_deviance_p_value_matches_the_g_test_on_large_counts():
    counts = np.random.default_rng(0).multinomial(50_000, make_zipf(500, 0), 2)
    counts[1, :100] += 15
    expected = stats.chi2_contingency(counts, lambda_="log-likelihood").pvalue
    assert 1e-4 < expected < 0.4
    assert level_tests.compute_homogeneity_p_value(*counts) == pytest.approx(2 * expected, rel=0.3)


@pytest.mark.parametrize("sizes", [(5000, 5000), (1200, 1200), (5000, 500)])
def test_without_shift_features_do_not_depend_on_which_table_a_row_is_in(sizes):
    train, test, _ = sample_codes(UNIFORM, UNIFORM, sizes)
    encoded = tables.encode(train, test)
    np.testing.assert_array_equal(encoded.encoding(test), encoded.test)
    assert encoded.names == ("code = (other)",) and encoded.columns[0].beyond == 0
    assert not any(note.is_warning for note in encoded.note_records)


def test_effects_are_near_zero_without_shift():
    counts = np.random.default_rng(0).multinomial(3000, UNIFORM, 2)
    effects = level_effects.estimate_effects(*counts[:, counts.any(axis=0)])
    assert np.std(effects.train) < 0.12


def test_new_levels_are_reported_with_allowance_for_chance():
    p = np.repeat([1 / 3000, 0], [3000, 1000])
    train, test, _ = sample_codes(p, np.full(4000, 1 / 4000))
    encoded = tables.encode(train, test)
    assert (~test.code.isin(train.code)).mean() > 0.37
    assert encoded.columns[0].beyond == pytest.approx(0.25, abs=0.03)
    assert encoded.note_records[0].kind is NoteKind.UNSEEN_CATEGORY


def test_disjoint_codes_separate_the_tables():
    train, test, _ = sample_codes(UNIFORM, UNIFORM)
    assert tables.encode(train, "new " + test).separating == ["code"]


def test_a_shift_in_a_few_rare_levels_gets_indicators():
    encoded = encode_column(["a"] * 5000 + ["b"] * 30, ["a"] * 5000 + ["b", "c"] * 3 + ["c"] * 30)
    assert encoded.names == ("x = a", "x = b", "x = c")


@pytest.mark.parametrize(
    ("train_ids", "test_ids"),
    [
        (range(900), range(900, 1800)),
        (range(900), range(900)),
        ([*range(870), *range(30)], range(850, 1750)),
        (np.arange(900) // 3, np.arange(900, 1800) // 3),
    ],
    ids=["unique", "same rows", "a few repeats", "three rows each"],
)
def test_identifiers_are_left_out(train_ids, test_ids):
    frames = [pd.DataFrame({"id": [f"u{i}" for i in ids], "x": 1}) for ids in (train_ids, test_ids)]
    assert tables.encode(*frames).names == ("x",)


@pytest.mark.parametrize("wrap", [np.asarray, draws.Counts])
def test_counts_give_the_encoding_of_repeated_rows(wrap):
    frames = [frame.sort_values("code") for frame in sample_codes(UNIFORM, FIRST_400)[:2]]
    grouped = [frame.groupby("code", as_index=False).size() for frame in frames]
    counts = [wrap(frame["size"].to_numpy()) for frame in grouped]
    encoded = encode_weighted(*grouped, *counts, target=None, ignore="size")
    expected = tables.encode(*frames)
    assert encoded.encoding == expected.encoding
    np.testing.assert_array_equal(encoded.test.repeat(grouped[1]["size"], axis=0), expected.test)


def test_survey_weights_do_not_turn_identifiers_into_levels():
    random = np.random.default_rng(0)
    frames = [
        pd.DataFrame({"id": [f"{prefix}{i}" for i in range(300)], "x": random.normal(size=300)})
        for prefix in "ab"
    ]
    weights = random.integers(20, 300, (2, 300))
    assert encode_weighted(*frames, *weights, target=None, ignore=()).names == ("x",)


@pytest.mark.parametrize(
    "spellings",
    [
        [[3, 10], [3.0, 10.0], ["3", "10"], ["3.0", "10.0"], ["3,0", "10,00"], ["003", "010"]],
        [[True, False], [1, 0], [1.0, 0.0], ["TRUE", "false"], ["1.0", "0"]],
        [[3.0, np.nan], ["3", ""], ["3.0", "NA"]],
        [[2.5, 1e16], ["2.50", "10000000000000000"]],
    ],
)
def test_codes_match_whatever_their_type(spellings):
    for train, test in itertools.permutations(spellings, 2):
        encoded = encode_column(train * 5, test * 5)
        assert len(encoded.names) == 1 and encoded.train[0] != encoded.train[1]
        np.testing.assert_array_equal(encoded.train, encoded.test)
        np.testing.assert_array_equal(encoded.encoding(pd.DataFrame({"x": test * 5})), encoded.test)


@pytest.mark.parametrize(
    "codes", [["007", "7"], ["1.1", "1.10"], [2**53, 2**53 + 1], ["1E3", "1000"], ["1,000", "1"]]
)
def test_different_codes_stay_apart(codes):
    encoded = encode_column([*codes, "3"] * 5, [*codes, "3.0"] * 5)
    assert len(encoded.names) == 3
    np.testing.assert_array_equal(encoded.train, encoded.test)


def test_a_category_saved_without_code_matching_reads_codes_as_text():
    table = tables.table.as_table(pd.DataFrame({"x": ["3", "3.0", "03"]}), "x_new")
    assert tables.Category("x", ("3", "3.0"), True).read(table).tolist() == [0, 1, 2]
