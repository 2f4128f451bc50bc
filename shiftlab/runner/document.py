"""A YAML file with its command-line overrides, which can say where each value came from."""

import hashlib
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode

from shiftlab.errors import InputError
from shiftlab.runner.yaml_parser import YamlError, parse_yaml

Place = tuple[str | int, ...]


class Document:
    """The `values` of a config file. A place is a path of keys and list positions within it.

    Given `values`, the file is not parsed, and errors name no line.
    """

    def __init__(self, path: Path, values: dict[str, Any] | None = None) -> None:
        self.path = path
        self._tree: Node | None = None
        self._overrides: dict[Place, str] = {}
        content = path.read_bytes()
        self.digest = hashlib.sha256(content).hexdigest()
        if values is None:
            try:
                parsed, self._tree = parse_yaml(content)
            except YamlError as error:
                raise InputError(f"{path}:{error.line_number}: {error}") from None
            if not isinstance(parsed, dict):
                raise InputError(
                    f"{path}:1: a config is a mapping, with keys such as trial and trials."
                )
            values = parsed
        self.values = values

    def override(self, place: Sequence[str], text: str, flag: str) -> None:
        """Set `place` to the YAML value `text`."""
        parent = self.values
        for key in place[:-1]:
            parent = parent.setdefault(key, {})
            if not isinstance(parent, dict):
                raise InputError(f"{flag}: {key} is not a mapping, so it has no keys to set.")
        try:
            value, _ = parse_yaml(os.fsencode(text))
        except YamlError as error:
            raise InputError(f"{flag}: {error}") from None
        if place[0] == "grid" and len(place) == 2 and not isinstance(value, list):
            value = [value]
        parent[place[-1]], self._overrides[tuple(place)] = value, flag

    def overridden(self, place: Place) -> bool:
        return any(place[: len(own)] == own[: len(place)] for own in self._overrides)

    def error(self, place: Place, problem: str) -> InputError:
        """An error that starts with the file and line of `place`, or with the flag that set it."""
        name = ".".join(str(key) for key in place if isinstance(key, str))
        if not name.isprintable():
            name = ascii(name)
        return InputError(f"{self._where(place)}: {name}{': ' if name else ''}{problem}")

    def _where(self, place: Place) -> str:
        for own, flag in self._overrides.items():
            if place and place[: len(own)] == own[: len(place)]:
                return flag
        if self._tree is None:
            return str(self.path)
        node, line = self._tree, 0
        for key in place:
            if isinstance(node, MappingNode):
                pairs = {str(name.value): (name, value) for name, value in node.value}
            else:
                items = node.value if isinstance(node, SequenceNode) else []
                pairs = {str(i): (item, item) for i, item in enumerate(items)}
            if str(key) not in pairs:
                break
            label, node = pairs[str(key)]
            line = label.start_mark.line
        return f"{self.path}:{line + 1}"


def dump(values: dict[str, Any]) -> str:
    """`values` as YAML, with the keys in order."""
    yaml, stream = YAML(), io.StringIO()
    yaml.default_flow_style = None
    yaml.dump(values, stream)
    return stream.getvalue()
