"""Tao et al., "Topology-Preserving Class-Incremental Learning", ECCV 2020."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from clt.api import Plugin, Step, cosine_matrix, hookimpl


class TPCIL(Plugin):
    """TPCIL: keeps the similarities along a Hebbian graph's edges correlated with what they were."""

    min_exemplars = 1
    first_task_options = ()

    weight: NonNegativeFloat = 1.0
    """The weight of the topology-preserving loss."""

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        if not step.can_drift:
            return {}
        now, then = (cosine_matrix(each.features, each.features) for each in (step.student, step.teacher))
        edges = hebbian_edges(then, step.batch.is_memory)
        return {"topology": self.weight * decorrelation(now, then, edges)}


def hebbian_edges(similarities: Tensor, is_vertex: Tensor) -> Tensor:
    """Competitive Hebbian learning: each image links the two vertices that are nearest to it."""
    first, second = similarities.masked_fill(~is_vertex, -torch.inf).topk(2).indices.T
    count = len(is_vertex)
    links = torch.zeros(count * count, dtype=torch.bool, device=is_vertex.device)
    links = links.scatter(0, first * count + second, True).view(count, count)
    return (links | links.T) & is_vertex & is_vertex[:, None]


def decorrelation(now: Tensor, then: Tensor, edges: Tensor) -> Tensor:
    """1 minus Pearson's correlation over the edges; 0 with fewer than three, which always correlate fully."""
    count = edges.sum()
    now, then = (edges * (each - (edges * each).sum() / count.clamp(min=1)) for each in (now, then))
    correlation = (now * then).sum() / (now.square().sum() * then.square().sum() + 1e-12).sqrt()
    return (1 - correlation) * (count >= 2 * 3)  # the matrix holds each edge twice
