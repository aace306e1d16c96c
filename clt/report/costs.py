"""What a stored run's last model costs to keep and to ask."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open

from clt.store.run_folder import RunFolder
from clt.store.task_record import FROZEN, MEMORY, model_file


def memory_mb(folder: RunFolder) -> float | None:
    """The last task's model files, and the exemplars that it still has. None if those files are gone."""
    last = folder.record(folder.finished_tasks() - 1)
    models = [
        last.path / model_file(branch, each)
        for branch, all_ in last.manifest.branches.items()
        for each in all_
    ]
    if last.manifest.frozen_in is not None:
        models.append(folder.task_path(last.manifest.frozen_in) / FROZEN)
    try:
        return (sum(file.stat().st_size for file in models) + _exemplar_bytes(folder)) / 1e6
    except FileNotFoundError:
        return None


def _exemplar_bytes(folder: RunFolder) -> int:
    """A class's exemplars are in the latest task that stored any."""
    records = folder.records()
    manifest, total, later = records[-1].manifest, 0, list[int]()
    rows = {class_id: row for row, class_id in enumerate(manifest.class_ids)}
    for record in (each for each in reversed(records) if each.has(MEMORY)):
        with safe_open(record.path / MEMORY, "np") as file:
            ids, ranks, lengths = map(file.get_tensor, ("labels", "ranks", "lengths"))
        labels = np.array([rows[each] for each in ids.tolist()], dtype=int)
        total += int(lengths[manifest.keeps(labels, ranks) & ~np.isin(labels, later)].sum())
        later += np.unique(labels).tolist()
    return total


def flops(folder: RunFolder, plugin_files: Sequence[Path] = ()) -> int:
    """Of one image's prediction, as torch counts them: two for each multiply-add in a product."""
    import torch  # the other columns need no torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    from clt.evaluation.classifier import Classifier
    from clt.method.building import CPU
    from clt.method.method import Method

    loaded = folder.recipe(plugin_files=plugin_files)
    method = Method(loaded.recipe, loaded.places)
    classifier = Classifier.stored(method, folder.task(folder.finished_task(None)), None, CPU)
    side = method.recipe.data.image_size or 0
    # The counter does not know a CPU's fused attention.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        classifier.requires_grad_(False)(torch.zeros(1, 3, side, side))
    return counter.get_total_flops()
