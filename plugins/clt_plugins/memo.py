"""Zhou et al., "A Model or 603 Exemplars: Towards Memory-Efficient Class-Incremental Learning", ICLR 2023."""

from torch import nn

from clt.api import Backbone, Learner, Phase, ResNet, UserError, hookimpl
from clt_plugins.der import DER, Expanded


class MEMO(DER):
    """MEMO: DER that adds only a last stage for each task, after layers that all tasks share."""

    train_shared: bool = False
    """Go on training the shared layers, as the paper does when task 0 has few classes."""

    def first_column(self, backbone: Backbone) -> Expanded:
        if not isinstance(backbone, ResNet):
            raise UserError("`memo` copies the last stage of a ResNet, so model.backbone must be one.")
        last = backbone.stages()[-1]
        column = ResNet(nn.Sequential(), last, backbone.width)
        column.keep_maps = backbone.keep_maps
        return Expanded([column], nn.Sequential(backbone.stem, *backbone.blocks[: -len(last)]))

    @hookimpl
    def plan_phases(self, learner: Learner, phases: list[Phase]) -> None:
        super().plan_phases(learner, phases)
        if not self.train_shared:
            phases[0].frozen += [
                each.shared for each in learner.backbones.values() if isinstance(each, Expanded)
            ]
