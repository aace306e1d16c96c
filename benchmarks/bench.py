"""What every benchmark is given, and what it gives back."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.processes import WORKER_COUNTS, Outcome, Work, run_clt, run_rival
from clt.data.encoding import encode
from clt.data.scenario import TaskSequence, plan_tasks
from clt.data.sources import open_dataset
from clt.recipe.schema import Data, Scenario


class Row(NamedTuple):
    work: str
    clt: str
    others: str
    result: str
    target: str


@dataclass
class Bench:
    cifar: Path
    photos: Path | None
    scratch: Path
    labelled: Path | None = None
    workers: dict[str, int] = field(default_factory=dict)
    """Each rival's best worker count."""
    numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def new_folder(self) -> Path:
        return self.scratch / str(next(self.numbers))

    def clt(self, work: Work) -> Outcome:
        return run_clt(work, self.new_folder())

    def rival(self, name: str, work: Work) -> Outcome:
        """The worker count is the fastest on two epochs of the first work that the rival is given."""
        if name not in self.workers:
            trial = work.with_("train.epochs=2", "scenario={classes: 2, first: 2}")
            self.workers[name] = min(WORKER_COUNTS, key=lambda count: run_rival(name, count, trial).seconds)
        return run_rival(name, self.workers[name], work)

    def race(self, title: str, work: Work, rivals: list[str], target: float) -> Row:
        ours, theirs = self.clt(work), [self.rival(name, work) for name in rivals]
        ratio = min(each.seconds for each in theirs) / ours.seconds
        return Row(
            title, str(ours).removeprefix("clt: "), "; ".join(map(str, theirs)), f"{ratio:.2f}x", f"{target}x"
        )

    def cifar_sequence(self, classes: int) -> TaskSequence:
        return plan_tasks(open_dataset(Data(root=str(self.cifar))), Scenario(classes=classes))

    def cifar_folders(self, classes: int, train: int, test: int) -> Path:
        """The first images of the mini protocol's first classes, in folders named by label."""
        root, sequence = self.new_folder(), self.cifar_sequence(classes)
        for name, split, count in (("train", sequence.train, train), ("test", sequence.test, test)):
            images, labels = split.images_of(range(classes))
            for label in range(classes):
                (folder := root / name / f"{label:03d}").mkdir(parents=True)
                for row in np.flatnonzero(labels == label)[:count]:
                    (folder / f"{row}.png").write_bytes(encode(images[row]))  # images are read by content
        return root

    def cifar_share(self, classes: int, train: int, test: int = 0) -> tuple[str, ...]:
        """Assignments for the mini protocol's first classes, with images and memory cut in proportion."""
        root = self.cifar_folders(classes, train, test or train // 5)
        scenario = f"scenario={{classes: {classes}, first: {classes // 2}}}"
        return f"data={{root: {root}, download: null}}", scenario, f"memory.per_class={max(1, train // 25)}"

    def photo_files(self) -> list[Path]:
        if self.photos is None:
            raise SystemExit("This benchmark needs --photos, a folder of JPEGs.")
        return sorted(self.photos.resolve().iterdir())

    def photo_set(self, split: str) -> list[tuple[Path, str]]:
        """Each JPEG of a split, with its folder's name."""
        if self.labelled is None:
            raise SystemExit(
                "This benchmark needs --photo-set, a folder with class folders in train/ and test/."
            )
        files = sorted((self.labelled.resolve() / split).rglob("*.jpg"))
        return [(file.resolve(), file.parent.name) for file in files]

    def photo_folders(self, classes: int, train: int, test: int) -> Path:
        """ImageNet's layout, filled with links to the photos, repeated."""
        photos, root = itertools.cycle(self.photo_files()), self.new_folder()
        for (split, count), label in itertools.product((("train", train), ("val", test)), range(classes)):
            (folder := root / split / f"{label:03d}").mkdir(parents=True)
            for index in range(count):
                (folder / f"{index}.jpg").symlink_to(next(photos))
        return root
