"""A comparison's table in LaTeX, narrow enough for one column of a two-column page."""

from clt.report.columns import COLUMNS, Comparison
from clt.report.comparison import Group
from clt.report.formats import remarks, seeds_text
from clt.ui.console import printable

ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, these would be read as its argument
    "*": "{*}",
}
MARKS = {"validation": r"$^\dagger$", "partly tested": r"$^\ddagger$"}
MEANINGS = {"validation": "Scored on validation data.", "partly tested": "Some classes were not tested."}
# Only a table that is wider than its line needs graphicx.
OPENING = r"{\footnotesize\setlength{\tabcolsep}{3pt}\sbox0{%"
CLOSING = r"\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi}"


def as_latex(comparison: Comparison) -> str:
    groups, baseline = comparison.groups, comparison.baseline
    names = [name for name in comparison.columns if any(comparison.spread(each, name) for each in groups)]
    headers = ["Method", *(COLUMNS[name].title for name in names), *[r"$\Delta$ [95\% CI]"] * bool(baseline)]
    rows = [
        [
            _escaped(group.name) + "".join(MARKS[each] for each in group.caveats),
            *(_figure(comparison, group, name) for name in names),
            *[_difference(comparison, group)] * bool(baseline),
        ]
        for group in groups
    ]
    notes = [MARKS[each] + text for each, text in MEANINGS.items() if any(each in g.caveats for g in groups)]
    facts = ([f"Seeds: {seeds_text(each)}", *map(": ".join, remarks(each).items())] for each in groups)
    return "\n".join(
        [
            *(printable(f"% {each.name}. {'. '.join(own)}") for each, own in zip(groups, facts, strict=True)),
            OPENING,
            rf"\begin{{tabular}}{{@{{}}l{'r' * (len(headers) - 1)}@{{}}}}",
            r"\toprule",
            _line(headers),
            r"\midrule",
            *map(_line, rows),
            r"\bottomrule",
            *(_line([rf"\multicolumn{{{len(headers)}}}{{@{{}}l}}{{{note}}}"]) for note in notes),
            r"\end{tabular}}%",
            CLOSING,
        ]
    )


def _figure(comparison: Comparison, group: Group, name: str) -> str:
    column, spread = COLUMNS[name], comparison.spread(group, name)
    if spread is None:
        return "--"
    if column.cost:
        return column.cost(spread.mean)
    means = [each.mean for other in comparison.groups if (each := comparison.spread(other, name))]
    is_best = column.better and len(means) > 1 and spread.mean == column.better(means)
    mean = rf"\textbf{{{_number(spread.mean)}}}" if is_best else _number(spread.mean)
    return mean if spread.deviation is None else rf"{mean}{{\scriptsize$\pm${spread.deviation:.2f}}}"


def _difference(comparison: Comparison, group: Group) -> str:
    found = comparison.difference(group)
    if found is None or found.mean is None:
        return "--"
    has_interval = found.low is not None and found.high is not None
    interval = (
        f"[{_number(found.low or 0, 1)}, {_number(found.high or 0, 1)}]" if has_interval else found.verdict
    )
    return rf"{'+' * (found.mean > 0)}{_number(found.mean)} {{\scriptsize {interval}}}"


def _number(value: float, decimals: int = 2) -> str:
    return f"{value:z.{decimals}f}".replace("-", "$-$")


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    return printable(text.replace("\n", " ")).translate(str.maketrans(ESCAPES))
