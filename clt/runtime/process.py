"""Settings of the whole process, which a command keeps, and a Python call gives back to its caller."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

MAX_PIXELS = 250_000_000
"""Pillow's own limit is below a 200-megapixel phone's."""
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
CUBLAS = "CUBLAS_WORKSPACE_CONFIG"
SPINS = 2000
"""How often an OpenMP thread spins before it sleeps. Fewer slow a quiet machine. GNU's own is 300,000."""

is_own = False
"""Whether clt started this process, and may change it for good."""


def own(*_: object) -> None:
    global is_own
    is_own, Image.MAX_IMAGE_PIXELS = True, MAX_PIXELS
    if platform.libc_ver()[0] == "glibc":
        # Otherwise glibc returns each large activation to the kernel, and each step faults it in again.
        libc = ctypes.CDLL(None)
        for threshold in (2**25, 2**28):  # before 2.35, glibc accepts only the first
            libc.mallopt(M_MMAP_THRESHOLD, threshold)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def limit_spinning() -> None:
    """For before torch is imported. A waiting thread may be keeping the awaited one from a shared core."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS))


@contextmanager
def borrowed() -> Iterator[None]:
    """Afterwards, torch's generators and numerical options are as they were."""
    import torch

    cudnn, limit, workspace = torch.backends.cudnn, Image.MAX_IMAGE_PIXELS, os.environ.get(CUBLAS)
    flags = cudnn.allow_tf32, cudnn.benchmark
    deterministic = torch.are_deterministic_algorithms_enabled()
    only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
    gpus = range(torch.cuda.device_count())
    Image.MAX_IMAGE_PIXELS, cudnn.allow_tf32 = MAX_PIXELS, False
    try:
        with torch.random.fork_rng(gpus), torch.cuda.device(torch.cuda.current_device() if gpus else -1):
            yield
    finally:
        Image.MAX_IMAGE_PIXELS, (cudnn.allow_tf32, cudnn.benchmark) = limit, flags
        if gpus:  # only then was it set, and the call imports the compiler
            torch.use_deterministic_algorithms(deterministic, warn_only=only_warns)
        if workspace is None:
            os.environ.pop(CUBLAS, None)
