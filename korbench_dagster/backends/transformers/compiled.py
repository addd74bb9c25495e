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
        *((name, _POINTER) for name in ("rows", "positions", "out")),
    )


class _Linear(ctypes.Structure):
    _fields_ = (("weight", _POINTER), ("bias", _POINTER), ("outputs", _INT))

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None = None) -> "_Linear":
        return cls(weight.data_ptr(), None if bias is None else bias.data_ptr(), weight.shape[0])


class _Norm(ctypes.Structure):
    _fields_ = (("weight", _POINTER), ("epsilon", _REAL))


class _Decoder(ctypes.Structure):
    _fields_ = (("norms", _Norm * 4), ("projections", _Linear * 7), ("head_size", _INT))


_ARGUMENTS = {
    "linear": (_POINTER, _INT, _INT, _Linear, _POINTER),
    "feed_forward": (_POINTER, _INT, _Linear, _Linear, _Linear, _POINTER),
    "rms_norm": (_POINTER, _INT, _INT, _Norm, _POINTER),
    "before_attention": (ctypes.POINTER(_Decoder), _POINTER, _INT, *[_POINTER] * 5),
    "after_attention": (ctypes.POINTER(_Decoder), _POINTER, _INT, _POINTER),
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
    library.linear(1, rows.data_ptr(), 37, 40, _Linear.of(weight), product.data_ptr())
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
    _call("linear", *_as_matrix(rows, width), _Linear.of(weight), out)
    return out


def feed_forward(rows: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    matrix, tokens, _ = _as_matrix(rows, gate.shape[1])
    out = rows.new_empty(rows.shape)
    _call("feed_forward", matrix, tokens, *map(_Linear.of, (gate, up, down)), out)
    return out


def rms_norm(rows: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    width, out = len(weight), rows.new_empty(rows.shape)
    _call("rms_norm", *_as_matrix(rows, width), _Norm(weight.data_ptr(), epsilon), out)
    return out


class DecoderLayer:
    """A layer of Llama's kind in two calls, one on either side of its attention."""

    def __init__(self, module: Any) -> None:
        attention, mlp = module.self_attn, module.mlp
        norms = [module.input_layernorm, module.post_attention_layernorm]
        norms += [attention.q_norm, attention.k_norm] if hasattr(attention, "q_norm") else []
        projections = [getattr(attention, f"{name}_proj") for name in "qkvo"]
        projections += [mlp.gate_proj, mlp.up_proj, mlp.down_proj]
        self._arguments = _Decoder(
            tuple(_Norm(norm.weight.data_ptr(), norm.variance_epsilon) for norm in norms),
            tuple(_Linear.of(projection.weight, projection.bias) for projection in projections),
            attention.head_dim,
        )
        self._weights = [weight.detach() for weight in module.parameters()]  # so that the pointers stay valid
        self._shapes = [(p.out_features // attention.head_dim, attention.head_dim) for p in projections[:3]]

    def before_attention(self, rows: Tensor, cos: Tensor, sin: Tensor) -> list[Tensor]:
        """Queries, keys and values as (heads, tokens, size)."""
        tokens = rows.shape[0]
        heads = [rows.new_empty(tokens, *shape) for shape in self._shapes]
        _call("before_attention", self._arguments, rows, tokens, cos, sin, *heads)
        return [x.transpose(0, 1) for x in heads]

    def after_attention(self, rows: Tensor, seen: Tensor) -> None:
        """Changes the rows in place."""
        _call("after_attention", self._arguments, rows, rows.shape[0], seen)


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
