"""The plain loop: float32, per-image transforms and a DataLoader, which is how PyCIL and FACIL train."""

import copy
import time
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

from benchmarks.rivals.data import Images, Item, Tasks, of_classes
from benchmarks.rivals.network import Network, lucir_terms, optimizer_for
from clt.models.catalog import build_backbone
from clt.recipe.schema import Recipe, Schedule


class PlainLoop:
    """Replay, or LUCIR without imprinting."""

    # The task in hand.
    index: int
    new: range
    schedule: Schedule
    items: list[Item]

    def __init__(self, recipe: Recipe, workers: int) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe = recipe
        self.workers = workers
        use_gpu = recipe.device != "cpu" and torch.cuda.is_available()
        self.device = torch.device("cuda" if use_gpu else "cpu")
        self.tasks = Tasks(recipe)
        backbone = build_backbone(recipe.model, self.tasks.size, download=False)
        self.network = Network(backbone, cosine="replay" not in recipe.plugins)
        self.memory: list[Item] = []
        self.history: list[dict[str, Any]] = []

    def run(self) -> dict[str, Any]:
        accuracies = []
        for index, new in enumerate(self.tasks.classes):
            self.index, self.new = index, new
            self.schedule = self.recipe.train.for_task(self.index)
            self.items = of_classes(self.tasks.train, self.new)
            accuracies.append(self.accuracy(self.learn(), of_classes(self.tasks.test, range(self.new.stop))))
        return {"accuracy": fmean(accuracies), "history": self.history}

    def learn(self) -> Network:
        network, teacher = self.network, self.begin(self.network)

        def loss(images: Tensor, labels: Tensor) -> Tensor:
            return self.host_loss(network, teacher, images, labels)

        batches = self.loader(Images(self.items + self.memory, self.tasks.train_transform), shuffle=True)
        self.fit(network.parameters(), self.schedule, batches, loss)
        if self.recipe.memory.quota(1):
            self.remember(network)
        return network

    def begin(self, network: Network) -> Network:
        """Grows the head, and returns the teacher."""
        teacher = copy.deepcopy(network).eval()
        network.heads.requires_grad_("lucir" not in self.recipe.plugins)
        network.grow(len(self.new), self.device)
        network.train()
        return teacher

    def host_loss(self, network: Network, teacher: Network, images: Tensor, labels: Tensor) -> Tensor:
        loss = F.cross_entropy(network(images), labels)
        if self.index and network.cosine:
            loss = loss + lucir_terms(network, teacher, images, labels, self.new)
        return loss

    def loader(self, images: Dataset[Any], shuffle: bool = False) -> DataLoader[Any]:
        kept = shuffle and self.workers > 0
        options: dict[str, Any] = {"pin_memory": self.device.type == "cuda", "persistent_workers": kept}
        return DataLoader(images, self.recipe.train.batch_size, shuffle, num_workers=self.workers, **options)

    def fit(
        self, groups: Any, schedule: Schedule, batches: Iterable[Any], loss: Callable[..., Tensor]
    ) -> None:
        optimizer, scheduler = optimizer_for(groups, schedule)
        for epoch in range(schedule.epochs):
            started, shown, total = time.perf_counter(), 0, 0.0
            for batch in batches:
                value = loss(*(tensor.to(self.device, non_blocking=True) for tensor in batch))
                optimizer.zero_grad()
                value.backward()
                optimizer.step()
                shown, total = shown + len(batch[0]), total + value.item()
            scheduler.step()
            seconds = time.perf_counter() - started
            self.history.append({"task": self.index, "epoch": epoch, "images": shown, "seconds": seconds})

    @torch.no_grad()
    def remember(self, network: Network) -> None:
        network.eval()
        batches = self.loader(Images(self.items, self.tasks.test_transform))
        features = torch.cat(
            [network.backbone(images.to(self.device)).features for images, _ in batches]
        ).cpu()
        for label in self.new:
            rows = [row for row, item in enumerate(self.items) if item[1] == label]
            self.memory += [
                self.items[rows[pick]] for pick in herd(features[rows], self.recipe.memory.quota(1))
            ]

    @torch.no_grad()
    def accuracy(self, network: Network, items: list[Item]) -> float:
        network.eval()
        batches = self.loader(Images(items, self.tasks.test_transform))
        right = sum(
            int((network(images.to(self.device)).argmax(1).cpu() == y).sum()) for images, y in batches
        )
        return 100 * right / len(items)


def herd(features: Tensor, count: int) -> list[int]:
    features = F.normalize(features)
    mean, total, picks = features.mean(0), torch.zeros(features.shape[1]), list[int]()
    for k in range(1, min(count, len(features)) + 1):
        distances = (mean - (total + features) / k).norm(dim=1)
        distances[picks] = torch.inf
        picks.append(int(distances.argmin()))
        total += features[picks[-1]]
    return picks
