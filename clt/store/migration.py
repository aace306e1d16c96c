"""Presents what format 1 stored as format 2. No other module knows of format 1.

Nothing is rewritten, so a run on a read-only disk opens too, and no kill can harm one. Tasks that are added
later are in format 2.
"""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from clt.data.dataset import Labelled
from clt.data.holding_out import MOST_FOR_CALIBRATION, lowest_share
from clt.data.scenario import task_sizes
from clt.data.summary import Survey
from clt.recipe.schema import Scenario
from clt.recipe.tree import Tree, merge
from clt.store.image_record import UNKNOWN, Part, Role, unknown_rows

SEEN = "seen-images.safetensors"


def upgraded_manifest(fields: dict[str, Any]) -> dict[str, Any]:
    if fields["format"] > 1:
        return fields
    renamed = {"seeds": "continues", "origin": "first_task"}
    delivery = fields["delivery"] and fields["delivery"] | {"record": SEEN}
    # Format 1 stored rows where format 2 stores ids, so each class's id is its row.
    added: dict[str, Any] = {
        "class_ids": list(range(len(fields["classes"]))),
        "class_rows": None,
        "frozen_in": None,
    }
    added |= {"calibrated_classes": None, "settings": {}}
    added["plugin_files"] = sorted(each for name, each in fields["versions"].items() if name.endswith(".py"))
    return {renamed.get(key, key): value for key, value in fields.items()} | added | {"delivery": delivery}


def upgraded_settings(recipe: Tree) -> Tree:
    """A stored recipe names every key, so one without these is in format 1, and goes on as that did."""
    if isinstance(scenario := recipe.get("scenario"), dict):
        recipe = recipe | {"scenario": Scenario().model_dump() | scenario}
    if (
        not isinstance(data := recipe.get("data"), dict)
        or "classes_from" in data
        or "resident_mb" not in data
    ):
        return recipe
    reading = {
        "classes_from": "top",
        "crop_mode": "center",
        "interpolation": "bilinear",
        "white_level": 65535,
    }
    schedule = {"label_smoothing": 0.0, "alternate_flips": False}
    added = {
        "data": reading,
        "model": {"architecture": None, "options": {}},
        "train": schedule | {"first_task": schedule},
    }
    return merge(added, recipe)


def calibrating_images(images: Labelled, share: float | None) -> np.ndarray:
    """Format 1 chose them anew from their files' hashes each time, and knew no near copies."""
    from clt.data.decoding import fingerprint  # a report needs no torch
    from clt.data.identities import short_hash

    hashes = np.array([short_hash(fingerprint(image)) if share else 0 for image in images.images])
    alone = np.arange(len(hashes))
    return lowest_share(hashes, images.labels, alone, alone >= 0, share, MOST_FOR_CALIBRATION)


def delivered_images(file: Path, task: int) -> Part:
    """Format 1 kept only each image's file key, from which neither its class nor its role can be told."""
    if file.name != SEEN:
        return file
    keys = load_file(file)["identities"]
    return unknown_rows(len(keys), file_key=keys, task=task, domain=0)


def surveyed_images(survey: Survey, recipe: Tree) -> Part:
    """Format 1 only counted a recipe's images. It did not record which of them calibrated."""
    classes, calibrates = len(survey.classes), recipe["data"]["calibration"]
    sizes = task_sizes(classes, Scenario(**recipe["scenario"]))
    counts = [each.images - len(each.skipped) for name in ("train", "test") for each in survey.splits[name]]
    class_ids = np.repeat(np.tile(np.arange(classes), 2), counts)
    roles = np.repeat(np.repeat([UNKNOWN if calibrates else Role.TRAIN, Role.TEST], classes), counts)
    tasks = np.searchsorted(np.cumsum(sizes), class_ids, side="right")
    return unknown_rows(len(class_ids), class_id=class_ids, task=tasks, domain=0, role=roles)
