"""Expands a recipe's `sweep` section, and `--seeds`, into the recipes of single runs."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt

from clt.errors import UserError
from clt.recipe.loading import LoadedRecipe, build_recipe, find_recipe, lineage, overrides
from clt.recipe.reader import Layer
from clt.recipe.schema import Settings
from clt.recipe.tree import Keys, Tree, flattened, merge
from clt.recipe.validation import at, validate

MAX_RUNS = 2000
SECTION = "sweep"


class Section(Settings):
    seeds: list[NonNegativeInt] = []
    variants: list[dict[str, Any]] = []
    grid: dict[str, Any] = {}


@dataclass(frozen=True)
class Sweep:
    name: str
    variants: list[LoadedRecipe]
    """One for each named variant at each point of the grid."""
    seeds: list[int]
    """If empty, each variant runs once with its recipe's seed."""


def load_sweep(
    name: str, assignments: Sequence[str] = (), data: Path | None = None, seeds: Sequence[int] = ()
) -> Sweep | None:
    """None if the recipe is a single run's and no seeds are given."""
    path = find_recipe(name)
    files, last = lineage(path), overrides(assignments, data)
    own = next((index for index, layer in enumerate(files) if SECTION in layer.tree), len(files))
    tree: Tree = {}
    places: dict[Keys, str] = {}
    for layer in files + last:
        tree = merge(tree, {SECTION: layer.tree.pop(SECTION)} if SECTION in layer.tree else {})
        places |= layer.places
    if not (tree.get(SECTION) or seeds):
        return None
    section = validate(Section, tree.get(SECTION) or {}, places, (SECTION,))
    axes, seeds = _axes(section, places), list(seeds) or section.seeds
    runs = max(1, len(section.variants)) * max(1, len(seeds)) * math.prod(map(len, axes.values()))
    if runs > MAX_RUNS:
        raise UserError(f"This sweep has {runs:,} runs, and the limit is {MAX_RUNS:,}. Split it up.")
    variants = []
    for title, parent, layer in _variants(section, places):
        below = lineage(find_recipe(parent, path.parent)) if parent else files[:own]
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            label = ", ".join(filter(None, [title, *_shortened(point)])) or path.stem
            try:
                variants.append(
                    build_recipe(label, [*below, *files[own:], layer, Layer(merge({}, point)), *last])
                )
            except UserError as error:
                raise error.within(f"'{label}'") from None
    for kind, names in (("seed", seeds), ("name", [variant.name for variant in variants])):
        if repeated := [each for each, times in Counter(names).items() if times > 1]:
            raise UserError(f"The sweep has the {kind} {repeated[0]!r} twice. Keep one.")
    return Sweep(path.stem, variants, seeds)


def _axes(section: Section, places: dict[Keys, str]) -> dict[str, list[Any]]:
    axes = flattened(section.grid)
    for key, values in axes.items():
        place = (SECTION, "grid", *key.split("."))
        if key == "seed":
            raise UserError(at(places, place, "List seeds under sweep.seeds, so that they are averaged."))
        if not (isinstance(values, list) and values):
            raise UserError(at(places, place, f"sweep.grid.{key} should be a list of values to try."))
    return axes


def _variants(section: Section, places: dict[Keys, str]) -> Iterator[tuple[str, str | None, Layer]]:
    """Each variant's name, the recipe that it extends in place of the sweep's parent, and its settings."""
    if not section.variants:
        yield "", None, Layer()
    for index, variant in enumerate(section.variants):
        above, settings = (SECTION, "variants", str(index)), dict(variant)
        name, parent = settings.pop("name", None), settings.pop("extends", None)
        if name in (None, {}) and not parent:
            raise UserError(at(places, above, f"Variant {index + 1} of the sweep needs a `name`."))
        own = {keys[len(above) :]: place for keys, place in places.items() if keys[: len(above)] == above}
        yield str(parent if name in (None, {}) else name), parent and str(parent), Layer(settings, own)


def _shortened(point: Tree) -> Iterator[str]:
    """`momentum=0.1` for `plugins.bimeco.momentum`, unless another key ends the same way."""
    ends = {key: key.rpartition(".")[2] for key in point}
    for key, value in point.items():
        name = ends[key] if list(ends.values()).count(ends[key]) == 1 else key
        if key == "plugins" and isinstance(value, dict) and not any(value.values()):
            yield " + ".join(plugin for plugin, options in value.items() if options is not None)
        else:
            yield f"{name}={value if isinstance(value, str) else json.dumps(value)}"
