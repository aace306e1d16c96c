"""Passes over test views."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise

import torch
from torch import Tensor

from clt.data.decoding import fingerprint
from clt.data.loader import Loader
from clt.data.samples import Samples
from clt.evaluation.feature_cache import FeatureCache
from clt.method.method import Method
from clt.models.backbone import Backbone
from clt.models.folding import features_in, frozen_copy
from clt.models.learner import Learner
from clt.runtime import distributed
from clt.runtime.device import Runtime
from clt.store.run_folder import RunFolder
from clt.store.tensors import digest
from clt.ui.progress import Progress

# Pixels in a batch: what stays in a CPU's cache, and what fills a GPU.
BATCH_PIXELS = {"cpu": 64 * 32 * 32, "cuda": 128 * 224 * 224}
MIN_BATCH, MAX_BATCH = 8, 1000


def inference_dtype(method: Method, runtime: Runtime, folder: RunFolder) -> torch.dtype:
    """Float32 gives the same results on any machine. A frozen backbone's passes are all its work, though."""
    return runtime.dtype if method.is_closed_form and not folder.began_in_format_1() else torch.float32


def inference_batch(runtime: Runtime, image_size: int) -> int:
    fitting = max(MIN_BATCH, BATCH_PIXELS[runtime.device.type] // image_size**2)
    return min(fitting, runtime.micro_batch or MAX_BATCH)


@dataclass(frozen=True)
class Inference:
    loader: Loader
    runtime: Runtime
    dtype: torch.dtype = torch.float32
    cache: FeatureCache | None = None
    progress: Progress = field(default_factory=Progress)

    def features(
        self, learner: Learner, samples: Samples, backbones: Sequence[str], starts: Sequence[int] = (0,)
    ) -> dict[str, Tensor]:
        """Each backbone's features from the row `starts[0]` on, on the CPU.

        A frozen pass is cut at the other starts, so that a resumed run asks for what an unbroken one did.
        """
        compute, networks = Pass(self, learner, samples, backbones).compute, learner.backbones
        if not (self.cache and self.cache.is_open and all(networks[name].pretrained for name in backbones)):
            return compute(range(starts[0], len(samples)))
        weights = [(name, repr(networks[name]), digest(networks[name].state_dict())) for name in backbones]
        views = self.loader.viewer, learner.mean.tolist(), learner.std.tolist()
        request = repr(
            [weights, views, self.runtime.describe(), self.dtype, self.runtime.micro_batch]
        ).encode()
        pieces = [
            self.cache.get(
                request + b"".join(map(fingerprint, samples.images[start:stop])),
                partial(compute, range(start, stop)),
            )
            for start, stop in pairwise([*starts, len(samples)])
        ]
        return {name: torch.cat([piece[name] for piece in pieces]) for name in backbones}

    def mean_features(self, learner: Learner, samples: Samples, backbones: Sequence[str] = ()) -> Tensor:
        """By default, over the backbones that answer."""
        return torch.stack(
            list(self.features(learner, samples, backbones or learner.answering).values())
        ).mean(dim=0)


@dataclass
class Pass:
    """Its pieces share one frozen copy and one count, from the first piece that no cache holds."""

    inference: Inference
    learner: Learner
    samples: Samples
    backbones: Sequence[str]
    began: tuple[float, int] | None = None
    """The time and the row."""

    @cached_property
    def frozen(self) -> dict[str, Backbone]:
        return {
            name: frozen_copy(self.learner.backbones[name], self.inference.dtype) for name in self.backbones
        }

    def compute(self, rows: range) -> dict[str, Tensor]:
        """Ranks take whole batches, so their count changes nothing."""
        inference, runtime = self.inference, self.inference.runtime
        started, first = self.began = self.began or (time.monotonic(), rows.start)
        size = inference_batch(runtime, inference.loader.size)
        parts = distributed.shares(len(rows), size)
        own = parts[distributed.rank()]
        frozen = self.frozen if own else {}
        # Made at once: small results kept among large activations would keep the heap from being reused.
        found = {name: torch.empty(len(own), self.learner.width) for name in self.backbones}
        views = inference.loader.test_views(self.samples, rows[own.start : own.stop], size)
        for index, images in enumerate(views):
            batch = slice(index * size, index * size + len(images))
            with torch.no_grad(), runtime.any_shape(), runtime.convolutions():
                inputs = self.learner.normalised(images)
                for name, backbone in frozen.items():
                    found[name][batch] = features_in(inference.dtype, backbone, inputs)
            done = rows.start + len(rows) * batch.stop // len(own)
            inference.progress.count(started, done - first, len(self.samples) - first)
        return {name: distributed.gather(features, parts) for name, features in found.items()}
