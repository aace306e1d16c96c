"""The alternatives to herding in Fig. 4c of the BiMeCo paper."""

from torch import Tensor

from clt.api import Plugin, Seeds, hookimpl


class Random(Plugin):
    """Random selection: exemplars are drawn uniformly."""

    first_task_options = ()

    @hookimpl
    def select_exemplars(self, features: Tensor, count: int, seeds: Seeds) -> list[int]:
        return seeds.generator("random").permutation(len(features))[:count].tolist()


class Entropy(Plugin):
    """Entropy selection: exemplars are the images whose prediction is least certain."""

    first_task_options = ()

    @hookimpl
    def select_exemplars(self, logits: Tensor, count: int) -> list[int]:
        entropy = -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1)
        return entropy.topk(count).indices.tolist()


class Distance(Plugin):
    """Distance selection: exemplars are the images nearest the boundary, by their own class's logit."""

    first_task_options = ()

    @hookimpl
    def select_exemplars(self, logits: Tensor, label: int, count: int) -> list[int]:
        return logits[:, label].topk(count, largest=False).indices.tolist()
