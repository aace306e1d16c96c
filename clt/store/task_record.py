"""A finished task's folder, as far as it can be read and written without torch."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from clt.errors import UserError
from clt.models import MAIN
from clt.store.files import UNFINISHED, hash_of, json_bytes, read_record, sha256, write_atomically
from clt.store.folder import SURVEY
from clt.store.migration import upgraded_manifest
from clt.store.records import Manifest, Renaming
from clt.store.revision import Revision

MANIFEST, METRICS, HISTORY, CONFUSION = "manifest.json", "metrics.json", "history.json", "confusion.json"
FEATURES, SOURCES = "delivered-features.safetensors", "delivered-sources.json"
MEMORY, FROZEN = "memory.safetensors", "frozen.safetensors"


def qualified(branch: str, backbone: str) -> str:
    """The name of one backbone's model: `long`, or `short.long` where both parts have a name."""
    return ".".join(part for part in (branch, backbone) if part != MAIN) or MAIN


def model_file(branch: str, backbone: str) -> str:
    return f"{qualified(branch, backbone)}.safetensors"


def write_task(path: Path, manifest: Manifest, files: Iterable[tuple[str, bytes]]) -> None:
    staged = path.with_name(f".{path.name}{UNFINISHED}")
    shutil.rmtree(staged, ignore_errors=True)
    try:
        staged.mkdir()
        for name, content in files:
            write_atomically(staged / name, content)
        hashes = {file.name: sha256(file) for file in sorted(staged.iterdir())}
        write_atomically(staged / MANIFEST, sealed(manifest.model_dump(), hashes))
        staged.rename(path)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def revise_task(
    revision: Revision,
    old: "TaskRecord",
    manifest: Manifest,
    files: Iterable[tuple[str, bytes]],
    kept: list[str],
) -> None:
    """Puts another task in the place of `old`, of which only the `kept` files stay."""
    hashes = {name: old.manifest.sha256[name] for name in kept if old.has(name)}
    for name, content in files:
        revision.write(f"{old.path.name}/{name}", content)
        hashes[name] = hashlib.sha256(content).hexdigest()
    for name in {each.name for each in old.path.iterdir()} & old.manifest.sha256.keys() - {*hashes, MANIFEST}:
        revision.remove(f"{old.path.name}/{name}")
    revision.write(f"{old.path.name}/{MANIFEST}", sealed(manifest.model_dump(), hashes))


def sealed(fields: dict[str, Any], hashes: Mapping[str, str]) -> bytes:
    """A manifest's file, with the other files' hashes and its own."""
    fields = fields | {"sha256": {name: each for name, each in hashes.items() if name != MANIFEST}}
    fields["sha256"][MANIFEST] = hash_of(fields)
    return json_bytes(fields)


def task_name(index: int) -> str:
    return f"task-{index:03d}"


class TaskRecord:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = read_record(
            path / MANIFEST, lambda fields: Manifest(**upgraded_manifest(fields)), advice_for_damage(path)
        )
        self._fields = json.loads((path / MANIFEST).read_bytes())
        if self._fields.get("sha256", {}).pop(MANIFEST, None) != hash_of(self._fields):
            raise self._damaged(MANIFEST)

    def renamed(self, classes: list[str], renamings: Iterable[Renaming]) -> bytes:
        """The manifest's file with other names for the classes, in the format that it has."""
        changes = {"classes": classes, "renamings": [each.model_dump() for each in renamings]}
        return sealed(self._fields | changes, self.manifest.sha256)

    def has(self, name: str) -> bool:
        return name in self.manifest.sha256

    def metrics(self) -> dict[str, Any]:
        return json.loads(self.verified(METRICS).read_bytes())

    def history(self) -> list[dict[str, Any]]:
        return json.loads(self.verified(HISTORY).read_bytes())

    def confusion(self) -> list[list[int]]:
        """Rows of true label, predicted label and count."""
        return json.loads(self.verified(CONFUSION).read_bytes())

    def verified(self, name: str) -> Path:
        path = self.path / name
        if path.parent != self.path or not path.is_file() or sha256(path) != self.manifest.sha256.get(name):
            raise self._damaged(name)
        return path

    def verify_all(self) -> None:
        for name in self.manifest.sha256.keys() - {MANIFEST}:
            self.verified(name)

    def _damaged(self, name: str) -> UserError:
        return UserError(
            f"{self.path / name} is missing, cut short or altered. {advice_for_damage(self.path)}"
        )


def advice_for_damage(path: Path) -> str:
    task, has_recipe_data = int(path.name.removeprefix("task-")), (path.parent / SURVEY).exists()
    if not (task or has_recipe_data):
        return "Restore it, or start a new run with `clt learn`."
    last_good = f"The last good task before it is {task - 1}. " if task else ""
    return (
        f"{last_good}Restore it, or go on from there, and then repeat any later `clt learn`: "
        f"clt resume {path.parent} --task {task}"
    )
