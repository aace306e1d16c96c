"""Passes over test views, wholly in float32, so that results are the same on any machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from clt.data.loader import Loader
from clt.data.samples import Samples
from clt.engine.runtime import Runtime
from clt.models.folding import frozen_copy
from clt.models.learner import Learner, Output
from clt.report.metrics import Metrics, Tally

# Pixels in a batch: what stays in a CPU's cache, and what fills a GPU.
BATCH_PIXELS = {"cpu": 64 * 32 * 32, "cuda": 128 * 224 * 224}
MAX_BATCH = 1000


@dataclass(frozen=True)
class Inference:
    loader: Loader
    runtime: Runtime

    def features(self, learner: Learner, samples: Samples) -> Tensor:
        outputs = self._outputs(learner, samples, learner.answering)
        batches = [_mean([output.features for output in each.values()]).cpu() for each in outputs]
        return torch.cat([torch.empty(0, learner.width), *batches])

    def evaluate(
        self, learner: Learner, samples: Samples, tasks: Sequence[range]
    ) -> dict[str | None, Metrics]:
        """Scores each backbone, and under the key None the learner's own prediction."""
        tallies = {name: Tally(tasks, self.runtime.device) for name in (*learner.backbones, None)}
        labels = torch.from_numpy(samples.labels).to(self.runtime.device)
        for outputs in self._outputs(learner, samples, list(learner.backbones)):
            logits: dict[str | None, Tensor] = {name: output.logits for name, output in outputs.items()}
            logits[None] = _mean([logits[name] for name in learner.answering])
            batch, labels = labels.tensor_split([len(logits[None])])
            for name, tally in tallies.items():
                tally.add(logits[name], batch)
        return {name: tally.metrics() for name, tally in tallies.items()}

    def _outputs(self, learner: Learner, samples: Samples, names: list[str]) -> Iterator[dict[str, Output]]:
        frozen = frozen_copy(learner)
        size = min(MAX_BATCH, max(4, BATCH_PIXELS[self.runtime.device.type] // self.loader.size**2))
        for images in self.loader.test_views(samples, size):
            with torch.no_grad(), self.runtime.any_shape():
                outputs = {name: frozen(images, name) for name in names}
            yield outputs


def _mean(tensors: list[Tensor]) -> Tensor:
    return torch.stack(tensors).mean(dim=0)
