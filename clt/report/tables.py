"""Tables for the terminal and for spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from textwrap import fill
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.table import Table

from clt.evaluation.metrics import Metrics, basis_text
from clt.recipe.schema import Published
from clt.ui.console import console, line_width, printable

FIGURE = re.compile(r"[-+\d.:± e]*[kMG]?|[-+][\d.]+ to [-+][\d.]+")
GAP = 2
OF_SOME_RUNS = {"forward_transfer": "Forward transfer", "anytime_accuracy": "Anytime accuracy"}
COLUMNS = {"accuracy": "Accuracy", "old": "Old", "new": "New", "top5": "Top-5", "task_aware": "Task-aware"}


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns of numbers are set flush right."""
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        is_text = any(isinstance(row[index], str) and not FIGURE.fullmatch(str(row[index])) for row in rows)
        table.add_column(
            printable(header), justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text
        )
    for row in rows:
        table.add_row(*map(_cell, row))
    console().print(table)


def print_figures(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Columns that do not fit the line go into a further table, which has the first column again."""
    widths = [max(cell_len(_cell(row[at])) for row in (headers, *rows)) for at in range(len(headers))]
    parts, room = list[list[int]](), 0
    for at, width in list(enumerate(widths))[1:]:
        if not parts or width + GAP > room:
            parts.append([0])
            room = line_width() - min(widths[0], line_width() // 2)
        parts[-1].append(at)
        room -= width + GAP
    for index, part in enumerate(parts or [[0]]):
        if index:
            console().print()
        print_table([headers[at] for at in part], ([row[at] for at in part] for row in rows))


def print_wrapped(*paragraphs: str) -> None:
    for text in map(printable, paragraphs):
        indent = "    " * text.startswith(" ")
        console().print(fill(text, line_width(), subsequent_indent=indent, break_on_hyphens=False))


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    def inert(cell: object) -> object:
        """A spreadsheet would compute a cell that starts like a formula."""
        if not isinstance(cell, str):
            return cell
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)

    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(inert, row) for row in rows)
    return text.getvalue().removesuffix("\n")


def print_facts(facts: dict[str, object]) -> None:
    width = max(map(len, facts))
    for name, value in facts.items():
        console().print(f"{name:<{width}}  {_cell(value)}", soft_wrap=True)


def print_scores(results: Sequence[dict[str, Any]]) -> None:
    branches, domains = list(results[-1].get("branches", ())), list(results[-1].get("by_domain", ()))
    branches = branches if len(branches) > 1 else []
    head = ["Head"] if "head" in results[-1] else []
    columns = {"accuracy": "Accuracy"} if domains else COLUMNS
    rows = [
        [result["task"], result["classes"], *map(result.get, columns)]
        + [result["head"]["accuracy"] for _ in head]
        + [result["branches"].get(name, {}).get("accuracy") for name in branches]
        + [result["by_domain"].get(name) for name in domains]
        for result in results
    ]
    print_figures(["Task", "Classes", *columns.values(), *head, *branches, *domains], rows)


def print_results(metrics: dict[str, Any], published: Published | None) -> None:
    print_scores(metrics["tasks"])
    facts = {"Average incremental accuracy": metrics["average_incremental_accuracy"]}
    if published:
        facts["Published"] = f"{published.average_incremental_accuracy:.2f} ({published.source})"
    console().print()
    facts["Forgetting"] = metrics["forgetting"]
    facts |= {title: metrics[key] for key, title in OF_SOME_RUNS.items() if key in metrics}
    print_facts(facts | basis_facts(metrics["tasks"][-1]))


def basis_facts(result: Metrics) -> dict[str, object]:
    if result["classes"] == 1:
        return {"Not scored": "the model knows one class, and so names it for any image"}
    return {"Scored on": text} if (text := basis_text(result)) else {}


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else printable(str(value))
