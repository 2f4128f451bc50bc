import dataclasses
import gzip
import hashlib
import http.server
import threading
import zipfile
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from shiftlab import datasets, files
from shiftlab.datasets import text
from shiftlab.errors import DataError

CONTENT = b"1,2,3\n"


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A file on a loopback server, with an empty data folder and an empty cache.

    The server refuses the first request for a path that starts with /flaky.
    """
    refused_paths = set()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def do_GET(self):
            if self.path.startswith("/flaky") and self.path not in refused_paths:
                refused_paths.add(self.path)
                self.send_error(503)
            else:
                super().do_GET()

    (tmp_path / "served.csv").write_bytes(CONTENT)
    monkeypatch.setenv("SHIFTLAB_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SHIFTLAB_OFFLINE", raising=False)
    monkeypatch.setattr(files, "cache", lambda name: tmp_path / "cache" / name)
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served.csv"
        yield datasets.Source("set/file.csv", url, hashlib.sha256(CONTENT).hexdigest())
        server.shutdown()


def test_download_is_retried(source, tmp_path):
    (tmp_path / "flaky.csv.gz").write_bytes(gzip.compress(CONTENT))
    url = source.url.replace("served.csv", "flaky.csv.gz")
    assert dataclasses.replace(source, url=url).read() == CONTENT


def test_mirrors_replace_dead_and_corrupt_addresses(source, tmp_path):
    (tmp_path / "corrupt.csv").write_text("x")
    dead, corrupt = (source.url.replace("served", name) for name in ("dead", "corrupt"))
    with pytest.raises(DataError, match="(?s)dead.csv: 404.*corrupt.csv: SHA256"):
        dataclasses.replace(source, url=dead, mirrors=(corrupt,)).read()
    assert dataclasses.replace(source, url=dead, mirrors=(corrupt, source.url)).read() == CONTENT


def test_offline_mode_downloads_nothing(source, monkeypatch):
    monkeypatch.setenv("SHIFTLAB_OFFLINE", "1")
    with pytest.raises(DataError, match="SHIFTLAB_OFFLINE is set"):
        source.read()


def test_spam_training_set_is_verified_by_its_archive(source, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "data_task_a.zip", "w") as archive:
        archive.writestr("data_task_a/task_a_labeled_train.tf", "1 1:1")
        archive.writestr("data_task_a/task_a_labeled_tune.tf", "-1 2:1")
    checksum = hashlib.sha256((tmp_path / "data_task_a.zip").read_bytes()).hexdigest()
    site = source.url.removesuffix("/served.csv")
    monkeypatch.setattr(text, "WAYBACK_SITE", f"{site}/dead")
    monkeypatch.setattr(text, "SPAM_SITE", site)
    monkeypatch.setitem(text.SPAM_ARCHIVES, "data_task_a", ("2006", "0" * 64))
    assert not datasets.has_spam_task_a(download=True)
    monkeypatch.setitem(text.SPAM_ARCHIVES, "data_task_a", ("2006", checksum))
    assert not datasets.has_spam_task_a() and datasets.has_spam_task_a(download=True)
    saved = {path.name: path.read_text() for path in tmp_path.glob("cache/data/ecml2006/*")}
    assert saved == {"task_a_labeled_train.tf": "1 1:1", "task_a_labeled_tune.tf": "-1 2:1"}


def test_a_download_is_cached(source, tmp_path):
    assert source.read() == CONTENT
    (tmp_path / "served.csv").unlink()
    assert source.read() == CONTENT


def test_the_data_folder_comes_first_and_is_verified(source, tmp_path):
    path = tmp_path / "data" / "set" / "file.csv.gz"
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.compress(CONTENT))
    assert source.read() == CONTENT and not (tmp_path / "cache").exists()
    path.write_bytes(gzip.compress(b"other"))
    with pytest.raises(DataError, match="checksum"):
        source.read()


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_text("x")])
def test_a_failed_download_says_which_file_to_put_where(source, tmp_path, spoil):
    spoil(tmp_path / "served.csv")
    with pytest.raises(DataError) as caught:
        source.read()
    assert source.url in str(caught.value) and str(tmp_path / "data/set/file.csv") in str(
        caught.value
    )
    assert not list((tmp_path / "cache").rglob("*.csv"))


def test_breast_cancer_and_the_shares_that_the_book_reports(real_data):
    x, y = datasets.breast_cancer()
    assert x.shape == (699, 9) and (x.min(), x.max(), np.sum(y == 1)) == (1, 10, 458)
    assert datasets.joint_bias((x - x.mean(0)) / x.std(0), 1 / 20).mean() == pytest.approx(
        0.7, abs=0.02
    )
    assert datasets.label_bias(y, 0.1, 0.9).mean() == pytest.approx(0.4, abs=0.03)


def test_the_true_ratio_turns_training_means_into_test_means():
    shift = datasets.cubic_shift()
    draw = shift.draw(jax.random.key(0), 100_000, 100_000)
    weighted = np.mean(shift.ratio(draw.x_train) * draw.y_train**2)
    assert weighted == pytest.approx(float(np.mean(draw.y_test**2)), rel=0.03)


def test_a_file_comes_out_of_a_zip_archive(source, tmp_path):
    with zipfile.ZipFile(tmp_path / "served.zip", "w") as archive:
        archive.writestr("folder/file.csv", CONTENT)
    zipped = dataclasses.replace(source, url=source.url.replace(".csv", ".zip"))
    with pytest.raises(DataError, match="checksum"):
        dataclasses.replace(zipped, sha256="0").read()
    assert zipped.read() == CONTENT == zipped.find().read_bytes()


def test_the_data_of_figure_9_1(real_data):
    labels = np.concatenate([field.y for field in datasets.land_mines()])
    assert (len(labels), np.sum(labels == 1)) == (14_820, 904)
    train, inboxes = datasets.spam_inboxes()
    assert [own.x.shape[0] for own in (train, *inboxes)] == [100] + [400] * 15
    assert len(datasets.spam_inboxes(tuning=True)[1]) == 2
    earlier, later = datasets.newsgroups("rec.sport.baseball", "rec.sport.hockey")
    assert (np.sum(earlier.y == 1), np.sum(later.y == -1)) == (600, 397)
