"""Brings images to the device: from its own memory if they are small, and through workers if not."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from clt.data.augmenters import AUGMENTERS, mirror
from clt.data.boxes import DRAWS_PER_BOX
from clt.data.dataset import ImageRef
from clt.data.decoding import Viewer
from clt.data.samples import NOT_KEPT, Samples, upload
from clt.data.workers import IMAGES_WORTH_A_WORKER, in_workers, usable
from clt.errors import UserError
from clt.recipe.schema import SMALL_IMAGE, Augmenter, Data
from clt.runtime import distributed
from clt.runtime.device import Runtime
from clt.runtime.randomness import Seeds

IMAGES_PER_JOB = 64

Job = list[tuple[ImageRef, np.ndarray | None]]


class Request(NamedTuple):
    """One batch to fetch."""

    rows: np.ndarray
    augmenters: list[Augmenter]
    augmented: np.ndarray
    """Whether each image is augmented. The others come as test views."""
    seeds: Seeds
    mirrored: np.ndarray | None = None
    """Which images `flip` mirrors, if that is not left to chance."""
    is_memory: np.ndarray | None = None
    """In training: which images are replayed."""


class Loader:
    def __init__(self, data: Data, device: torch.device, workers: int, total_images: int) -> None:
        self.viewer = Viewer.of(data)
        self.size = self.viewer.size
        self.device = device
        self.workers = usable(workers)
        self.capacity = data.resident_mb * 2**20 // (3 * self.size**2)
        self.resident = self.size <= SMALL_IMAGE and total_images <= self.capacity

    @classmethod
    def streaming(cls, data: Data, runtime: Runtime) -> "Loader":
        """For images that are seen about once, so that none is worth keeping decoded."""
        return cls(data.model_copy(update={"resident_mb": 0}), runtime.device, runtime.workers, 1)

    def samples(
        self, images: list[ImageRef], labels: np.ndarray, ranked: np.ndarray | None = None
    ) -> Samples:
        """With ranks, the images are exemplars."""
        is_memory = np.full(len(labels), ranked is not None)
        ranked = np.full(len(labels), NOT_KEPT) if ranked is None else ranked
        return Samples(images, labels, is_memory, ranked, self.decode_all(images if self.resident else []))

    def nothing(self) -> Samples:
        return self.samples([], np.empty(0, dtype=np.int64))

    def with_decoded_memory(self, samples: Samples) -> Samples:
        """Decodes the exemplars' test views once, as many as fit. Exemplars are the first rows."""
        if self.resident:
            return samples
        count = min(int(samples.is_memory.sum()), self.capacity)
        return replace(samples, pixels=self.decode_all(samples.images[:count]))

    def decode_all(self, images: list[ImageRef]) -> Tensor:
        """Test views, as N x H x W x 3 uint8."""
        none = torch.empty(0, self.size, self.size, 3, dtype=torch.uint8, device=self.device)
        return torch.cat([none, *self._decode(_cut([(image, None) for image in images]), len(images))])

    def test_views(self, samples: Samples, rows: range, batch_size: int) -> Iterator[Tensor]:
        batches = map(np.array, itertools.batched(rows, batch_size))
        requests = (Request(each, [], np.zeros(len(each), dtype=bool), Seeds(())) for each in batches)
        return self.fetch(samples, requests, len(rows))

    def fetch(
        self, samples: Samples, requests: Iterable[Request], total: int, together: bool = False
    ) -> Iterator[Tensor]:
        """Yields N x 3 x H x W uint8 batches. `total` is about how many images the requests hold.

        With `together`, every rank makes the same requests, and each decodes its share for all.
        """
        if self.resident:
            for request in requests:
                yield self._augment(samples.pixels[upload(request.rows, samples.pixels)], request)
            return

        def own(count: int) -> range:
            return distributed.shares(count)[distributed.rank()] if together else range(count)

        ahead, behind = itertools.tee(requests)
        wanted = (self._to_decode(samples, request) for request in ahead)
        jobs = (job for views in wanted for job in _cut([views[at] for at in own(len(views))]))
        decoded = self._decode(jobs, total)
        for request in behind:
            cached = self._cached(samples, request)
            count = int((~cached).sum())
            parts = list(itertools.islice(decoded, -(-len(own(count)) // IMAGES_PER_JOB)))
            if together and count and distributed.count() > 1:
                parts = [
                    distributed.gather(torch.cat([samples.pixels[:0], *parts]), distributed.shares(count))
                ]
            images = torch.cat([samples.pixels[upload(request.rows[cached], samples.pixels)], *parts])
            if cached.any():
                images = images[upload(np.argsort(np.argsort(~cached, kind="stable")), images)]
            yield self._augment(images, request)

    def _cropped_in_decoding(self, request: Request) -> np.ndarray:
        """A large image is cropped while all of it is still there."""
        return request.augmented & (self.size > SMALL_IMAGE and "crop" in request.augmenters)

    def _cached(self, samples: Samples, request: Request) -> np.ndarray:
        return (request.rows < len(samples.pixels)) & ~self._cropped_in_decoding(request)

    def _to_decode(self, samples: Samples, request: Request) -> Job:
        draws = request.seeds.generator("crop").random((len(request.rows), DRAWS_PER_BOX))
        cropped = self._cropped_in_decoding(request)
        places = np.flatnonzero(~self._cached(samples, request))
        return [(samples.images[request.rows[at]], draws[at] if cropped[at] else None) for at in places]

    def _augment(self, pixels: Tensor, request: Request) -> Tensor:
        plain = images = pixels.permute(0, 3, 1, 2)
        if not request.augmented.any():
            return plain
        for name in request.augmenters:
            if name == "flip" and request.mirrored is not None:
                images = mirror(images, request.mirrored)
            elif name != "crop" or self.size <= SMALL_IMAGE:
                images = AUGMENTERS[name](images, request.seeds.generator(name))
        if request.augmented.all():
            return images
        return torch.where(upload(request.augmented, images).view(-1, 1, 1, 1), images, plain)

    def _decode(self, jobs: Iterable[Job], total: int) -> Iterator[Tensor]:
        workers = min(self.workers, total // IMAGES_WORTH_A_WORKER)
        pinned = self.device.type == "cuda" and not self.resident
        for result in in_workers(partial(_views, self.viewer), jobs, workers, pinned):
            if isinstance(result, UserError):
                raise result
            yield result.to(self.device, non_blocking=True)


def _views(viewer: Viewer, job: Job) -> Tensor | UserError:
    try:
        # In a worker, default_collate stacks straight into shared memory.
        return default_collate(side_by_side(lambda view: viewer(*view), job, viewer.size))
    except UserError as error:
        return error  # raised in a worker, it would come back wrapped in a traceback


def side_by_side[T, R](decode: Callable[[T], R], images: Sequence[T], size: int) -> list[R]:
    """Large images are decoded on as many threads as torch has, which would otherwise be idle."""
    if size <= SMALL_IMAGE or torch.get_num_threads() == 1:
        return list(map(decode, images))
    return list(_threads(os.getpid()).map(decode, images))


@cache
def _threads(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(torch.get_num_threads())


def _cut(views: Job) -> Iterator[Job]:
    return map(list, itertools.batched(views, IMAGES_PER_JOB))
