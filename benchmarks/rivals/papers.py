"""Both papers' algorithms, transcribed line by line into the plain loop."""

import copy
import itertools
import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, RandomSampler
from torchvision import transforms
from torchvision.transforms import v2

from benchmarks.rivals.data import Images, Item, Tasks
from benchmarks.rivals.network import Network, distillation
from benchmarks.rivals.plain import PlainLoop
from clt.models.resnet import ResNet
from clt.recipe.schema import Recipe
from clt_plugins.bimeco.replacement import replace_modules


class PlainBiMeCo(PlainLoop):
    """Algorithm 1 on LUCIR, in every task."""

    def __init__(self, recipe: Recipe, workers: int) -> None:
        super().__init__(recipe, workers)
        assert isinstance(self.network.backbone, ResNet)
        replace_modules(self.network.backbone, 1.0)
        self.network.backbone.keep_maps = True
        self.long = copy.deepcopy(self.network)

    def learn(self) -> Network:
        short, long = self.network, self.long
        long_teacher, short_teacher = copy.deepcopy(long).eval(), self.begin(short)
        long.heads, long.scale = short.heads, short.scale
        long.to(self.device).train()
        size = self.schedule.batch_size
        new_count = max(1, round(size * len(self.new) / self.new.stop))
        parts = [(self.items, new_count), (self.memory, size - new_count)]
        balanced = zip(*(self._endless(items, count) for items, count in parts if count), strict=False)

        def loss(images: Tensor, labels: Tensor) -> Tensor:
            with torch.no_grad():
                guidance = long.eval().backbone(images).maps
            total = self.host_loss(short, short_teacher, images, labels)
            for ours, theirs in zip(short.maps, guidance, strict=True):
                total = total + F.mse_loss(_pool(ours), _pool(theirs)) / len(guidance)
            images, labels = (torch.cat(part).to(self.device) for part in zip(*next(balanced), strict=True))
            return total + self.host_loss(long.train(), long_teacher, images, labels)

        batches = self.loader(Images(self.items + self.memory, self.tasks.train_transform), shuffle=True)
        self.fit([*short.parameters(), *long.backbone.parameters()], self.schedule, batches, loss)
        theirs = short.backbone.state_dict()
        long.backbone.load_state_dict(
            {k: 0.1 * v + 0.9 * theirs[k] for k, v in long.backbone.state_dict().items()}
        )
        self.remember(long)
        return long

    def _endless(self, items: list[Item], count: int) -> Iterator[Any]:
        images = Images(items, self.tasks.train_transform)
        return iter(DataLoader(images, count, sampler=RandomSampler(images, num_samples=10**9)))


def _pool(maps: Tensor) -> Tensor:
    return torch.cat([maps.mean(2), maps.mean(3)], dim=2)


class Stages:
    """An image, and what each of the shuffled augmenters makes of it in turn."""

    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks
        extra = [v2.RandAugment(), v2.ColorJitter(0.4, 0.4, 0.4), v2.RandomErasing(0.25, value=128)]
        self.pool = [*tasks.augmenters, *extra]

    def __call__(self, image: Any) -> Tensor:
        stages = itertools.accumulate(
            random.sample(self.pool, len(self.pool)), lambda x, f: f(x), initial=image
        )
        return self.tasks.normalise(torch.stack([transforms.functional.to_tensor(stage) for stage in stages]))


class PlainLongShortTerm(PlainLoop):
    """Algorithm 1 and Eq. 2 on ViTIL. Task 0 is trained once."""

    def learn(self) -> Network:
        short = copy.deepcopy(self.network)
        branches = [(self.network, 1.0, False), (short, 0.0, True)][: 2 if self.index else 1]
        for network, margin, mix in branches:
            self._main_phase(network, margin, mix)
        self.remember(self.network)
        for network, _, mix in branches if self.index else []:
            self._finetune(network, mix)
        return branches[-1][0]

    def _main_phase(self, network: Network, margin: float, mix: bool) -> None:
        teacher = self.begin(network)

        def loss(stages: Tensor, labels: Tensor) -> Tensor:
            images, is_old = stages[:, -1].clone(), labels < self.new.start
            if is_old.any():
                images[is_old] = _within_margin(network, stages[is_old], labels[is_old], margin)
            total = self._mixed_loss(network, images, labels, ~is_old | mix)
            return total + 3 * distillation(network, teacher, images, self.new) if self.index else total

        groups = [{"params": [*network.backbone.parameters(), *network.scale]}]
        head = {"params": network.heads.parameters(), "lr": 10 * self.schedule.lr}
        batches = self.loader(Images(self.items + self.memory, Stages(self.tasks)), shuffle=True)
        self.fit([*groups, head], self.schedule, batches, loss)

    def _finetune(self, network: Network, mix: bool) -> None:
        def loss(stages: Tensor, labels: Tensor) -> Tensor:
            return self._mixed_loss(network, stages[:, -1].clone(), labels, (labels >= 0) & mix)

        epochs = self.recipe.plugins["vitil"].get("finetune_epochs", 20)
        network.eval().backbone.requires_grad_(False)
        batches = self.loader(Images(self.memory, Stages(self.tasks)), shuffle=True)
        self.fit(
            network.heads.parameters(),
            self.schedule.with_changes(epochs=epochs, schedule="cosine"),
            batches,
            loss,
        )
        network.backbone.requires_grad_(True)

    def _mixed_loss(self, network: Network, images: Tensor, labels: Tensor, mixed: Tensor) -> Tensor:
        targets = F.one_hot(labels, self.new.stop).float()
        if mixed.any():
            mixer = random.choice([v2.MixUp(alpha=0.8), v2.CutMix(alpha=1.0)])
            images[mixed], targets[mixed] = mixer(images[mixed], targets[mixed])
        return F.cross_entropy(network(images), targets)


@torch.no_grad()
def _within_margin(network: Network, stages: Tensor, labels: Tensor, margin: float) -> Tensor:
    network.eval()
    best, lowest = stages[:, 0].clone(), torch.full_like(labels, 2, dtype=torch.float)
    for images in stages.unbind(1):
        network(images)
        own = network.cosines.gather(1, labels[:, None])[:, 0]
        better = (own >= network.cosines.scatter(1, labels[:, None], -2).amax(1) + margin) & (own < lowest)
        best[better], lowest[better] = images[better], own[better]
    network.train()
    return best
