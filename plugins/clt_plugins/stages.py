"""Features from several stages, since a frozen backbone's last layer is fitted to task 0's classes."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from clt.api import Backbone, Batch, Encoding, Learner, Plugin, Step, Task, UserError, hookimpl, stage_ends

CLASSIFIER = "stages_classifier"
PROBE_SIDE = 64
QUARTER_TURNS = 1, 2, 3


class ManyStages(Backbone):
    """The features, then the earlier stages' maps averaged over grids of 2 x 2, 3 x 3 and so on."""

    def __init__(self, inner: Backbone, count: int, mirror: bool) -> None:
        super().__init__()
        self.inner, self.count, self.mirror = inner, count, mirror
        inner.keep_maps, self.pretrained = True, inner.pretrained
        with torch.no_grad():
            self.width = self._joined(inner.eval()(torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE))).shape[1]
        self.standardise = nn.BatchNorm1d(self.width, affine=False)

    def forward(self, images: Tensor) -> Encoding:
        features = self._joined(encoding := self.inner(images))
        if self.mirror and not self.training:
            features = (features + self._joined(self.inner(images.flip(3)))) / 2
        return Encoding(self.standardise(features), encoding.maps)

    def _joined(self, encoding: Encoding) -> Tensor:
        earlier = stage_ends(encoding.maps)[::-1][1 : self.count]
        pooled = (
            F.adaptive_avg_pool2d(encoding.maps[at].detach(), side).flatten(1)
            for side, at in enumerate(earlier, 2)
        )
        return torch.cat([encoding.features, *pooled], dim=1).float()


class Stages(Plugin):
    """Shows a closed-form head several stages of a backbone that learns task 0 under a linear head."""

    count: PositiveInt = 3
    """How many stages are read, from the last."""
    mirror: bool = True
    """Average each test view's features with its mirror image's, at twice the cost."""
    rotated: float = Field(0, ge=0, le=1)
    """The share of task 0's images that are rotated. Each rotation of a class is a class of its own."""

    @hookimpl(tryfirst=True)  # the head takes its width from the backbone
    def build_model(self, learner: Learner) -> None:
        (backbone,) = learner.backbones.values()
        if any(name.endswith("pos_embed") for name, _ in backbone.named_parameters()):
            raise UserError("`stages` needs a convolutional backbone, since a ViT has only one stage.")
        if backbone.pretrained:
            raise UserError(
                "`stages` standardises its features while task 0 trains, so it takes no pretrained model."
            )
        learner.wrap_backbone(lambda inner: ManyStages(inner, self.count, self.mirror))

    @hookimpl
    def before_task(self, task: Task, learner: Learner) -> None:
        if not task.old:
            classes = len(task.new) * (1 + len(QUARTER_TURNS) * bool(self.rotated))
            learner.parts[CLASSIFIER] = nn.Linear(_last_width(learner), classes).to(learner.mean.device)

    @hookimpl(trylast=True)
    def augment(self, task: Task, batch: Batch) -> None:
        """Label augmentation (Lee et al., 2020). Batches are shuffled, so their first images will do."""
        if task.old or not self.rotated:
            return
        count = int(self.rotated * len(batch.images) / len(QUARTER_TURNS))
        for turns in QUARTER_TURNS:
            rows = slice((turns - 1) * count, turns * count)
            batch.images[rows] = batch.images[rows].rot90(turns, (2, 3))
            for labels in batch.labels, batch.partner_labels:
                labels[rows] += turns * len(task.new)

    @hookimpl
    def classification_loss(self, step: Step) -> Tensor | None:
        if step.task.old:
            return None
        return step.cross_entropy(
            step.learner.parts[CLASSIFIER](step.student.features[:, : _last_width(step.learner)])
        )


def _last_width(learner: Learner) -> int:
    return next(each.inner.width for each in learner.modules() if isinstance(each, ManyStages))
