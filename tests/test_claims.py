import math

import pandas as pd
import pytest
from scipy import stats

from shiftlab import runner
from shiftlab.errors import InputError
from shiftlab.runner import claims, trials
from shiftlab.runner.config import Claim

TRIAL = """
import numpy as np


def trial(key, *, number, lead: float):
    common, own = np.random.default_rng(number).normal(size=2)
    return {"a": {"error": 9 * common + own / 9 - lead}, "b": {"error": 9 * common}}


def spread(results):
    return results.select("error").set_index("setting").loc["lead=1.0", "sd"].min() > 3, "wide"
"""
CONFIG = """\
trial: mine.py:trial
vectorize: false
trials: 10
grid: {lead: [0.0, 1.0]}
claims:
  - {text: With a lead, metric: error, lower: a, than: [b], where: {lead: [1.0]}}
  - {text: =Always, metric: error, lower: a, than: [b]}
  - {text: Noisy, check: mine.py:spread}
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    (tmp_path / "mine.py").write_text(TRIAL)
    (tmp_path / "mine.yaml").write_text(CONFIG)
    return tmp_path / "mine.yaml"


def test_verdicts_follow_a_paired_test(config, tmp_path):
    results = runner.run(config, tmp_path / "out")
    assert [verdict.holds for verdict in results.verdicts] == [True, False, True]
    table, gap = results.values("error", lead=0.0), results.gap("error", "a", "b", lead=0.0)
    interval = stats.ttest_rel(table["a"], table["b"]).confidence_interval()
    assert (gap.mean - gap.margin, gap.mean + gap.margin) == pytest.approx(tuple(interval))
    assert runner.load(tmp_path / "out").verdicts == results.verdicts
    assert pd.read_csv(tmp_path / "out" / "claims.csv")["claim"][1] == "'=Always"
    assert "- Does not hold: =Always" in (tmp_path / "out" / "table.md").read_text()


def test_a_claim_without_results_is_not_judged(config, tmp_path):
    results = runner.run(config, tmp_path / "out", overrides=["lead=[0.0]"])
    assert [verdict.holds for verdict in results.verdicts] == [None, False, None]


def build_results(**columns):
    """Results with a list of errors for each method. None is a failure."""
    records = [
        trials.Record(number, method, "error", value, "not finite" if value is None else "ok")
        for method, values in columns.items()
        for number, value in enumerate(values)
    ]
    return runner.Results.of(runner.Config(trial=""), {0: records})


def get_means(results):
    return results.values("error").mean()


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (lambda results: (get_means(results)["a"] < get_means(results)["b"], ""), True),
        (lambda results: (get_means(results)["a"] > get_means(results)["b"], ""), False),
        (lambda results: (get_means(results)["a"] < get_means(results)["failed"], ""), None),
        (lambda results: (not get_means(results)["failed"] < 0, ""), None),
        (lambda results: (1 < get_means(results)["failed"] < 9, ""), None),
        (lambda results: (get_means(results).idxmin() == "a", ""), None),
        (lambda results: (results.summary["mean"].max() < 9, ""), None),
        (lambda results: (math.nan, ""), None),
        (lambda results: (math.nan < 1, f"the ratio is {math.nan:.2f}"), None),
    ],
)
def test_check_that_depends_on_nan_is_not_judged(check, expected):
    results = build_results(a=[1.0, 2.0], b=[3.0, 5.0], failed=[None, None])
    assert claims.judge(Claim(text=""), check, results).holds is expected


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([1.0], [2.0], True),
        ([1.0, 1.0, None], [2.0, 2.0, 2.0], True),
        ([1.0, None, None], [2.0, 2.0, 2.0], None),
        ([1.0, None], [None, 2.0], None),
        ([None], [None], None),
    ],
)
def test_comparison_needs_enough_pairs(a, b, expected):
    claim = Claim(text="", metric="error", lower="a", than=["b"])
    assert claims.judge(claim, None, build_results(a=a, b=b)).holds is expected


def test_nan_convergence_flag_is_a_failure(config, tmp_path):
    script = config.with_suffix(".py")
    script.write_text(TRIAL.replace('"b": {', '"b": {"converged": np.nan, '))
    assert runner.run(config, tmp_path / "out").failures().to_dict() == {("b", "not converged"): 20}


def test_claims_may_change_within_a_folder(config, tmp_path):
    runner.run(config, tmp_path / "out", overrides=["claims=[]"])
    assert len(runner.run(config, tmp_path / "out").verdicts) == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("than: [b]}", "than: [c]}", "returns no 'c'"),
        ("lead: [1.0]}}", "lead: 2.0}}", "no grid point"),
        ("check: mine.py:spread", "metric: error", "either check"),
        (":spread", ":spraed", "no function 'spraed'"),
    ],
)
def test_faulty_claims_are_refused_before_the_run(config, tmp_path, old, new, message):
    config.write_text(CONFIG.replace(old, new))
    with pytest.raises(InputError, match=message):
        runner.run(config, tmp_path / "out")
    assert not (tmp_path / "out").exists()
