"""`shiftlab book`, on small configs of its own."""

import json
import math
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import shiftlab
from scipy import stats

from shiftlab import catalog, runner
from shiftlab.book import ledger, run, workers
from shiftlab.book.comparison import Comparison
from shiftlab.book.verdicts import Word, judge
from shiftlab.errors import InputError
from shiftlab.runner.config import Config, Published
from shiftlab.runner.results import Results, Verdict
from shiftlab.runner.trials import OK, Record

TRIAL = """
import os

from matplotlib.figure import Figure

from shiftlab.errors import DataError


def trial(key, *, number, data=None):
    return {"<b>a</b>": {"error": 1.0 + number % 2}, "b": {"error": 9.0 + number % 3}}


def figure(results):
    return Figure((1, 1))


def absent():
    raise DataError("mine.csv is not on this machine.")


def crash():
    os._exit(7 if os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false" else 8)
"""
COMMON = "trial: mine.py:trial\nfigure: mine.py:figure\nvectorize: false\ntrials: 40\n"
CONFIGS = {
    "a-crash": "data: mine.py:crash",
    "absent": "data: mine.py:absent",
    "faulty": "trails: 3",
    "good": """title: "<script>alert(1)</script>"
quick: {trials: 4}
published: [{method: <b>a</b>, metric: error, mean: 1.5}]
claims: [{text: "b | wins", metric: error, lower: b, than: [<b>a</b>]}]""",
}


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """A quick book in `out`, and the finished command."""
    folder = tmp_path_factory.mktemp("book")
    (folder / "mine.py").write_text(TRIAL)
    for name, text in CONFIGS.items():
        (folder / f"{name}.yaml").write_text(COMMON + text)
    names = [f"{name}.yaml" for name in CONFIGS]
    environment = {name: value for name, value in os.environ.items() if "PREALLOCATE" not in name}
    arguments = ["book", *names, "--quick", "--jobs=1", "--out=out"]
    return folder, shiftlab(*arguments, cwd=folder, env=environment)


def test_each_failure_is_shown_with_its_cause_and_stops_no_other(book):
    folder, done = book
    assert done.returncode == 1 and "faulty, absent, a-crash" in done.stderr
    expected = {
        "a-crash": "failed.*exit status 7",
        "absent": "data missing.*mine.csv",
        "faulty": "failed.*Did you mean 'trials'",
        "good": "reproduced.*0 of 1",
    }
    for text in (done.stdout, (folder / "out" / "verdicts.md").read_text()):
        assert "quick run" in text
        assert all(re.search(f"{name} .*{rest}", text) for name, rest in expected.items())
    assert "Ran 4 trials and reused 0." in done.stdout
    assert runner.load(folder / "out" / "good").summary["trials"].tolist() == [4, 4]


def test_the_report_stands_alone_and_keeps_text_as_text(book):
    html = (book[0] / "out" / "index.html").read_text()
    assert "<script" not in html and "<b>a" not in html and "&lt;script&gt;" in html
    assert "Quick run: trials=4" in html and "does not hold" in html
    assert re.findall(r'src="([^,]*)', html) == ["data:image/png;base64"]
    for link in re.findall(r'href="([^"]*)', html):
        assert f'id="{link[1:]}"' in html if link[0] == "#" else (book[0] / "out" / link).is_file()


@pytest.fixture
def started(monkeypatch):
    """The names of the configs that were given to a worker, which is now this process."""

    def run_in_process(tasks, *limits):
        names.extend(tasks)
        yield from ((name, workers.Ended(task(lambda *_: None))) for name, task in tasks.items())

    names = []
    monkeypatch.setattr(workers, "run", run_in_process)
    return names


def run_config(config, out):
    [(_, item)] = run.run({config.stem: config}, out, quick=True, jobs=1)
    return item


def test_only_what_has_changed_runs_again(book, started):
    config, out = book[0] / "good.yaml", book[0] / "out"
    item = run_config(config, out)
    assert item.word == Word.REPRODUCED and item.entry.execution[:2] == (0, 4) and not started
    next((out / "good" / "chunks").iterdir()).unlink()
    assert len(run_config(config, out).results.trials) == 8 and started == ["good"]
    (book[0] / "mine.py").write_text(TRIAL.replace("9.0", "8.0"))
    list(run.run({}, out, quick=True))
    assert "Out of date (mine.py changed)" in (out / "verdicts.md").read_text()
    assert run_config(config, out).results.values("error")["b"].min() == 8
    assert "Out of date" not in (out / "verdicts.md").read_text()
    assert json.loads((out / "book.json").read_text())["entries"].keys() == CONFIGS.keys()


@pytest.mark.parametrize(
    ("expression", "data_key"),
    [
        ("__import__('package.value').value.VALUE", ""),
        ("data", "data: mine.py:load"),
    ],
)
def test_book_detects_edited_subpackage_and_data(tmp_path, started, expression, data_key):
    (tmp_path / "package").mkdir()
    loader = "def load(): return int(open(os.path.dirname(__file__) + '/value.txt').read())"
    (tmp_path / "mine.py").write_text(TRIAL.replace("9.0", expression) + loader)
    (config := tmp_path / "mine.yaml").write_text(f"{COMMON}quick: {{trials: 1}}\n{data_key}")
    for value, reused_count in ((1, 0), (1, 1), (2, 0)):
        (tmp_path / "package" / "value.py").write_text(f"VALUE = {value}")
        (tmp_path / "value.txt").write_text(str(value))
        item = run_config(config, tmp_path / "out")
        assert item.results.values("error")["b"].item() == value
        assert item.entry.execution.reused_count == reused_count


def test_format_1_book_opens_and_is_marked_out_of_date(tmp_path):
    formats = Path(__file__).parent / "formats"
    shutil.copytree(formats / "book-1", tmp_path, dirs_exist_ok=True)
    shutil.copytree(formats / "run-1", tmp_path / "mine")
    expected = json.loads((tmp_path / "book.json").read_text())
    list(run.run({}, tmp_path))
    assert json.loads((tmp_path / "book.json").read_text()) == expected
    assert "A stored run" in (tmp_path / "index.html").read_text()
    assert re.search("mine .*Out of date.*1 printed value", (tmp_path / "verdicts.md").read_text())


def test_book_output_never_replaces_a_config(tmp_path):
    (config := tmp_path / "mine.yaml").write_text(COMMON)
    list(run.run({}, tmp_path / "out", quick=True))
    (tmp_path / "out" / "verdicts.md").unlink()
    (tmp_path / "out" / "verdicts.md").symlink_to(config)
    with pytest.raises(InputError, match="one of the input files"):
        run_config(config, tmp_path / "out")
    assert config.read_text() == COMMON


def test_a_folder_is_never_shared(book, tmp_path):
    def refused(out, message):
        with pytest.raises(InputError, match=message):
            list(run.run({}, out))

    refused(book[0] / "out", "never mix")
    refused(book[0], "neither")
    with ledger.hold(tmp_path, False):
        refused(tmp_path, "Another run")
    assert not (book[0] / ".lock").exists()


def test_configs_are_chosen_by_name_or_pattern_in_the_books_order(tmp_path):
    assert list(run.choose(["kliep-demo", "*-10.1", "*-9.*", "figure-9.1"])) == [
        "figure-9.1",
        "table-10.1",
        "kliep-demo",
    ]
    (tmp_path / "table-7.1.yaml").touch()
    with pytest.raises(InputError, match="one name"):
        run.choose(["table-7.1", str(tmp_path / "table-7.1.yaml")])


def test_the_docs_give_a_verdict_on_every_config():
    page = (Path(__file__).parents[1] / "docs" / "results.md").read_text()
    assert all(f"\n| {name} | " in page for name in catalog.configs())


@pytest.mark.parametrize(
    ("printed", "ours", "oracle"),
    [
        ({"sd": 2.0, "trials": 12}, (3.0, 7), (3.0, 7, 2.0, 12, False)),
        ({"se": 0.5, "trials": 16}, (3.0, 7), (3.0, 7, 2.0, 16, False)),
        ({"trials": 1}, (3.0, 7), (3.0, 7, 0.0, 1, True)),
        ({"se": 0.5, "trials": 16}, (math.nan, 1), (0.0, 1, 2.0, 16, True)),
    ],
)
def test_a_gap_is_scipys_t_test(printed, ours, oracle):
    found = Comparison(Published(method="", metric="", mean=1.000001, **printed), 4.0, *ours)
    expected = stats.ttest_ind_from_stats(4.0, *oracle[:2], 1.000001, *oracle[2:])
    assert (found.errors, found.p_value) == pytest.approx(tuple(expected))


def verdict(values, printed=None, holds=(), **keys):
    """The finding on `values`, which holds each row's trials. A row of None has no such metric."""
    published = [
        Published(setting={"row": row}, method="a", metric="error", **own)
        for row, own in (printed or {}).items()
    ]
    config = Config(trial="", grid={"row": list(range(len(values)))}, **keys)
    records = {
        row: [Record(n, "a", "error" if own else "other", v, OK) for n, v in enumerate(own or [0])]
        for row, own in enumerate(values)
    }
    claims = tuple(Verdict("", own, "") for own in holds)
    return judge(Results(config, Results.of(config, records).trials, claims), published)


def test_an_exact_result_need_only_round_to_the_printed_one():
    assert verdict([[0.2649]], {0: {"mean": 0.26}}).words == (Word.REPRODUCED,)
    assert verdict([[0.27]], {0: {"mean": 0.26}}).words == (Word.DIFFERS,)


def test_many_faithful_values_pass_and_one_wrong_value_does_not():
    rng = np.random.default_rng(0)
    ours, theirs = rng.normal(size=(2, 60, 20))
    printed = {
        row: {"mean": own.mean().item(), "sd": own.std(ddof=1).item(), "trials": 20}
        for row, own in enumerate(theirs)
    }
    assert stats.ttest_ind(ours, theirs, axis=1).pvalue.min() < 0.05
    assert verdict(ours.tolist(), printed).words == (Word.REPRODUCED,)
    ours[0] += 3
    size = stats.ttest_ind(ours[0], theirs[0]).statistic
    assert f"by {size:.1f} standard errors in 1 of 60" in verdict(ours.tolist(), printed).reason


ONE, PART = {"mean": 1.0}, {"stand_in": "Other data", "stand_in_at": {"row": [1]}}


@pytest.mark.parametrize(
    ("values", "keys", "words"),
    [
        ([[1.0]], {"holds": [True, True]}, ["reproduced"]),
        ([[1.0]], {"holds": [True, False, None]}, ["differs"]),
        ([[1.0]], {"holds": [True, None]}, ["not judged"]),
        ([[1.0]], {}, ["not judged"]),
        ([[None]], {"holds": [True]}, ["failed"]),
        ([[1.0], [None]], {"printed": {0: ONE, 1: ONE}}, ["failed"]),
        ([[1e150, -1e150]], {"printed": {0: ONE}}, ["not judged"]),
        ([[1.0], None], {"printed": {0: ONE, 1: ONE}}, ["data missing"]),
        ([[5.0]], {"printed": {0: ONE}, "stand_in": "Other data"}, ["stand-in data"]),
        ([[1.0], [5.0]], {"printed": {0: ONE, 1: ONE}} | PART, ["stand-in data"]),
        (
            [[5.0], [1.0], None],
            {"printed": {0: ONE, 2: ONE}} | PART,
            ["differs", "data missing", "stand-in data"],
        ),
    ],
)
def test_the_verdict(values, keys, words):
    assert list(verdict(values, **keys).words) == words
