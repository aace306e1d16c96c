"""YAML as people type it: `07` and `no` stay text, a repeated key is refused, lines are remembered."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from clt.errors import UserError
from clt.recipe.tree import Keys, Tree, merge

MAX_BYTES = 4_000_000
MAX_VALUES = 200_000
MERGE_KEY = "<<"
NO_BREAK_SPACE = "\xa0"


@dataclass
class Layer:
    """The settings of one file or one `--set`, and where each key stands."""

    tree: Tree = field(default_factory=dict)
    places: dict[Keys, str] = field(default_factory=dict)


def read_file(path: Path) -> Layer:
    with path.open("rb") as file:
        return read_document(file.read(MAX_BYTES + 1), str(path))


def read_document(text: bytes, source: str) -> Layer:
    if len(text) > MAX_BYTES:
        raise UserError(f"{source} is larger than {MAX_BYTES:,} bytes, the limit for a recipe.")
    reader = _Reader(source, numbered=True)
    tree = reader.read(text, ())
    if not isinstance(tree, dict):
        raise UserError(f"{source} is not a recipe: it should hold lines of the form `key: value`.")
    return Layer(tree, reader.places)


def read_assignment(assignment: str) -> Layer:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals and text):
        raise UserError(f"--set takes key=value, as in --set train.epochs=5, but got '{assignment}'.")
    keys = tuple(key.split("."))
    reader = _Reader(f"--set {assignment}", numbered=False)
    reader.remember(keys, reader.source)
    return Layer(merge({}, {key: reader.read(text, keys)}), reader.places)


class _Reader:
    def __init__(self, source: str, numbered: bool) -> None:
        self.source = source
        self.numbered = numbered
        self.places: dict[Keys, str] = {}
        self.values = 0

    def read(self, text: bytes | str, keys: Keys) -> Any:
        try:
            node = yaml.compose(text, Loader=yaml.BaseLoader)
            return {} if node is None else self._value(node, keys)
        except yaml.MarkedYAMLError as error:
            problem = " ".join(filter(None, [error.context, error.problem]))
            if "'\\t'" in problem:
                problem = "YAML allows no tab here; use spaces"
            elif NO_BREAK_SPACE in getattr(error.problem_mark, "buffer", ""):
                problem += ". The text has no-break spaces, as pasted from a page; make them ordinary ones"
            raise UserError(f"{self._place(error.problem_mark)}: {problem}.") from None
        except yaml.YAMLError as error:
            raise UserError(f"{self.source} is not UTF-8 text; save it as UTF-8. ({error})") from None
        except RecursionError:
            raise UserError(f"{self.source} nests too deeply, or an alias refers to itself.") from None

    def remember(self, keys: Keys, place: str) -> None:
        for depth in range(1, len(keys) + 1):
            self.places.setdefault(keys[:depth], place)

    def _place(self, mark: Any) -> str:
        return f"{self.source}, line {mark.line + 1}" if self.numbered and mark else self.source

    def _value(self, node: yaml.Node, keys: Keys) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise UserError(f"{self.source} expands to more than {MAX_VALUES:,} values, the limit.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*keys, str(index))) for index, item in enumerate(node.value)]
        return node.value if getattr(node, "style", None) else _scalar(node.value)

    def _mapping(self, node: yaml.MappingNode, above: Keys) -> Tree:
        inherited: Tree = {}
        tree: Tree = {}
        written = set()
        for key_node, value_node in node.value:
            key, place = str(key_node.value), self._place(key_node.start_mark)
            if key == MERGE_KEY and isinstance(value_node, yaml.MappingNode):
                inherited = self._value(value_node, (*above, MERGE_KEY))
                continue
            keys = (*above, *key.split("."))
            is_leaf = not isinstance(value_node, yaml.MappingNode)
            if key in written or (is_leaf and keys in self.places):
                raise UserError(f"{place}: '{'.'.join(keys)}' is given twice; see {self.places[keys]}.")
            written.add(key)
            self.remember(keys, place)
            tree = merge(tree, {key: self._value(value_node, keys)})
        return inherited | tree


def _scalar(text: str) -> Any:
    """Types a scalar only if no spelling is lost. Validation converts the rest where a number is due."""
    if text == "":
        return {}  # `lucir:` with nothing after it
    if text in ("~", "Null", "NULL"):
        return None
    with suppress(ValueError):
        value = json.loads(text)
        if json.dumps(value) == text:
            return value
    return text
