"""Tables 8.1 and 8.2: the data, the sampling schemes, and both configs at a small size."""

import importlib
import os
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import gaussian
from scipy import special, stats
from sklearn.decomposition import PCA, KernelPCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC

from shiftlab import runner
from shiftlab.datasets import biased, uci, usps
from shiftlab.datasets.microarrays import microarray_studies
from shiftlab.errors import DataError, InputError
from shiftlab.runner.experiment import Experiment


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "experiments")
    return importlib.import_module("biased_benchmarks")


@pytest.fixture
def supply(tmp_path, monkeypatch):
    """Saves a study in a data folder of the test's own."""
    monkeypatch.setenv("SHIFTLAB_DATA", os.fspath(tmp_path))

    def save(name, text, encoding="utf-8"):
        path = tmp_path / "microarray" / f"{name}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding)

    return save


def test_the_sets_have_their_documented_sizes(real_data):
    shells, patients, homes = uci.abalone(), uci.haberman(), uci.boston_housing()
    assert shells.x.shape == (4177, 10) and (shells.x[:, :3].sum(axis=1) == 1).all()
    assert patients.x.shape == (306, 3) and (patients.y == 1).sum() == 81
    assert homes.x.shape == (506, 13) and (homes.y.min(), homes.y.max()) == (5, 50)
    assert np.bincount(usps().y)[[3, 6, 8, 9]].tolist() == [824, 834, 708, 821]
    welsh, tomlins = microarray_studies("welsh2001", "tomlins2006")
    assert (welsh.x.shape, tomlins.x.shape, (welsh.y == 1).sum()) == ((34, 4740), (57, 4740), 9)


@pytest.mark.parametrize(
    ("decay", "oracle"), [(0.1, KernelPCA(1, kernel="rbf", gamma=0.1)), (1e-15, PCA(1))]
)
def test_the_principal_component_is_scikit_learns(decay, oracle, x64):
    x = np.random.default_rng(0).normal(size=(90, 3)) * [2.0, 1.0, 0.5]
    found = np.asarray(biased.principal_component(x, decay, rank=60))
    expected = oracle.fit(x[:60]).transform(x)[:, 0]
    np.testing.assert_allclose(found * expected[0] / found[0], expected, atol=1e-8)


def test_the_chances_follow_their_formulas_at_any_scale(x64):
    values = np.random.default_rng(0).exponential(size=90)
    reach = values.mean() - values.min()
    bell = stats.norm(values.min() + reach / 3, reach / 6)
    for scale in (1e-9, 1e9):
        found = biased.projection_bias(scale * (values + 5), 3.0, 6.0)
        np.testing.assert_allclose(found, bell.pdf(values) / bell.pdf(bell.mean()), atol=1e-9)
    np.testing.assert_allclose(biased.logistic_bias(values, 1, -2), special.expit(1 - 2 * values))


@pytest.mark.parametrize("row", ["1 Abalone", "5b Haberman", "14 kin8nm"])
def test_the_schemes_select_about_as_many_rows_as_the_book(row, benchmarks, real_data, x64):
    config = Experiment("table-8.1", [f"row=[{row}]"]).config
    printed = next(p for p in config.published if (p.setting["row"], p.metric) == (row, "selected"))
    rows = {row: benchmarks.Row(**config.settings["rows"][row])}
    (data,) = benchmarks.load([row], rows).values()
    sizes = [benchmarks.split(jax.random.key(k), data, rows[row])[0].mask.sum() for k in range(8)]
    assert np.mean(sizes) == pytest.approx(printed.mean, rel=0.15)


def test_one_factorisation_gives_the_error_of_ten_refits(benchmarks):
    x, y = np.split(np.random.default_rng(0).normal(size=(53, 4)), [3], axis=1)
    gram, y = gaussian(x, x, 1.0), y[:, 0]
    model = KernelRidge(alpha=0.01, kernel="precomputed")
    predicted = cross_val_predict(model, gram, y, cv=PredefinedSplit(np.arange(53) % 10))
    found = benchmarks.held_out_error(gram, y, 0.01, 10)
    assert found == pytest.approx(np.sum((predicted - y) ** 2))


def test_table_8_1_fits_what_scikit_learn_fits(benchmarks, tmp_path, real_data, x64):
    small = ["row=[5b Haberman]", "trials=1", "widths=[1.0]", "costs=[1.0]"]
    results = runner.run("table-8.1", tmp_path, overrides=small)
    rows = {"row": benchmarks.Row(**results.config.settings["rows"]["5b Haberman"])}
    data = benchmarks.load(["row"], rows)["haberman"]
    train, test = benchmarks.split(runner.trials.trial_key(0, 0), data, rows["row"])
    errors = results.values("test error").iloc[0]
    assert len(errors.dropna()) == 4 and len(test.y) == 156
    for method, weights in {"unweighted": 1, "importance sampling": 1 / train.chance}.items():
        model = SVC(gamma=0.5).fit(train.x, train.y, sample_weight=train.mask * weights)
        assert errors[method] == pytest.approx(1 - model.score(*test), abs=0.01)
    assert results.select("test error")["published"].tolist()[:3] == [0.266, 0.318, 0.33]


def test_table_8_2_runs_the_rows_whose_files_are_supplied(supply, tmp_path):
    with pytest.raises(DataError, match="singh2002.csv"):
        Experiment("table-8.2")
    rng = np.random.default_rng(0)  # the sizes are Haberman's above, to share compiled programs
    for name, genes, size in (("west", "abce", 128), ("gruvberger", "edcb", 156)):
        table = pd.DataFrame(rng.normal(size=(size, 4)), columns=list(genes))
        table["label"] = np.resize(["ER+", "ER-"], size)
        table["b"] += 30 * (table["label"] == "ER+")
        supply(f"warnat2005/{name}", table.to_csv())
    small = ["trials=1", "row=[Singh, West to Gruvberger, Welsh to Dhanasekaran]"]
    results = runner.run("table-8.2", tmp_path / "run", overrides=small)
    found = results.select("test error").set_index("method")
    assert found.loc["SVM", "mean"] == 0 and found.loc["KMM", "published"] == 0.052
    assert results.values("missing files")["SVM"].tolist() == [1, 2]
    assert not results.summary["failed"].any() and results.verdicts[0].holds is None
    assert not any("stand-in" in entry.setting["row"] for entry in results.config.published)


@pytest.mark.parametrize("name", ["table-8.1", "table-8.2"])
def test_an_unknown_row_is_named(name):
    with pytest.raises(InputError, match="There is no row 'Iris'"):
        Experiment(name, ["row=[Iris]"])


def test_studies_are_matched_by_gene_name(supply):
    supply("one", '"","a","b",label\ns1,1,2,Tumor\ns2,3,4,Normal\n')
    supply("two", "label,b,c,a\r\nNormal,5,0,6\r\nTumor,7,0,8\r\n", "utf-8-sig")
    one, two = microarray_studies("one", "two")
    assert (one.x.tolist(), one.y.tolist()) == ([[1, 2], [3, 4]], [-1, 1])
    assert (two.x.tolist(), two.y.tolist()) == ([[6, 5], [8, 7]], [1, -1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a CSV file"),
        ("a;label\n1;N\n2;T\n", "needs a column `label`"),
        ("a,label\n1,N\n2,N\n", "two values"),
        ("a,label\n1,N\n2,t\n", "same two labels"),
        ("b,label\n1,N\n2,T\n", "no gene"),
        ("a,label\n1,N\n,T\n", "no number for a in sample 2"),
        ("a,label\nlow,N\n2,T\n", "no number for a in sample 1"),
    ],
)
def test_a_faulty_study_is_explained(text, message, supply):
    supply("good", "a,label\n1,N\n2,T\n")
    supply("bad", text)
    with pytest.raises(DataError, match=message):
        microarray_studies("good", "bad")
