"""Accuracies of one model, in percent."""

from collections.abc import Sequence

import torch
from torch import Tensor

from clt.evaluation.metrics import Metrics

TOP = 5


class Tally:
    """Keeps each image's answers, so that no logits need keeping."""

    def __init__(self, head_rows: Sequence[range], labels: Tensor, tasks: Tensor) -> None:
        """Takes the rows that each task added to the head, and every image's label and task."""
        self.classes, self.first_new = head_rows[-1].stop, head_rows[-1].start
        self.labels, self.tasks = labels, tasks
        introduced = torch.repeat_interleave(torch.tensor([len(rows) for rows in head_rows]))
        self.of_task = (torch.arange(len(head_rows))[:, None] == introduced).to(labels.device)
        self.of_task[tasks, labels] = True  # a known class may come again in a later task
        # Columns: the predicted label, right among the top five, right within the image's task.
        self.answers = labels.new_zeros(len(labels), 3)

    def add(self, rows: slice | Tensor, logits: Tensor) -> None:
        labels = self.labels[rows]
        in_top = (logits.topk(min(TOP, self.classes)).indices == labels[:, None]).any(1)
        within_task = logits.masked_fill(~self.of_task[self.tasks[rows]], -torch.inf).argmax(1) == labels
        self.answers[rows] = torch.stack([logits.argmax(1), in_top, within_task], dim=1)

    def metrics(self) -> Metrics:
        predicted, in_top, within_task = self.answers.cpu().T
        labels, tasks = self.labels.cpu(), self.tasks.cpu()
        right = predicted == labels

        def percent(hits: Tensor) -> float | None:
            """With one class no answer can be wrong, so there is no figure."""
            return 100 * int(hits.sum()) / len(hits) if len(hits) and self.classes > 1 else None

        return {
            "accuracy": percent(right),
            "old": percent(right[labels < self.first_new]),
            "new": percent(right[labels >= self.first_new]),
            **({"top5": percent(in_top)} if self.classes > TOP else {}),
            "task_aware": percent(within_task),
            "by_task": [percent(right[tasks == task]) for task in range(len(self.of_task))],
        }

    def confusion(self) -> list[list[int]]:
        """Rows of true label, predicted label and count, for the pairs that occur."""
        pairs, counts = (self.labels * self.classes + self.answers[:, 0]).unique(return_counts=True)
        return torch.stack([pairs // self.classes, pairs % self.classes, counts], dim=1).tolist()
