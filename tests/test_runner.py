import json
import shutil
from pathlib import Path

import filelock
import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from shiftlab import devices, runner
from shiftlab.errors import InputError
from shiftlab.runner import trials
from shiftlab.runner.experiment import Experiment

TRIAL = """
import os
import time

import jax
import jax.numpy as jnp
from jax import Array

traces = []


def trial(key, *, scale: Array, n: int = 3, name: str = "far"):
    value = scale * jax.random.normal(key, (n,)).mean()
    return {
        "plain": {"error": value},
        "close": {"error": value + 1e-3 * jax.random.normal(jax.random.fold_in(key, 1))},
        name: {"error": value + 1, "converged": value < 0.5},
        "log": {"error": 10 + jnp.log(value)},
    }


def on_host(key, *, scale: float, n: int = 3):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    value = scale * float(jax.random.normal(key))
    if value > scale:
        raise RuntimeError("too large")
    return {"plain": {"error": value}}
"""
CONFIG = """\
trial: mine.py:trial
seed: 3
trials: 12
settings:
  n: 4
grid:
  scale: [1e-3, 2.0]
metrics:
  error: {scale: 100}
published:
  - {setting: {scale: 2.0}, method: plain, metric: error, mean: 1.5, sd: 0.5}
"""
ON_HOST = ["trial=mine.py:on_host", "vectorize=false"]


@pytest.fixture
def config(tmp_path):
    (tmp_path / "mine.py").write_text(TRIAL)
    (tmp_path / "mine.yaml").write_text(CONFIG)
    return tmp_path / "mine.yaml"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def skip_figures(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_folder_holds_what_the_trials_found(config, out, x64):
    results = runner.run(config, out)
    values = np.array(
        [2 * jax.random.normal(runner.trial_key(3, t), (4,)).mean() for t in range(12)]
    )
    summary = pd.read_csv(out / "summary.csv")
    assert ",".join(summary) == "setting,method,metric,mean,sd,trials,failed,published"
    rows = summary[summary["setting"] == "scale=2.0"].set_index("method")
    assert list(rows.index) == ["plain", "close", "far", "log"]
    assert rows.loc[
        "plain", ["mean", "sd", "trials", "failed", "published"]
    ].tolist() == pytest.approx([100 * values.mean(), 100 * values.std(ddof=1), 12, 0, 1.5])
    assert rows.loc["far", "failed"] == np.sum(values >= 0.5) > 0
    assert rows.loc["far", "mean"] == pytest.approx(100 * (values[values < 0.5] + 1).mean())
    assert rows.loc["log", "failed"] == np.sum(values < 0) > 0
    assert summary["published"].count() == 1

    each = pd.read_csv(out / "trials.csv").query("setting == 'scale=2.0'")
    assert set(each["status"]) == {"ok", "not converged", "not finite"}
    table = each.pivot(index="trial", columns="method", values="value")
    assert stats.ttest_rel(table["plain"], table["close"]).pvalue > 0.05
    assert results.select("error", scale=2.0)["best"].tolist() == [True, True, False, False]

    assert "(published: 1.5 ± 0.5)**" in (out / "table.md").read_text()
    assert "failed)" in (out / "table.tex").read_text()
    assert (out / "figure.png").read_bytes().startswith(b"\x89PNG")
    assert (out / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert json.loads((out / "run.json").read_text())["versions"][0]["jax"] == jax.__version__
    again = runner.run(out / "config.yaml", out.with_name("again"), chunk=5)
    pd.testing.assert_frame_equal(again.trials, runner.load(out).trials, rtol=1e-12)


def test_other_folders_are_left_alone(config, out, skip_figures):
    runner.run(config, out)
    before = contents(config.parent)
    for override in ("seed=4", "trials=13", "n=5", "scale=[2.0]"):
        with pytest.raises(InputError, match="holds a different run"):
            runner.run(config, out, overrides=[override])
    with pytest.raises(InputError, match="neither a run nor an empty folder"):
        runner.run(config, config.parent)
    with filelock.FileLock(out / ".lock"), pytest.raises(InputError, match="Another run"):
        runner.run(config, out)
    assert contents(config.parent) | {out / ".lock": b""} == before | {out / ".lock": b""}
    assert runner.run(config, out, overrides=["title=New"]).config.title == "New"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("trials:", "trails:", r"mine.yaml:3: trails: unknown key. Did you mean 'trials'"),
        ("12", "many", r"mine.yaml:3: trials: .*integer, not 'many'"),
        ("seed: 3", "seed: 3\nseed: 4", r"mine.yaml:3: .*duplicate key"),
        ("seed: 3", "seed: [3", r"mine.yaml:\d: "),
        ("n: 4", "nn: 4", r"mine.yaml:5: settings.nn: .*Did you mean 'n'"),
        ("n: 4", "n: 4.5", r"mine.yaml:5: settings.n: .*integer"),
        ("1e-3", "wide", r"mine.yaml:7: grid.scale: .*number"),
        ("1e-3", "2.0", r"mine.yaml:7: .*twice"),
        ("n: 4", "scale: 4", r"mine.yaml:7: .*under settings too"),
        ("mine.py", "mien.py", r"mine.yaml:1: .*Did you mean 'mine.py'"),
        (":trial", ":trail", r"mine.yaml:1: .*Did you mean 'trial'"),
        (":trial", ":on_host", r"vectorize: false"),
        ("{scale: 100}", "{scal: 100}", r"mine.yaml:9: .*Did you mean 'scale'"),
        ("  error: {", "  eror: {", r"mine.yaml:9: .*Did you mean 'error'"),
        ("method: plain", "method: plane", r"mine.yaml:11: .*Did you mean 'plain'"),
        ("{scale: 2.0}", "{scale: 3.0}", r"mine.yaml:11: .*not in the grid"),
        (CONFIG, "trial: mine.py:trial", r"needs 'scale'"),
        (CONFIG, "", r"mine.yaml:1: a config is a mapping"),
    ],
)
def test_a_bad_config_fails_before_any_work(config, out, old, new, message):
    config.write_text(CONFIG.replace(old, new))
    with pytest.raises(InputError, match=message):
        runner.run(config, out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("n: 4", "n: 2024-13-45", "5: YAML reads 2024-13-45 as a date"),
        ("n: 4", "n: 2024-01-15", "5: .*as a date.*quotes"),
        ("seed: 3", "seed:\xa03", "2: .*U.00A0 .no-break space"),
        ("seed: 3", "seed\xa0: 3", "2: .*no-break space"),
        ("seed: 3", "seed: 3\xa0# comment", "2: .*no-break space"),
        ("seed: 3", "seed: \u200b3", "2: .*zero width space"),
        ("seed: 3", "\ufeffseed: 3", "2: .*U.FEFF"),
        ("seed: 3", "se\u200bed: 3", r"2: 'se.u200bed': unknown key"),
        ("trial: m", "trial:\xa0m", "1: .*no-break space"),
        ("settings:", "settings:\xa0", "4: .*no-break space"),
        ("  n: 4", "  n:\xa04", "5: .*no-break space"),
        ("  n: 4", "\xa0\xa0n: 4", "5: .*no-break space"),
        ("  - {", "  -\u3000{", "11: .*ideographic space"),
        ("3, 2.0]", "3,\u20092.0]", "7: .*thin space"),
        ("  n: 4", "\tn: 4", "5: a tab"),
        ("seed: 3", "seed:3", "2: .*a colon and a space"),
        ("n: 4", "n: '4", "5: the quote is not closed"),
        ("n: 4", "n: !mine 4", "5: .*tag '!mine'"),
        ("n: 4", "n: !!bool four", "5: 'four' is not a valid bool"),
        ("n: 4", "n: 0x_", "5: '0x_' is not a valid int"),
        ("n: 4", r'n: "\UFFFFFFFF"', "5: invalid escape"),
        ("n: 4", "n: 4 # caf\udce9", "5: the byte 0xE9 is not valid UTF-8"),
        ("n: 4", "n: 4 # \xe9\x01", "5: the control character U.0001"),
        ("n: 4", "n: 4\n  n: 5", '6: .*duplicate key "n"'),
        ("n: 4", "n: &cycle [*cycle]", "5: settings.n"),
        ("trial: m", "%YAML 1.5\n---\ntrial: m", "1: the %YAML version"),
    ],
)
def test_yaml_error_gives_file_line_and_cause(config, old, new, message):
    config.write_text(CONFIG.replace(old, new), errors="surrogateescape")
    with pytest.raises(InputError, match=f"mine.yaml:{message}"):
        Experiment(config)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_text_keeps_no_break_spaces_and_quoted_dates(config, encoding):
    text = f"title: 10\xa0km\nnotes: '2024-13-45'\n{CONFIG}"
    config.write_text(text, encoding, newline="\r\n")
    parsed = Experiment(config).config
    assert (parsed.title, parsed.notes, parsed.seed) == ("10\xa0km", "2024-13-45", 3)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sed=1", "--set sed=1: .*'seed'"),
        ("trials=0", "--set trials=0: "),
        ("n", "key=value"),
        ("n=2024-13-45", "--set n=2024-13-45: .*as a date"),
        ("n=\xa04", "--set n=.4: .*no-break space"),
        ("name=caf\udce9", "--set name=.*not valid UTF-8"),
        ("metrics={a: {}, a: {}}", "--set metrics=.*duplicate key"),
    ],
)
def test_a_bad_override_names_its_flag(config, out, override, message):
    with pytest.raises(InputError, match=message):
        runner.run(config, out, overrides=[override])


def test_names_stay_text(config, out):
    name = r"=1+1|<script>$\x{_$"
    runner.run(config, out, overrides=[f"name='{name}'", "scale=2.0"])
    assert "'" + name in pd.read_csv(out / "summary.csv")["method"].tolist()
    assert r"=1+1\|&lt;script&gt;\$\\x{\_\$" in (out / "table.md").read_text()
    assert (
        r"\textless{}script\textgreater{}\$\textbackslash{}x\{\_\$"
        in (out / "table.tex").read_text()
    )
    assert name in runner.load(out).summary["method"].tolist()


@pytest.mark.parametrize("version", [1, 2])
def test_stored_format_opens(out, version):
    shutil.copytree(Path(__file__).parent / "formats" / f"run-{version}", out)
    row = runner.load(out).summary.iloc[0]
    assert row[["method", "mean", "trials", "failed", "published"]].tolist() == [
        "plain",
        150,
        3,
        1,
        140,
    ]
    manifest = out / "run.json"
    manifest.write_text(manifest.read_text().replace(f'"format": {version}', '"format": 99'))
    with pytest.raises(InputError, match="Upgrade"):
        runner.load(out)


def test_data_trial_numbers_and_fewer_trials(config, out, skip_figures):
    config.with_suffix(".py").write_text(
        "import numpy as np\n"
        "def load(step: int): return step * np.arange(9)\n"
        "def trial(key, number, data, sign): return {'row': {'value': sign * data[number]}}\n"
    )
    config.write_text(
        "{trial: 'mine.py:trial', data: 'mine.py:load', trials: 4, settings: {step: 10},"
        " grid: {sign: [1, -1]}, fewer_trials: [{where: {sign: -1}, trials: 2}]}"
    )
    assert runner.run(config, out).trials["value"].tolist() == [0, 10, 20, 30, 0, -10]


def test_a_chunk_shrinks_to_fit_the_memory(config, x64, monkeypatch):
    config.with_suffix(".py").write_text(
        "import jax\n"
        "def trial(key, scale, n):\n"
        "    a = jax.random.normal(key, (100, 100))\n"
        "    return {'plain': {'error': (a @ a @ a).sum()}}\n"
    )
    roomy, tight = Experiment(config), Experiment(config)
    expected = trials.run(roomy, 0, list(range(12)), 12)
    program, lanes = roomy.programs[0, 12]
    limit = program.compiled.memory_analysis().temp_size_in_bytes // 2 - 1
    monkeypatch.setattr(devices, "budget", lambda share, cpu: limit)
    found = trials.run(tight, 0, list(range(12)), 12)
    assert lanes == 12 and 1 < tight.programs[0, 12][1] < 6
    assert tight.programs[0, 12][0].compiled.memory_analysis().temp_size_in_bytes <= limit
    assert [r.value for r in found] == pytest.approx([r.value for r in expected], rel=1e-10)


def test_no_plain_trial_runs_twice(config, out, skip_figures):
    config.with_suffix(".py").write_text(
        "def trial(key, number, scale, n):\n"
        "    with open(__file__ + '.log', 'a') as log: print(scale, number, file=log)\n"
        "    return {'plain': {'error': number}}\n"
    )
    for _ in range(2):
        runner.run(config, out, overrides=["vectorize=false"])
    calls = config.with_suffix(".py.log").read_text().splitlines()
    assert len(calls) == len(set(calls)) == 24


def test_one_python_file_is_an_experiment(config, out, skip_figures):
    expected = runner.run(config, out.with_name("yaml"), overrides=[*ON_HOST, "metrics={}"]).trials
    (script := config.with_suffix(".py")).write_text(
        TRIAL + "CONFIG = {'trial': on_host, 'seed': 3, 'vectorize': False, 'trials': 2}"
    )
    results = runner.run(script, out, overrides=["trials=12", "grid.scale=[1e-3, 2.0]"])
    assert results.config.settings == {"n": 3}
    for found in (results, runner.run(out / "config.yaml", out.with_name("again"))):
        pd.testing.assert_frame_equal(found.trials, expected)
    for ending, message in [
        ("", r"mine.py: trial: it needs 'scale'"),
        ("CONFIG = {'trails': 2}", r"mine.py: trails: .*'trials'"),
        ("CONFIG = {'grid': {'n': {1, 2}}}", r"CONFIG holds \{1, 2\}"),
        ("del trial", r"has no function 'trial'"),
    ]:
        script.write_text(TRIAL + ending)
        with pytest.raises(InputError, match=message):
            runner.run(script, out)


@pytest.mark.parametrize(
    "made",
    [
        "csr_array(x)",
        "Holder(x)",
        "np.zeros(6).reshape(middle, -1)",
        "{f'key{middle}': 1}",
        "pd.DataFrame({f'column{middle}': [1.0]})",
    ],
)
def test_data_count_by_their_content(tmp_path, made):
    (script := tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "import pandas as pd\n"
        "from scipy.sparse import csr_array\n"
        "class Holder:\n"
        "    def __init__(self, x): self.x = x\n"
        "def load(middle):\n"
        "    x = np.ones((99, 99)); x[50, 50] = middle\n"
        f"    return {made}\n"
        "def trial(key, data): ...\n"
        "CONFIG = {'data': load}"
    )
    first, same, other = (Experiment(script, [f"middle={m}"]).fingerprint for m in (2, 2, 3))
    assert first == same != other
