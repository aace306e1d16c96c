"""Makes a task of a closed-form run from the features of all its images, for a delivery or after an edit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch

from clt.evaluation.classifier import Classifier
from clt.evaluation.left_out import Fit
from clt.method.method import Method
from clt.models import MAIN
from clt.runtime.device import Runtime
from clt.store.checkpoint import refuse_diverged
from clt.store.contents import Contents
from clt.store.image_record import IMAGES, ImageRecord, file_of
from clt.store.records import Manifest
from clt.store.task_folder import CLASS_MEANS, model_files
from clt.store.tensors import tensor_bytes
from clt.training.recording import model_facts, result_files


@dataclass(frozen=True)
class Refitter:
    method: Method
    runtime: Runtime
    classifier: Classifier
    """Its head is set anew for each task."""

    def task(
        self,
        before: Manifest | None,
        classes: Mapping[str, int],
        contents: Contents,
        record: ImageRecord,
        features: Sequence[np.ndarray],
        facts: Mapping[str, Any],
    ) -> tuple[Manifest, list[tuple[str, bytes]]]:
        """Returns the manifest and the files, less the frozen weights.

        The record and the features end with this task's. `classes` are all ids so far, by name, and `facts`
        the manifest's fields that tell how the task came.
        """
        learner, old = self.classifier.learner, len(before.classes) if before else 0
        head_rows = [*(before.tasks if before else []), range(old, len(classes))]
        refuse_diverged(len(head_rows) - 1, {"a feature": torch.from_numpy(features[-1])})
        learner.head.clear()
        for count in (old, len(classes) - old):
            learner.head.grow(count)
        fit = Fit(self.classifier, record, features, list(classes.values()))
        score, basis = fit.score(head_rows, calibrate=self.method.recipe.data.calibration != 0)
        scores = dict.fromkeys(("", MAIN), score)
        manifest = Manifest(
            classes=list(classes),
            class_ids=list(classes.values()),
            task_sizes=list(map(len, head_rows)),
            frozen_in=0,
            temperatures=dict.fromkeys(scores, score.temperature) if score.temperature else {},
            calibrated_classes=len(np.unique(fit.train.labels[fit.can_be_judged])),
            exemplars_per_class=0,
            trainable_parameters=0,
            epochs=0,
            first_task=None,
            **facts,
            **model_facts(self.method, self.runtime, {MAIN: self.classifier}, MAIN),
        )

        def files() -> Iterator[tuple[str, bytes]]:
            yield from model_files(MAIN, [MAIN], learner.state_dict(), learner.backbones[MAIN].state_dict())
            yield from contents.files()
            yield IMAGES, file_of(cast(Mapping[str, np.ndarray], record.parts[-1]))
            if familiarity := fit.familiarity():
                yield CLASS_MEANS, tensor_bytes(familiarity.state_dict())
            yield from result_files(head_rows, scores, basis, [])

        return manifest, list(files())
