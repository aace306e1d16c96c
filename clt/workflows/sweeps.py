"""Trains a sweep's runs, each in a process of its own and one on each GPU at a time."""

import multiprocessing
import os
import re
import shutil
import signal
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

import torch

from clt.errors import UserError
from clt.method.building import check_architecture
from clt.method.method import Method
from clt.recipe.schema import Recipe
from clt.recipe.sweep import Sweep
from clt.runtime.process import own
from clt.store.files import hash_of
from clt.store.migration import upgraded_settings
from clt.store.records import Member
from clt.store.run_folder import RunFolder
from clt.store.sweep_folder import SweepFolder
from clt.ui.console import say
from clt.ui.interruption import plain_endings
from clt.ui.sweep_progress import SentProgress, SweepProgress, shown_sweep
from clt.workflows import runs
from clt.workflows.plan import open_sequence
from clt.workflows.sharing import settings_signature

LONGEST_FOLDER_NAME = 60


def plan_members(sweep: Sweep) -> list[Member]:
    """Checks every variant, so that a mistake in the last is not found days later."""
    members: list[Member] = []
    sequences: dict[str, Any] = {}
    folders: set[str] = set()
    for position, variant in enumerate(sweep.variants):
        try:
            method = Method(variant.recipe, variant.places)
            data = method.recipe.model_dump(mode="json", include={"data", "scenario"})
            if (key := hash_of(data)) not in sequences:
                sequences[key] = open_sequence(method)
            method.quota(len(sequences[key].classes))
            check_architecture(method, sequences[key].tasks)
        except UserError as error:
            raise error.within(f"'{variant.name}'") from None
        first_classes = sequences[key].classes[: sequences[key].tasks[0].stop]
        signature = settings_signature(method) | {
            "source": [data["data"], first_classes, method.recipe.precision]
        }
        folder = re.sub(r"[^\w=+.]+", "-", variant.name, flags=re.ASCII).strip("-=+.")[:LONGEST_FOLDER_NAME]
        if not folder or folder.lower() in folders:  # some file systems ignore case
            folder = f"{position + 1}-{folder}".strip("-")
        folders.add(folder.lower())
        for seed in sweep.seeds or [method.recipe.seed]:
            recipe = method.recipe.model_dump(mode="json") | {"seed": seed}
            base = hash_of(signature | {"seed": seed})[:12]
            members.append(
                Member(name=variant.name, seed=seed, folder=f"{folder}/seed-{seed}", base=base, recipe=recipe)
            )
    return members


@dataclass(frozen=True)
class Changes:
    """What the user says anew on resuming, for every member."""

    assignments: Sequence[str] = ()
    data: Path | None = None
    plugin_files: Sequence[Path] = ()


def finish_sweep(folder: SweepFolder, changes: Changes) -> list[Member]:
    """Trains what is missing. Returns the members that failed."""
    members = folder.members()
    waiting = [member for member in members if not folder.run_of(member).metrics()["finished"]]
    for member in waiting:
        if not (run := folder.run_of(member)).has_recipe():
            run.path.mkdir(parents=True, exist_ok=True)
            run.write_recipe(Recipe(**upgraded_settings(member.recipe)))
    say(f"Training {len(waiting)} of the {len(members)} runs in {folder.path}")
    with shown_sweep(len(waiting)) as progress:
        failed = _Schedule(folder, members, changes, progress).run(waiting)
    shutil.rmtree(folder.features, ignore_errors=True)
    return failed


class _Running(NamedTuple):
    process: BaseProcess
    member: Member
    device: str | None


class _Schedule:
    """Starts a run whenever a device is free. A run's pipe closes when its process ends."""

    def __init__(
        self, folder: SweepFolder, members: list[Member], changes: Changes, progress: SweepProgress
    ) -> None:
        self.folder, self.members, self.changes, self.progress = folder, members, changes, progress
        # A fork server imports torch once for all members, and has not touched a GPU.
        self.context: Any = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
        self.context.set_forkserver_preload([__name__, "torch._dynamo"])
        self.free, self.failed = _devices(members, changes), list[Member]()
        self.running: dict[Any, _Running] = {}

    def run(self, waiting: list[Member]) -> list[Member]:
        try:
            while waiting or self.running:
                self._start_some(waiting)
                pipe: Any
                for pipe in wait(list(self.running), timeout=1):
                    try:
                        self.progress.receive(pipe, pipe.recv())
                    except (EOFError, OSError):
                        self._end(pipe)
                for pipe, each in list(self.running.items()):
                    if not each.process.is_alive() and not pipe.poll():  # a killed run's workers hold it open
                        self._end(pipe)
        finally:
            for each in self.running.values():
                each.process.terminate()
            for each in self.running.values():
                each.process.join()
        return self.failed

    def _start_some(self, waiting: list[Member]) -> None:
        donor = cache(self._donor)
        for member in list(waiting):
            if not self.free:
                break
            is_begun = any(each.member.base == member.base for each in self.running.values())
            if (base := donor(member.base)) or not is_begun:  # otherwise it waits for that run's task 0
                self._start(member, base, self.free.pop(0))
                waiting.remove(member)

    def _donor(self, base: str) -> Path | None:
        alike = (self.folder.run_of(each) for each in self.members if each.base == base)
        return next((each.path for each in alike if each.finished_tasks()), None)

    def _start(self, member: Member, base: Path | None, device: str | None) -> None:
        changes = replace(
            self.changes, assignments=[*self.changes.assignments, *[f"device={device}"] * bool(device)]
        )
        ours, theirs = self.context.Pipe(duplex=False)
        progress = SentProgress(_title(member), theirs, bool(self.progress.live))
        arguments = self.folder.run_of(member).path, progress, base, changes, self.folder.features
        (process := self.context.Process(target=_train, args=arguments)).start()
        theirs.close()
        self.running[ours] = _Running(process, member, device)

    def _end(self, pipe: Any) -> None:
        self.running[pipe].process.join()
        process, member, device = self.running.pop(pipe)
        pipe.close()
        self.free.append(device)
        if process.exitcode:
            self.failed.append(member)
            self.progress.print(
                f"{_title(member)}failed, with exit code {process.exitcode}. The others go on."
            )
        self.progress.end(pipe)


def _devices(members: list[Member], changes: Changes) -> list[str | None]:
    """Every visible GPU, unless the user has chosen a device."""
    chosen = [each.removeprefix("device=") for each in changes.assignments if each.startswith("device=")]
    spreads = set(chosen[-1:] or (member.recipe.get("device") for member in members)) <= {"auto", "cuda"}
    gpus: list[str | None] = [f"cuda:{index}" for index in range(torch.cuda.device_count() if spreads else 0)]
    return gpus or [None]


def _title(member: Member) -> str:
    return f"[{member.name}, seed {member.seed}] "


def _train(path: Path, progress: SentProgress, base: Path | None, changes: Changes, features: Path) -> None:
    def stop_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    own()
    with plain_endings(progress.prefix):
        threading.Thread(target=stop_with_parent, daemon=True).start()
        folder = RunFolder(path)
        loaded = folder.recipe(changes.assignments, changes.data, changes.plugin_files)
        donor = RunFolder(base) if base else None
        runs.resume(folder, loaded, progress, possible_base=donor, shared_features=features)
