"""Replays a whole training step as one CUDA graph, since small steps are bound by kernel launches."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from clt.data.batch import Batch
from clt.training.update import Update

EAGER_STEPS = 3
"""Real steps before the capture, in which kernels are chosen and the optimizer's buffers made."""


class GraphedUpdate:
    """Stays eager, and says why, if the step waits for the device or cannot be captured."""

    def __init__(self, update: Update, note: Callable[[str], None]) -> None:
        self.update = update
        self.note = note
        self.stream = torch.cuda.Stream()
        self.steps = 0
        self.shapes: list[torch.Size] = []
        self.capturable = True
        self.graph: torch.cuda.CUDAGraph | None = None
        self.inputs: list[Tensor] = []
        self.losses = torch.empty(0)

    def __call__(self, batches: list[Batch]) -> Tensor:
        shapes = [batch.images.shape for batch in batches]
        if shapes != self.shapes and self.steps > EAGER_STEPS:  # an online task's last batch may be short
            return self.update(batches)
        self.steps, self.shapes = self.steps + 1, shapes
        if self.steps == EAGER_STEPS + 1 and self.capturable:
            self._capture(batches)
        if self.graph is not None:
            for static, tensor in zip(self.inputs, _tensors(batches), strict=True):
                static.copy_(tensor)
            self.graph.replay()
            return self.losses
        if self.steps > EAGER_STEPS:
            return self.update(batches)
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            losses = self._watched(batches) if self.steps == EAGER_STEPS else self.update(batches)
        torch.cuda.current_stream().wait_stream(self.stream)
        return losses

    def _watched(self, batches: list[Batch]) -> Tensor:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                losses = self.update(batches)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        if waits := [each for each in caught if "called a synchronizing" in str(each.message)]:
            self.capturable = False
            self.note(
                f"Steps run without a CUDA graph: {waits[0].filename}:{waits[0].lineno} waits for the GPU."
            )
        return losses

    def _capture(self, batches: list[Batch]) -> None:
        static = [Batch(*(tensor.clone() for tensor in batch.tensors())) for batch in batches]
        graph = torch.cuda.CUDAGraph()
        try:
            # The loader's thread goes on pinning memory meanwhile, which a global capture would forbid.
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                self.losses = self.update(static)
        except RuntimeError as error:
            self.note(f"Steps run without a CUDA graph: {str(error).splitlines()[0]}")
        else:
            self.graph, self.inputs = graph, _tensors(static)


def _tensors(batches: list[Batch]) -> list[Tensor]:
    return [tensor for batch in batches for tensor in batch.tensors()]
