"""Scores a task's models on the test images, and calibrates them on the images set aside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from clt.evaluation.classifier import Classifier
from clt.evaluation.held_out import HeldOut
from clt.evaluation.metrics import Basis, Metrics
from clt.evaluation.tally import Tally
from clt.method.method import BranchSettings
from clt.models import MAIN
from clt.store.task_record import qualified

ROWS = 1000
BISECTIONS = 22
CALIBRATING_LOGITS = 5_000_000
"""A temperature is one number, which a sample of a large run's images settles as well as all would."""


@dataclass(frozen=True)
class Score:
    metrics: Metrics
    confusion: list[list[int]]
    temperature: float | None


def score_task(
    branches: Sequence[BranchSettings],
    classifiers: Mapping[str, Classifier],
    tasks: Sequence[range],
    test: HeldOut,
    calibration: HeldOut,
) -> dict[str, Score]:
    """By the names that `--branch` takes. The run's own answer has the empty name."""
    named: dict[str, Score] = {}
    for branch in branches:
        scores = score(classifiers[branch.name], tasks, test, calibration)
        if branch.name != MAIN:
            named[branch.name] = scores[None]
        named |= {qualified(branch.name, name): each for name, each in scores.items() if name}
        if branch.answers:
            named[""] = scores[None]
    return named


def basis_entry(basis: Basis, score: Score) -> Metrics:
    counts = {
        "images": sum(count for *_, count in score.confusion),
        "tested_classes": len({row[0] for row in score.confusion}),
    }
    return basis._asdict() | counts


def task_entry(tasks: Sequence[range], scores: Mapping[str, Score], basis: Basis) -> dict[str, Any]:
    """A task's entry in metrics.json."""
    branches = {name: each.metrics for name, each in scores.items() if name}
    facts = {"task": len(tasks) - 1, "classes": tasks[-1].stop} | basis_entry(basis, scores[""])
    return facts | scores[""].metrics | {"branches": branches}


@torch.no_grad()
def score(
    classifier: Classifier, tasks: Sequence[range], test: HeldOut, calibration: HeldOut | None = None
) -> dict[str | None, Score]:
    """Scores each backbone, and under the key None the learner's own answer."""
    learner = classifier.learner
    device = learner.mean.device
    features = {each: each.features(learner) for each in (test, calibration) if each}

    def tally(names: list[str], head_alone: bool = False) -> Tally:
        counted = Tally(
            tasks, *(torch.from_numpy(each).to(device) for each in (test.samples.labels, test.tasks))
        )
        for rows in (slice(at, at + ROWS) for at in range(0, len(test.samples), ROWS)):
            some = {name: features[test][name][rows].to(device) for name in names}
            counted.add(rows, classifier.logits(some, head_alone))
        return counted

    def of(names: list[str]) -> Score:
        counted, temperature = tally(names), None
        head = {"head": tally(names, head_alone=True).metrics()} if classifier.bypasses_head else {}
        if calibration and len(calibration.samples):
            rows = slice(0, None, 1 + len(calibration.samples) * tasks[-1].stop // CALIBRATING_LOGITS)
            logits = classifier.logits({name: features[calibration][name][rows].to(device) for name in names})
            temperature = fit_temperature(logits, torch.tensor(calibration.samples.labels[rows]).to(device))
        return Score(counted.metrics() | head, counted.confusion(), temperature)

    scores: dict[str | None, Score] = {name: of([name]) for name in learner.backbones}
    return scores | {
        None: scores[learner.answering[0]] if len(learner.answering) == 1 else of(learner.answering)
    }


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """Guo et al. (2017), with Platt's softened targets: N images all right show no more than (N+1)/(N+2)."""
    logits, (count, classes) = logits.double(), logits.shape
    if classes == 1:
        return 1.0
    is_own = F.one_hot(labels, classes).bool()
    nearest_rival = logits.masked_fill(is_own, -torch.inf).amax(dim=1)
    target = torch.lerp(logits[is_own], nearest_rival, 1 / (count + 2)).mean()
    # The cross-entropy is convex in 1 / T, and least where the expected logit meets the target's.
    low, high = -4.0, 4.0
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        expected = ((logits / 10**middle).softmax(dim=1) * logits).sum(dim=1).mean()
        low, high = (middle, high) if expected > target else (low, middle)
    return float(f"{10**middle:.4g}")
