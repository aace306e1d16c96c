"""Pieces that freeze a pretrained ViT, and train a few added weights in its place."""

from pydantic import PositiveInt

from clt.api import Learner, Passes, Phase, Plugin, Task, add_adapters, add_lora, hookimpl, vit_of


class Adapting(Plugin):
    roles = ("adapting",)

    later_tasks: bool = True
    """Go on training the added weights after task 0."""

    @hookimpl
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        if task.old and not self.later_tasks:
            phases[0].frozen.append(learner.networks)


class Adapter(Adapting):
    """Adapter: freezes a ViT, and trains a bottleneck beside each block's MLP (Chen et al., 2022)."""

    width: PositiveInt = 64
    """Of the bottleneck."""
    join_frozen: bool = False
    """Answer from the frozen model's features and the adapted ones together, as APER does."""

    @hookimpl(tryfirst=True)  # the head takes its width from the backbone
    def build_model(self, learner: Learner) -> None:
        add_adapters(vit_of(learner.networks, "adapter"), self.width)
        if self.join_frozen:
            learner.wrap_backbone(lambda inner: Passes(inner, [None, 0]))

    @hookimpl
    def before_task(self, task: Task, learner: Learner) -> None:
        """The frozen features are 0 in training, so weights on them would only shrink each cosine."""
        if self.join_frozen and not task.old and learner.head.new.shape[-1] == learner.width:
            learner.head.new.data[..., : learner.width // 2] = 0


class Lora(Adapting):
    """LoRA: freezes a ViT, and trains a low-rank change of its queries, keys and values (Hu et al., 2022)."""

    rank: PositiveInt = 4
    """Of the change."""

    @hookimpl(tryfirst=True)
    def build_model(self, learner: Learner) -> None:
        add_lora(vit_of(learner.networks, "lora"), self.rank)
