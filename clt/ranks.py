"""The processes that torchrun starts for one run. Alone, a process is rank 0 of 1 and nothing is sent."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import accumulate
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

from clt.errors import CltError
from clt.report.console import under_torchrun

T = TypeVar("T")

PATIENCE = timedelta(minutes=30)
"""How long a rank waits for one that is silent. One that has died is noticed at once."""


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def local_rank() -> int:
    return int(os.environ["LOCAL_RANK"]) if count() > 1 else 0


@contextmanager
def joined() -> Iterator[None]:
    if not under_torchrun() or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=PATIENCE)
    yield
    dist.destroy_process_group()


def from_leader(work: Callable[[], T]) -> T:
    """Rank 0 does the work while the others wait. All get its result, or its error."""
    if count() == 1:
        return work()
    outcome: list[Any] = [None]
    if rank() == 0:
        try:
            outcome = [work()]
        except (CltError, OSError) as error:
            outcome = [error]
    dist.broadcast_object_list(outcome)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def from_all(value: T) -> list[T]:
    values: list[Any] = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


def shares(total: int, unit: int = 1) -> list[range]:
    """Cuts rows into one stretch for each rank, at multiples of `unit`."""
    units, extra = divmod(-(-total // unit), count())
    ends = [min(total, unit * end) for end in accumulate(units + (at < extra) for at in range(count()))]
    return [range(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]


def gather(own: Tensor, parts: Sequence[range]) -> Tensor:
    """Every rank's rows, in order. All ranks must then compute the same loss from them."""
    return _Gather.apply(own, parts) if count() > 1 else own


def average(tensors: Sequence[Tensor]) -> None:
    """Replaces each tensor by its mean over the ranks."""
    if count() > 1 and tensors:
        joint = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(joint)
        for tensor, total in zip(tensors, joint.split([each.numel() for each in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape) / count())


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor, parts: Sequence[range]) -> Tensor:
        ctx.rows = parts[rank()]
        padded = own.new_zeros(max(map(len, parts)), *own.shape[1:])
        padded[: len(own)] = own
        received = [torch.empty_like(padded) for _ in parts]
        dist.all_gather(received, padded)
        return torch.cat([each[: len(rows)] for each, rows in zip(received, parts, strict=True)])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # Each rank's rows give a part of the weights' gradient. DDP averages the parts, which should add up.
        return gradient[ctx.rows.start : ctx.rows.stop] * count(), None
