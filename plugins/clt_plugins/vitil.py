"""Yu et al., "Improving Vision Transformers for Incremental Learning", 2021: LongShortTerm's base method."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from clt.api import Learner, Part, Phase, Plugin, Step, Task, balanced_finetuning, hookimpl


class ViTIL(Plugin):
    """ViTIL: a cosine head that learns faster, class-token distillation, and balanced fine-tuning."""

    roles = ("head",)
    first_task_options = ("classifier_lr",)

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
            rate = main.schedule.lr * self.finetune_lr
            phases.append(balanced_finetuning("finetune", learner, main, self.finetune_epochs, rate))

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        """Eq. 3 of LongShortTerm. A ViT's features are its class token."""
        return {"distill": step.feature_distillation(self.distill)} if step.can_drift and self.distill else {}
