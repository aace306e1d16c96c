"""Chooses exemplars, and keeps the memory within its budget."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from clt.core.task import Task
from clt.data.loader import Loader
from clt.data.samples import NOT_KEPT, Samples, upload
from clt.errors import CltError
from clt.method.plugins import Plugins
from clt.models.learner import Learner
from clt.store.checkpoint import refuse_diverged
from clt.store.task_folder import TaskFolder


def choose_exemplars(
    task: Task, learner: Learner, plugins: Plugins, loader: Loader, earlier_domains: int = 0
) -> dict[str, Tensor]:
    """`ranks` for all of the task's samples, and the `views` of the `edited` rows, if a plugin edits any.

    An old class that is over its quota keeps its best. A revisited one is chosen anew, unless it has
    exemplars of `earlier_domains`, each of which then keeps an equal share.
    """
    samples, edits = task.samples, bool(plugins.provider("edit_exemplars"))
    is_taught = np.isin(samples.labels, task.taught)
    ranks = np.where((samples.ranks < task.quota) & ~is_taught, samples.ranks, NOT_KEPT)
    if task.quota == 0:
        return {"ranks": torch.from_numpy(ranks)}
    rows = np.flatnonzero(is_taught | edits)
    features, labels = task.features(learner, samples.keeping(is_taught | edits)), samples.labels[rows]
    refuse_diverged(task.index, {"a feature": features})
    reserved = plugins.call("reserve_exemplars", task=task)
    if reserved is not None:
        ranks = np.where(is_taught & (reserved < task.quota), reserved, ranks)
    edited, views = [], []
    for label in task.taught:
        own = np.flatnonzero(labels == label)
        free = np.setdiff1d(np.arange(min(task.quota, len(own))), ranks[rows[own]])
        own = own[ranks[rows[own]] == NOT_KEPT]
        is_earlier = samples.is_memory[rows[own]] & bool(earlier_domains)
        earlier, own = rows[own[is_earlier]], own[~is_earlier]
        picks = _select(
            task, learner, plugins, features[upload(own, features)], label, min(len(free), len(own))
        )
        earlier = earlier[samples.ranks[earlier].argsort()]
        ranks[picked := _interleaved(earlier, rows[own[picks]], earlier_domains)[: len(free)]] = free
        if edits:
            images = loader.decode_all([samples.images[row] for row in picked]).permute(0, 3, 1, 2)
            arguments = {
                "images": images,
                "label": label,
                "features": features,
                "labels": upload(labels, features),
            }
            if (result := plugins.call("edit_exemplars", learner=learner, **arguments)) is not None:
                edited.append(torch.from_numpy(picked))
                views.append(result.permute(0, 2, 3, 1).cpu())
    changes = {"edited": torch.cat(edited), "views": torch.cat(views)} if edited else {}
    return {"ranks": torch.from_numpy(ranks)} | changes


def _interleaved(earlier: np.ndarray, new: np.ndarray, ratio: int) -> np.ndarray:
    """So many earlier rows for each new one, so that any first part of the result has the same mix."""
    places = np.concatenate([(np.arange(len(earlier)) + 0.5) / max(1, ratio), np.arange(len(new)) + 0.5])
    return np.concatenate([earlier, new])[places.argsort(kind="stable")]


def with_exemplars(samples: Samples, choice: Mapping[str, Tensor]) -> Samples:
    ranked = replace(samples, ranks=choice["ranks"].numpy())
    return ranked.with_views(choice["edited"].numpy(), choice["views"]) if "edited" in choice else ranked


def remembering(memory: Samples, saved: TaskFolder, loader: Loader) -> Samples:
    """The memory after a task. Exemplars come from the run's own files, so the originals may go."""
    (images, labels), ranks = saved.exemplars()
    stays = ~np.isin(memory.labels, labels) & saved.manifest.keeps(memory.labels, memory.ranks)
    return memory.keeping(stays) + loader.samples(images, labels, ranks)


@torch.no_grad()
def _select(
    task: Task, learner: Learner, plugins: Plugins, features: Tensor, label: int, count: int
) -> list[int]:
    _, logits = learner.head(features)
    arguments = {"label": label, "count": count, "seeds": task.seeds.at("exemplars", label)}
    picks = plugins.call("select_exemplars", features=features.cpu(), logits=logits.cpu(), **arguments)
    picks = [] if picks is None else [int(pick) for pick in picks]
    if len(picks) != count or len(set(picks) & set(range(len(features)))) != count:
        raise CltError(
            f"The plugin '{plugins.provider('select_exemplars')}' must pick {count} distinct rows "
            f"among {len(features)}, but picked {picks}."
        )
    return picks
