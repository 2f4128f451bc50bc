"""MkDocs hooks that write the API reference, and link each public name in the manual to it."""

import functools
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

NAME = re.compile(
    r"(?<!\[)`(?:sl|shiftlab)((?:\.\w+)+)`|^```.*?^```$|^#[^\n]*", re.DOTALL | re.MULTILINE
)
"""A name in code quotes. Code blocks and headings match too, so that names in them are skipped."""
DOCTEST = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
SHARED = re.compile(r"^ {4}\w+(, \w+)+:", re.MULTILINE)
"""Arguments that share a description. griffe would read what follows a plain space as a type."""
MARKUP = re.compile(r"(```.*?```|`[^`]+`)|(?<=\])[\[(]|(?<=\w)\*", re.DOTALL)
"""Code, and then what is mathematics in a docstring but markup in Markdown: a[i][j], or w*."""


@functools.cache
def public() -> dict[str, Any]:
    """Every module, function, class and constant that an `__all__` exports, by its `sl.` name."""
    return dict(_exports(griffe.load("shiftlab", search_paths=[Path(__file__).parents[1]]), "sl"))


def _exports(module: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    yield prefix, module
    for name in map(str, module.exports or ()):
        # A function can have the name of its file, and the import says which is meant.
        found = module.modules_collection[module.imports.get(name, f"{module.path}.{name}")]
        found = found.final_target if found.is_alias else found
        if found.is_module:
            yield from _exports(found, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}", found


def pages() -> dict[str, str]:
    """The Markdown of the reference, by title."""
    modules = {name: _module(name) for name, found in public().items() if found.is_module}
    return {"Commands": _commands(), **modules}


def _module(prefix: str) -> str:
    """A table of the module's names, and their entries. A link to a lost entry fails the build."""
    module = public()[prefix]
    members = {
        name: found
        for name, found in public().items()
        if name.rpartition(".")[0] == prefix and not found.is_module
    }
    names = sorted(members, key=lambda name: (not members[name].is_function, name))
    rows = "".join(f"| `{name}` | {_summary(members[name])} |\n" for name in names)
    entries = "".join(
        f"::: {members[name].path}\n    options: {{members: {_members(members[name])}}}\n\n"
        for name in names
    )
    head = f"# {prefix} {{#{module.path}}}\n\n{_markdown(module.docstring.value)}"
    return f"{head}\n\n| Name | Summary |\n|---|---|\n{rows}\n{entries}"


def _members(found: Any) -> list[str]:
    """A class's public members, without those that the entry of a public base already explains."""
    if not found.is_class:
        return []
    paths = {other.path for other in public().values()}
    bases = [base for base in found.resolved_bases if base.path in paths]
    above = {name for base in bases for name in base.all_members}
    return [
        name
        for name, member in found.all_members.items()
        if name == "__call__" or not name.startswith("_")
        if name not in above or (not member.inherited and member.docstring)
    ]


def _summary(found: Any) -> str:
    return found.docstring.lines[0].replace("|", r"\|") if found.docstring else ""


def _markdown(docstring: str) -> str:
    text = DOCTEST.sub(r"```pycon\n\g<0>\n```", docstring)
    text = SHARED.sub(lambda names: names[0].replace(", ", ",\xa0"), text)
    return MARKUP.sub(lambda match: match[1] or "\\" + match[0], text)


def _commands() -> str:
    command = [sys.executable, "-m", "typer", "shiftlab.cli", "utils", "docs", "--name", "shiftlab"]
    text = subprocess.check_output([*command, "--title", "Commands"], text=True)
    return re.sub(r"(?<![*\n])\*(?!\*)", r"\\*", text)  # a lone star is a pattern's


def on_files(files: Files, config: MkDocsConfig) -> Files:
    public.cache_clear()
    assert config.nav
    for title, text in pages().items():
        path = f"reference/{title.lower()}.md"
        files.append(File.generated(config, path, content=text))
        config.nav[-1]["Reference"].append({title: path})
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Link each public name to its entry."""

    def link(match: re.Match) -> str:
        name = f"sl{match[1]}" if match[1] else ""
        owner, _, member = name.rpartition(".")
        if name in public():
            return f"[{match[0]}][{public()[name].path}]"
        if owner in public() and member in _members(public()[owner]):
            return f"[{match[0]}][{public()[owner].path}.{member}]"
        return match[0]

    return NAME.sub(link, markdown)


class Docstrings(griffe.Extension):
    """Turns the docstrings, which are written for `help`, into Markdown."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = on_page_markdown(_markdown(obj.docstring.value))

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        """A field with no docstring gets a mention, in place of an empty entry."""
        fields = {
            name: f"`{name}={own.value}`"
            if own.value and "(" not in str(own.value)
            else f"`{name}`"
            for name, own in cls.attributes.items()
            if not own.docstring and "property" not in own.labels and own.is_public
        }
        for name in fields:
            del cls.members[name]
        if fields and cls.docstring and "__init__" not in cls.members:
            cls.docstring.value += f"\n\nFields: {', '.join(fields.values())}."
