"""The device, the precision, and how backbones are run on them."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from clt.errors import UserError
from clt.recipe.schema import Recipe
from clt.runtime import distributed, process
from clt.runtime.winograd import LEAST_CHANNELS, Winograd

MAX_WORKERS = 16
STEPS_WORTH_COMPILING = 30_000
EMULATING_ISAS = ("AVX512_CORE", "AVX512_CORE_VNNI")  # held to these, oneDNN still claims bfloat16


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    """What backbones train in. Heads, losses and evaluation are always float32."""
    compiled: bool
    workers: int
    micro_batch: int | None

    @property
    def can_graph(self) -> bool:
        return self.device.type == "cuda" and distributed.count() == 1 and not self.micro_batch

    def encode[T](self, backbone: Callable[[Tensor], T], images: Tensor) -> T:
        """For batches of any size."""
        with self._autocast(), self.convolutions():
            return backbone(images)

    def encode_step[T](self, backbone: Callable[[Tensor], T], images: Tensor) -> T:
        """For training steps, whose shapes are fixed."""
        with self._autocast(), self.convolutions():
            return (_compiled_encode() if self.compiled else _encode)(backbone, images)

    def convolutions(self) -> AbstractContextManager[object]:
        """Winograd's, on the processors where they are known to be faster."""
        is_plain = (self.device.type, self.dtype, self.compiled) == ("cpu", torch.float32, False)
        least = LEAST_CHANNELS.get(torch.backends.cpu.get_cpu_capability())
        return Winograd(*least) if is_plain and least else nullcontext()

    @contextmanager
    def any_shape(self) -> Iterator[None]:
        """Stops cuDNN from timing its kernels anew for each batch size."""
        tuning, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
        try:
            yield
        finally:
            torch.backends.cudnn.benchmark = tuning

    def describe(self) -> str:
        on_gpu = self.device.type == "cuda"
        hardware = (
            torch.cuda.get_device_name(self.device) if on_gpu else f"{torch.get_num_threads()} CPU threads"
        )
        several = f"{distributed.count()} ranks of " if distributed.count() > 1 else ""
        return f"{several}{hardware}, {str(self.dtype).removeprefix('torch.')}{', compiled' * self.compiled}"

    def _autocast(self) -> torch.autocast:
        lowered = self.dtype != torch.float32
        return torch.autocast(self.device.type, torch.bfloat16, enabled=lowered, cache_enabled=False)


def start_runtime(recipe: Recipe, steps: int | None = 0, may_shrink_to_a_pixel: bool = False) -> Runtime:
    """Chooses the device, the precision and the workers, and sets the process's numerical options.

    `steps` is the length of the whole run, and None if nothing will train.
    """
    device = _device(recipe.device)
    on_gpu = device.type == "cuda"
    if on_gpu:
        _configure_cuda(device, recipe.deterministic)
    lowered = recipe.precision == "bfloat16"
    if recipe.precision == "auto":
        # In bfloat16, oneDNN gives wrong gradients for a strided convolution on a map of one pixel.
        lowered = _has_fast_bfloat16(device) and (on_gpu or not may_shrink_to_a_pixel)
    compiled = recipe.compile
    if compiled == "auto":
        compiled = _is_worth_compiling(device, steps or 0) and not recipe.deterministic
    compiled = compiled and steps is not None and _can_compile(device, recipe.compile is True)
    workers = recipe.data.workers
    if workers is None:
        cores = core_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = min(MAX_WORKERS, max(0, cores - 1) if on_gpu else cores // 4)
    return Runtime(
        device, torch.bfloat16 if lowered else torch.float32, compiled, workers, recipe.micro_batch
    )


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name != "cpu" and distributed.count() > 1:
        name = f"cuda:{distributed.local_rank()}"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        choices = ", ".join(["auto", "cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))])
        raise UserError(f"This machine has no device '{name}'. Set one of these: {choices}.")
    return device


def _configure_cuda(device: torch.device, deterministic: bool) -> None:
    torch.cuda.set_device(device.index or 0)
    torch.backends.cudnn.allow_tf32 = False  # float32 should mean the same on every device
    torch.backends.cudnn.benchmark = not deterministic
    if deterministic:
        os.environ.setdefault(process.CUBLAS, ":4096:8")
    torch.use_deterministic_algorithms(deterministic)


def _has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32, and so is Intel's without AMX."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() in EMULATING_ISAS:
        return False
    has = torch.cpu.get_capabilities().get
    is_fast = has("amx_bf16") or (has("avx512_bf16") and has("sse4a"))  # only AMD has SSE4a
    return bool(is_fast and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _is_worth_compiling(device: torch.device, steps: int) -> bool:
    return device.type == "cuda" and steps >= STEPS_WORTH_COMPILING


def _can_compile(device: torch.device, is_demanded: bool) -> bool:
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device=device))
    except Exception as error:  # a missing compiler, Triton, or an old GPU each raise their own
        if is_demanded:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(
                f"`compile` is true, but torch cannot compile here: {cause}", "Set compile=false."
            ) from None
        return False
    return True


def _encode[T](backbone: Callable[[Tensor], T], images: Tensor) -> T:
    return backbone(images)


@cache
def _compiled_encode() -> Callable[..., Any]:
    """Only backbones are compiled: their shapes outlast every task, while the head's change."""
    # DDP's optimiser splits the graph in a first pass but not in a micro-batch's second.
    return torch._dynamo.config.patch(recompile_limit=64, optimize_ddp=False)(
        torch.compile(_encode, dynamic=False)
    )
