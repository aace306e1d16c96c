"""Accuracy under noise on the weights, which shows how flat a minimum is (Fig. 4g of the BiMeCo paper)."""

import copy
from statistics import fmean, pstdev
from typing import Any

import numpy as np
import torch

from clt.evaluation.classifier import Classifier
from clt.evaluation.held_out import HeldOut
from clt.models.learner import Learner
from clt.runtime.randomness import Seeds
from clt.workflows.stored import StoredRun, recipe_data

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
    labels = range(len(run.saved.manifest.classes))
    train = recipe_data(run.folder, run.method, {"train": labels}).sequence.trained_by(run.task)
    kept = np.zeros(len(train.labels), dtype=bool)
    for label in labels:
        kept[np.flatnonzero(train.labels == label)[:IMAGES_PER_CLASS]] = True
    images, clean, rows = HeldOut(run.inference), run.classifier(run.task), []
    images.add(train.keeping(kept).images_of(labels), 0)
    for level in levels:
        draws = (
            noisy(clean.learner, level, Seeds((draw,)).generator("noise"))
            for draw in range(DRAWS if level else 1)
        )
        scores = [run.score(Classifier(each, clean.plugins), images)["accuracy"] for each in draws]
        rows.append({"level": level, "accuracy": fmean(scores), "deviation": pstdev(scores)})
    return {"task": run.task, "noise": rows}
