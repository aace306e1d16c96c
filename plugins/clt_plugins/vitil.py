"""Yu et al., "Improving Vision Transformers for Incremental Learning", 2021: LongShortTerm's base method."""

import math

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from clt.api import Learner, Part, Phase, Plugin, Step, Stream, Task, cosine_distance, hookimpl


class ViTIL(Plugin):
    """ViTIL: a cosine head that learns faster, class-token distillation, and balanced fine-tuning."""

    roles = ("head",)

    distill: NonNegativeFloat = 3.0
    """The weight of distillation, which is multiplied by sqrt(old classes / new classes)."""
    classifier_lr: PositiveFloat = 10.0
    """The head's learning rate, as a multiple of the backbone's."""
    finetune_epochs: NonNegativeInt = 20
    """Epochs in which the class weights alone train on the exemplars of all classes."""
    finetune_lr: PositiveFloat = 1.0
    """The learning rate of fine-tuning, as a multiple of the backbone's in the main phase."""

    @hookimpl
    def build_model(self, learner: Learner) -> None:
        learner.use_cosine_head()

    @hookimpl
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        main = phases[0]
        # Under SGD, large steps drive the cosine scale to zero, where nothing learns. Adam's are bounded.
        faster: list[Part] = (
            [learner.head] if main.schedule.optimizer == "adamw" else [learner.head.old, learner.head.new]
        )
        main.lr_factors += [(part, self.classifier_lr) for part in faster]
        if task.old and task.quota:
            schedule = main.schedule.with_changes(
                epochs=self.finetune_epochs,
                lr=main.schedule.lr * self.finetune_lr,
                schedule="cosine",
                warmup=0,
            )
            finetune = Phase(
                "finetune",
                schedule,
                streams=[Stream(backbone) for backbone in learner.answering],
                trainable=[learner.head.old, learner.head.new],
                augmenters=main.augmenters,
                corrective=True,
                keep=lambda samples: samples.ranks >= 0,
            )
            phases.append(finetune)

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        if not (step.can_drift and self.distill):
            return {}
        # Eq. 3 of LongShortTerm. A ViT's features are its class token.
        weight = self.distill * math.sqrt(len(step.task.old) / len(step.task.new))
        return {"distill": weight * cosine_distance(step.student.features, step.teacher.features)}
