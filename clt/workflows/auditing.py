"""Finds the training images whose label is probably wrong."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch

from clt.data.samples import upload
from clt.store.contents import Contents
from clt.store.image_record import Role
from clt.workflows.editing import refuse_without_features
from clt.workflows.stored import open_stored


class Suspect(TypedDict):
    path: str
    label: str
    suggested: str
    label_probability: float
    suggested_probability: float
    task: int


def audit(run: Path | None, device: str = "auto", plugin_files: Sequence[Path] = ()) -> list[Suspect]:
    """Those that the model takes for another class when it has not seen them, the widest margin first."""
    stored = open_stored(run, None, None, device, plugin_files=plugin_files)
    tasks, manifest = stored.folder.records(), stored.saved.manifest
    advice = "Learn the same images into a new run with the default recipe, and audit that."
    refuse_without_features(stored.folder, tasks, "An audit", advice)
    fit, found = stored.fit(), list[tuple[float, Suspect]]()
    paths = np.concatenate([Contents.stored(task).paths for task in tasks])
    paths = paths[stored.folder.images(tasks)["role"] == Role.TRAIN]
    for rows, logits in fit.batches(fit.can_be_judged):
        labels, best = upload(fit.train.labels[rows], logits), logits.argmax(dim=1)
        wrong = (best != labels).nonzero()[:, 0]
        pairs, logits = torch.stack([labels, best], dim=1)[wrong], logits[wrong]
        chances = (logits / manifest.temperatures.get("", 1)).softmax(dim=1).gather(1, pairs)
        margins = logits.gather(1, pairs).diff()[:, 0]
        for row, pair, chance, margin in zip(
            rows[wrong.tolist()], pairs.tolist(), chances.tolist(), margins.tolist(), strict=True
        ):
            suspect = Suspect(
                path=paths[row],
                label=manifest.classes[pair[0]],
                suggested=manifest.classes[pair[1]],
                label_probability=chance[0],
                suggested_probability=chance[1],
                task=int(fit.train.tasks[row]),
            )
            found.append((margin, suspect))
    return [suspect for _, suspect in sorted(found, key=lambda each: -each[0])]
