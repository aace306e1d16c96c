"""The figures that a comparison can show, and their values for each group of runs."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from clt.errors import UserError, unknown
from clt.evaluation.metrics import backward_transfer
from clt.report.comparison import Group, Run, Spread
from clt.report.costs import flops, memory_mb
from clt.report.pairing import Difference, paired


class Column(NamedTuple):
    key: str
    """Its name in JSON and CSV."""
    title: str
    value: Callable[[Run], float | None]
    cost: Callable[[float], str] | None = None
    """Writes a cost, which is shown with no deviation. The other columns are in percent."""
    better: Callable[[list[float]], float] | None = None


def _metric(key: str, title: str, better: Callable[[list[float]], float] = max) -> Column:
    return Column(key, title, lambda run: run.metrics.get(key), None, better)


def _recorded(key: str, title: str, cost: Callable[[float], str]) -> Column:
    return Column(key, title, lambda run: getattr(run.manifest, key), cost)


def _count(number: float) -> str:
    unit, suffix = next(
        each for each in ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")) if max(1, number) >= each[0]
    )
    return f"{number / unit:.{2 * bool(suffix)}f}{suffix}"


def _published(run: Run) -> float | None:
    is_protocol = run.manifest and not run.manifest.delivery
    return (run.settings.get("published") or {}).get("average_incremental_accuracy") if is_protocol else None


COLUMNS = {
    "average": _metric("average_incremental_accuracy", "Average"),
    "final": Column("final_accuracy", "Final", lambda run: run.metrics["tasks"][-1]["accuracy"], None, max),
    "anytime": _metric("anytime_accuracy", "Anytime"),
    "forgetting": _metric("forgetting", "Forgetting", min),
    "backward": Column(
        "backward_transfer", "BWT", lambda run: backward_transfer(run.metrics["accuracy_matrix"]), None, max
    ),
    "forward": _metric("forward_transfer", "FWT"),
    "published": Column("published", "Published", _published, "{:.2f}".format),
    "parameters": _recorded("parameters", "Params", _count),
    "trainable": _recorded("trainable_parameters", "Trainable", _count),
    "memory": Column("memory_mb", "MB", lambda run: memory_mb(run.folder), "{:.1f}".format),
    "flops": Column("flops", "FLOPs", lambda run: flops(run.folder, run.plugin_files), _count),
    "time": _recorded("seconds", "Time", lambda seconds: str(timedelta(seconds=round(seconds)))),
}
USUAL = ("average", "final", "anytime", "forgetting", "forward", "published", "parameters", "time")
FOR_A_PAPER = ("average", "final", "forgetting")


@dataclass
class Comparison:
    groups: Sequence[Group]
    columns: Sequence[str] = USUAL
    baseline: Group | None = None
    _values: dict[tuple[Path, str], float | None] = field(default_factory=dict)

    @classmethod
    def chosen(cls, groups: Sequence[Group], columns: Sequence[str], against: str | None) -> "Comparison":
        for name in (name for name in columns if name not in COLUMNS):
            raise UserError(unknown("column", name, COLUMNS))
        by_name = {group.name: group for group in groups}
        if against is not None and against not in by_name:
            raise UserError(f"--against: {unknown('row', against, by_name)}")
        return cls(groups, list(dict.fromkeys(columns)), by_name[against] if against else None)

    def value(self, run: Run, column: str) -> float | None:
        if (key := (run.folder.path, column)) not in self._values:
            self._values[key] = COLUMNS[column].value(run)
        return self._values[key]

    def spread(self, group: Group, column: str) -> Spread | None:
        return Spread.of([self.value(run, column) for run in group.finished])

    def difference(self, group: Group) -> Difference | None:
        """From the baseline, in the first column."""
        if self.baseline is None or group is self.baseline:
            return None

        def by_seed(each: Group) -> dict[Hashable, float | None]:
            return {run.draw: self.value(run, self.columns[0]) for run in each.finished}

        return paired(by_seed(group), by_seed(self.baseline))
