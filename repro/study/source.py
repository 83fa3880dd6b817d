"""A YAML 1.2 file, with the line of every key kept for error messages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from repro.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000

Location = Sequence[str | int]


def read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def parse_value(text: str) -> Any:
    """One value from the command line, read as it would be in a study."""
    return Source.parse(text, f"'{text}'").data


@dataclass(frozen=True)
class Source:
    name: str
    data: Any
    root: Node | None

    @classmethod
    def parse(cls, text: str, name: str) -> "Source":
        yaml = YAML(typ="safe", pure=True)
        try:
            root = yaml.compose(text)
            if root is None:
                return cls(name, None, None)
            _check(root, name)
            return cls(name, yaml.constructor.construct_document(root), root)
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            hint = _hint(text, str(error.problem))
            raise InputError(f"{name}:{mark.line + 1}: not valid YAML: {error.problem}.{hint}") from None
        except RecursionError:
            raise InputError(f"{name} is nested too deeply.") from None
        except (YAMLError, KeyError, ValueError, TypeError) as error:
            raise InputError(f"{name}: not valid YAML: {error}") from None

    def place(self, location: Location) -> str:
        """`file:line` of a key, or of the closest enclosing one that the file has."""
        node, line = self.root, 0
        for step in location:
            if isinstance(node, MappingNode):
                for key, value in node.value:
                    if key.value == str(step):
                        node, line = value, key.start_mark.line
                        break
            elif isinstance(node, SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line
        return f"{self.name}:{line + 1}"

    def as_typed(self, location: Sequence[str]) -> list[str] | None:
        """The text of each item in a list of plain values, so that `3.10` or `007` stays as it is."""
        node = self.root
        for step in location:
            pairs = node.value if isinstance(node, MappingNode) else ()
            node = next((value for key, value in pairs if key.value == step), None)
        if isinstance(node, SequenceNode) and all(isinstance(item, ScalarNode) for item in node.value):
            return [item.value for item in node.value]
        return None

    def error(self, location: Location, message: str) -> InputError:
        return InputError(f"{self.place(location)}: {message}")


def _hint(text: str, problem: str) -> str:
    if "'\\t'" in problem:
        return " Indent with spaces, not tabs."
    if text.lstrip().startswith("```"):
        return " Remove the lines of backticks around it."
    if "\u00a0" in text:
        return " It has non-breaking spaces, as text copied from a web page may. Replace them with spaces."
    return ""


def _children(node: Node) -> Iterator[Node]:
    if isinstance(node, SequenceNode):
        yield from node.value
    elif isinstance(node, MappingNode):
        for pair in node.value:
            yield from pair


def _check(root: Node, name: str) -> None:
    """Refuse repeated keys, and aliases that expand without bound."""
    waiting, seen = [root], 0
    while waiting:
        node = waiting.pop()
        children = list(_children(node))
        waiting += children
        if (seen := seen + len(children)) > MAX_VALUES:
            raise InputError(f"{name} expands to more than {MAX_VALUES:,} values. Check its YAML aliases.")
        lines: dict[str, int] = {}
        for key, _ in node.value if isinstance(node, MappingNode) else ():
            line = key.start_mark.line + 1
            if not isinstance(key.value, str):
                raise InputError(f"{name}:{line}: a key must be a plain name.")
            if key.value in lines:
                raise InputError(
                    f"{name}:{line}: the key '{key.value}' is repeated from line {lines[key.value]}."
                )
            lines[key.value] = line
