"""When and how to train in bfloat16, and to predict in float32."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Literal

import torch
from torch.overrides import TorchFunctionMode

Precision = Literal["auto", "float32", "bfloat16"]


def use_bfloat16(precision: Precision, device: torch.device) -> bool:
    """Decide whether to train under bfloat16 autocast: by default only where that is faster."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def mixed_precision(device: torch.device) -> Iterator[None]:
    """Autocast a block to bfloat16, sparing the operations that torch gets wrong in it."""
    guard = _Float32Convolutions() if device.type == "cpu" else nullcontext()
    with torch.autocast(device.type, torch.bfloat16), guard:
        yield


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Run a block in float32. On CUDA that means turning off cuDNN's default of TF32 meanwhile."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    reduced = device.type == "cuda" and convolutions.fp32_precision == "tf32"
    with torch.autocast(device.type, enabled=False):
        if reduced:
            convolutions.fp32_precision = "ieee"
        try:
            yield
        finally:
            if reduced:
                convolutions.fp32_precision = "tf32"


class _Float32Convolutions(TorchFunctionMode):
    """Keeps 3D convolutions out of the CPU's autocast.

    With AVX-512, torch 2.13's bfloat16 weight gradient is garbage or NaN for many small, padded
    maps, such as 2 x 2 x 2 under a kernel of 3. A module that picks its own dtypes, as
    `PaperEncoder` does for its fixed shapes, is left alone.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        convolves = func in (torch.conv3d, torch.conv_transpose3d)
        if not convolves or not torch.is_autocast_enabled("cpu"):
            return func(*args, **kwargs)
        with torch.autocast("cpu", enabled=False):
            return func(*map(_widen, args), **{name: _widen(x) for name, x in kwargs.items()})


def _widen(value: Any) -> Any:
    return value.float() if getattr(value, "dtype", None) == torch.bfloat16 else value
