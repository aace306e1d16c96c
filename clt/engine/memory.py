"""Chooses exemplars, and keeps the memory within its budget."""

from dataclasses import replace

import numpy as np
import torch

from clt.data.samples import NOT_KEPT, Samples
from clt.engine.plugins import Plugins
from clt.engine.task import Task
from clt.errors import CltError
from clt.models.learner import Learner


def rank_exemplars(task: Task, learner: Learner, plugins: Plugins) -> np.ndarray:
    """Ranks for all of the task's samples. An old class that is over its quota keeps its best."""
    ranks = np.where(task.samples.ranks < task.quota, task.samples.ranks, NOT_KEPT)
    if task.quota == 0:
        return ranks
    new_rows = np.flatnonzero(~task.samples.is_memory)
    new = task.samples.keeping(~task.samples.is_memory)
    features = task.features(learner, new)
    if not features.isfinite().all():
        raise CltError(
            f"Training diverged in task {task.index}: features are not finite. Try a lower train.lr."
        )
    for label in task.new:
        rows = np.flatnonzero(new.labels == label)
        count = min(task.quota, len(rows))
        with torch.no_grad():
            _, logits = learner.head(features[rows].to(learner.mean.device))
            arguments = {"label": label, "count": count, "seeds": task.seeds.at("exemplars", label)}
            picks = plugins.call(
                "select_exemplars", features=features[rows], logits=logits.cpu(), **arguments
            )
        picks = [int(pick) for pick in picks]
        if len(picks) != count or len(set(picks) & set(range(len(rows)))) != count:
            raise CltError(
                f"The plugin '{plugins.provider('select_exemplars')}' must pick {count} distinct rows "
                f"among {len(rows)}, but picked {picks}."
            )
        ranks[new_rows[rows[picks]]] = np.arange(count)
    return ranks


def new_exemplars(samples: Samples, ranks: np.ndarray) -> Samples:
    return replace(samples, ranks=ranks).keeping((ranks != NOT_KEPT) & ~samples.is_memory)
