"""What `learn`, `info` and the edits tell the owner of a model, in plain words."""

import math
from collections.abc import Sequence
from typing import Any

from clt.errors import some
from clt.evaluation.metrics import basis_text
from clt.report.tables import print_facts, print_table
from clt.ui.console import console, printable

MOST_CLASSES, MOST_LINES = 30, 5
ELSEWHERE = "Photos from another day or place can score much lower. `clt eval --data` checks on some."
Result = dict[str, Any]


def tell(*lines: str) -> None:
    for line in lines:
        console().print(printable(line))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{('es' if thing.endswith('s') else 's') * (count != 1)}"


def print_delivery(result: Result) -> None:
    """A dry run's result has no scores."""
    delivered, is_done = result["delivered"], "accuracy" in result
    new, old = ([each for each in delivered if each["is_new"] == flag] for flag in (True, False))
    parts = [
        counted(sum(each["images"] for each in classes), "photo")
        + " of "
        + counted(len(classes), f"{kind} class")
        for kind, classes in (("new", new), ("known", old))
        if classes
    ]
    tell(f"{'Learned' if is_done else 'It would learn'} {' and '.join(parts) or 'nothing new'}.", "")
    shown = delivered[:MOST_CLASSES] if is_done else delivered
    rows = [[each["name"], "new" if each["is_new"] else "known", each["images"]] for each in shown]
    if rows and is_done:
        accuracies = {each["name"]: each["accuracy"] for each in result["per_class"]}
        print_table(["Class", "", "Photos", "% right"], ([*row, accuracies[row[0]]] for row in rows))
        tell(*_more(delivered, shown, "; `clt info` lists every class"), "")
    elif rows:
        print_table(["Class", "", "Photos"], rows)
    if is_done:
        tell(*_accuracy(result), *_changes(result, had_classes=bool(delivered and result["task"])))


def print_info(info: Result) -> None:
    classes = (
        [each["name"], each["images"], each["since_task"], each["accuracy"], _range(each["likely"])]
        for each in info["classes"]
    )
    print_table(["Class", "Photos", "Since task", "% right", "Likely"], classes)
    tell("")
    tasks = (
        [
            each["task"],
            each["source"] or "the recipe's data",
            some(each["new_classes"]),
            each["images"],
            each["accuracy"],
        ]
        for each in info["tasks"]
    )
    print_table(["Task", "From", "New classes", "Photos", "% right after"], tasks)
    tell("", *_accuracy(info["scores"]), "")
    edits = "rename, merge, forget and undo" if info["is_editable"] else "rename and undo"
    print_facts({"Backbone": info["backbone"], "Edits": edits, "On disk": f"{info['bytes'] / 1e6:,.1f} MB"})


def forgetting(result: Result) -> str:
    whole = (
        f", and with them the {'class' + 'es' * (len(result['classes']) > 1)} {some(result['classes'], 10)}"
    )
    return counted(result["images"], "photo") + whole * bool(result["classes"])


def _accuracy(scores: Result) -> list[str]:
    if scores["classes"] == 1:
        return ["The model knows one class, and so names it for any photo."]
    if scores["accuracy"] is None:
        return ["There are too few photos to say how often the model is right."]
    lines = [
        f"The model knows {counted(scores['classes'], 'class')}, and is right for {scores['accuracy']:.1f}% "
        f"of photos that it has not seen. For more photos like them, {_range(scores['likely'])} is likely."
    ]
    return lines + [f"It was judged on {text}." for text in [basis_text(scores)] if text] + [ELSEWHERE]


def _changes(result: Result, had_classes: bool) -> list[str]:
    worse, confused, lines = result["worse"], result["confused"], []
    if worse:
        lines += (
            ["", "These classes got worse:"]
            + [
                f"  {each['name']}: from {each['before']:.0f}% to {each['accuracy']:.0f}% right, "
                f"of {counted(each['images'], 'photo')}"
                for each in worse[:MOST_LINES]
            ]
            + _more(worse, worse[:MOST_LINES])
        )
    elif had_classes and result["old"] is not None:
        lines += ["", "No earlier class got worse."]
    if confused:
        lines += ["", "It confuses these most:"] + [
            f"  {each['name']} is taken for {each['taken_for']} in {counted(each['images'], 'photo')}"
            for each in confused[:MOST_LINES]
        ]
    return lines


def _more(everything: Sequence[object], shown: Sequence[object], advice: str = "") -> list[str]:
    return [f"  and {len(everything) - len(shown):,} more{advice}"] * (len(everything) > len(shown))


def _range(likely: list[float] | None) -> str | None:
    return f"{math.floor(likely[0])}% to {math.ceil(likely[1])}%" if likely else None
