"""Accuracies, in percent. docs/metrics.md defines each."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

Metrics = dict[str, Any]

TOP = 5


class Tally:
    """Counts right answers task by task, so that no logits need keeping."""

    def __init__(self, tasks: Sequence[range], device: torch.device) -> None:
        sizes = torch.tensor([len(task) for task in tasks])
        self.task_of = torch.repeat_interleave(sizes).to(device)
        # Columns: images, right, right among the top five, right within the true task.
        self.counts = torch.zeros(len(tasks), 4, dtype=torch.int64, device=device)

    def add(self, logits: Tensor, labels: Tensor) -> None:
        tasks = self.task_of[labels]
        top = logits.topk(min(TOP, logits.shape[1])).indices
        within_task = logits.masked_fill(self.task_of != tasks[:, None], -torch.inf)
        hits = [
            torch.ones_like(labels),
            logits.argmax(1) == labels,
            (top == labels[:, None]).any(1),
            within_task.argmax(1) == labels,
        ]
        self.counts.index_add_(0, tasks, torch.stack(hits, dim=1))

    def metrics(self) -> Metrics:
        images, right, in_top, within_task = self.counts.T.tolist()
        top5 = {"top5": _percent(in_top, images)} if len(self.task_of) > TOP else {}
        return {
            "accuracy": _percent(right, images),
            "old": _percent(right[:-1], images[:-1]),
            "new": _percent(right[-1:], images[-1:]),
            **top5,
            "task_aware": _percent(within_task, images),
            "by_task": [_percent([hits], [count]) for hits, count in zip(right, images, strict=True)],
        }


def summarise(results: list[Metrics]) -> Metrics:
    """The content of metrics.json."""
    matrix = [result["by_task"] for result in results]
    return {
        "tasks": results,
        "average_incremental_accuracy": fmean(result["accuracy"] for result in results) if results else None,
        "forgetting": forgetting(matrix),
        "accuracy_matrix": matrix,
    }


def forgetting(matrix: list[list[Any]]) -> float | None:
    """The mean, over the old tasks, of the best earlier accuracy minus the last."""
    drops = [
        max(row[task] for row in matrix[task:-1]) - matrix[-1][task]
        for task in range(len(matrix) - 1)
        if matrix[-1][task] is not None
    ]
    return fmean(drops) if drops else None


def _percent(hits: list[int], images: list[int]) -> float | None:
    return 100 * sum(hits) / sum(images) if sum(images) else None
