"""Chapter 10's data and configs, at a tiny size."""

import numpy as np
import pytest

from shiftlab import runner
from shiftlab.datasets import text
from shiftlab.datasets.digits import mnist
from shiftlab.errors import DataError


def run(name, out, *overrides):
    results = runner.run(name, out, overrides=overrides)
    assert not results.summary["failed"].any() and (out / "figure.pdf").exists()
    return results


def test_mnist_has_the_published_counts(real_data):
    x, y = mnist()
    assert x.shape == (10_000, 784) and (x.min(), x.max()) == (0, 1)
    assert np.bincount(y).tolist() == [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]


def test_figure_10_3(tmp_path):
    settings = "trials=2", "c=[0.1]", "folds=2", "p_delete=[0.0, 1.0]"
    errors = run("figure-10.3", tmp_path, *settings).select("error")
    svm, fdrop = (errors[errors["method"] == name]["mean"].tolist() for name in ("SVM", "FDROP"))
    assert svm[0] < min(fdrop) and max(fdrop) < svm[1] and max(fdrop) - min(fdrop) < 3


def test_figure_10_5(tmp_path, real_data):
    settings = "trials=1", "pairs=[[4, 7]]", "k=[0, 10]", "c=[0.1]", "among=[inked pixels]"
    errors = run("figure-10.5", tmp_path, *settings, "deleted=[0, 150]").values("error")
    assert (errors.iloc[0] < 10).all() and (errors.iloc[1] > 20).all()


@pytest.fixture
def emails(tmp_path, monkeypatch):
    """A data folder with made-up files for every name, in which only word 1 and 2 mean spam."""
    (tmp_path / "ecml2006").mkdir()
    monkeypatch.setenv("SHIFTLAB_DATA", str(tmp_path))
    monkeypatch.setenv("SHIFTLAB_OFFLINE", "1")
    for task, table in {"a": "SPAM_A", "b": "SPAM"}.items():
        monkeypatch.setattr(text, table, dict.fromkeys(getattr(text, table)))
        for name in getattr(text, table):
            content = b"+1 1:2 2:1\r\n-1 3:1 4:1\r\n\r\n" * 3
            (tmp_path / f"ecml2006/task_{task}_{name}.tf").write_bytes(content)
    return tmp_path / "ecml2006/task_a_labeled_train.tf"


@pytest.mark.parametrize("supplied", [True, False])
def test_table_10_1_shows_the_printed_values_only_beside_the_real_data(tmp_path, emails, supplied):
    if not supplied:
        emails.unlink()
    results = run("table-10.1", tmp_path / "run", "k=[1]", "c=[1.0]")
    aucs = results.select("AUC")
    assert (aucs["mean"] == 100).all() and bool(results.config.stand_in) != supplied
    assert aucs["published"].dropna().tolist() == [90.02, 94.03] * supplied


@pytest.mark.parametrize(("content", "message"), [(b"1 1:1\n0 2:1", "Line 2"), (b"\n", "empty")])
def test_a_bad_training_file_is_named(emails, content, message):
    emails.write_bytes(content)
    with pytest.raises(DataError, match=message):
        text.spam_task_a()
