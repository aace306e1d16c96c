"""Passes a batch through a backbone in pieces, over ranks and micro-batches, and joins the outputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from clt.models.backbone import Backbone, Encoding
from clt.runtime import distributed

Encode = Callable[[Backbone, Tensor], Encoding]


def encode_in_pieces(encode: Encode, backbone: Backbone, images: Tensor, micro_batch: int | None) -> Encoding:
    """Losses then see the whole batch, so they mean the same at any scale and hold no distributed code."""
    if (
        distributed.count() == 1 or len(images) < 2 * distributed.count()
    ):  # BatchNorm needs two images on each rank
        return _accumulated(encode, backbone, images, micro_batch)
    parts = distributed.shares(len(images))
    own = parts[distributed.rank()]
    features, maps = _accumulated(encode, backbone, images[own.start : own.stop], micro_batch)
    return Encoding(distributed.gather(features, parts), [distributed.gather(each, parts) for each in maps])


def _accumulated(encode: Encode, backbone: Backbone, images: Tensor, micro_batch: int | None) -> Encoding:
    """Each piece's activations are dropped, and computed again when its gradient is added to the others'."""
    count = min(-(-len(images) // micro_batch), len(images) // 2) if micro_batch else 1
    if count < 2:
        return encode(backbone, images)
    norms = [each for each in backbone.modules() if isinstance(each, nn.modules.batchnorm._BatchNorm)]
    tracking = [norm.track_running_stats for norm in norms]
    pieces = [
        checkpoint(
            encode,
            backbone,
            piece,
            use_reentrant=False,
            context_fn=lambda: (nullcontext(), _repeating(norms, tracking)),
        )
        for piece in images.tensor_split(count)
    ]
    maps = zip(*(piece.maps for piece in pieces), strict=True)
    return Encoding(torch.cat([piece.features for piece in pieces]), [torch.cat(each) for each in maps])


@contextmanager
def _repeating(norms: list[nn.modules.batchnorm._BatchNorm], tracking: list[bool]) -> Iterator[None]:
    """BatchNorm as it was in the first pass, but with statistics that do not move a second time."""
    settings = [(norm.track_running_stats, norm.momentum) for norm in norms]
    for norm, tracks in zip(norms, tracking, strict=True):
        norm.track_running_stats, norm.momentum = tracks, 0.0
    try:
        yield
    finally:
        for norm, setting in zip(norms, settings, strict=True):
            norm.track_running_stats, norm.momentum = setting
