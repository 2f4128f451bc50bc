"""An experiment's Python files: running them here, and on a machine that does not have them."""

import ast
import contextlib
import hashlib
import importlib.util
import sys
import types
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from shiftlab.errors import InputError, suggestion
from shiftlab.runner.imports import SCRIPT_PREFIX, Source, SourceLoader


def module_name(path: Path) -> str:
    """The name under which a file that a config names is run."""
    return f"{SCRIPT_PREFIX}{hashlib.sha256(bytes(path)).hexdigest()[:12]}"


def locate(reference: str, folder: Path) -> str:
    """`file.py:name`, with the file found from `folder` and given by its whole path."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name:
        raise InputError(f"write it as file.py:function, not {reference!r}.")
    path = (folder / file).resolve()
    if not path.is_file():
        offer = suggestion(path.name, (other.name for other in path.parent.glob("*.py")))
        raise InputError(f"there is no file {path}. {offer}")
    return f"{path}:{name}"


def split(located: str) -> tuple[Path, str]:
    """The file and the name of what `locate` gave."""
    file, _, name = located.rpartition(":")
    return Path(file), name


def get_directory(located: str) -> Path:
    """The directory of the file in what `locate` gave."""
    return split(located)[0].parent


class Modules(dict[Path, types.ModuleType]):
    """Python files by path. Each is run when it is first asked for."""

    def __missing__(self, path: Path) -> types.ModuleType:
        return self.setdefault(path, _execute(path))

    def function(self, located: str) -> Any:
        """The function, or anything else that can be called, at what `locate` gave."""
        path, name = split(located)
        if not callable(function := getattr(self[path], name, None)):
            known = [own for own, value in vars(self[path]).items() if callable(value)]
            raise InputError(f"{path.name} has no function {name!r}. {suggestion(name, known)}")
        return function


def _execute(path: Path) -> types.ModuleType:
    """Run a Python file as a module that can import its neighbours."""
    name = module_name(path)
    loader = SourceLoader.from_file(name, path)
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module.__loader__ = loader
    loader.exec_module(module)
    return module


def gather(
    paths: Iterable[Path], module_names: Iterable[str], folders: Iterable[Path]
) -> dict[str, Source]:
    """These files and modules, and what their import statements reach in `folders`, by name."""
    found = {module_name(path): Source(str(path), path.read_bytes()) for path in paths}
    places = [str(folder) for folder in folders]
    seen = {name.partition(".")[0] for name in module_names}
    for name in seen:
        found.update(_neighbour(name, places))
    unread = list(found.values())
    while unread:
        names = set(_imported(unread.pop().code)) - seen
        seen |= names
        for name in names:
            found |= (more := dict(_neighbour(name, places)))
            unread += more.values()
    return found


def _imported(code: bytes) -> Iterator[str]:
    """The top-level names that `code` imports, inside its functions too."""
    with contextlib.suppress(SyntaxError):  # a package may hold files that nothing imports
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _neighbour(name: str, folders: list[str]) -> Iterator[tuple[str, Source]]:
    """The module or whole package `name`, if importing it takes it from one of `folders`."""
    if name == "shiftlab" or not (near := PathFinder.find_spec(name, folders)):
        return
    if not (used := importlib.util.find_spec(name)) or not _same(used.origin, near.origin):
        return
    if near.origin and near.origin.endswith(".py") and not near.submodule_search_locations:
        yield name, Source(near.origin, Path(near.origin).read_bytes())
    for root in [own for folder in folders if (own := Path(folder, name)).is_dir()]:
        if near.submodule_search_locations is not None:
            yield from _package(name, root)


def _same(first: str | None, second: str | None) -> bool:
    return (first and Path(first).resolve()) == (second and Path(second).resolve())


def _package(name: str, folder: Path) -> Iterator[tuple[str, Source]]:
    start = folder / "__init__.py"
    yield name, Source(str(start), start.read_bytes() if start.is_file() else b"", True)
    for path in sorted(folder.iterdir(), key=Path.is_file):
        if path.is_dir() and path.name.isidentifier() and any(path.rglob("*.py")):
            yield from _package(f"{name}.{path.name}", path)
        elif path.suffix == ".py" and path != start and path.is_file():
            yield f"{name}.{path.stem}", Source(str(path), path.read_bytes())
