"""A comparison's table, for the terminal and as JSON, CSV, Markdown and LaTeX."""

import json
import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from clt.errors import some
from clt.evaluation.metrics import basis_text
from clt.report.comparison import Group, Run, Spread
from clt.report.tables import csv_text, print_table
from clt.ui.console import console, printable

FIGURES: dict[str, tuple[str, Callable[[Run], float | None]]] = {
    "average_incremental_accuracy": ("Average", lambda run: run.metrics["average_incremental_accuracy"]),
    "final_accuracy": ("Final", lambda run: run.metrics["tasks"][-1]["accuracy"]),
    "forgetting": ("Forgetting", lambda run: run.metrics["forgetting"]),
}
SCORED_ON, DIFFERS = REMARKS = "Scored on", "Differs in"
LONGEST_VALUE = 40
LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, these would be read as its argument
    "*": "{*}",
    "±": r"$\pm$",
}


def table(groups: Sequence[Group]) -> tuple[list[str], list[list[str]]]:
    """Columns that are empty for every group are left out."""
    rows = []
    for group in groups:
        record, unfinished = _record(group), len(group.runs) - len(group.finished)
        seeds = some(list(map(str, record["seeds"])), 6)
        row = {
            "Run": group.label,
            "Seeds": " + ".join(filter(None, [seeds, f"{unfinished} unfinished" * bool(unfinished)])),
        }
        row |= {title: _spread(group.spread(value)) for title, value in FIGURES.values()}
        row["Published"] = f"{group.published['average_incremental_accuracy']:.2f}" if group.published else ""
        row["Params"] = f"{record['parameters'] / 1e6:.2f}M" if record["parameters"] else ""
        row["Time"] = str(timedelta(seconds=round(record["seconds"]))) if record["seconds"] else ""
        rows.append(row | {SCORED_ON: record["scored_on"], DIFFERS: _differences(group)})
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    return headers, [[row[header] for header in headers] for row in rows]


def print_comparison(groups: Sequence[Group]) -> None:
    """The remarks go underneath, where they cannot squeeze the figures."""
    headers, rows = table(groups)
    shown = len(set(headers) - set(REMARKS))
    print_table(headers[:shown], [row[:shown] for row in rows])
    if headers[shown:]:
        console().print()
        print_table([headers[0], *headers[shown:]], [[row[0], *row[shown:]] for row in rows])


def as_json(groups: Sequence[Group]) -> str:
    return json.dumps([_record(group) for group in groups], indent=1)


def as_csv(groups: Sequence[Group]) -> str:
    headers = [
        "name",
        "runs",
        "unfinished",
        *(f"{key}_{part}" for key in FIGURES for part in ("mean", "std")),
    ]
    rows = []
    for group in groups:
        record = _record(group)
        figures = [(record[key] or {}).get(part) for key in FIGURES for part in ("mean", "std")]
        published = (group.published or {}).get("average_incremental_accuracy")
        facts = [
            published,
            record["parameters"],
            record["seconds"],
            _differences(group),
            record["scored_on"],
            ", ".join(group.caveats),
        ]
        rows.append([group.name, len(record["runs"]), len(record["unfinished"]), *figures, *facts])
    return csv_text(
        [[*headers, "published", "parameters", "seconds", "differences", "scored_on", "caveats"], *rows]
    )


def as_markdown(groups: Sequence[Group]) -> str:
    def escaped(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|$&~!]", r"\\\g<0>", printable(cell.replace("\n", " ")))

    headers, rows = table(groups)
    lines = [headers, ["---"] * len(headers), *([escaped(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_latex(groups: Sequence[Group]) -> str:
    def line(cells: list[str]) -> str:
        return (
            " & ".join(
                printable(cell.replace("\n", " ")).translate(str.maketrans(LATEX_ESCAPES)) for cell in cells
            )
            + r" \\"
        )

    headers, rows = table(groups)
    columns = "".join("l" if header in ("Run", "Seeds", *REMARKS) else "r" for header in headers)
    top = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(headers), r"\midrule"]
    return "\n".join([*top, *map(line, rows), r"\bottomrule", r"\end{tabular}"])


def _record(group: Group) -> dict[str, Any]:
    finished = group.finished
    spreads = {key: group.spread(value) for key, (_, value) in FIGURES.items()}
    seconds = group.spread(lambda run: run.manifest.seconds if run.manifest else None)
    return {
        "name": group.name,
        "runs": [str(run.folder.path) for run in finished],
        "seeds": [run.settings.get("seed") for run in finished],
        "unfinished": [
            str(run.folder.path) for run in group.runs if not any(run is each for each in finished)
        ],
        **{key: each and {"mean": each.mean, "std": each.deviation} for key, each in spreads.items()},
        "published": group.published,
        "parameters": next((run.manifest.parameters for run in finished if run.manifest), None),
        "seconds": seconds and round(seconds.mean, 1),
        "differences": group.differences,
        "scored_on": " or ".join(dict.fromkeys(basis_text(run.metrics["tasks"][-1]) for run in finished)),
        "caveats": group.caveats,
    }


def _spread(spread: Spread | None) -> str:
    if spread is None:
        return ""
    return f"{spread.mean:.2f}" + ("" if spread.deviation is None else f" ± {spread.deviation:.2f}")


def _differences(group: Group) -> str:
    def shown(value: Any) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 3]}..."

    return ", ".join(
        " + ".join(value) if key == "plugins" else f"{key.removeprefix('plugins.')}={shown(value)}"
        for key, value in group.differences.items()
    )
