"""Brings images to the device: from its own memory if they are small, and through workers if not."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from clt.data.augmenters import AUGMENTERS
from clt.data.boxes import DRAWS_PER_BOX
from clt.data.dataset import ImageRef
from clt.data.decoding import decode_view
from clt.data.samples import NOT_KEPT, Samples, upload
from clt.errors import UserError
from clt.randomness import Seeds
from clt.recipe.schema import SMALL_IMAGE, Augmenter, Data

IMAGES_PER_JOB = 64
IMAGES_WORTH_A_WORKER = 1000

Job = list[tuple[ImageRef, np.ndarray | None]]


class Request(NamedTuple):
    """One batch to fetch."""

    rows: np.ndarray
    augmenters: list[Augmenter]
    augmented: np.ndarray
    """Whether each image is augmented. The others come as test views."""
    seeds: Seeds


class Loader:
    def __init__(self, data: Data, device: torch.device, workers: int, total_images: int) -> None:
        assert data.image_size is not None
        self.size = data.image_size
        self.device = device
        self.workers = workers
        self.capacity = data.resident_mb * 2**20 // (3 * self.size**2)
        self.resident = self.size <= SMALL_IMAGE and total_images <= self.capacity

    def samples(self, images: list[ImageRef], labels: np.ndarray, ranks: np.ndarray | None = None) -> Samples:
        """With `ranks` the images are exemplars."""
        is_memory = np.full(len(labels), ranks is not None)
        ranks = np.full(len(labels), NOT_KEPT) if ranks is None else ranks
        return Samples(images, labels, is_memory, ranks, self._decode_all(images if self.resident else []))

    def with_decoded_memory(self, samples: Samples) -> Samples:
        """Decodes the exemplars' test views once, as many as fit. Exemplars are the first rows."""
        if self.resident:
            return samples
        count = min(int(samples.is_memory.sum()), self.capacity)
        return replace(samples, pixels=self._decode_all(samples.images[:count]))

    def test_views(self, samples: Samples, batch_size: int) -> Iterator[Tensor]:
        batches = (
            np.arange(at, min(at + batch_size, len(samples))) for at in range(0, len(samples), batch_size)
        )
        requests = (Request(rows, [], np.zeros(len(rows), dtype=bool), Seeds(())) for rows in batches)
        return self.fetch(samples, requests, len(samples))

    def fetch(self, samples: Samples, requests: Iterable[Request], total: int) -> Iterator[Tensor]:
        """Yields N x 3 x H x W uint8 batches. `total` is about how many images the requests hold."""
        if self.resident:
            for request in requests:
                yield self._augment(samples.pixels[upload(request.rows, samples.pixels)], request)
            return
        ahead, behind = itertools.tee(requests)
        decoded = self._decode((job for request in ahead for job in self._jobs(samples, request)), total)
        for request in behind:
            cached = self._cached(samples, request)
            parts = list(itertools.islice(decoded, -(-int((~cached).sum()) // IMAGES_PER_JOB)))
            images = torch.cat([samples.pixels[upload(request.rows[cached], samples.pixels)], *parts])
            if cached.any():
                images = images[upload(np.argsort(np.argsort(~cached, kind="stable")), images)]
            yield self._augment(images, request)

    def _cropped_in_decoding(self, request: Request) -> np.ndarray:
        """A large image is cropped while all of it is still there."""
        return request.augmented & (self.size > SMALL_IMAGE and "crop" in request.augmenters)

    def _cached(self, samples: Samples, request: Request) -> np.ndarray:
        return (request.rows < len(samples.pixels)) & ~self._cropped_in_decoding(request)

    def _jobs(self, samples: Samples, request: Request) -> Iterator[Job]:
        draws = request.seeds.generator("crop").random((len(request.rows), DRAWS_PER_BOX))
        cropped = self._cropped_in_decoding(request)
        places = np.flatnonzero(~self._cached(samples, request))
        return _cut([(samples.images[request.rows[at]], draws[at] if cropped[at] else None) for at in places])

    def _augment(self, pixels: Tensor, request: Request) -> Tensor:
        plain = images = pixels.permute(0, 3, 1, 2)
        if not request.augmented.any():
            return plain
        for name in request.augmenters:
            if name != "crop" or self.size <= SMALL_IMAGE:
                images = AUGMENTERS[name](images, request.seeds.generator(name))
        if request.augmented.all():
            return images
        return torch.where(upload(request.augmented, images).view(-1, 1, 1, 1), images, plain)

    def _decode_all(self, images: list[ImageRef]) -> Tensor:
        none = torch.empty(0, self.size, self.size, 3, dtype=torch.uint8, device=self.device)
        return torch.cat([none, *self._decode(_cut([(image, None) for image in images]), len(images))])

    def _decode(self, jobs: Iterable[Job], total: int) -> Iterator[Tensor]:
        workers = min(self.workers, total // IMAGES_WORTH_A_WORKER)
        results: Iterable[Tensor | UserError] = DataLoader(
            _Decoder(self.size),
            batch_size=None,
            sampler=jobs,
            num_workers=workers,
            pin_memory=self.device.type == "cuda" and not self.resident,
            generator=torch.Generator(),  # keeps the loader from drawing from the global one
        )
        for result in results:
            if isinstance(result, UserError):
                raise result
            yield result.to(self.device, non_blocking=True)


class _Decoder(Dataset[Tensor | UserError]):
    def __init__(self, size: int) -> None:
        self.size = size

    def __getitem__(self, job: Job) -> Tensor | UserError:
        try:
            # In a worker, default_collate stacks straight into shared memory.
            return default_collate([decode_view(image, self.size, draws) for image, draws in job])
        except UserError as error:
            return error  # raised in a worker, it would come back wrapped in a traceback


def _cut(views: Job) -> Iterator[Job]:
    return (views[at : at + IMAGES_PER_JOB] for at in range(0, len(views), IMAGES_PER_JOB))
