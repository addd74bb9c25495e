"""Getting memory on a device, holding on to it while a model runs, and giving it back afterwards."""

import ctypes
import gc
import math
import platform
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Left alone, glibc hands each layer's activations back to the kernel, and faults them in again."""
    if libc := _glibc():
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 256 << 20)


def trim_heap() -> None:
    """Weights are allocated by the loader's threads, whose freed memory no other thread would reuse."""
    if libc := _glibc():
        libc.malloc_trim(0)


def lazy_zeros(shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
    """On the CPU, it takes no memory until it is written to."""
    if not like.is_cpu:
        return like.new_zeros(shape)
    size = math.prod(shape) * like.itemsize
    memory = torch.from_numpy(np.zeros(size + 64, dtype=np.uint8))
    return memory[-memory.data_ptr() % 64 :][:size].view(like.dtype).view(shape)  # aligned to cache lines


def to_device(array: NDArray[np.integer], device: torch.device) -> torch.Tensor:
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def free_memory() -> None:
    gc.collect()
    trim_heap()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception type for it."""
    text = str(error).lower()
    typed = isinstance(error, (torch.OutOfMemoryError, MemoryError))
    return typed or "out of memory" in text or "can't allocate memory" in text
