"""A stored run, opened to compute with its models."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clt.data.dataset import Labelled, left_out_notes
from clt.data.identities import readable
from clt.data.loader import Loader
from clt.data.scenario import first_tasks
from clt.data.sources import open_source
from clt.errors import UserError, some
from clt.evaluation.classifier import Classifier
from clt.evaluation.held_out import HeldOut
from clt.evaluation.inference import Inference, inference_dtype
from clt.evaluation.left_out import Fit
from clt.evaluation.metrics import Basis, Metrics, by_domain, per_class
from clt.evaluation.scores import basis_entry, score
from clt.method.method import Method
from clt.recipe.loading import LoadedRecipe
from clt.store.contents import stored_features
from clt.store.image_record import UNKNOWN, ImageRecord, Role, new_rows
from clt.store.run_folder import RunFolder
from clt.store.task_folder import TEST
from clt.store.task_record import FEATURES
from clt.ui.console import say
from clt.ui.progress import Progress
from clt.workflows.plan import RunPlan, checked_plan

HELD_OUT = "the deliveries' held-out parts"


def recipe_data(folder: RunFolder, method: Method, needed: Mapping[str, range]) -> RunPlan:
    """The data of the run's recipe, checked for the classes that are needed of each split."""
    if folder.settings()["data"]["root"] is None:
        raise UserError(f"This needs a recipe's data, and all tasks of {folder.path} came from `clt learn`.")
    say(f"Reading the recipe's data, {method.recipe.data.root}")
    survey = folder.survey()
    assert survey
    known = range(len(survey.classes))
    return checked_plan(
        method, survey, {split: known[each.start : each.stop] for split, each in needed.items()}
    )


class RecipeTest(NamedTuple):
    images: Labelled
    tasks: np.ndarray
    basis: Basis


def recipe_test(folder: RunFolder, method: Method, task: int, classes: int) -> RecipeTest:
    plan = recipe_data(folder, method, {"test": range(classes)})
    return RecipeTest(*plan.sequence.tested_after(task), plan.basis(task))


def recipe_test_if_there(
    folder: RunFolder, method: Method, task: int, classes: int, note: Callable[[str], None]
) -> RecipeTest | None:
    if not folder.has_survey():
        return None
    try:
        return recipe_test(folder, method, task, classes)
    except UserError as error:
        note(f"Note: the recipe's classes cannot be tested on its data. {error.args[0]}")
        return None


def delivery_basis(recipe: RecipeTest | None, record: ImageRecord) -> Basis:
    """A delivery adds no copy of a training image to the test, as far as the record can tell."""
    source = f"{recipe.basis.scored_on} and {HELD_OUT}" if recipe else HELD_OUT
    return Basis(source, None if UNKNOWN in record["identity"] else recipe.basis.trained_on if recipe else 0)


class StoredRun:
    def __init__(
        self,
        folder: RunFolder,
        loaded: LoadedRecipe,
        task: int | None,
        branch: str | None,
        progress: Progress | None = None,
    ) -> None:
        self.folder = folder
        self.task = folder.finished_task(task)
        self.saved = folder.task(self.task)
        self.saved.locate(branch)  # a wrong name is reported before any data is read
        self.branch = branch
        white_level = self.saved.manifest.preprocessing.get("white_level")
        self.method = Method(loaded.recipe, loaded.places).with_white_level(white_level)
        self.runtime = runtime = self.method.start_runtime(None)
        loader = Loader.streaming(self.method.recipe.data, runtime)
        dtype = inference_dtype(self.method, runtime, folder)
        self.inference = Inference(loader, runtime, dtype, progress=progress or Progress())

    def classifier(self, task: int) -> Classifier:
        """The chosen branch as it was after `task`."""
        return Classifier.stored(self.method, self.folder.task(task), self.branch, self.runtime.device)

    def score(self, classifier: Classifier, images: HeldOut) -> Metrics:
        return score(classifier, self.saved.manifest.tasks, images)[None].metrics

    def fit(self) -> Fit:
        """For a run that keeps its images' features."""
        tasks = self.folder.records()[: self.task + 1]
        features, ids = list(map(stored_features, tasks)), self.saved.manifest.class_ids
        return Fit(self.classifier(self.task), self.folder.images(tasks), features, ids)

    def evaluate(self, data_is_named: bool = False) -> dict[str, Any]:
        """On the run's own images, or on the named data if that is not the recipe's."""
        manifest = self.saved.manifest
        if self.saved.has(FEATURES) and not data_is_named:
            (found, basis), source = self.fit().score(manifest.tasks), str(self.folder.path)
        else:
            test, basis, source = self._test_images(data_is_named)
            found = score(self.classifier(self.task), manifest.tasks, test)[None]
        facts = {
            "task": self.task,
            "classes": len(manifest.classes),
            "branch": self.branch or manifest.answers,
            "source": source,
        }
        classes = {"per_class": per_class(found.confusion, manifest.classes)}
        is_own = basis.scored_on == self.saved.metrics().get("scored_on")
        domains = by_domain(self.method.recipe.scenario.domains if is_own else None, found.metrics)
        return facts | basis_entry(basis, found) | found.metrics | domains | classes

    def _test_images(self, data_is_named: bool) -> tuple[HeldOut, Basis, str]:
        """And where they are from."""
        manifest, test, source = (
            self.saved.manifest,
            HeldOut(self.inference),
            str(self.method.recipe.data.root),
        )
        arguments = self.folder, self.method, self.task, len(manifest.classes)
        recipe = (
            recipe_test_if_there(*arguments, say)
            if data_is_named or manifest.delivery
            else recipe_test(*arguments)
        )
        if data_is_named and not recipe:
            return test, self._add_other_data(test), source
        if recipe:
            test.add(recipe.images, recipe.tasks)
        for index in range(self.task + 1):
            test.add_stored(self.folder.task(index), TEST, trust_features=False)
        if recipe and not manifest.delivery:
            return test, recipe.basis, source
        return test, delivery_basis(recipe, self.folder.images()), source if recipe else str(self.folder.path)

    def _add_other_data(self, test: HeldOut) -> Basis:
        """Its test split if it has one, and otherwise all of it."""
        manifest, data = self.saved.manifest, self.method.recipe.data.model_copy(update={"obtain": ""})
        dataset = open_source(data, self.method.provided_data, manifest.classes)
        rows = {name: row for row, name in enumerate(manifest.classes)}
        split, labels = dataset.test or dataset.train, [rows.get(name, -1) for name in dataset.classes]
        counts = zip(dataset.classes, split.counts(len(labels)), strict=True)
        strangers = [name for name, count in counts if count and name not in rows]
        if max(labels) < 0:
            raise UserError(f"The run knows none of the classes in {data.root}: {some(dataset.classes)}.")
        images, identities, _, problems = readable([split], labels, data)
        left_out = left_out_notes({**dataset.left_out, "class(es) that the run does not know": strangers})
        say(*left_out, *problems, f"Scoring {len(images.labels):,} images of {data.root}")
        test.add(images, first_tasks(manifest.tasks, images.labels))
        record, class_ids = self.folder.images(), np.array(manifest.class_ids)[images.labels]
        part = record.grouped(new_rows(identities, class_ids, self.task, Role.TEST))
        copies = record.shares_group(part, (record["role"] == Role.TRAIN) & (record["task"] <= self.task))
        name = f"{dataset.tested_on or 'test'} in " * bool(dataset.test) + Path(str(data.root)).name
        return Basis(name, None if UNKNOWN in record["identity"] else int(copies.sum()))


def open_stored(
    run: Path | None,
    branch: str | None,
    task: int | None,
    device: str,
    data: Path | None = None,
    plugin_files: Sequence[Path] = (),
    progress: Progress | None = None,
) -> StoredRun:
    folder = RunFolder.existing(run)
    return StoredRun(folder, folder.recipe([f"device={device}"], data, plugin_files), task, branch, progress)
