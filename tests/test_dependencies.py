"""A run reuses stored trials only if their code, libraries and data are unchanged."""

import errno
import importlib.util
import json
import os
import py_compile
import shutil
import sys
from pathlib import Path

import jax
import pytest

from shiftlab import runner
from shiftlab.errors import InputError, ShiftlabError
from shiftlab.runner import libraries

CONFIG = "{trial: 'mine.py:trial', figure: 'draw.py:figure', trials: 2, vectorize: false}"
MANUAL_IMPORT = """
spec = importlib.util.spec_from_file_location('manual', HERE / 'direct.py')
spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
"""
FIGURE = "from matplotlib.figure import Figure\ndef figure(results): return Figure()\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # it is slow
    write_files(tmp_path / "project", {"mine.yaml": CONFIG, "draw.py": FIGURE})
    return tmp_path / "project"


def write_files(directory, contents):
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def write_trial(project, expression, header="", body="pass"):
    (project / "mine.py").write_text(
        f"import importlib, pathlib\nHERE = pathlib.Path(__file__).parent\n{header}\n"
        f"def trial(key, number, **settings):\n    {body}\n"
        f"    return {{'plain': {{'error': {expression}}}}}\n"
    )


def edit_in_place(path, old="1", new="2"):
    """Keep the size and the modification time, and leave bytecode of the old content."""
    status = path.stat()
    if path.suffix == ".py":
        py_compile.compile(path)
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def run_project(project, *overrides):
    """The mean, and how many trials were computed and reused."""
    results = runner.run(project / "mine.yaml", project / "out", overrides=overrides)
    return results.trials["value"].mean(), *results.execution[:2]


@pytest.mark.parametrize(
    ("header", "body", "edited_file"),
    [
        ("from direct import VALUE", "pass", "direct.py"),
        ("from indirect import VALUE", "pass", "direct.py"),
        ("", "from indirect import VALUE", "direct.py"),
        ("from package import VALUE", "pass", "package/inner/leaf.py"),
        ("", "from namespace import leaf; VALUE = leaf.VALUE", "namespace/leaf.py"),
        ("", "VALUE = importlib.import_module('dir' + 'ect').VALUE", "direct.py"),
        ("", "from on_path import VALUE", "../search_path/on_path.py"),
        ("", "from editable import VALUE", "../checkout/editable.py"),
        (
            "import sys; sys.path.insert(0, str(HERE / 'lib'))",
            "from added import VALUE",
            "lib/added.py",
        ),
        (MANUAL_IMPORT, "VALUE = module.VALUE", "direct.py"),
        ("import runpy", "VALUE = runpy.run_path(HERE / 'direct.py')['VALUE']", "direct.py"),
        ("VALUE = int((HERE / 'value.txt').read_text())", "pass", "value.txt"),
        ("import numpy", "VALUE = numpy.loadtxt(HERE / 'value.txt')", "value.txt"),
    ],
)
def test_edit_reruns_trials(project, monkeypatch, header, body, edited_file):
    class EditableFinder:
        @staticmethod
        def find_spec(name, path, target=None):
            location = project.parent / "checkout" / "editable.py"
            if name == "editable":
                return importlib.util.spec_from_file_location(name, location)
            return None

    write_files(
        project,
        {
            edited_file: "1" if edited_file.endswith(".txt") else "VALUE = 1",
            "indirect.py": "from direct import VALUE",
            "package/__init__.py": "from .inner.leaf import VALUE",
            "unused.py": "VALUE = 1",
        },
    )
    monkeypatch.syspath_prepend(project.parent / "search_path")
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, EditableFinder])
    write_trial(project, "VALUE", header, body)
    assert run_project(project) == (1, 2, 0)
    edit_in_place(project / "unused.py")
    assert run_project(project) == (1, 0, 2)
    edit_in_place(project / edited_file)
    assert run_project(project) == (2, 2, 0)
    assert runner.load(project / "out/superseded/1").trials["value"].tolist() == [1, 1]


def test_callers_modules_and_jit_caches_are_neither_used_nor_changed(project, monkeypatch):
    write_files(project, {"jitted.py": "import jax\nget_value = jax.jit(lambda: 1)"})
    write_trial(project, "jitted.get_value()", "import jitted")
    monkeypatch.syspath_prepend(project)
    monkeypatch.setitem(sys.modules, "jitted", None)  # so that it is removed afterwards
    del sys.modules["jitted"]
    module = importlib.import_module("jitted")
    state = list(sys.path), list(sys.meta_path), dict(os.environ)
    for old, new in ("12", "23"):
        edit_in_place(project / "jitted.py", old, new)
        assert run_project(project, "vectorize=true") == (int(new), 2, 0)
    assert sys.modules["jitted"] is module and module.get_value() == 1
    assert (sys.path, sys.meta_path, dict(os.environ)) == state


def test_copied_project_reuses_trials_and_imports_its_own_modules(project):
    write_files(project, {"direct.py": "VALUE = 1"})
    write_trial(project, "VALUE", body="from direct import VALUE")
    run_project(project)
    copy = Path(shutil.copytree(project, project.with_name("copy")))
    assert run_project(copy) == (1, 0, 2)
    edit_in_place(copy / "direct.py")
    assert (run_project(copy), run_project(project)) == ((2, 2, 0), (1, 0, 2))


@pytest.mark.parametrize(
    ("body", "before", "after"),
    [
        ("from late import VALUE", {}, {"late.py": "VALUE = 2"}),
        ("from late import VALUE", {"late.py": "VALUE = ("}, {"late.py": "VALUE = 2"}),
        ("VALUE = int((HERE / 'late.txt').read_text())", {}, {"late.txt": "2"}),
    ],
)
def test_failed_trials_rerun_once_their_cause_is_fixed(project, body, before, after):
    write_trial(project, "VALUE", body=body)
    write_files(project, before)
    assert run_project(project)[1:] == (2, 0)
    write_files(project, after)
    assert run_project(project) == (2, 2, 0)


def test_interrupted_run_records_lazy_imports(project):
    write_files(project, {"direct.py": "VALUE = 1"})
    write_trial(project, "number and __import__('direct').VALUE")

    def interrupt(done_count, total_count):
        if done_count == total_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        runner.run(project / "mine.yaml", project / "out", progress=interrupt)
    edit_in_place(project / "direct.py")
    assert run_project(project) == (1, 2, 0)


def test_file_named_in_settings_is_tracked_unless_trial_writes_it(project):
    body = "open(settings['log'], 'a').close()"
    write_trial(project, "os.path.getsize(settings['input'])", "import os", body)
    overrides = f"input={project / 'input.bin'}", f"log={project / 'log.txt'}"
    write_files(project, {"input.bin": "a", "log.txt": ""})
    assert run_project(project, *overrides) == (1, 2, 0)
    write_files(project, {"log.txt": "text"})
    assert run_project(project, *overrides) == (1, 0, 2)
    write_files(project, {"input.bin": "ab"})
    assert run_project(project, *overrides) == (2, 2, 0)


def test_figure_edit_reuses_trials_and_config_edit_does_not(project):
    write_trial(project, "number")
    run_project(project)
    write_files(project, {"draw.py": f"import style\n{FIGURE}", "style.py": ""})
    assert run_project(project) == (0.5, 0, 2)
    edit_in_place(project / "mine.yaml", "2", "3")
    assert run_project(project) == (1, 3, 0)
    with jax.threefry_partitionable(False):
        assert run_project(project) == (1, 3, 0)
    assert len(list(project.glob("out/superseded/*/summary.csv"))) == 2


@pytest.fixture
def restart(monkeypatch):
    """A function that makes the process forget which library versions it imported."""

    def forget_versions():
        monkeypatch.setattr(libraries, "_imported_versions", {})

    forget_versions()
    yield forget_versions
    sys.modules.pop("library", None)


def test_shiftlab_files_are_not_recorded_one_by_one(project):
    """Which of them a run opens depends on what the process has imported before."""
    write_trial(project, "1", "import shiftlab; pathlib.Path(shiftlab.__file__).read_bytes()")
    run_project(project)
    stored = json.loads((project / "out/dependencies/trials.json").read_text())
    assert (list(stored["files"]), stored["modules"]) == (["{trial}/mine.py"], {})


def test_library_upgrade_reruns_trials(project, monkeypatch, restart):
    site = project.parent / "site"
    write_files(site, {"library.py": "VALUE = 1", "library-1.dist-info/RECORD": "library.py,,"})
    monkeypatch.syspath_prepend(site)
    write_trial(project, "library.VALUE", "import library")
    run_project(project)
    write_files(site, {"unrelated-1.dist-info/RECORD": "unrelated.py,,"})
    assert run_project(project) == (1, 0, 2)
    (site / "library-1.dist-info").rename(site / "library-2.dist-info")
    with pytest.raises(ShiftlabError, match="library changed on disk.*Restart"):
        run_project(project)
    restart()
    assert run_project(project) == (1, 2, 0)


def test_shiftlab_edit_reruns_trials(project, monkeypatch, restart):
    write_files(project.parent, {"shiftlab/weights/kmm.py": "RIDGE = 1"})
    monkeypatch.setattr(libraries, "PACKAGE_DIRECTORY", project.parent / "shiftlab")
    write_trial(project, "1")
    run_project(project)
    edit_in_place(project.parent / "shiftlab/weights/kmm.py")
    with pytest.raises(ShiftlabError, match="shiftlab changed on disk"):
        run_project(project)
    restart()
    assert run_project(project) == (1, 2, 0)


def test_format_1_run_is_archived_whole_and_recomputed(project):
    out = project / "out"
    shutil.copytree(Path(__file__).parent / "formats" / "run-1", out)
    expected = runner.load(out)
    write_trial(project, "1")
    (project / "mine.yaml").write_text(json.dumps(expected.config.model_dump()))
    results = runner.run(project / "mine.yaml", out, overrides=["figure=draw.py:figure"])
    assert str(results.execution) == (
        "Ran 3 trials and reused 0. The earlier results are out of date (their code was not "
        f"recorded) and were moved to {out / 'superseded/1'}."
    )
    assert runner.load(out / "superseded/1").summary.equals(expected.summary)


def test_failure_at_any_step_of_archiving_loses_and_mixes_nothing(project, monkeypatch):
    def rename_once(source, target):
        if next(budget, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        os.rename(source, target)

    write_trial(project, "1")
    run_project(project)
    write_trial(project, "2")
    monkeypatch.setattr(Path, "rename", rename_once)
    while (project / "out/chunks").exists() and not list(project.glob("out/superseded/*/chunks")):
        budget = iter([1])
        try:
            outcome = run_project(project)
        except OSError as error:
            assert error.errno == errno.ENOSPC
    (chunks,) = project.glob("out/superseded/*/chunks")
    assert outcome == (2, 2, 0) and runner.load(chunks.parent).trials["value"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("header", "body", "overrides"),
    [
        ("(HERE / 'out/trials.csv').read_text()", "pass", []),
        ("", "(HERE / 'out/trials.csv').read_text()", []),
        ("def load(): (HERE / 'out/trials.csv').read_text()", "pass", ["data=mine.py:load"]),
    ],
)
def test_output_never_replaces_an_input(project, header, body, overrides):
    write_trial(project, "1", "def load(): pass")
    run_project(project, *overrides)
    expected = (project / "out/trials.csv").read_text()
    write_trial(project, "2", header, body)
    with pytest.raises(InputError, match="trials.csv, which is one of the input files"):
        run_project(project, *overrides)
    assert (project / "out/trials.csv").read_text() == expected


def test_stored_config_finishes_its_run_but_is_never_overwritten(project):
    write_trial(project, "1")
    run_project(project)
    config = project / "out/config.yaml"
    assert runner.run(config, config.parent).execution.reused_count == 2
    config.write_text(commented := f"# my comment\n{config.read_text()}")
    with pytest.raises(InputError, match="config.yaml, which is one of the input files"):
        runner.run(config, config.parent)
    assert config.read_text() == commented
