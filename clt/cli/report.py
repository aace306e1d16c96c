"""`clt report`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from clt.cli.options import AsCsv, AsJson, PluginFiles
from clt.errors import UserError
from clt.ui.console import emit, say

COLUMNS_HELP = (
    "The table's figures, from: average, final, anytime, forgetting, backward, forward, published, "
    "parameters, trainable, memory, flops, time."
)


class PictureFormat(StrEnum):
    PDF = "pdf"
    PNG = "png"


def report(
    runs: Annotated[
        list[Path] | None,
        typer.Argument(help="Runs, sweeps, or folders of them. By default, the newest under ./runs."),
    ] = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a Markdown table.")] = False,
    latex: Annotated[bool, typer.Option("--latex", help="Print a LaTeX table, for booktabs.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write one self-contained page.")
    ] = None,
    figures: Annotated[Path | None, typer.Option(metavar="DIR", help="Also save each figure there.")] = None,
    picture_format: Annotated[
        PictureFormat, typer.Option("--format", help="Of the figures.")
    ] = PictureFormat.PDF,
    columns: Annotated[str | None, typer.Option(metavar="A,B", help=COLUMNS_HELP)] = None,
    against: Annotated[
        str | None, typer.Option(metavar="ROW", help="Test each row's first figure against this row's.")
    ] = None,
    plugin_files: PluginFiles = None,
    over_orders: Annotated[
        bool, typer.Option("--over-orders", help="Average over class orders too, not only over seeds.")
    ] = False,
) -> None:
    """Compare runs: the mean and deviation over seeds, as a table and as pictures."""
    from clt.report import formats
    from clt.report.columns import FOR_A_PAPER, USUAL, Comparison
    from clt.report.comparison import compare
    from clt.report.latex import as_latex
    from clt.store.folder import find_folder

    wanted = {
        formats.as_json: as_json,
        formats.as_csv: as_csv,
        formats.as_markdown: markdown,
        as_latex: latex,
    }
    writers = [writer for writer, is_wanted in wanted.items() if is_wanted]
    if len(writers) > 1:
        raise UserError("Choose one of --json, --csv, --markdown and --latex.")
    groups = compare(runs or [find_folder(None)], over_orders, plugin_files or [])
    chosen = (columns or "").lower().replace(",", " ").split() or (FOR_A_PAPER if latex else USUAL)
    comparison = Comparison.chosen(groups, chosen, against)
    if writers:
        emit(writers[0](comparison))
    else:
        formats.print_comparison(comparison)
    if html:
        from clt.report.page import write_page

        write_page(comparison, html)
        say(f"Wrote {html}")
    if figures:
        from clt.report.figures import save_figures

        say(f"Wrote {save_figures(groups, figures, picture_format)} figures into {figures}")
