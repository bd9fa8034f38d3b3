"""Where scans are aligned, and how visibly."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
from tqdm.auto import tqdm

from sksurvssl.io import Scan, in_threads

Result = TypeVar("Result")

_SECONDS_BEFORE_BAR = 2
_MOST_THREADS = 32  # each takes about 150 MB, and they share the interpreter
_VOXELS_AT_ONCE = 2**29  # reading takes about 12 bytes for each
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
    """Run `work` with one scan on each core. After a while, a terminal or notebook shows a bar."""
    n_threads = torch.get_num_threads()
    largest = max(math.prod(scan.shape) for scan in scans)
    n_workers = min(n_threads, _MOST_THREADS, _VOXELS_AT_ONCE // largest)

    def on_one_core(scan: Scan) -> Result:
        # The operations are small, so that splitting each among the cores only makes them wait.
        if torch.get_num_threads() > 1:
            torch.set_num_threads(1)
        return work(scan)

    results = tqdm(
        in_threads(on_one_core, scans, ahead=n_workers),
        title,
        len(scans),
        unit="scan",
        leave=False,
        delay=_SECONDS_BEFORE_BAR,
        disable=False if _VERBOSE.get() else None,
    )
    try:
        return list(results)
    finally:
        if n_threads > 1:  # the setting is each thread's own, but also the default for new ones
            torch.set_num_threads(n_threads)
