"""Importing torch and timm is most of a short command's time. A process that clt owns can trim that."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from clt.runtime import process

OPTIONAL_TO_TIMM = ("torch.nn.attention.varlen", "torch.nn.attention.flex_attention", "wandb")


@contextmanager
def lasting() -> Iterator[None]:
    """What is imported here lasts for good, so searching it for garbage is wasted, now and at the exit."""
    if not process.is_own:
        yield
        return
    is_first = "timm" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if is_first and "triton" not in sys.modules:  # it reports frozen objects as leaks
            gc.freeze()
        gc.enable()


def import_for_optimizers() -> None:
    """torch's optimizers import its compiler. This much of it comes before Triton, and so can be frozen."""
    with lasting():
        import_module("torch.fx.experimental.symbolic_shapes")


def import_timm() -> None:
    """Without torch's compiler and W&B, which take longer than the rest, and which few models need."""
    if "timm" in sys.modules or not process.is_own:
        return
    with lasting():
        compiler: Any = import_module("torch.compiler")
        # torchvision wants one function of the compiler, and timm one decorator.
        _import("torchvision", {"torch._dynamo.utils": SimpleNamespace(is_compile_supported=_can_compile)})
        disable = compiler.disable
        compiler.disable = lambda function: _when_called(disable, function)
        try:
            _import("timm", dict.fromkeys(OPTIONAL_TO_TIMM))
        finally:
            compiler.disable = disable


def _can_compile(device: str) -> bool:
    return import_module("torch._dynamo.utils").is_compile_supported(device)


def _when_called(decorate: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **options: decorate(function)(*arguments, **options)


def _import(name: str, stand_ins: dict[str, Any]) -> None:
    sys.modules.update(stand_ins := {key: each for key, each in stand_ins.items() if key not in sys.modules})
    try:
        import_module(name)
    finally:
        for key in stand_ins:
            del sys.modules[key]
