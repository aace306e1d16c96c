"""Prints predictions as they come, so that a stop loses none and memory does not grow."""

import json
from collections.abc import Iterator, Sequence
from itertools import batched

from clt.report.tables import csv_text, print_table
from clt.ui.console import emit
from clt.workflows.predictor import Prediction

ROWS_IN_A_TABLE = 96


def as_json(predictions: Iterator[Prediction], _: int) -> None:
    opening = "["
    try:
        for each in predictions:
            emit(opening + json.dumps(each), end="")
            opening = ",\n "
    finally:
        if opening != "[":
            emit("]")
    if opening == "[":
        emit("[]")


def as_csv(predictions: Iterator[Prediction], top: int) -> None:
    places = ["", *(f"_{place}" for place in range(2, top + 1))]
    rows: list[Sequence[object]] = [
        ["path", *(word + place for place in places for word in ("label", "probability")), "known"]
    ]
    for each in predictions:
        known = None if each["known"] is None else json.dumps(each["known"])
        emit(csv_text([*rows, [*_cells(each), known]]))
        rows = []  # the header waited for the first row, since there may be no images
    if rows:
        emit(csv_text(rows))


def as_tables(predictions: Iterator[Prediction], top: int) -> None:
    headers = [word for place in range(1, top + 1) for word in (f"Class {place}".removesuffix(" 1"), "%")]
    for some in batched(predictions, ROWS_IN_A_TABLE):
        rows = [[100 * cell if isinstance(cell, float) else cell for cell in _cells(each)] for each in some]
        if some[0]["known"] is None:
            print_table(["Image", *headers], rows)
        else:
            flags = ("yes" if each["known"] else "no" for each in some)
            print_table(
                ["Image", *headers, "Known"], ([*row, flag] for row, flag in zip(rows, flags, strict=True))
            )


def _cells(prediction: Prediction) -> list[object]:
    return [prediction["path"], *(value for choice in prediction["top"] for value in choice.values())]
