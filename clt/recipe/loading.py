"""Builds one recipe from a file, its parents and the command line's overrides."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from clt.errors import UserError, unknown
from clt.recipe.protocol import protocol
from clt.recipe.reader import Layer, read_assignment, read_file
from clt.recipe.schema import Recipe
from clt.recipe.shipped import find_shipped, shipped_recipes
from clt.recipe.tree import Keys, Tree, differences, merge
from clt.recipe.validation import at, validate

NAMED_SOURCE = re.compile(r"\w{2,}:")
"""Marks a `data.root` that is no path, such as `sample:fashion-mnist`."""
PLUGIN_FILE = "file"
"""The option that makes a plugin come from a local file."""


@dataclass(frozen=True)
class LoadedRecipe:
    recipe: Recipe
    name: str
    places: dict[Keys, str] = field(default_factory=dict)


def load_recipe(name: str, assignments: Sequence[str] = (), data: Path | None = None) -> LoadedRecipe:
    """`name` is a path or a shipped recipe's name, and `assignments` are `key=value` texts."""
    path = find_recipe(name)
    return build_recipe(path.stem, [*lineage(path), *overrides(assignments, data)])


def overrides(assignments: Sequence[str], data: Path | None) -> list[Layer]:
    moved = [Layer({"data": {"root": str(data), "download": None}})] if data is not None else []
    return [*map(read_assignment, assignments), *moved]


def build_recipe(name: str, layers: Sequence[Layer]) -> LoadedRecipe:
    tree: Tree = {}
    places: dict[Keys, str] = {}
    for layer in layers:
        tree = _lay_over(tree, layer.tree)
        places |= layer.places
    if tree.pop("sweep", None):
        raise UserError(f"{name} is a sweep of several runs, and one run's recipe is needed here.")
    if isinstance(plugins := tree.get("plugins"), dict):
        listed = {plugin: options for plugin, options in plugins.items() if options is not None}
        tree["plugins"] = {plugin: _checked(plugin, options, places) for plugin, options in listed.items()}
    recipe = validate(Recipe, tree, places)
    root, weights = recipe.data.root, recipe.model.weights
    if root:
        recipe = recipe.with_changes({"data.root": resolved_root(root)})
    if weights:
        recipe = recipe.with_changes({"model": {"weights": _absolute(weights), "pretrained": True}})
    return LoadedRecipe(recipe, name, places)


def resolved_root(root: str) -> str:
    return root if NAMED_SOURCE.match(root) and not Path(root).exists() else _absolute(root)


def dump_recipe(recipe: Recipe) -> str:
    tree = recipe.model_dump(mode="json")
    # PyYAML writes U+0085 as it is, and reads it as a line break. Such a recipe is written in escapes.
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode="\\x85" not in ascii(tree))


def find_recipe(name: str, beside: Path = Path()) -> Path:
    for path in (beside / Path(name).expanduser(), beside / f"{name}.yaml", find_shipped(name)):
        if path and path.is_file():
            return path
    choices = unknown("recipe", name, shipped_recipes())
    raise UserError(f"There is no file {beside / name}. {choices} `clt recipes` describes them all.")


def lineage(path: Path, children: tuple[Path, ...] = ()) -> list[Layer]:
    """The file's layers, furthest parent first."""
    if path.resolve() in children:
        raise UserError(f"{path} extends itself, directly or through its parents.")
    layer = read_file(path)
    parent = layer.tree.pop("extends", None)
    if parent is None:
        return [layer]
    if not isinstance(parent, str):
        raise UserError(at(layer.places, ("extends",), "`extends` names one recipe."))
    # A local `quickstart.yaml` that extends `quickstart` means the shipped one.
    shipped = find_shipped(parent) if parent == path.stem else None
    return [*lineage(shipped or find_recipe(parent, path.parent), (*children, path.resolve())), layer]


def _checked(plugin: str, options: Any, places: dict[Keys, str]) -> Tree:
    if not isinstance(options, dict):
        advice = f"Write `{plugin}: {{}}` for its defaults, or `{plugin}: null` to remove it."
        raise UserError(at(places, ("plugins", plugin), f"plugins.{plugin} is {options!r}. {advice}"))
    return options | ({PLUGIN_FILE: _absolute(str(options[PLUGIN_FILE]))} if PLUGIN_FILE in options else {})


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().resolve())


def _lay_over(tree: Tree, changes: Tree) -> Tree:
    """Merges, and drops a published figure whose protocol the changes alter."""
    if isinstance(budget := changes.get("memory"), dict) and any(v is not None for v in budget.values()):
        one_replaces_the_other = {"memory": {"per_class": None, "total": None}}
        changes = merge(one_replaces_the_other, changes)
    merged = merge(tree, changes)
    if "published" in tree and "published" not in changes and differences(protocol(tree), protocol(merged)):
        del merged["published"]
    return merged
