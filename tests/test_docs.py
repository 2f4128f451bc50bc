"""The examples, links and names in the README and the docs."""

import functools
import inspect
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import pytest
import typer

import shiftlab as sl
from shiftlab import catalog, cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
EQUATIONS = {1: 29, 3: 4, 4: 15, 6: 17, 7: 84, 8: 34, 9: 58, 10: 28}
"""How many numbered equations each chapter of the book has."""


def examples(page):
    """A page's code blocks, but for those that install: .ci/run does that."""
    return [block for block in BLOCK.findall(page.read_text()) if "-m venv" not in block[2]]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {"__name__": "__main__"}
    for name, language, code in examples(page):
        if name:
            Path(name).write_text(code)
        elif language == "python":
            with jax.numpy_rank_promotion("allow"):  # as a reader has it
                exec(compile(code, f"an example in {page.name}", "exec"), names)
        else:
            assert language == "sh"
            subprocess.run(["sh", "-ec", code], check=True)


@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"])
def test_links(page):
    """MkDocs checks those inside docs/."""
    for file, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)", (ROOT / page).read_text()):
        assert (ROOT / file).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (ROOT / file).read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([^)#]+)", (ROOT / "README.md").read_text()))
    assert {page.name for page in PAGES} - listed == {"README.md", "index.md"}


def find(name):
    return functools.reduce(getattr, name.split(".")[1:], sl)


def test_every_name_exists():
    for page in PAGES:
        text = page.read_text()
        for name in re.findall(r"`(sl(?:\.\w+)+)", text):
            assert find(name) is not None, page.name
        for keyword, name in re.findall(r"`(\w+)=` of `(sl[.\w]+)`", text):
            assert keyword in inspect.signature(find(name)).parameters, page.name


def test_the_map_has_every_equation_and_config():
    text = (ROOT / "docs" / "book-map.md").read_text()
    column = " ".join(re.findall(r"^\|[^|]*\|([^|]*)\|.*\|.*\|$", text, re.MULTILINE))
    mapped = [
        (int(chapter), number)
        for chapter, first, last in re.findall(r"\((\d+)\.(\d+)\)(?: to \(\d+\.(\d+)\))?", column)
        for number in range(int(first), int(last or first) + 1)
    ]
    assert mapped == [(chapter, n + 1) for chapter in EQUATIONS for n in range(EQUATIONS[chapter])]
    configs = set(re.findall(r"`((?:figure|table)-[\d.]+|[\w-]+-demo)`", text))
    assert configs == set(catalog.configs())


def exported(module, prefix):
    for name in module.__all__:
        yield f"{prefix}.{name}"
        if inspect.ismodule(inner := getattr(module, name)):
            yield from exported(inner, f"{prefix}.{name}")


def test_docstrings_describe_only_arguments_that_exist():
    for name in exported(sl, "sl"):
        if inspect.isfunction(function := find(name)):
            section = inspect.getdoc(function).partition("Args:\n")[2].split("\n\n")[0]
            described = " ".join(re.findall(r"^ {4}(\w[\w, ]*):", section, re.MULTILINE))
            arguments = inspect.signature(function).parameters
            assert set(re.findall(r"\w+", described)) <= set(arguments), name


def test_the_reference_has_every_public_name_and_command():
    pytest.importorskip("mkdocstrings", reason="needs the docs extra")
    reference = runpy.run_path(str(ROOT / "scripts" / "reference.py"))
    public, pages = reference["public"](), reference["pages"]()
    assert set(public) == {"sl", *exported(sl, "sl")}
    assert [name for name, found in public.items() if not found.docstring] == []
    for name, found in public.items():
        assert name in pages or f"::: {found.path}\n" in pages[name.rpartition(".")[0]]
    for command in typer.main.get_command(cli.app).commands:
        assert f"## `shiftlab {command}`" in pages["Commands"]
    overview = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in sl.__all__ if f"`sl.{name}`" not in overview] == []
