"""Reads a file that lists images: CSV, JSON lines, or lines of a path and a label."""

import csv
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from clt.data.dataset import DOMAIN
from clt.data.listing import IMAGE_SUFFIXES
from clt.data.split_names import TEST, TRAIN, splits_of_rows
from clt.errors import UserError

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl")
DELIMITERS = ",;\t|"
PATH_COLUMNS = (
    "path",
    "file",
    "filename",
    "filepath",
    "filepaths",
    "imagepath",
    "image",
    "img",
    "imagename",
    "imageid",
    "idcode",
    "id",
)
LABEL_COLUMNS = ("label", "class", "classname", "category", "labels", "target", "predictionstring")
HEADER_WITHIN = 10
"""A title may stand above the header."""
PATH_THEN_REST = re.compile(
    rf"(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})|\S+)(?:,?\s+(.*))?", re.IGNORECASE
)
TRAILING_NUMBERS = re.compile(r"(\S+)(?:\s+\S+)?(?:\s+-?[\d.]+){2,}|(\d+)(?:,?\s+\d+)+")
"""A label with a box, or with further labels."""

Row = tuple[int, list[str]]
"""A line's number and its cells."""


@dataclass(frozen=True)
class Table:
    file: Path
    lines: list[int]
    paths: list[str]
    labels: list[str] | None
    splits: list[str] | None = None
    columns: tuple[str, ...] = ()
    """The header's other titles."""
    domains: list[str] | None = None


def read_table(file: Path, label: str | None, is_image: Callable[[str], bool]) -> Table | None:
    """None if it lists no images. `is_image` tells whether a cell names one."""
    try:
        text = file.read_text("utf-8-sig")
        if file.suffix.lower() == ".jsonl":
            return _with_header(file, _json_rows(text), label, is_image)
        head = "\n".join(text.split("\n", 5 * HEADER_WITHIN)[:-1] or [text]) if len(text) > 10**5 else text
        for delimiter in DELIMITERS:
            if _with_header(file, _rows(head, delimiter)[: 2 * HEADER_WITHIN], label, is_image):
                return _with_header(file, _rows(text, delimiter), label, is_image)
        for delimiter in DELIMITERS:
            if (rows := _rows(head, delimiter)) and len(first := rows[0][1]) == 2 and is_image(first[0]):
                lines, (paths, labels) = _columns(file, 2, _rows(text, delimiter))
                return Table(file, lines, paths, labels)
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8'.") from None
    except (csv.Error, json.JSONDecodeError, AttributeError) as error:
        raise UserError(f"{file} is not a table: {error}.") from None
    return _path_list(file, text, is_image) or _keyed_list(file, text, is_image)


def _with_header(
    file: Path, rows: list[Row], label: str | None, is_image: Callable[[str], bool]
) -> Table | None:
    for index, (_, titles) in enumerate(rows[:HEADER_WITHIN]):
        header, below = [_plain(title) for title in titles], rows[index + 1 :]
        label_at = next(
            (header.index(name) for name in ([_plain(label)] if label else LABEL_COLUMNS) if name in header),
            None,
        )
        candidates = [header.index(name) for name in PATH_COLUMNS if name in header]
        fitting = [
            at
            for at in candidates
            if any(is_image("".join(cells[at : at + 1])) for _, cells in below[:HEADER_WITHIN])
        ]
        if not fitting or (len(header) == 1 and file.suffix.lower() == ".txt"):
            continue
        if label_at is None and any(set(title) & set(DELIMITERS) for title in titles):
            continue
        lines, columns = _columns(file, len(titles), below)
        others = {titles[at]: columns[at] for at in range(len(titles)) if at not in (fitting[0], label_at)}
        labels = None if label_at is None else columns[label_at]
        if labels and label_at is not None and header[label_at] == "predictionstring":  # a label, then boxes
            labels = [each.partition(" ")[0] for each in labels]
        splits, domains = (
            splits_of_rows(others, file),
            columns[header.index(DOMAIN)] if DOMAIN in header else None,
        )
        return Table(file, lines, columns[fitting[0]], labels, splits, tuple(others), domains)
    return None


def _path_list(file: Path, text: str, is_image: Callable[[str], bool]) -> Table | None:
    """Lines of a path, and perhaps a label."""
    lines = _lines(text)
    if not lines or (first := _path_and_label(lines[0][1])[0]).isdecimal() or not is_image(first):
        return None
    if lines[0][1].split()[0].isdecimal() and "/" in first:  # a key, and then the path
        return None
    paths, labels = map(list, zip(*(_path_and_label(line) for _, line in lines), strict=True))
    return Table(file, [number for number, _ in lines], paths, labels if any(labels) else None)


def _path_and_label(line: str) -> tuple[str, str]:
    found = PATH_THEN_REST.fullmatch(line)
    path, rest = (found[1], found[2] or "") if found else (line, "")
    return path, (extra[1] or extra[2] if (extra := TRAILING_NUMBERS.fullmatch(rest)) else rest)


def _keyed_list(file: Path, text: str, is_image: Callable[[str], bool]) -> Table | None:
    """Lines of a key and a path. Files beside it give each key its label, and 1 if it is for training."""
    paths = _by_key(text if (head := _by_key(text[:4096])) and is_image(next(iter(head.values()))) else "")
    if not paths or next(iter(paths.values())).isdecimal():
        return None

    def beside(word: str) -> list[str] | None:
        tables = (_by_key(each.read_text("utf-8-sig")) for each in sorted(file.parent.glob(f"*{word}*.txt")))
        return next(([each[key] for key in paths] for each in tables if each.keys() == paths.keys()), None)

    flags = beside("split")
    splits = flags and [TRAIN if flag == "1" else TEST for flag in flags]
    return Table(file, list(range(1, len(paths) + 1)), list(paths.values()), beside("label"), splits)


def _by_key(text: str) -> dict[str, str]:
    return {cells[0]: cells[1] for _, line in _lines(text) if len(cells := line.split(maxsplit=1)) == 2}


def _lines(text: str) -> list[tuple[int, str]]:
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [row for row in rows if any(row[1])]


def _json_rows(text: str) -> list[Row]:
    records = [(number, json.loads(line)) for number, line in _lines(text)]
    titles = list(dict.fromkeys(key for _, record in records for key in record.keys()))  # noqa: SIM118
    cells = ((n, ["" if each.get(key) is None else str(each[key]) for key in titles]) for n, each in records)
    return [(0, titles), *cells]


def _columns(file: Path, width: int, rows: list[Row]) -> tuple[list[int], list[list[str]]]:
    for line, cells in rows:
        if any(cells[width:]):
            raise UserError(
                f"{file}, line {line}: there are too many cells. Put quotes around a cell's text."
            )
    columns = [[cells[at] if at < len(cells) else "" for _, cells in rows] for at in range(width)]
    return [line for line, _ in rows], columns


def _plain(title: str) -> str:
    return "".join(character for character in title.lower() if character.isalnum())
