"""Accuracy under noise on the weights, which shows how flat a minimum is (Fig. 4g of the BiMeCo paper)."""

import copy
from statistics import fmean, pstdev
from typing import Any

import numpy as np
import torch

from clt.data.scenario import images_of
from clt.engine.evaluation import check_data
from clt.engine.stored import StoredRun
from clt.models.learner import Learner
from clt.randomness import Seeds

DRAWS = 3
IMAGES_PER_CLASS = 50


def noisy(learner: Learner, level: float, rng: np.random.Generator) -> Learner:
    """Each weight matrix gets Gaussian noise of `level` times its own standard deviation."""
    learner = copy.deepcopy(learner)
    for weight in (each.data for each in learner.parameters() if each.ndim > 1 and each.numel()):
        noise = torch.from_numpy(rng.standard_normal(weight.shape, dtype=np.float32))
        weight += level * weight.std() * noise.to(weight.device)
    return learner


def accuracy_under_noise(run: StoredRun, levels: list[float]) -> dict[str, Any]:
    """On training images of every class seen, as in the paper."""
    check_data(run.plan, run.folder.task(run.task), ("train",))
    tasks, train = run.plan.sequence.tasks[: run.task + 1], run.plan.sequence.train
    kept = np.zeros(len(train.labels), dtype=bool)
    for label in range(tasks[-1].stop):
        kept[np.flatnonzero(train.labels == label)[:IMAGES_PER_CLASS]] = True
    samples = run.loader.samples(*images_of(train.keeping(kept), range(tasks[-1].stop)))
    learner, rows = run.learner(run.task), []
    for level in levels:
        draws = (
            noisy(learner, level, Seeds((draw,)).generator("noise")) for draw in range(DRAWS if level else 1)
        )
        scores = [run.inference.evaluate(each, samples, tasks)[None]["accuracy"] for each in draws]
        rows.append({"level": level, "accuracy": fmean(scores), "deviation": pstdev(scores)})
    return {"task": run.task, "noise": rows}
