"""A comparison's table, for the terminal and as JSON, CSV and Markdown."""

import json
import re
from typing import Any

from clt.errors import some
from clt.evaluation.metrics import basis_text
from clt.report.columns import COLUMNS, Comparison
from clt.report.comparison import Group
from clt.report.pairing import FEWEST_PAIRS, Difference
from clt.report.tables import csv_text, print_figures, print_wrapped
from clt.ui.console import console, printable

SCORED_ON, DIFFERS = REMARKS = "Scored on", "Differs in"
LONGEST_VALUE = 40
PLAIN_NUMBERS = ("parameters", "time")
"""The columns that JSON and CSV give as one number, and not as a mean with its deviation."""
FIRST_IN_CSV = (
    "name",
    "runs",
    "unfinished",
    *(
        f"{COLUMNS[name].key}_{part}"
        for name in ("average", "final", "forgetting")
        for part in ("mean", "std")
    ),
    *("published", "parameters", "seconds", "differences"),
)
"""Scripts may read these by position."""


def table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    """Columns that are empty for every group are left out."""
    rows = [
        {"Run": group.label, "Seeds": seeds_text(group)}
        | {COLUMNS[name].title: _figure(comparison, group, name) for name in comparison.columns}
        | _tested(comparison.difference(group))
        | dict.fromkeys(REMARKS, "")
        | remarks(group)
        for group in comparison.groups
    ]
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    return headers, [[row[header] for header in headers] for row in rows]


def seeds_text(group: Group) -> str:
    seeds, orders = (list(dict.fromkeys(run.draw[at] for run in group.finished)) for at in (0, 1))
    text = some(list(map(str, seeds)), 6) + f" in {len(orders)} orders" * (len(orders) > 1)
    unfinished = len(group.runs) - len(group.finished)
    return " + ".join(filter(None, [text, f"{unfinished} unfinished" * bool(unfinished)]))


def remarks(group: Group) -> dict[str, str]:
    texts = {SCORED_ON: _scored_on(group), DIFFERS: _differences(group)}
    return {title: text for title, text in texts.items() if text}


def pairing_note(comparison: Comparison) -> str | None:
    if not comparison.baseline:
        return None
    verdicts = {each.verdict for each in map(comparison.difference, comparison.groups) if each}
    return (
        f"The difference is in {COLUMNS[comparison.columns[0]].title}, from {comparison.baseline.name}, "
        "by Student's paired test over the seeds that both have."
        + " An unclear row may need more seeds." * ("unclear" in verdicts)
        + f" With fewer than {FEWEST_PAIRS}, there are too few seeds to tell." * ("too few seeds" in verdicts)
    )


def print_comparison(comparison: Comparison) -> None:
    """The remarks go underneath, where they cannot squeeze the figures."""
    headers, rows = table(comparison)
    shown = len(set(headers) - set(REMARKS))
    print_figures(headers[:shown], [row[:shown] for row in rows])
    for at, title in list(enumerate(headers))[shown:]:
        console().print()
        if len({row[at] for row in rows}) == 1:
            print_wrapped(f"{title}: {rows[0][at]}")
        else:
            print_wrapped(f"{title}:", *(f"  {row[0]}: {row[at]}" for row in rows if row[at]))
    if note := pairing_note(comparison):
        print_wrapped("", note)


def as_json(comparison: Comparison) -> str:
    return json.dumps([_record(comparison, group) for group in comparison.groups], indent=1)


def as_csv(comparison: Comparison) -> str:
    """A row for each group. Each seed's figures are further columns, as in `forgetting_seed_0`."""
    rows = [_flat(comparison, group) for group in comparison.groups]
    headers = list(dict.fromkeys([*FIRST_IN_CSV, *(key for row in rows for key in row)]))
    return csv_text([headers, *([row.get(header) for header in headers] for row in rows)])


def as_markdown(comparison: Comparison) -> str:
    def escaped(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|$&~!]", r"\\\g<0>", printable(cell.replace("\n", " ")))

    headers, rows = table(comparison)
    lines = [headers, ["---"] * len(headers), *([escaped(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _for_programs(comparison: Comparison) -> list[str]:
    """Counting FLOPs loads each model, so it waits to be asked for."""
    return [
        name for name in COLUMNS if name != "published" and (name != "flops" or name in comparison.columns)
    ]


def _record(comparison: Comparison, group: Group) -> dict[str, Any]:
    finished, names, figures = group.finished, _for_programs(comparison), dict[str, Any]()
    for name in names:
        each = comparison.spread(group, name)
        both = each and {"mean": each.mean, "std": each.deviation}
        plain = each and round(each.mean, 1 if name == "time" else None)
        figures[COLUMNS[name].key] = plain if name in PLAIN_NUMBERS else both
    difference, baseline = comparison.difference(group), comparison.baseline
    tested = baseline and {"baseline": baseline.name, "figure": COLUMNS[comparison.columns[0]].key}
    return {
        "name": group.name,
        "runs": [str(run.folder.path) for run in finished],
        "seeds": [run.draw[0] for run in finished],
        "unfinished": [
            str(run.folder.path) for run in group.runs if not any(run is each for each in finished)
        ],
        **figures,
        "published": group.published,
        "differences": group.differences,
        "scored_on": _scored_on(group),
        "caveats": group.caveats,
        "by_seed": [
            {"seed": run.draw[0], "order": run.settings.get("scenario", {}).get("order")}
            | {COLUMNS[name].key: comparison.value(run, name) for name in names}
            for run in finished
        ],
        **({"against": tested | difference._asdict()} if tested and difference else {}),
    }


def _flat(comparison: Comparison, group: Group) -> dict[str, Any]:
    record, row = _record(comparison, group), dict[str, Any]()
    for name in _for_programs(comparison):
        value = record[key := COLUMNS[name].key]
        parts = {
            f"{key}_{part}": (value or {}).get(part) for part in ("mean", "std") if name not in PLAIN_NUMBERS
        }
        row |= parts or {key: value}
    row |= {
        "name": group.name,
        "runs": len(record["runs"]),
        "unfinished": len(record["unfinished"]),
        "published": (group.published or {}).get("average_incremental_accuracy"),
        "differences": _differences(group),
        "scored_on": record["scored_on"],
        "caveats": ", ".join(group.caveats),
    }
    row |= {f"against_{key}": value for key, value in record.get("against", {}).items()}
    has_orders = any(len({run.draw[1] for run in each.finished}) > 1 for each in comparison.groups)
    for each in record["by_seed"]:
        suffix = f"seed_{each.pop('seed')}" + f"_order_{each.pop('order')}" * has_orders
        row |= {f"{key}_{suffix}": value for key, value in each.items() if value is not None}
    return row


def _figure(comparison: Comparison, group: Group, name: str) -> str:
    if (spread := comparison.spread(group, name)) is None:
        return ""
    if cost := COLUMNS[name].cost:
        return cost(spread.mean)
    return f"{spread.mean:z.2f}" + ("" if spread.deviation is None else f" ± {spread.deviation:.2f}")


def _tested(found: Difference | None) -> dict[str, str]:
    return {
        "Difference": f"{found.mean:+z.2f}" if found and found.mean is not None else "",
        "95% interval": f"{found.low:+.2f} to {found.high:+.2f}" if found and found.low is not None else "",
        "p": f"{found.p:.2g}" if found and found.p is not None else "",
        "Verdict": found.verdict if found else "",
    }


def _scored_on(group: Group) -> str:
    return " or ".join(dict.fromkeys(basis_text(run.metrics["tasks"][-1]) for run in group.finished))


def _differences(group: Group) -> str:
    def shown(value: Any) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 3]}..."

    return ", ".join(
        " + ".join(value) if key == "plugins" else f"{key.removeprefix('plugins.')}={shown(value)}"
        for key, value in group.differences.items()
    )
