import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import mean_shift, shiftlab

import shiftlab as sl
from shiftlab import catalog, cli
from shiftlab.cli import two_tables


def test_help_and_list_load_nothing_heavy():
    for word in ("--help", "list"):
        command = [sys.executable, "-X", "importtime", "-m", "shiftlab", word]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "typer" in loaded and not loaded & {"jax", "pandas", "matplotlib", "sklearn"}
    assert all(name in done.stdout for name in catalog.configs())


def test_the_core_loads_no_table_or_plot_library_and_changes_no_setting():
    code = (
        "import sys, jax; before = dict(jax.config.values); import shiftlab as sl;"
        "sl.weights, sl.selection, sl.models.ridge([0, 1], [0, 1]);"
        "assert not {'pandas', 'sklearn', 'matplotlib'} & set(sys.modules);"
        "assert before.items() <= jax.config.values.items()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_unknown_name_gets_a_suggestion():
    done = shiftlab("run", "klep-demo")
    assert done.returncode == 1 and "Did you mean 'kliep-demo'" in done.stderr


@pytest.fixture
def files(tmp_path):
    x, x_test, _ = mean_shift()
    pd.DataFrame(x, columns=[*"abc"]).assign(y=0, id=range(300)).to_csv(
        tmp_path / "train.csv", index=False
    )
    test = pd.DataFrame(x_test[:, ::-1], columns=[*"CBA"]).assign(y=9, id=range(300, 600))
    test.to_csv(tmp_path / "test.csv", index=False, sep=";")
    return tmp_path / "train.csv", tmp_path / "test.csv"


@pytest.fixture
def run(monkeypatch, capsys, x64):
    """The command line in this process, which saves a start and a compile for each call."""

    def run(*words):
        monkeypatch.setattr(two_tables, "start_jax", lambda device: None)
        monkeypatch.setattr(sys, "argv", ["shiftlab", *map(str, words)])
        with pytest.raises(SystemExit) as end:
            cli.main()
        return end.value.code, *capsys.readouterr()

    return run


KMM = "--target", "y", "--ignore", "id", "--method", "kmm"


def read(printed):
    return pd.read_csv(io.StringIO(printed))["weight"]


def test_weights(files, tmp_path, run):
    expected = sl.weights.kmm(*mean_shift()[:2]).weights
    np.testing.assert_allclose(read(run("weights", *files, *KMM)[1]), expected, atol=1e-8)
    assert not shiftlab("weights", *files, *KMM, "--out", tmp_path / "w.csv", check=True).stdout
    np.testing.assert_allclose(read((tmp_path / "w.csv").read_text()), expected, atol=1e-8)


def test_weights_correct_a_shift_in_text_and_in_blanks(tmp_path, run):
    random = np.random.default_rng(0)
    frames = [
        pd.DataFrame({"=1+1": random.choice(["a", "b"], 400, p=[p, 1 - p]), "id": 1, "y": 0})
        for p in (0.7, 0.3)
    ]
    for frame, share in zip(frames, (0.2, 0.5), strict=True):
        frame["pay"] = np.where(random.random(400) < share, np.nan, random.normal(size=400))
    frames[0].to_csv(train := tmp_path / "train.tsv", index=False, sep="\t")
    frames[1].to_parquet(test := tmp_path / "test.parquet")
    code, printed, notes = run("weights", train, test, *KMM)
    assert not code and "=" not in printed and "400 weights from 2 columns" in notes
    for feature in (lambda f: f["=1+1"] == "a", lambda f: f["pay"].isna()):
        weighted = np.average(feature(frames[0]), weights=read(printed))
        assert weighted == pytest.approx(feature(frames[1]).mean(), abs=0.05)


def test_a_method_of_your_own(files, tmp_path, run):
    (own := tmp_path / "own.py").write_text(
        "import jax, numpy as np, shiftlab as sl\n"
        "class Tilt(sl.weights.Method):\n"
        "    def __call__(self, samples):\n"
        "        ratio = jax.tree_util.Partial(lambda x: jax.numpy.exp(x[:, 0]))\n"
        "        return sl.weights.Estimate(ratio, True)\n"
        "def squares(x_train, x_test): return x_train[:, 0] ** 2\n"
        "def signed(x_train, x_test): return x_train[:, 0]\n"
    )
    x = mean_shift()[0][:, 0]

    def weigh(method):
        return run("weights", *files, *KMM[:-1], method)

    np.testing.assert_allclose(read(weigh(f"{own}:squares")[1]), x**2 / np.mean(x**2))
    assert np.corrcoef(np.log(read(weigh(f"{own}:Tilt")[1])), x)[0, 1] == pytest.approx(1)
    assert "negative at row" in weigh(f"{own}:signed")[0]
    assert "Did you mean 'Tilt'" in weigh(f"{own}:Tilts")[0]
    assert "Did you mean 'kmm'" in weigh("kmn")[0]


def test_two_sheets_of_one_workbook(files, tmp_path, run):
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as sheets:
        for path, separator in zip(files, ",;", strict=True):
            pd.read_csv(path, sep=separator).to_excel(sheets, sheet_name=path.stem, index=False)
    printed = run("weights", book, book, *KMM, "--sheet", "train", "--sheet", "test")[1]
    np.testing.assert_allclose(read(printed), read(run("weights", *files, *KMM)[1]), atol=1e-8)


def test_an_id_column_is_named_with_the_way_on(files, run):
    code, printed, _ = run("weights", *files, "--target", "y")
    assert not printed
    assert all(text in code for text in ("do not overlap", "--ignore id", "--no-check-overlap"))


@pytest.mark.parametrize("command", ["weights", "diagnose"])
def test_an_unclear_cell_is_named_with_the_way_on(tmp_path, run, command):
    (path := tmp_path / "t.csv").write_text("bed rooms\n" + "1\n" * 30 + "4+\n")
    code = run(command, path, path)[0]
    assert all(text in code for text in ("row 31", "'4+'", "--ignore 'bed rooms'", "--categorical"))


@pytest.mark.parametrize("command", ["weights", "diagnose"])
def test_the_output_never_replaces_an_input(files, tmp_path, run, monkeypatch, command):
    before = [path.read_bytes() for path in files]
    (tmp_path / "soft").symlink_to(files[0])
    (tmp_path / "hard").hardlink_to(files[1])
    for out in (files[1], tmp_path / "soft", tmp_path / "hard"):
        assert "one of the input files" in run(command, *files, "--out", out)[0]
    with files[0].open("a") as appended, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", appended)
        assert "one of the input files" in run(command, *files)[0]
    assert [path.read_bytes() for path in files] == before


@pytest.mark.parametrize("command", ["weights", "diagnose"])
def test_the_output_is_never_in_an_input_directory(files, tmp_path, run, command):
    (partition := tmp_path / "dataset" / "year=2024").mkdir(parents=True)
    pd.read_csv(files[0]).to_parquet(part := partition / "part.parquet")
    (hard_link := tmp_path / "hard").hardlink_to(part)
    before = part.read_bytes()
    for out in (part, hard_link):
        assert "one of the input" in run(command, partition.parent, files[1], "--out", out)[0]
    new_file = partition / "weights.csv"
    assert "inside the input" in run(command, partition.parent, files[1], "--out", new_file)[0]
    assert part.read_bytes() == before and not new_file.exists()


@pytest.mark.parametrize(
    ("name", "is_called"),
    [
        ("mine.py", False),
        ("link.csv", False),
        ("lazy_module.py", False),
        ("dynamic_module.py", False),
        ("settings.txt", True),
    ],
)
def test_the_output_never_replaces_a_file_that_the_method_reads(
    files, tmp_path, run, name, is_called
):
    (source := tmp_path / "mine.py").write_text(
        "import importlib, pathlib\n"
        "importlib.import_module('dynamic_module')\n"
        "def f(x_train, x_test):\n"
        "    print('called')\n"
        "    import lazy_module\n"
        "    pathlib.Path(__file__).with_name('settings.txt').read_text()\n"
        "    return x_train[:, 0] ** 2\n"
    )
    (tmp_path / "link.csv").symlink_to(source)
    for other in ("lazy_module.py", "dynamic_module.py", "settings.txt"):
        (tmp_path / other).write_text("SCALE = 2\n")
    before = (out := tmp_path / name).read_bytes()
    message, printed, _ = run("weights", *files, *KMM[:-1], f"{source}:f", "--out", out)
    assert "a file that --method reads" in message and out.read_bytes() == before
    assert ("called" in printed) == is_called


def test_numeric_codes_with_many_levels_are_weighted(tmp_path, run):
    random = np.random.default_rng(0)
    codes = random.integers(0, 100, 400), random.integers(0, 40, 400).astype(float)
    paths = tmp_path / "train.csv", tmp_path / "test.csv"
    for values, path in zip(codes, paths, strict=True):
        pd.DataFrame({"code": values}).to_csv(path, index=False)
    weights = read(run("weights", *paths, "--categorical", "code", "--method", "kmm")[1])
    assert weights[codes[0] < 40].mean() == pytest.approx(2.5, abs=0.4)
    assert weights[codes[0] >= 40].mean() < 0.2


def test_diagnose(files, tmp_path, run):
    page = tmp_path / "report.html"
    code, printed, _ = run("diagnose", "--demo", "--json", "--out", page)
    assert not code and json.loads(printed)["shift"]["found"]
    assert page.read_text().startswith("<!doctype html>")
    assert "Did the data shift? Yes" in run("diagnose", "--demo")[1]
    for words in ([], [files[0]], [*files, "--demo"]):
        assert "Give a training file and a test file" in run("diagnose", *words)[0]
