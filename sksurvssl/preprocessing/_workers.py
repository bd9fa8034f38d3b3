"""Where scans are aligned, and how visibly."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
from tqdm.auto import tqdm

from sksurvssl.io import Scan, in_threads

Result = TypeVar("Result")

_SECONDS_BEFORE_BAR = 2
# Neither changes a result, so they need not be handed through every grid and stage.
_DEVICE = ContextVar("device", default="auto")
_VERBOSE = ContextVar("verbose", default=False)


@contextmanager
def working_with(device: str | torch.device, verbose: int) -> Iterator[None]:
    """Set an estimator's `device` and `verbose` for a block."""
    device_token = _DEVICE.set(str(device))
    verbose_token = _VERBOSE.set(bool(verbose))
    try:
        yield
    finally:
        _VERBOSE.reset(verbose_token)
        _DEVICE.reset(device_token)


def working_device() -> torch.device:
    """Give the device to align on: a CUDA card if one is wanted and present, or else the CPU."""
    wanted = "cuda" if _DEVICE.get() == "auto" else _DEVICE.get()
    on_card = wanted.startswith("cuda") and torch.cuda.is_available()
    return torch.device(wanted if on_card else "cpu")


def for_each_scan(
    work: Callable[[Scan], Result], scans: Sequence[Scan], title: str
) -> list[Result]:
    """Run `work` on all cores. If that takes a while, a terminal or notebook shows a bar."""
    results = tqdm(
        in_threads(work, scans),
        title,
        len(scans),
        unit="scan",
        leave=False,
        delay=_SECONDS_BEFORE_BAR,
        disable=False if _VERBOSE.get() else None,
    )
    return list(results)
