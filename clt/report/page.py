"""A comparison as one HTML page."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path

from clt.report.columns import Comparison
from clt.report.figures import Picture, across_groups, of_group, styled
from clt.report.formats import REMARKS, pairing_note, table
from clt.report.markup import mark, opening, text
from clt.report.styles import method_styles
from clt.store.files import check_replaceable, write_output

OPEN_AT_FIRST = 3
TITLE = "clt report"
MARK = mark(TITLE)
INTRODUCTION = """
<p>Accuracies are in percent: the mean ± one standard deviation over the finished seeds, as are the bands.
Average is the average incremental accuracy, task 0 included.</p>
"""


def write_page(comparison: Comparison, path: Path) -> None:
    check_replaceable(path, MARK)
    (headers, rows), groups = table(comparison), comparison.groups
    styles = method_styles(group.name for group in groups)

    def row(cells: list[str], tag: str) -> str:
        kinds = (' class="text"' * (header in REMARKS) for header in headers)
        tagged = (f"<{tag}{kind}>{text(cell)}</{tag}>" for cell, kind in zip(cells, kinds, strict=True))
        return f"<tr>{''.join(tagged)}</tr>"

    parts = [
        opening(TITLE),
        INTRODUCTION,
        '<div class="scroll"><table>',
        row(headers, "th"),
        *(row(each, "td") for each in rows),
        "</table></div>",
        *(f"<p>{text(note)}</p>" for note in [pairing_note(comparison)] if note),
    ]
    with styled():
        parts += [_figures(across_groups(groups, styles)), "<h2>Each run</h2>"]
        for group in groups:
            opened = " open" * (len(groups) <= OPEN_AT_FIRST)
            pictures = _figures(of_group(group, styles[group.name]))
            parts.append(f"<details{opened}><summary>{text(group.label)}</summary>{pictures}</details>")
    write_output(path, "\n".join(parts).encode(), MARK)


def _figures(pictures: Iterable[Picture]) -> str:
    figures = []
    for picture in pictures:
        picture.figure.savefig(content := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
        source, title = base64.b64encode(content.getvalue()).decode(), text(picture.title)
        image = f'<img alt="{title}" src="data:image/svg+xml;base64,{source}">'
        figures.append(f"<figure><figcaption>{title}</figcaption>{image}</figure>")
    return f'<div class="figures">{"".join(figures)}</div>' if figures else "<p>No task has finished yet.</p>"
