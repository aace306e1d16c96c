"""A run's summary figures, in percent. docs/metrics.md defines each."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

Metrics = dict[str, Any]


class Basis(NamedTuple):
    """What a task's figures are scored on."""

    scored_on: str
    trained_on: int | None
    """How many of those images, or near copies of them, the model has learned from. None if unknown."""


def is_partial(result: Metrics) -> bool:
    """Whether some class, or some task in an older run, has no test image behind these figures."""
    if "tested_classes" in result:
        return result["tested_classes"] < result["classes"]
    return result["classes"] > 1 and None in result["by_task"]


def basis_text(result: Metrics) -> str:
    parts = [f"{result['images']:,} images of {result['scored_on']}"] if "images" in result else []
    if result.get("trained_on"):
        parts.append(f"{result['trained_on']:,} of them copies or near copies of training images")
    if is_partial(result):
        parts.append(f"only {result.get('tested_classes', 'some')} of the {result['classes']} classes")
    return "; ".join(parts)


def per_class(confusion: Iterable[Sequence[int]], names: Sequence[str]) -> list[Metrics]:
    """From rows of true label, predicted label and count."""
    images, right = [0] * len(names), [0] * len(names)
    for true, predicted, count in confusion:
        images[true] += count
        right[true] += count * (true == predicted)
    return [
        {"name": name, "images": count, "accuracy": 100 * hits / count if count and len(names) > 1 else None}
        for name, count, hits in zip(names, images, right, strict=True)
    ]


def likely_range(accuracy: float | None, trials: int) -> list[float] | None:
    """Wilson's 95% interval."""
    if accuracy is None or not trials:
        return None
    share, spread = accuracy / 100, 1.96**2 / trials
    margin = (spread * share * (1 - share) + spread**2 / 4) ** 0.5
    return [round(100 * (share + spread / 2 + side * margin) / (1 + spread), 2) + 0 for side in (-1, 1)]


def summarise(results: list[Metrics], planned: int = 0) -> Metrics:
    """The content of metrics.json, for a run whose recipe has `planned` tasks."""
    matrix = [result["by_task"] for result in results]
    return {
        "tasks": results,
        "average_incremental_accuracy": mean_of(result["accuracy"] for result in results),
        "forgetting": forgetting(matrix),
        "backward_transfer": backward_transfer(matrix),
        **_scenario_figures(results),
        "accuracy_matrix": matrix,
        "finished": len(results) >= planned,
    }


def _scenario_figures(results: list[Metrics]) -> Metrics:
    figures = {}
    if any("by_domain" in result for result in results):
        figures["forward_transfer"] = mean_of(result.get("next_domain") for result in results)
    if results and all("anytime" in result for result in results):
        figures["anytime_accuracy"] = mean_of(each for result in results for each in result["anytime"])
    return figures


def by_domain(domains: Sequence[str] | None, result: Metrics) -> Metrics:
    return {"by_domain": dict(zip(domains, result["by_task"], strict=False))} if domains else {}


def backward_transfer(matrix: list[list[Any]]) -> float | None:
    """The mean, over the old tasks, of the last accuracy minus that just after the task was learned."""
    pairs = ((matrix[-1][task], row[task]) for task, row in enumerate(matrix[:-1]))
    return mean_of(last - first for last, first in pairs if None not in (last, first))


def forgetting(matrix: list[list[Any]]) -> float | None:
    """The mean, over the old tasks, of the best earlier accuracy minus the last."""
    drops = []
    for task in range(len(matrix) - 1):
        earlier = [row[task] for row in matrix[task:-1] if row[task] is not None]
        if earlier and matrix[-1][task] is not None:
            drops.append(max(earlier) - matrix[-1][task])
    return mean_of(drops)


def mean_of(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
