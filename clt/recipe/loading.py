"""Builds one recipe from a file, its parents and the command line's overrides."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from clt.errors import UserError, unknown
from clt.recipe.reader import MAX_BYTES, Layer, read_assignment, read_document
from clt.recipe.schema import Recipe
from clt.recipe.shipped import find_shipped, shipped_recipes
from clt.recipe.tree import Keys, Tree, differences, merge
from clt.recipe.validation import at, validate

SAMPLE_PREFIX = "sample:"
"""Marks a `data.root` that names data shipped in the package."""

OUTSIDE_PROTOCOL = (
    *("description", "seed", "device", "precision", "deterministic", "compile", "checkpoint"),
    *("data.root", "data.download", "data.obtain", "data.workers", "data.resident_mb"),
)


@dataclass(frozen=True)
class LoadedRecipe:
    recipe: Recipe
    name: str
    places: dict[Keys, str] = field(default_factory=dict)


def load_recipe(name: str, assignments: Sequence[str] = (), data: Path | None = None) -> LoadedRecipe:
    """`name` is a path or a shipped recipe's name, and `assignments` are `key=value` texts."""
    path = _find(name, Path())
    layers = [*_lineage(path), *map(read_assignment, assignments)]
    if data is not None:
        layers.append(Layer({"data": {"root": str(data), "download": None}}))
    tree: Tree = {}
    places: dict[Keys, str] = {}
    for layer in layers:
        tree = _lay_over(tree, layer.tree)
        places |= layer.places
    if isinstance(plugins := tree.get("plugins"), dict):
        tree["plugins"] = {name: options for name, options in plugins.items() if options is not None}
        for plugin, options in tree["plugins"].items():
            if not isinstance(options, dict):
                advice = f"Write `{plugin}: {{}}` for its defaults, or `{plugin}: null` to remove it."
                raise UserError(at(places, ("plugins", plugin), f"plugins.{plugin} is {options!r}. {advice}"))
    recipe = validate(Recipe, tree, places)
    if not recipe.data.root.startswith(SAMPLE_PREFIX):
        root = str(Path(recipe.data.root).expanduser().resolve())
        recipe = recipe.model_copy(update={"data": recipe.data.model_copy(update={"root": root})})
    return LoadedRecipe(recipe, path.stem, places)


def dump_recipe(recipe: Recipe) -> str:
    return yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def _find(name: str, beside: Path) -> Path:
    for path in (beside / Path(name).expanduser(), beside / f"{name}.yaml", find_shipped(name)):
        if path and path.is_file():
            return path
    raise UserError(f"There is no file {beside / name}. {unknown('recipe', name, shipped_recipes())}")


def _lineage(path: Path, children: tuple[Path, ...] = ()) -> list[Layer]:
    """The file's layers, furthest parent first."""
    if path.resolve() in children:
        raise UserError(f"{path} extends itself, directly or through its parents.")
    with path.open("rb") as file:
        layer = read_document(file.read(MAX_BYTES + 1), str(path))
    parent = layer.tree.pop("extends", None)
    if parent is None:
        return [layer]
    if not isinstance(parent, str):
        raise UserError(at(layer.places, ("extends",), "`extends` names one recipe."))
    # A local `quickstart.yaml` that extends `quickstart` means the shipped one.
    shipped = find_shipped(parent) if parent == path.stem else None
    return [*_lineage(shipped or _find(parent, path.parent), (*children, path.resolve())), layer]


def _lay_over(tree: Tree, changes: Tree) -> Tree:
    """Merges, and drops a published figure whose protocol the changes alter."""
    if isinstance(budget := changes.get("memory"), dict) and any(v is not None for v in budget.values()):
        changes = merge(
            {"memory": {"per_class": None, "total": None}}, changes
        )  # one budget replaces the other
    merged = merge(tree, changes)
    altered = (f"{key}." for key in differences(tree, merged))
    neutral = tuple(f"{key}." for key in OUTSIDE_PROTOCOL)
    if "published" not in changes and not all(key.startswith(neutral) for key in altered):
        merged.pop("published", None)
    return merged
