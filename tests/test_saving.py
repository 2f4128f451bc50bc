"""Saving and loading, and the files of every format."""

import dataclasses
import datetime
import importlib
import inspect
import json
import os
import pickle
import zipfile
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
from helpers import mean_shift
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import shiftlab as sl
from shiftlab.errors import InputError
from shiftlab.saving import catalog

EXAMPLES = sorted(Path(__file__).parent.glob("formats/saved-*/*.shiftlab"))
X, X_TEST, _ = mean_shift()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "fit.shiftlab"


def again(value, path):
    sl.save(path, value)
    return sl.load(path)


def edit(path, change=lambda text: text, compression=zipfile.ZIP_STORED):
    """Change the manifest's text, and leave the archive sound."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["shiftlab.json"] = change(members["shiftlab.json"].decode())
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def identical(a, b):
    """Whether two pytrees have one structure, and the same bits in every leaf."""
    (left, first), (right, second) = jax.tree.flatten(a), jax.tree.flatten(b)
    return first == second and all(
        (x.dtype, x.shape, x.tobytes()) == (y.dtype, y.shape, y.tobytes())
        if eqx.is_array(x)
        else x == y
        for x, y in zip(left, right, strict=True)
    )


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_old_files_give_their_old_answers(example, path):
    saved = sl.load(example)
    for method, rows, answer in saved["calls"]:
        rows = pd.DataFrame(rows) if isinstance(rows, dict) else rows
        found = np.asarray(getattr(saved["object"], method)(rows))
        if found.dtype.kind == "f":
            np.testing.assert_allclose(found, answer, rtol=1e-3, atol=1e-4)
        else:
            assert found.tolist() == answer
    assert identical(again(saved["object"], path), saved["object"])


def test_every_listed_class_has_an_example_in_the_current_format():
    current = [p for p in EXAMPLES if p.parent.name == f"saved-{catalog.FORMAT}"]
    text = b"".join(p.read_bytes() for p in current)
    missing = [name for name in catalog.CLASSES if f'"name": "{name}"'.encode() not in text]
    missing = [name for name in missing if not name.startswith("custom/")]
    assert missing == [], "run tests/formats/saved-make.py"
    for table in (catalog.CLASSES, catalog.FUNCTIONS):
        assert [catalog.name_of(catalog.resolve(p), table) for p in table.values()] == list(table)


@pytest.mark.parametrize(
    "package",
    [
        "models",
        "joint",
        "robust",
        "labels",
        "bias",
        "align",
        "mixtures",
        "risk",
        "bayes",
        "weights",
    ],
)
def test_every_public_result_can_be_saved(package):
    module = importlib.import_module(f"shiftlab.{package}")
    public = [getattr(module, name) for name in module.__all__]
    results = [
        kind
        for kind in public
        if isinstance(kind, type) and dataclasses.is_dataclass(kind)
        if "converged" in catalog.fields(kind) and kind is not sl.weights.Estimate
        if not inspect.isabstract(kind)
    ]
    assert [kind for kind in results if not catalog.name_of(kind, catalog.CLASSES)] == []


def test_fresh_fits_come_back_bit_for_bit(path):
    frames = [pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "c": x[:, 2] > 0}) for x in (X, X_TEST)]
    frames = [frame.replace({"c": {True: "yes", False: "no"}}) for frame in frames]
    fit, model = sl.weights.estimate(*frames), sl.models.ridge(X + 1.7e9, X[:, 0])
    loaded = again({"weights": fit, "model": model}, path)
    assert identical(loaded, {"weights": fit, "model": model})
    assert (loaded["weights"].ratio(frames[1]) == fit.ratio(frames[1])).all()
    assert loaded["model"].predict(X + 1.7e9) == pytest.approx(X[:, 0], abs=0.02)


def test_float64_keeps_its_digits_where_x64_is_off(path):
    with jax.enable_x64(True):
        fit = sl.weights.kmm(X + 1.7e9, X_TEST + 1.7e9)
        expected = np.asarray(fit.weights)
        sl.save(path, fit)
    loaded = sl.load(path)
    assert (loaded.weights == expected).all()
    assert loaded.ratio(X + 1.7e9) == pytest.approx(expected, abs=0.02)


leaves = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary()
    | st.dates()
    | st.just(datetime.datetime(2024, 3, 1, 12))
    | st.sampled_from([sl.losses.hinge, sl.kernels.Matern([1.0, 2.0], 2.5)])
    | arrays.arrays(
        st.sampled_from(["?", "i1", "u8", "f2", "f8"]), arrays.array_shapes(min_dims=0, min_side=0)
    ).map(np.transpose)
)


@given(
    st.recursive(
        leaves,
        lambda s: st.lists(s) | st.tuples(s, s) | st.dictionaries(st.text(), s),
        max_leaves=8,
    )
)
def test_plain_data_comes_back(path, value):
    assert identical(again(value, path), value)


def test_no_damage_goes_unnoticed(path):
    kernel = sl.kernels.Gaussian([1.0, 2.0])
    sl.save(path, kernel)
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place])
        with pytest.raises(InputError, match="damaged|not a file that"):
            sl.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x11]) + whole[place + 1 :])
        try:
            assert identical(sl.load(path), kernel)
        except InputError as error:
            assert "damaged" in str(error) or "not a file that" in str(error)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 99', "format 99.*Upgrade shiftlab"),
        ('"format": 1', '"format": 0', "damaged"),
        ("kernel/gaussian", "kernel/periodic", "'kernel/periodic'.*Upgrade shiftlab"),
        ("kernel/gaussian", "builtins:print", "does not know"),
        ('"object", "name": "kernel/gaussian"', '"function", "name": "print"', "does not know"),
        ('"fields": {', '"fields": {"gram": 1, ', "the field 'gram'"),
        ('"width"', '"other"', "lacks the field 'width'"),
        ("float64", "object", "damaged"),
        ('"shape": []', '"shape": [1000000000000]', "damaged"),
        ('"content": ', '"content": ' + "[" * 100_000, "damaged"),
    ],
    ids=lambda text: text[:20],
)
def test_edited_files_are_refused(path, old, new, message):
    sl.save(path, sl.kernels.Gaussian(2.0))
    edit(path, lambda text: text.replace(old, new))
    with pytest.raises(InputError, match=message):
        sl.load(path)


def test_foreign_and_compressed_files_are_refused(path):
    np.savez(other := path.with_suffix(".npz"), a=X)
    for content in (b"", b"a,b\n1,2\n", pickle.dumps(sl.kernels.Linear()), other.read_bytes()):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a file that shiftlab.save wrote"):
            sl.load(path)
    sl.save(path, X)
    edit(path, compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match="compressed"):
        sl.load(path)


class Moved(eqx.Module):
    """What the Gaussian kernel might become."""

    variance: np.ndarray
    power: int = 2


def test_a_later_release_can_move_a_class_and_change_its_fields(path, monkeypatch):
    sl.save(path, [sl.kernels.Gaussian(3.0), sl.kernels.Linear()])

    def square(name, fields):
        return name, {"variance": fields["width"] ** 2} if name == "kernel/gaussian" else fields

    def rename(name, fields):
        return name.replace("gaussian", "bell"), fields

    monkeypatch.setattr(sl.features, "Moved", Moved, raising=False)
    monkeypatch.setitem(catalog.CLASSES, "kernel/bell", "features:Moved")
    monkeypatch.setitem(catalog.MIGRATIONS, catalog.FORMAT, square)
    monkeypatch.setitem(catalog.MIGRATIONS, catalog.FORMAT + 1, rename)
    monkeypatch.setattr(catalog, "FORMAT", catalog.FORMAT + 2)
    moved, linear = sl.load(path)
    assert (type(moved), moved.variance, moved.power, linear) == (Moved, 9, 2, sl.kernels.Linear())


def test_the_manifest_names_no_module(path):
    sl.save(path, sl.kernels.Linear())
    assert json.loads(zipfile.Path(path, "shiftlab.json").read_text())["content"] == {
        "type": "object",
        "name": "kernel/linear",
        "fields": {},
    }


class Gaussian(sl.kernels.Gaussian):
    """A user's own, under the name of ours."""


def dot(a, b):
    return a @ b


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (sl.kernels.Linear() + sl.kernels.Custom(dot), r"Sum\.right\.function cannot be.*\.dot\."),
        ([Gaussian()], r"list\[0\] cannot be saved.*test_saving.Gaussian"),
        (np.array([print]), "not a plain array"),
        ({1: 2}, "dict cannot be saved"),
    ],
)
def test_code_is_refused_and_the_old_file_stays(path, value, message):
    sl.save(path, "old")
    with pytest.raises(InputError, match=message):
        sl.save(path, value)
    assert sl.load(path) == "old"


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    sl.save(path := tmp_path / "fit", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        sl.save(path, "new")
    assert sl.load(path) == "old" and list(tmp_path.iterdir()) == [path]


def test_misuse_is_named(path):
    with pytest.raises(InputError, match="path first"):
        sl.save(sl.kernels.Linear(), path)
    with pytest.raises(InputError, match="traced"):
        jax.make_jaxpr(lambda x: sl.save(path, x))(1.0)
