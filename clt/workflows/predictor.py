"""Class names and probabilities for images, from a stored run."""

import copy
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, TypedDict

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from clt.data.dataset import left_out_notes
from clt.data.listing import HIDDEN, NO_IMAGE, list_folder
from clt.data.loader import side_by_side
from clt.data.pictures import upright_rgb
from clt.errors import UserError
from clt.evaluation.classifier import Classifier
from clt.evaluation.familiarity import Familiarity
from clt.evaluation.inference import inference_batch
from clt.models.folding import freeze
from clt.recipe.tree import flattened
from clt.runtime.process import borrowed
from clt.store.task_folder import CLASS_MEANS
from clt.ui.console import say
from clt.workflows.stored import StoredRun

if TYPE_CHECKING:
    import pyarrow as pa

Input = str | os.PathLike[str] | Image.Image | np.ndarray
BATCHES_DECODED_AT_ONCE = 4
CLEAR_ANSWER = 0.9
"""Rounding moves a probability p by p(1 - p) times the logits' error, so closer calls are made in float32."""


class Choice(TypedDict):
    label: str
    probability: float


class Prediction(TypedDict):
    path: str | None
    label: str | None
    probability: float | None
    known: bool | None
    """False for an image that is like none of the classes, and None if the run cannot tell."""
    top: list[Choice]
    error: NotRequired[str]
    """Present, with no label, if the image could not be read."""


class Calibrated(nn.Module):
    """From N x 3 x H x W test views, with values from 0 to 255, to probabilities and what is known."""

    def __init__(
        self, classifier: Classifier, temperature: float, familiarity: Familiarity | None, dtype: torch.dtype
    ) -> None:
        """The classifier is frozen in place, since a copy would take longer than one photo does."""
        super().__init__()
        self.classifier = freeze(classifier, dtype)
        self.temperature, self.familiarity, self.dtype = temperature, familiarity, dtype
        self.eval()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """The second result is missing if the run cannot tell."""
        features = self.classifier.features(images, self.dtype)
        probabilities = (self.classifier.logits(features) / self.temperature).softmax(dim=1)
        if self.familiarity is None:
            return (probabilities,)
        return probabilities, self.familiarity(torch.stack(list(features.values())).mean(dim=0))


class Predictor:
    def __init__(self, run: StoredRun, dtype: torch.dtype | None = None) -> None:
        """`dtype` is the backbone's, if it is not to be the run's own."""
        manifest, self.viewer = run.saved.manifest, run.inference.loader.viewer
        self.classes = manifest.classes
        self.image_size = self.viewer.size
        covers_most = manifest.calibrated_classes is None or 2 * manifest.calibrated_classes >= len(
            self.classes
        )
        self.is_calibrated = (run.branch or "") in manifest.temperatures and covers_most
        familiarity = None
        if run.saved.has(CLASS_MEANS) and run.branch in (None, manifest.answers):
            familiarity = Familiarity(**run.saved.tensors(CLASS_MEANS)).to(run.runtime.device)
        temperature = manifest.temperatures.get(run.branch or "", 1)
        classifier, dtype = run.classifier(run.task), dtype or run.inference.dtype
        self._exact = None
        if dtype != torch.float32:
            twin = Classifier(copy.deepcopy(classifier.learner), classifier.plugins)
            self._exact = Calibrated(twin, temperature, None, torch.float32)
        self.model = Calibrated(classifier, temperature, familiarity, dtype)
        self._run, self._runtime = run, run.runtime

    @cached_property
    def module(self) -> Classifier:
        """A float32 copy of the model to inspect or to train further. It turns `inputs` into logits."""
        with borrowed():
            return self._run.classifier(self._run.task)

    @cached_property
    def metrics(self) -> "pa.Table":
        """A row for each task so far, with a column for each figure."""
        import pyarrow as pa

        rows = [flattened(each.metrics()) for each in self._run.folder.records()[: self._run.task + 1]]
        keys = dict.fromkeys(key for row in rows for key in row)
        return pa.table({key: [row.get(key) for row in rows] for key in keys})

    def inputs(self, images: Input | Iterable[Input]) -> Tensor:
        """The test views, as N x 3 x H x W values from 0 to 255, on the model's device."""
        views = []
        for view in side_by_side(self._view, _listed(images), self.image_size):
            if isinstance(view, UserError):
                raise view
            views.append(view)
        if not views:
            raise UserError("There are no images.")
        return torch.stack(views).to(self._runtime.device).permute(0, 3, 1, 2).float()

    def features(self, images: Input | Iterable[Input]) -> Tensor:
        """What the head sees of each image, as N x width values on the CPU."""
        found, size = _listed(images), inference_batch(self._runtime, self.image_size)
        result = torch.empty(len(found), self.model.classifier.learner.width)
        with borrowed(), torch.no_grad(), self._runtime.any_shape():
            for start in range(0, len(found), size):
                each = self.model.classifier.features(
                    self.inputs(found[start : start + size]), self.model.dtype
                )
                result[start : start + size] = torch.stack(list(each.values())).mean(dim=0)
        return result

    def predict(self, images: Input | Iterable[Input], top: int = 3) -> list[Prediction]:
        """Takes files, folders, Pillow images and H x W x 3 uint8 arrays. Gives one entry for each image."""
        return list(self.stream(images, top))

    def stream(self, images: Input | Iterable[Input], top: int = 3) -> Iterator[Prediction]:
        found, size = _listed(images), inference_batch(self._runtime, self.image_size)
        for inputs in batched(found, size * BATCHES_DECODED_AT_ONCE):
            with borrowed():
                views = side_by_side(self._view, inputs, self.image_size)
                readable = [view for view in views if isinstance(view, Tensor)]
                answers = iter([each for batch in batched(readable, size) for each in self._top(batch, top)])
            for image, view in zip(inputs, views, strict=True):
                path = image if isinstance(image, str) else None
                if isinstance(view, UserError):
                    yield Prediction(
                        path=path, label=None, probability=None, known=None, top=[], error=str(view)
                    )
                else:
                    choices, known = next(answers)
                    label, probability = choices[0]["label"], choices[0]["probability"]
                    yield Prediction(
                        path=path, label=label, probability=probability, known=known, top=choices
                    )

    def _view(self, image: str | Image.Image | np.ndarray) -> Tensor | UserError:
        try:
            return self.viewer(
                upright_rgb(image, self.viewer.white_level) if isinstance(image, Image.Image) else image
            )
        except UserError as error:
            return error

    @torch.no_grad()
    def _top(self, views: tuple[Tensor, ...], count: int) -> Iterator[tuple[list[Choice], bool | None]]:
        with self._runtime.any_shape():
            images = torch.stack(views).to(self._runtime.device).permute(0, 3, 1, 2)
            everything, *known = self.model(images)
            if self._exact and (is_close := everything.amax(dim=1) < CLEAR_ANSWER).any():
                everything[is_close] = self._exact(images[is_close])[0]
        probabilities, labels = everything.topk(max(1, min(count, len(self.classes))))
        choices = (
            [Choice(label=self.classes[label], probability=value) for label, value in zip(*row, strict=True)]
            for row in zip(labels.tolist(), probabilities.tolist(), strict=True)
        )
        return zip(choices, known[0].tolist() if known else [None] * len(views), strict=True)


def _listed(images: Input | Iterable[Input]) -> list[str | Image.Image | np.ndarray]:
    is_one = isinstance(images, str | os.PathLike | Image.Image) or getattr(images, "ndim", 4) != 4
    found: list[str | Image.Image | np.ndarray] = []
    for image in [images] if is_one else images:  # type: ignore[union-attr]
        if isinstance(image, str | os.PathLike):
            path = Path(image).expanduser()
            found += _images_under(path) if path.is_dir() else [str(path)]
        elif isinstance(image, Image.Image) or _is_rgb(image):
            found.append(image)  # type: ignore[arg-type]
        else:
            raise UserError("An image is a path, a Pillow image, or a NumPy array of H x W x 3 uint8 values.")
    return found


def _images_under(folder: Path) -> list[str]:
    listing = list_folder(folder)
    for note in left_out_notes({NO_IMAGE: listing.every_other(), **listing.skipped, HIDDEN: []}):
        say(note)
    return listing.every_image()


def _is_rgb(image: object) -> bool:
    return (
        isinstance(image, np.ndarray)
        and image.dtype == np.uint8
        and image.shape[2:] == (3,)
        and image.size > 0
    )
