"""The built-in configs, at reduced size."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shiftlab import catalog, runner
from shiftlab.runner.config import validate
from shiftlab.runner.document import Document
from shiftlab.runner.experiment import Experiment

ROOT = Path(__file__).parents[1]


def means(name, out, *overrides):
    results = runner.run(name, out, overrides=overrides)
    assert not results.summary["failed"].any() and (out / "figure.pdf").exists()
    return results.summary.set_index(["metric", "setting", "method"])["mean"].sort_index()


@pytest.mark.parametrize("path", catalog.configs().values(), ids=lambda path: path.stem)
def test_every_config_is_valid_and_its_functions_exist(path):
    config = validate(Document(path))
    for reference in filter(None, [config.trial, config.figure, *(c.check for c in config.claims)]):
        file, function = reference.split(":")
        assert re.search(rf"^(def )?{function}\b", (path.parent / file).read_text(), re.MULTILINE)


def test_table_7_1_has_the_level_of_an_independent_run(tmp_path):
    found = means("table-7.1", tmp_path, "trials=32", "n=[200]")["error"]
    assert found.to_numpy() == pytest.approx(np.full(3, 7.3), abs=4 * 2 / np.sqrt(32))


@pytest.mark.parametrize(
    ("name", "overrides", "claim"),
    [("iwcv-demo", [], 1), ("figure-6.2", [], 0), ("figure-6.6", ["deviation=[1.0]"], 1)],
)
def test_a_clear_claim_holds_in_few_trials(name, overrides, claim, tmp_path):
    assert runner.run(name, tmp_path, overrides=["trials=32", *overrides]).verdicts[claim].holds


@pytest.mark.parametrize(("name", "points"), [("figure-8.2", 45), ("figure-8.3", 25)])
def test_configs_that_share_the_trial_of_figure_8_4(name, points, real_data):
    assert len(Experiment(name).arguments) == points


def test_figure_8_1_from_a_wheel(tmp_path):
    """The expected values come from 600 trials of an independent NumPy program."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"shiftlab"}
        wheel.extractall(tmp_path)
    subprocess.run(
        [sys.executable, "-m", "shiftlab", "run", "figure-8.1"], cwd=tmp_path, check=True
    )
    out = tmp_path / "runs" / "figure-8.1"
    assert runner.load(out).config.trial.startswith(str(tmp_path.resolve() / "shiftlab"))
    rows = pd.read_csv(out / "summary.csv").set_index("method")
    assert not rows["failed"].any()
    checked = {
        "true ratio": 0.099,
        "min IC": 0.1,
        "OLS on test": 0.092,
        "OLS on training": 0.317,
        "KMM": 0.109,
    }
    for method, value in checked.items():
        assert rows.loc[method, "mean"] == pytest.approx(value, abs=4 * rows.loc[method, "sd"] / 10)


def test_weighting_rescues_a_smooth_svm_from_label_bias(tmp_path, real_data):
    found = means("figure-8.4", tmp_path, "trials=4", "c=[0.1]", "train_size=[140]", "pool=140")
    errors = found["test error", "c=0.1, train_size=140"]
    assert errors["unweighted"] > 2 * errors.drop("unweighted").max()


def test_cross_validation_prefers_a_middle_width(tmp_path, real_data):
    errors = means("figure-8.5", tmp_path, "trials=4")["CV error"].xs(
        "unweighted, plain CV", level=1
    )
    assert errors.idxmin() in ("width=1.0", "width=10.0")


def test_kliep_demo_picks_a_good_width(tmp_path):
    found = means("kliep-demo", tmp_path, "trials=4", "n_test=300")["fresh log-likelihood", ""]
    divergence = np.log(2) + (0.25**2 + 1) / (2 * 0.5**2) - 0.5  # KL(N(2, ¼²) ‖ N(1, ½²))
    assert found["chosen, both samples held out"] == pytest.approx(divergence, abs=1)
    assert found["chosen, test rows held out"] > divergence + 1


def test_figure_9_1_on_land_mines(tmp_path, real_data):
    overrides = "trials=6", "panel=land mines", "unlabelled=32", "tuning_size=32", "variances=[1.0]"
    found = means("figure-9.1", tmp_path, *overrides)["AUC"]
    assert len(found) == 6 and (found > 0.5).all()
