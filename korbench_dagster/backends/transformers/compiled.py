"""Building compiled.c for this processor, once, and calling it. Without a C compiler, torch does the work."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from korbench_dagster.backends.transformers.attention import Layer

PAGE = 32  # tokens
_SOURCE = Path(__file__).with_suffix(".c")
_INSTRUCTIONS = {"AVX2": (8, "-mavx2"), "AVX512": (16, "-mavx512f")}  # floats in a register, and the flag
_INT, _POINTER, _REAL = ctypes.c_int64, ctypes.c_void_p, ctypes.c_double


class _Heads(ctypes.Structure):
    _fields_ = (("data", _POINTER), ("head_stride", _INT), ("token_stride", _INT))


class _Attention(ctypes.Structure):
    _fields_ = (
        *((name, _Heads) for name in ("query", "key", "value")),
        *((name, _INT) for name in ("tokens", "heads", "key_heads", "size", "value_size", "window")),
        *((name, _REAL) for name in ("scale", "softcap")),
        *((name, _POINTER) for name in ("keys", "values", "tables")),
        ("table_width", _INT),
        *((name, _POINTER) for name in ("rows", "positions", "mask")),
        *((name, _INT) for name in ("mask_stride", "first_masked")),
        ("out", _POINTER),
    )


_ARGUMENTS = {
    "linear": (_POINTER, _INT, _INT, _POINTER, _INT, _POINTER),
    "feed_forward": (_POINTER, _INT, _INT, _POINTER, _POINTER, _POINTER, _INT, _POINTER),
    "rms_norm": (_POINTER, _INT, _INT, _POINTER, _REAL, _POINTER),
    "store": (ctypes.POINTER(_Attention), _INT, _POINTER),
    "attend": (ctypes.POINTER(_Attention),),
}


@cache
def _library() -> ctypes.CDLL | str:
    """The kernels, or why there are none."""
    capability = torch.backends.cpu.get_cpu_capability()
    if capability not in _INSTRUCTIONS:
        return "the kernels need an x86 processor with AVX2"
    lanes, instructions = _INSTRUCTIONS[capability]
    compiler = shlex.split(os.environ.get("CC") or "cc")
    flags = ["-O3", "-shared", "-fPIC", "-fopenmp", "-mfma", "-ffp-contract=fast", instructions]
    command = [*compiler, *flags, f"-DLANES={lanes}", f"-DPAGE={PAGE}"]
    name = hashlib.sha256(_SOURCE.read_bytes() + repr(command).encode()).hexdigest()[:16] + ".so"
    try:
        library = _build_once(command, name)
    except FileNotFoundError:
        return f"there is no C compiler named {compiler[0]}. Install gcc, or name a compiler in CC"
    except subprocess.CalledProcessError as error:
        return f"{compiler[0]} could not build the kernels ({' '.join(error.stderr.split())[:200]})"
    except OSError as error:
        return f"the kernels could not be loaded ({error})"
    for function, arguments in _ARGUMENTS.items():
        getattr(library, function).argtypes = (_INT, *arguments)
    # The engine checks attention on each model, but both sides of that check multiply with these kernels.
    rows, weight = (torch.arange(40 * n, device="cpu").view(n, 40).float() % 7 for n in (37, 53))
    product = rows.new_zeros(37, 53)
    library.linear(1, rows.data_ptr(), 37, 40, weight.data_ptr(), 53, product.data_ptr())
    return (
        library if torch.equal(product, rows @ weight.T) else "the kernels multiply wrongly on this machine"
    )


def _build_once(command: list[str], name: str) -> ctypes.CDLL:
    def build_in(folder: Path | None) -> ctypes.CDLL:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            built = Path(scratch, name)
            arguments = [*command, str(_SOURCE), "-o", str(built), "-lm"]
            subprocess.run(arguments, check=True, capture_output=True, encoding="utf-8", errors="replace")
            return ctypes.CDLL(str(built.replace(folder / name) if folder else built))

    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "korbench", "kernels")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            return ctypes.CDLL(str(folder / name))
        except OSError:
            return build_in(folder)
    except (OSError, RuntimeError):  # The home folder is missing or read-only, as on some clusters.
        return build_in(None)


def why_missing() -> str | None:
    library = _library()
    return library if isinstance(library, str) else None


def suits(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and why_missing() is None


def _call(function: str, *arguments: Any) -> None:
    plain = (argument.data_ptr() if isinstance(argument, Tensor) else argument for argument in arguments)
    if not getattr(_library(), function)(torch.get_num_threads(), *plain):
        raise MemoryError


def _as_matrix(rows: Tensor, width: int) -> tuple[Tensor, int, int]:
    if rows.shape[-1] != width:
        raise ValueError(f"A layer of width {width} was given rows of {rows.shape[-1]}.")
    return rows.contiguous(), rows.numel() // width, width


def linear(rows: Tensor, weight: Tensor) -> Tensor:
    outputs, width = weight.shape
    out = rows.new_empty(*rows.shape[:-1], outputs)
    _call("linear", *_as_matrix(rows, width), weight, outputs, out)
    return out


def feed_forward(rows: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    inner, width = gate.shape
    out = rows.new_empty(rows.shape)
    _call("feed_forward", *_as_matrix(rows, width), gate, up, down, inner, out)
    return out


def rms_norm(rows: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    width, out = len(weight), rows.new_empty(rows.shape)
    _call("rms_norm", *_as_matrix(rows, width), weight, epsilon, out)
    return out


def page_shapes(key: Tensor, value: Tensor) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """How the kernels lay out one page of keys and one of values."""
    panel = 2 * _INSTRUCTIONS[torch.backends.cpu.get_cpu_capability()][0]
    return (len(key), key.shape[-1], PAGE), (len(value), PAGE, -(-value.shape[-1] // panel) * panel)


class Attention:
    """One layer's attention over pages. `tables` (int32) lists each row's pages."""

    def __init__(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor, pages: tuple[Tensor, Tensor]):
        self._inputs = [x if x.stride(-1) == 1 else x.contiguous() for x in (query, key, value)]
        heads, tokens, size = query.shape
        self._out = query.new_empty(tokens, heads, value.shape[-1])
        self._pages = pages
        self._arguments = _Attention(
            *(_Heads(x.data_ptr(), *x.stride()[:2]) for x in self._inputs),
            *(tokens, heads, len(key), size, value.shape[-1], layer.window or 0),
            *(layer.scale or size**-0.5, layer.softcap or 0),
            *(held.data_ptr() for held in pages),
            out=self._out.data_ptr(),
        )

    def store(self, slots: Tensor) -> None:
        _call("store", self._arguments, len(slots), slots)

    def attend(self, tables: Tensor, rows: Tensor, positions: Tensor) -> Tensor:
        arguments = self._arguments
        arguments.tables, arguments.table_width = tables.data_ptr(), tables.shape[1]
        arguments.rows, arguments.positions = rows.data_ptr(), positions.data_ptr()
        _call("attend", arguments)
        return self._out

    @classmethod
    def masked(
        cls, layer: Layer, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, first_masked: int
    ) -> Tensor:
        """The queries belong to the last keys. All of them see the keys before `first_masked`."""
        length, count = keys.shape[1], -(-keys.shape[1] // PAGE)
        key_pages, value_pages = (keys.new_empty(count, *shape) for shape in page_shapes(keys, values))
        attention = cls(layer, query, keys, values, (key_pages, value_pages))
        arguments, slots = attention._arguments, torch.arange(length)
        arguments.mask, arguments.mask_stride = mask.data_ptr(), mask.stride(0)
        arguments.window, arguments.first_masked = 0, first_masked  # The mask knows the window.
        attention.store(slots)
        positions = slots[-query.shape[1] :]
        return attention.attend(torch.arange(count, dtype=torch.int32)[None], positions * 0, positions)
