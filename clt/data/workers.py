"""Spreads jobs over worker processes, since decoding small images is bound by the interpreter."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from clt.runtime import process

IMAGES_WORTH_A_WORKER = 1000
START_METHOD = "fork" if sys.platform == "linux" else None
"""A fork server's workers would run the caller's script again, import torch anew, and outlive a kill."""


def usable(workers: int) -> int:
    """A worker that is not forked runs the caller's script again, so a library then does without."""
    return workers if START_METHOD == "fork" or process.is_own else 0


def in_workers[Job, Result](
    work: Callable[[Job], Result], jobs: Iterable[Job], workers: int, pinned: bool = False
) -> Iterator[Result]:
    """The results in order. With no workers, this process does the work."""
    yield from DataLoader(
        _Work(work),
        batch_size=None,
        sampler=jobs,
        num_workers=workers,
        multiprocessing_context=START_METHOD if workers else None,
        worker_init_fn=process.own,
        pin_memory=pinned,
        generator=torch.Generator(),  # keeps the loader from drawing from the global one
    )


class _Work(Dataset[Any]):
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self.work = work

    def __getitem__(self, job: Any) -> Any:
        return self.work(job)
