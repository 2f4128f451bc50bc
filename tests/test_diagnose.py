"""Nearly all tables here pad to 512 rows of 16 features, so they share their compiled programs."""

import dataclasses
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit

import shiftlab as sl
from shiftlab import detect, diagnosis, tables
from shiftlab.diagnosis import balance, examine, rows
from shiftlab.diagnosis import target as targets
from shiftlab.errors import ConvergenceError, InputError

pytestmark = pytest.mark.usefixtures("x64")


def pair(shift=0.0, target=None, seed=0, sizes=(500, 480)):
    random = np.random.default_rng(seed)
    frames = [pd.DataFrame(random.normal(size=(n, 9)), columns=[*"abcdefghi"]) for n in sizes]
    frames[1]["a"] += shift
    return [f.assign(y=target(f, random)) if target else f for f in frames]


def curved(f, random):
    return 1e3 * (f.a**2 + random.normal(size=len(f))) + 1e9


def coin(f, random):
    return np.where(random.random(len(f)) < expit(3 * f.b), "left", "stayed")


def answer(found, word):
    return next(f"{a.answer} {a.detail}" for a in found.answers if word in a.question)


def test_no_shift():
    train, test = pair(target=coin)
    found = sl.diagnose(train, test.assign(y="unknown"), target="Y")
    assert found.advice == "no shift" and not any(column.shifted for column in found.columns)
    assert found.overlap.status == "full" and found.weights.effective_size > 480
    assert found.baseline.observed is None and "label a random sample" in answer(found, "known")


def test_a_covariate_shift_under_a_curved_target():
    train, test = pair(0.75, curved)
    found = sl.diagnose(train, test, target="y")
    assert [column.name for column in found.columns if column.shifted] == ["a"]
    assert found.advice == "helps" and found.prior is None and found.baseline.confirmed
    # The best line under N(0, 1) is flat, which leaves E(a² − 1)² + 1 at the test rows.
    exact, estimate = 1e3 * np.sqrt(2 + 4 * 0.75**2 + 0.75**4 + 1), found.baseline.test
    assert found.baseline.train.high < exact and estimate.low < exact < estimate.high
    assert found.weights.effective_size == pytest.approx(500 / np.exp(0.75**2), rel=0.35)
    first = found.columns[0]
    assert first.gap == pytest.approx(stats.ks_2samp(train.a, test.a).statistic)
    assert first.weighted_gap < first.gap / 3 and first.means["test"] == pytest.approx(
        test.a.mean()
    )


def test_test_labels_change_no_estimate_but_can_contradict_it():
    train, test = pair(0.5, coin)
    flipped = test.assign(y=np.where(test.y == "left", "STAYED", "Left"))
    kept, changed = (sl.diagnose(train, own, target="y").baseline for own in (test, flipped))
    assert kept.test == changed.test and kept.confirmed and not changed.confirmed
    assert kept.observed.value + changed.observed.value == pytest.approx(1)


def test_some_test_labels_are_used_and_a_placeholder_value_is_named():
    train, test = pair(target=coin)
    test.loc[120:, "y"] = None
    test.loc[:48, "c"] = -999
    found = sl.diagnose(train, test, target="y")
    best_error = np.mean(test.y[:120] != np.where(test.b[:120] > 0, "left", "stayed"))
    assert found.baseline.observed.low < best_error < found.baseline.observed.high
    assert "25% of the test rows have labels" in answer(found, "known")
    assert "'c' is -999 in 49 test rows" in found.notes[0]


def test_a_change_of_class_shares_is_told_from_a_covariate_shift():
    train, test = pair()
    for frame, share in ((train, 0.2), (test, 0.7)):
        frame["y"] = (np.arange(len(frame)) < share * len(frame)).astype(int)
        frame["b"] += 1.5 * frame["y"]
    found = sl.diagnose(train, test, target="y")
    assert "agree with a change of class shares" in answer(found, "known")
    assert found.advice == "classes" and found.prior.classes == ("0", "1")
    assert found.prior.test[1] == pytest.approx(0.7, abs=0.12)
    assert found.prior.adjusted_error.high < found.prior.error.low
    assert not sl.diagnose(train, test.assign(c=test.c + 1), target="y").prior.fits


def test_an_id_is_reported_as_the_cause_and_can_be_left_out():
    train, test = pair(target=coin)
    train["id"], test["id"] = range(500), range(500, 980)
    found = sl.diagnose(train, test, target="y")
    assert found.overlap.columns == ("id",) and found.advice == "no overlap"
    assert found.weights is found.baseline.test is None and "--ignore" in answer(found, "overlap")
    assert "'id'" in Page(found.to_html()).text and json.loads(found.to_json())["weights"] is None
    assert sl.diagnose(train, test, target="y", ignore="id").advice == "no shift"


def test_a_new_category_is_a_partial_overlap_in_pandas_polars_and_files(tmp_path):
    train, test = pair()
    train["city"], test["city"] = ["Oslo", "Rome"] * 250, ["Oslo", "Rome", "Rome", "Lima"] * 120
    train.to_parquet(tmp_path / "train.parquet")
    found = sl.diagnose(train, test)
    assert (found.overlap.status, found.overlap.columns) == ("partial", ("city",))
    assert found.overlap.uncovered == pytest.approx(0.25, abs=0.05) and found.baseline is None
    assert "Not 'city'" in answer(found, "balance")
    assert sl.diagnose(tmp_path / "train.parquet", pl.from_pandas(test)).columns == found.columns


def add_codes(frames, level_counts):
    random = np.random.default_rng(0)
    for frame, level_count in zip(frames, level_counts, strict=True):
        frame["code"] = random.integers(0, level_count, len(frame))
    return frames


def test_a_shift_among_many_levels_is_named_and_balanced():
    found = sl.diagnose(*add_codes(pair(), (250, 100)), categorical="code")
    assert [column.name for column in found.columns if column.shifted] == ["code"]
    assert found.columns[0].gap > 0.3 and found.shift.accuracy > 0.6
    assert found.overlap.status == "full" and not found.unbalanced
    assert "(rare, rising)" in Page(found.to_html()).text


def test_a_small_gap_that_the_weights_leave_is_not_balanced():
    train, test = (
        pd.DataFrame({"x": np.repeat([0, 20, 60], counts)})
        for counts in ([15_200, 720, 80], [15_200, 80, 720])
    )
    encoded = tables.encode(train, test)
    true_weights = train.x.map({0: 1, 20: 1 / 9, 60: 9}).to_numpy()
    for weights, expected in ((np.ones(len(train)), False), (true_weights, True)):
        (column,) = balance.columns(encoded, np.zeros(1), weights)
        assert column.gap == pytest.approx(0.04) and column.balanced is expected


@pytest.mark.parametrize("power", [0, 8], ids=["uniform", "collapsed"])
def test_no_confident_verdict_while_columns_stay_unbalanced(monkeypatch, power):
    train, test = pair(0.75, curved)
    weights = np.exp(power * train.b.to_numpy() / 4)
    monkeypatch.setattr(examine, "_weights", lambda encoded: weights / weights.mean())
    found = sl.diagnose(train, test, target="y")
    assert "a" in found.unbalanced and found.advice in ("unclear", "too few rows")
    assert "cannot be estimated reliably" in answer(found, "test error")
    assert all(reply.tone != "good" for reply in found.answers[4:7])
    assert not answer(found, "overlap").startswith("Yes")


@pytest.mark.parametrize("name", ["mmd_test", "classifier_test"])
def test_a_nan_p_value_is_an_error_and_not_a_verdict(monkeypatch, name):
    run_test = getattr(detect, name)

    def return_nan(*arguments, **options):
        return dataclasses.replace(run_test(*arguments, **options), p_value=np.nan)

    monkeypatch.setattr(detect, name, return_nan)
    with pytest.raises(ConvergenceError, match="p-value of the shift is nan"):
        sl.diagnose(*pair())


def test_no_finding_can_hold_nan():
    with pytest.raises(ConvergenceError, match=r"Prior\.test is nan"):
        diagnosis.findings.Prior(True, 0.5, ("a", "b"), (0.5, 0.5), (np.nan, 1.0))


@pytest.mark.parametrize(
    ("train_labels", "test_labels"),
    [([3, 4], ["3.0", "4.0"]), (["1", "0"], [True, False]), (["a", "None"], ["A", "none"])],
)
def test_classes_match_whatever_their_type(train_labels, test_labels):
    train, test = (
        tables.table.as_table(pd.DataFrame({"y": labels * 10}), "table")
        for labels in (train_labels, test_labels)
    )
    labels = targets.read("y", train, test, True, [])
    assert set(labels.train) == {0, 1} and labels.test.tolist() == labels.train.tolist()


def test_a_change_in_how_columns_go_together():
    train, test = pair()
    test[[*"bcd"]] = 0.9 * test[["a"]].to_numpy() + 0.19**0.5 * test[[*"bcd"]]
    assert "no single column" in answer(sl.diagnose(train, test), "data shift")


def test_rows_without_a_usable_label_are_left_out_of_the_baseline_only():
    train, test = pair(0.5, coin)
    train.loc[:99, "y"], train.loc[100, "y"] = None, "typo"
    found = sl.diagnose(train, test, target="y")
    assert found.prior.classes == ("left", "stayed") and "leaves out 101" in found.notes[0]
    assert "'typo'" in found.notes[0] and found.rows[0] == 500 and found.baseline.confirmed
    found = sl.diagnose(train.assign(y="same"), test, target="y")
    assert found.baseline is None and "No model is fitted" in found.notes[0] and found.shift.found


def test_copies_of_a_row_are_reported_and_do_not_leak_across_folds():
    train, test = pair(target=lambda f, random: random.normal(size=len(f)), sizes=(20, 480))
    found = sl.diagnose(pd.concat([train] * 25), test, target="y")
    assert "96% of the rows of train repeat" in found.notes[0]
    assert found.baseline.train.value > train.y.std(ddof=0)  # a fit to noise cannot beat its mean


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text_and_the_page_loads_nothing():
    names = {"a": "<script>x</script>", "b": "=1+1", "c": '" onload="x', "d": "\x1b[2J{{ 7*7 }}"}
    names["a"] += "\\n"
    train, test = (frame.rename(columns=names) for frame in pair(0.75, coin))
    train["kind"], test["kind"] = ['"><img src=x>'] * 500, ['"><img src=x>', "$x$"] * 240
    found = sl.diagnose(train, test, target="y")
    for html in (found.to_html(), found._repr_html_()):
        page = Page(html)
        assert all(name in page.text for name in [*names.values(), '"><img src=x>'])
        assert "svg" in page.tags and not page.tags & {"script", "img", "link", "iframe"}
        assert not page.attributes & {"src", "href", "onload"} and "url(" not in html
    assert "html" not in page.tags and "\x1b" not in str(found)
    assert str(found).count(names["a"]) >= 2 and "\\\\" not in str(found)
    assert set(names.values()) < {c["name"] for c in json.loads(found.to_json())["columns"]}


def test_the_demo_finds_its_own_shift_and_gives_credit():
    found = diagnosis.demo()
    assert sum(found.rows) == 569 and found.columns[0].name == "texture" and found.shift.found
    assert "Wolberg" in found.to_html() and len(str(found).splitlines()) < 45


@pytest.mark.parametrize("seed", range(5))
def test_gaps_are_those_of_repeated_rows_and_histograms_hold_every_filled_row(seed):
    random = np.random.default_rng(seed)

    def table(n):
        x, day = random.standard_cauchy(n), pd.to_datetime(random.integers(0, 99, n), unit="D")
        columns = {"count": random.poisson(9, n), "flag": x > 0, "day": day, "same": 1e300}
        return pd.DataFrame({"x": x, "holes": np.where(x > 1, np.nan, x), **columns})

    train, test, weights = table(60), table(45), random.integers(0, 4, 60)
    found = tables.encode(train, test)
    for column in balance.columns(found, np.ones(len(found.names)), weights):
        own, other = train[column.name], test[column.name]
        assert sum(column.histogram.shares["test"]) == pytest.approx(other.notna().mean())
        if column.name != "holes":
            exact = stats.ks_2samp(own.repeat(weights).to_numpy(), other.to_numpy(), method="asymp")
            assert column.weighted_gap == pytest.approx(exact.statistic)


def test_large_tables_are_sampled_and_like_sizes_share_a_shape(monkeypatch):
    monkeypatch.setattr(rows, "ROWS", 12_000)
    x = np.arange(20_000.0)[:, None] * np.array([[1e300, 1, 0]])
    train, test = rows.prepare(x, x[:10_001])
    assert train.x.shape == test.x.shape and train.mask.sum() == 12_000 and train.taken[-1] > 19_000
    assert np.corrcoef(train.x[:12_000, 0], train.take(x[:, 1])[:12_000])[0, 1] == pytest.approx(1)


def test_what_cannot_be_diagnosed_is_refused():
    train, test = pair()
    wide = pd.DataFrame(np.ones((20, 1001)))
    for tables_, target, message in [
        ((train, test[:19]), None, "test has too few rows"),
        ((train, test.assign(y=1)), "y", "Only test has the target"),
        ((train.to_numpy(), test), None, "train must be a pandas or Polars DataFrame"),
        ((wide, wide), None, "1,001 features"),
    ]:
        with pytest.raises(InputError, match=message):
            sl.diagnose(*tables_, target=target)
