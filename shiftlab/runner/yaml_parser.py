"""Parsing YAML, with errors that give the line and the cause."""

import json
import re
import unicodedata
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

_SPACES = r"\xa0\u1680\u2000-\u200a\u202f\u205f\u3000"
_ZERO_WIDTH = r"\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff"
_INVISIBLE = f"[{_SPACES}{_ZERO_WIDTH}]"
_AT_EDGE = re.compile(f"^{_INVISIBLE}|{_INVISIBLE}$")
_BESIDE_SYNTAX = re.compile(rf"^[^#]*?(?:^|[-:,'\"\]}}]) *({_INVISIBLE})")
_TAG_PREFIX = "tag:yaml.org,2002:"


class YamlError(Exception):
    """A fault in a YAML text. `line_number` counts from 1."""

    def __init__(self, line_index: int, problem: str) -> None:
        super().__init__(problem)
        self.line_number = line_index + 1


def parse_yaml(content: bytes) -> tuple[Any, Node | None]:
    """The value of a YAML document, and its tree of nodes, which knows the lines."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.Scanner = _Scanner
    try:
        tree = yaml.compose(content)
        return None if tree is None else yaml.constructor.construct_document(tree), tree
    except ReaderError as error:
        raise _explain_reader_error(error, content) from None
    except MarkedYAMLError as error:
        raise _explain_syntax_error(error, _decode(content)) from None


class _Scanner(Scanner):
    """Gives a line to the raw errors of an invalid escape sequence or %YAML version."""

    def fetch_more_tokens(self) -> Any:
        try:
            return super().fetch_more_tokens()
        except (OverflowError, ValueError) as error:
            raise YamlError(self.reader.line, f"invalid escape sequence: {error}") from None

    def scan_yaml_directive_value(self, start_mark: Any) -> Any:
        if (version := super().scan_yaml_directive_value(start_mark)) not in ((1, 1), (1, 2)):
            raise YamlError(start_mark.line, "the %YAML version must be 1.1 or 1.2.")
        return version


class _Constructor(SafeConstructor):
    """Refuses the scalars that do not mean what they appear to."""

    def construct_mapping(self, node: Node, deep: bool = False) -> Any:
        for key, _ in node.value if isinstance(node, MappingNode) else ():
            if _is_plain(key) and (match := _AT_EDGE.search(key.value)):
                raise _explain_invisible(key.start_mark.line, match[0], key.value)
        return super().construct_mapping(node, deep)

    def construct_non_recursive_object(self, node: Node, tag: str | None = None) -> Any:
        line_index = node.start_mark.line
        kind = str(node.tag).removeprefix(_TAG_PREFIX)
        if kind == "timestamp":
            raise YamlError(
                line_index,
                f"YAML reads {node.value} as a date, and a config holds no dates. Put it in "
                "quotes to make it text.",
            )
        match = re.search(_INVISIBLE, node.value) if _is_plain(node) else None
        if match and not _is_text_when_visible(node.value):
            raise _explain_invisible(line_index, match[0], node.value)
        try:
            return super().construct_non_recursive_object(node, tag)
        except (LookupError, ValueError):
            raise YamlError(
                line_index,
                f"{node.value!r} is not a valid {kind}. Correct it, or put it in quotes with no "
                "tag to make it text.",
            ) from None


def _is_plain(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style


def _is_text_when_visible(scalar: str) -> bool:
    """Whether `scalar` would still be a string if it held ordinary spaces only."""
    visible = re.sub(f"[{_SPACES}]", " ", re.sub(f"[{_ZERO_WIDTH}]", "", scalar))
    try:
        return isinstance(YAML(typ="safe", pure=True).load(visible), str)
    except (YAMLError, ValueError):
        return False


def _explain_invisible(line_index: int, character: str, context: str) -> YamlError:
    name = unicodedata.name(character).lower()
    return YamlError(
        line_index,
        f"{context!r} holds an invisible character, U+{ord(character):04X} ({name}). Delete it, "
        "or replace it with an ordinary space.",
    )


def _decode(content: bytes) -> str:
    """The text, for finding a fault's line. YAML and JSON have the same rules for encodings."""
    return content.decode(json.detect_encoding(content), "replace")


def _explain_reader_error(error: ReaderError, content: bytes) -> YamlError:
    if error.encoding == "unicode":  # then `position` counts characters, and otherwise bytes
        preceding_text = _decode(content)[: error.position]
        problem = f"the control character U+{error.character:04X} is not allowed. Delete it."
    else:
        preceding_text = _decode(content[: error.position])
        problem = f"the byte 0x{error.character:02X} is not valid UTF-8. Save the text as UTF-8."
    return YamlError(preceding_text.count("\n"), problem)


def _explain_syntax_error(error: MarkedYAMLError, text: str) -> YamlError:
    line_index = error.problem_mark.line
    problem = " ".join(str(error.problem).split())
    if "character '\\t'" in problem:
        return YamlError(line_index, "a tab is not allowed here. Replace it with spaces.")
    if "constructor for the tag" in problem:
        return YamlError(line_index, f"{problem}. Put the value in quotes to make it text.")
    if "duplicate key" in problem:
        return YamlError(line_index, f"{problem}. Keep one of the two.")
    lines = text.split("\n")[: line_index + 1]
    for index, line in reversed(list(enumerate(lines))):
        if match := _BESIDE_SYNTAX.search(line):
            return _explain_invisible(index, match[1], line.rstrip("\r"))
    if error.context == "while scanning a simple key":
        problem = "a key must be followed by a colon and a space."
        return YamlError(error.context_mark.line, problem)
    if error.context == "while scanning a quoted scalar":
        return YamlError(error.context_mark.line, f"the quote is not closed: {problem}.")
    if error.context_mark is not None and error.context_mark.line != line_index:
        problem += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return YamlError(line_index, problem)
