"""How far a class's exemplars drift from its other images (section 4.5 of the LongShortTerm paper)."""

from functools import partial
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clt.data.encoding import encode
from clt.data.samples import Samples
from clt.errors import UserError, unknown
from clt.workflows.stored import StoredRun, recipe_data

MAX_IMAGES = 200
"""For each class and domain."""


def mmd(first: Tensor, second: Tensor) -> float:
    """The biased estimate, with a Gaussian kernel whose bandwidth is the median distance."""
    both = torch.cat([first, second]).double()
    bandwidth = torch.pdist(both).median().clamp(min=1e-12)
    kernel = torch.exp(-((torch.cdist(both, both) / bandwidth) ** 2) / 2)
    weights = torch.cat(
        [torch.ones(len(first)) / len(first), -torch.ones(len(second)) / len(second)]
    ).double()
    return float((weights @ kernel @ weights).clamp(min=0).sqrt())


def domain_gaps(run: StoredRun) -> dict[str, Any]:
    """Table 3: the MMD between each pair of domains, averaged over task 0's classes."""
    domains = _domains(run, run.saved.manifest.tasks[0])
    features = _features(run, run.task, domains)
    gaps = {}
    for pair in combinations(domains, 2):
        shared = np.intersect1d(domains[pair[0]].labels, domains[pair[1]].labels)
        gaps[" vs ".join(pair)] = fmean(
            mmd(*(features[name][domains[name].labels == label] for name in pair)) for label in shared
        )
    return {"task": run.task, "mmd": gaps}


def embeddings(run: StoredRun, name: str | None) -> dict[str, Any]:
    """Fig. 5: a t-SNE of one class's domains after each task."""
    from sklearn.manifold import TSNE

    tasks, classes = run.saved.manifest.tasks, run.saved.manifest.classes
    name = classes[0] if name is None else name
    if name not in classes:
        raise UserError(unknown("class", name, classes))
    label = classes.index(name)
    domains, panels = _domains(run, range(label, label + 1)), []
    for task in (index for index, labels in enumerate(tasks) if label < labels.stop):
        features = _features(run, task, domains)
        stacked = torch.cat(list(features.values())).numpy()
        points = TSNE(perplexity=min(30, len(stacked) / 3), random_state=0).fit_transform(stacked)
        parts = np.split(points, np.cumsum([len(each) for each in features.values()])[:-1])
        panel = {domain: part.tolist() for domain, part in zip(domains, parts, strict=True)}
        panels.append({"task": task, "mmd": mmd(features["test"], features["memory"]), "points": panel})
    return {"class": name, "tasks": panels}


def _features(run: StoredRun, task: int, domains: dict[str, Samples]) -> dict[str, Tensor]:
    learner = run.classifier(task).learner
    return {name: run.inference.mean_features(learner, samples) for name, samples in domains.items()}


def _domains(run: StoredRun, labels: range) -> dict[str, Samples]:
    """The classes all come from one task. Training images that became exemplars count as memory only."""
    if run.method.recipe.scenario.online or run.method.recipe.scenario.domains:
        raise UserError("This analysis needs exemplars that stay, and this run's scenario replaces them.")
    sequence = recipe_data(run.folder, run.method, {"train": labels, "test": labels}).sequence
    saved = run.folder.task(
        next(at for at, task in enumerate(run.saved.manifest.tasks) if labels.start in task)
    )
    (exemplars, exemplar_labels), ranks = saved.exemplars()
    rows = np.flatnonzero(np.isin(exemplar_labels, labels) & (ranks < run.saved.manifest.exemplars_per_class))
    memory = [exemplars[row] for row in rows]
    stored = partial(encode, white_level=run.inference.loader.viewer.white_level)
    remembered, domains = set(map(stored, memory)), {}
    for domain, split in (("train", sequence.trained_by(run.task)), ("test", sequence.test)):
        images, found = split.images_of(labels)
        firsts = (row for label in labels for row in np.flatnonzero(found == label)[:MAX_IMAGES])
        kept = [row for row in firsts if domain == "test" or stored(images[row]) not in remembered]
        domains[domain] = run.inference.loader.samples([images[row] for row in kept], found[kept])
    domains["memory"] = run.inference.loader.samples(memory, exemplar_labels[rows])
    if empty := [domain for domain, samples in domains.items() if not len(samples)]:
        raise UserError(
            f"This analysis compares exemplars with other images, but there are no {empty[0]} images."
        )
    return domains
