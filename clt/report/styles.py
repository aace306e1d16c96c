"""How each method's line is drawn. Its marker tells it apart even in grey."""

import zlib
from collections.abc import Iterable
from typing import Any

# Chosen from Okabe and Ito's and Paul Tol's colours for colour-blind readers, less the palest.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000"),
    *("#56B4E9", "#882255", "#999933", "#332288", "#777777", "#EE3377"),
)
MARKERS = "osD^vP*X<>ph"
DASHES = ("-", "--", "-.", ":")
GREYS = ("0", "0.45", "0.7")

Style = dict[str, Any]


def method_styles(names: Iterable[str]) -> dict[str, Style]:
    """A name asks for the same style in every report, and takes the next if another name has that."""
    places: dict[str, int] = {}
    for name in sorted(names):
        first = len(places) // len(COLOURS) * len(COLOURS)  # after twelve, colours return with other markers
        wanted = zlib.crc32(name.encode(errors="replace"))
        choices = (first + (wanted + step) % len(COLOURS) for step in range(len(COLOURS)))
        places[name] = next(place for place in choices if place not in places.values())
    return {name: _style(place) for name, place in places.items()}


def variant(style: Style, position: int) -> Style:
    """For one of several lines of a single method, which all keep its colour."""
    return style | {"linestyle": DASHES[position % len(DASHES)], "marker": MARKERS[position % len(MARKERS)]}


def plain(position: int) -> Style:
    """For a line that stands for no method."""
    return {"color": GREYS[position % len(GREYS)], "linestyle": DASHES[position % len(DASHES)]}


def _style(place: int) -> Style:
    colour, shift = COLOURS[place % len(COLOURS)], place // len(COLOURS)
    return {
        "color": colour,
        "linestyle": DASHES[(place + shift) % len(DASHES)],
        "marker": MARKERS[(place + shift) % len(MARKERS)],
        "markerfacecolor": "white" if place % 2 else colour,
    }
