"""Avalanche's strategy, data sets, herding and evaluation, set to the same work as the plain loop.

Its own ReplayPlugin adds a second batch to each step, so here the memory joins the task's data instead,
as in its iCaRL. It ships no LUCIR, whose terms are added by a plugin.
"""

from statistics import fmean
from typing import Any

from avalanche.benchmarks import nc_benchmark
from avalanche.benchmarks.scenarios import split_online_stream
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin, LRSchedulerPlugin, ReplayPlugin, SupervisedPlugin
from avalanche.training.storage_policy import HerdingSelectionStrategy, ReservoirSamplingBuffer
from torch import nn

from benchmarks.rivals.data import Images
from benchmarks.rivals.network import Network, lucir_terms, optimizer_for
from benchmarks.rivals.plain import PlainLoop


class Rehearsal(SupervisedPlugin):  # type: ignore[misc]
    def __init__(self, loop: "AvalancheLoop", teacher: Network) -> None:
        super().__init__()
        self.loop = loop
        self.teacher = teacher

    def after_train_dataset_adaptation(self, strategy: Any, **_: Any) -> None:
        for exemplars in self.loop.exemplars:
            strategy.adapted_dataset = strategy.adapted_dataset.concat(exemplars)

    def before_backward(self, strategy: Any, **_: Any) -> None:
        if self.loop.new.start and strategy.model.cosine:
            strategy.loss += lucir_terms(
                strategy.model, self.teacher, strategy.mb_x, strategy.mb_y, self.loop.new
            )


class Features(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.backbone = network.backbone

    def forward(self, images: Any) -> Any:
        return self.backbone(images).features


class AvalancheLoop(PlainLoop):
    def scenario(self) -> Any:
        tasks = self.tasks
        return nc_benchmark(
            *(Images(items, None) for items in (tasks.train, tasks.test)),
            n_experiences=len(tasks.classes),
            task_labels=False,
            shuffle=False,
            per_exp_classes=dict(enumerate(map(len, tasks.classes))),
            train_transform=tasks.train_transform,
            eval_transform=tasks.test_transform,
        )

    def run(self) -> dict[str, Any]:
        tasks, network, scenario, accuracies = self.tasks, self.network, self.scenario(), []
        self.exemplars: list[Any] = []
        for index, (self.new, experience) in enumerate(
            zip(tasks.classes, scenario.train_stream, strict=True)
        ):
            schedule, teacher = self.recipe.train.for_task(index), self.begin(network)
            optimizer, scheduler = optimizer_for(network.parameters(), schedule)
            strategy = Naive(
                model=network,
                optimizer=optimizer,
                criterion=nn.CrossEntropyLoss(),
                train_mb_size=schedule.batch_size,
                train_epochs=schedule.epochs,
                eval_mb_size=schedule.batch_size,
                device=self.device,
                plugins=[Rehearsal(self, teacher), LRSchedulerPlugin(scheduler)],
                evaluator=EvaluationPlugin(accuracy_metrics(stream=True), loggers=[]),
            )
            strategy.train(experience, num_workers=self.workers)
            herding = HerdingSelectionStrategy(nn.Sequential(Features(network)), "0")
            for label in self.new:
                data = experience.dataset
                data = data.subset([row for row, target in enumerate(data.targets) if target == label])
                ranked = herding.make_sorted_indices(strategy, data.eval())
                self.exemplars.append(data.subset(ranked[: self.recipe.memory.quota(1)]))
            (accuracy,) = strategy.eval(scenario.test_stream[: index + 1], num_workers=self.workers).values()
            accuracies.append(100 * accuracy)
        return {"accuracy": fmean(accuracies), "history": []}


class AvalancheOnline(AvalancheLoop):
    """Online replay as Avalanche's own examples have it: one small experience for each batch."""

    def run(self) -> dict[str, Any]:
        schedule, scenario, accuracies = self.recipe.train, self.scenario(), []
        self.network.grow(self.tasks.classes[-1].stop, self.device)
        buffer = ReservoirSamplingBuffer(self.recipe.memory.total)
        strategy = Naive(
            model=self.network,
            optimizer=optimizer_for(self.network.parameters(), schedule)[0],
            criterion=nn.CrossEntropyLoss(),
            train_mb_size=schedule.batch_size,
            train_epochs=self.recipe.scenario.updates,
            eval_mb_size=128,
            device=self.device,
            plugins=[ReplayPlugin(buffer.max_size, storage_policy=buffer)],
            evaluator=EvaluationPlugin(accuracy_metrics(stream=True), loggers=[]),
        )
        for index, experience in enumerate(scenario.train_stream):
            stream = split_online_stream([experience], experience_size=schedule.batch_size)
            strategy.train(stream, num_workers=self.workers)
            (accuracy,) = strategy.eval(scenario.test_stream[: index + 1], num_workers=self.workers).values()
            accuracies.append(100 * accuracy)
        return {"accuracy": fmean(accuracies), "history": []}
