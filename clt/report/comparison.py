"""Finds runs, and groups those that differ only by their seed."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from clt.errors import UserError, some
from clt.evaluation.metrics import Metrics, is_partial
from clt.recipe.protocol import protocol
from clt.recipe.tree import Tree, is_under
from clt.store.files import hash_of
from clt.store.folder import RECIPE, SWEEP
from clt.store.migration import upgraded_settings
from clt.store.records import Manifest
from clt.store.run_folder import RunFolder
from clt.store.sweep_folder import SweepFolder
from clt.ui.console import say

DEEPEST_SEARCH = 3
ORDER = re.compile(r"(^|[-_, ]+)(scenario\.)?o(rder)?[-_=]?\d+")
STAMP_OR_SEED = re.compile(r"(-\d{8}-\d{6}(-\d+)?|[-_]s(eed)?[-_]?\d+)+$")


class Spread(NamedTuple):
    mean: float
    deviation: float | None
    """The sample's standard deviation, which takes two runs."""

    @classmethod
    def of(cls, values: Sequence[float | None]) -> "Spread | None":
        known = [value for value in values if value is not None]
        return cls(fmean(known), stdev(known) if len(known) > 1 else None) if known else None


@dataclass(frozen=True)
class Run:
    name: str
    folder: RunFolder
    settings: Tree
    metrics: Metrics
    manifest: Manifest | None
    """Of the last finished task."""
    data: str | None
    """A hash of the images, once the run has read them."""
    plugin_files: Sequence[Path] = ()
    """Those that the user vouches for."""

    @property
    def draw(self) -> tuple[Any, str]:
        """The seed and the class order, by which runs are told apart in a group, and paired across groups."""
        return self.settings.get("seed"), str(self.settings.get("scenario", {}).get("order"))

    @property
    def data_root(self) -> str | None:
        return self.settings.get("data", {}).get("root")


@dataclass
class Group:
    name: str
    settings: Tree
    runs: list[Run] = field(default_factory=list)
    differences: Tree = field(default_factory=dict)
    """Its values of the settings in which the groups differ."""

    @property
    def finished(self) -> list[Run]:
        """Only these count in a mean."""
        return [run for run in self.runs if run.metrics["finished"] and run.manifest]

    @property
    def published(self) -> dict[str, Any] | None:
        figures = [run.settings.get("published") for run in self.runs]
        is_protocol = not any(run.manifest and run.manifest.delivery for run in self.runs)
        return next(filter(None, figures), None) if is_protocol else None

    @property
    def caveats(self) -> list[str]:
        """Why its figures are not those of a whole test set."""
        on_validation = any(run.data_root and run.settings["data"].get("validation") for run in self.runs)
        partial = any(is_partial(task) for run in self.runs for task in run.metrics["tasks"])
        return ["validation"] * on_validation + ["partly tested"] * partial

    @property
    def label(self) -> str:
        return " ".join([self.name, *(f"({each})" for each in self.caveats)])


def compare(
    paths: Sequence[Path], over_orders: bool = False, plugin_files: Sequence[Path] = ()
) -> list[Group]:
    runs = {
        run.folder.path: replace(run, plugin_files=plugin_files) for path in paths for run in _found(path)
    }
    groups: dict[str, list[Group]] = {}
    for run in sorted(runs.values(), key=lambda run: run.data is None):
        settings = {
            k: v for k, v in protocol(run.settings).items() if not (over_orders and k == "scenario.order")
        }
        settings.pop("data.white_level", None)  # the images decide it
        if run.manifest and run.manifest.plugin_files:
            settings["plugin files"] = " ".join(each[:8] for each in run.manifest.plugin_files)
        # Under another order, some of a data set's classes are other images.
        is_part = (
            over_orders and settings.get("scenario.classes") and not (run.manifest and run.manifest.delivery)
        )
        data = run.data_root if is_part else run.data
        alike = groups.setdefault(hash_of(settings), [])
        group = next((each for each in alike if data in (None, each.settings["data"])), None)
        if group is None:
            alike.append(group := Group("", settings | {"data": data}))
        _add_once(group, run)
    order = {path: position for position, path in enumerate(runs)}
    result = sorted(
        (g for alike in groups.values() for g in alike),
        key=lambda g: min(order[r.folder.path] for r in g.runs),
    )
    _name(result)
    _contrast(result)
    return result


def _add_once(group: Group, run: Run) -> None:
    """A copy or a fork of a run is the same seed again, and no new sample. The first finished one counts."""
    at = next((at for at, each in enumerate(group.runs) if each.draw == run.draw), None)
    if at is None:
        group.runs.append(run)
        return
    if run.metrics["finished"] and not group.runs[at].metrics["finished"]:
        group.runs[at], run = run, group.runs[at]
    say(f"Left out {run.folder.path}, which has the settings and seed of {group.runs[at].folder.path}.")


def _found(path: Path) -> list[Run]:
    if not (runs := list(_runs_under(path.expanduser(), DEEPEST_SEARCH))):
        raise UserError(f"{path} is not a run, a sweep, or a folder that holds any.")
    return runs


def _runs_under(path: Path, depth: int) -> Iterator[Run]:
    if (path / RECIPE).is_file():
        folder = RunFolder(path)
        is_member = re.fullmatch(r"seed-\d+", folder.path.name)
        yield _read(folder.path.parent.name if is_member else folder.path.name, folder, None)
    elif (path / SWEEP).is_file():
        sweep = SweepFolder(path)
        yield from (_read(member.name, sweep.run_of(member), member.recipe) for member in sweep.members())
    elif depth and path.is_dir():
        for entry in sorted(
            (each for each in path.iterdir() if not each.name.startswith(".")), key=_naturally
        ):
            yield from _runs_under(entry, depth - 1)


def _naturally(path: Path) -> str:
    """So that run-2 comes before run-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name)


def _read(name: str, folder: RunFolder, planned: Tree | None) -> Run:
    settings = folder.settings() if folder.has_recipe() or planned is None else upgraded_settings(planned)
    count = folder.finished_tasks()
    manifest = folder.record(count - 1).manifest if count else None
    data: list[Any] = []
    if settings.get("data", {}).get("root") and (survey := folder.survey()):
        data += sorted(record.sha256 for records in survey.splits.values() for record in records)
    if manifest and manifest.delivery:
        earlier = (folder.record(index).manifest for index in range(count))
        data += [[m.sha256[m.delivery.record], m.delivery.changes] for m in earlier if m.delivery]
    return Run(name, folder, settings, folder.metrics(), manifest, hash_of(data)[:8] if data else None)


def _name(groups: list[Group]) -> None:
    for group in groups:
        names = list(dict.fromkeys(run.name for run in group.runs))
        stems = [STAMP_OR_SEED.sub("", name) or name for name in names] if len(names) > 1 else names
        if len({run.draw[1] for run in group.runs}) > 1:
            stems = [_without_order(stems, group.runs[0])]
        group.name = some(
            list(dict.fromkeys(re.sub(r"-\d{8}-\d{6}$", "", stem) or stem for stem in stems)), 2
        )
    totals, seen = Counter(group.name for group in groups), Counter[str]()
    for group in groups:
        if totals[group.name] > 1:
            seen[group.name] += 1
            group.name += f" ({seen[group.name]})"


def _without_order(names: list[str], run: Run) -> str:
    """What the names share, and otherwise the run's first plugin."""
    stems = [STAMP_OR_SEED.sub("", ORDER.sub("", name)).strip(" ,-_") for name in names]
    if len(set(stems)) > 1:
        words = zip(*(re.split(r"([\W_])", stem) for stem in stems), strict=False)
        stems = [
            "".join(same[0] for same in takewhile(lambda each: len(set(each)) == 1, words)).strip(" ,-_=")
        ]
    return stems[0] or next(iter(run.settings.get("plugins") or ()), names[0])


def _contrast(groups: list[Group]) -> None:
    """A plugin that some groups lack is named once, and its options only where they differ."""
    plugins = [
        {key.split(".")[1] for key in group.settings if key.startswith("plugins.")} for group in groups
    ]
    for group, own in zip(groups, plugins, strict=True):
        if extra := [
            name
            for name in group.runs[0].settings.get("plugins", {})
            if name in own - set.intersection(*plugins)
        ]:
            group.differences["plugins"] = extra
    for key in dict.fromkeys(key for group in groups for key in group.settings):
        plugin = key.split(".")[1] if key.startswith("plugins.") else None
        having = [
            group for group, own in zip(groups, plugins, strict=True) if plugin is None or plugin in own
        ]
        values = [group.settings.get(key) for group in having]
        follows = is_under(key, ["train.first_task"]) and values == [
            group.settings.get(key.replace("first_task.", "")) for group in having
        ]
        known = [value for value in values if value is not None] if key == "data" else values
        if len({json.dumps(value) for value in known}) > 1 and not follows:
            for group, value in zip(having, values, strict=True):
                group.differences[key] = value
