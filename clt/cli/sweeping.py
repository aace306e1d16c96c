"""`clt run` and `clt resume`, for a sweep."""

import json
from pathlib import Path

from clt.errors import CltError, some
from clt.recipe.loading import PLUGIN_FILE
from clt.recipe.sweep import Sweep
from clt.report import formats
from clt.report.columns import Comparison
from clt.report.comparison import compare
from clt.report.tables import print_table
from clt.store.sweep_folder import SweepFolder
from clt.ui.console import emit, say
from clt.workflows.sweeps import Changes, finish_sweep, plan_members

__all__ = ["Changes", "describe", "finish", "start"]

COLUMNS = {"variant": "Variant", "seed": "Seed", "folder": "Folder", "task_0": "Task 0"}


def describe(sweep: Sweep, as_json: bool) -> None:
    firsts: dict[str, str] = {}
    rows = []
    for member in plan_members(sweep):
        first = firsts.setdefault(member.base, member.folder)
        rows.append(
            [
                member.name,
                member.seed,
                member.folder,
                "trained" if first == member.folder else f"from {first}",
            ]
        )
    if as_json:
        emit(json.dumps({"runs": [dict(zip(COLUMNS, row, strict=True)) for row in rows]}))
    else:
        print_table(list(COLUMNS.values()), rows)


def start(sweep: Sweep, out: Path | None, as_json: bool) -> None:
    members = plan_members(sweep)
    folder = SweepFolder(out) if out else SweepFolder.named_after(sweep.name)
    folder.check_usable_for(members)  # before a lock file is left in it
    with folder.locked():
        folder.check_usable_for(members)
        folder.write_members(members)
    plugins = (options for variant in sweep.variants for options in variant.recipe.plugins.values())
    files = [Path(each[PLUGIN_FILE]) for each in plugins if PLUGIN_FILE in each]
    finish(folder, Changes(plugin_files=files), as_json)


def finish(folder: SweepFolder, changes: Changes, as_json: bool = False) -> None:
    with folder.locked():
        failed = finish_sweep(folder, changes)
    comparison = Comparison(compare([folder.path]))
    if as_json:
        emit(formats.as_json(comparison))
    else:
        formats.print_comparison(comparison)
    say(f"Saved in {folder.path}")
    if failed:
        raise CltError(
            f"{len(failed)} run(s) failed: {some([member.folder for member in failed], 10)}. "
            f"To try them again: clt resume {folder.path}"
        )
