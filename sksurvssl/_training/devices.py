"""Choosing a device, and seeding without touching the caller's generators."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

# Dropout and weight initialisation draw from torch's one global generator, so threads take turns.
_GLOBAL_GENERATOR = threading.RLock()


def resolve_device(device: str | torch.device) -> torch.device:
    """Turn the `device` parameter into a device that exists."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        found = torch.device(device)
        torch.empty(0, device=found)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device={device!r} is not available here; try 'auto'.") from error
    return found


def derive_seed(*parts: int) -> int:
    """Mix numbers into one seed. Every stream is seeded this way, so none has state to save."""
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generators for a block, and put them back after it."""
    cards = [device] if device is not None and device.type == "cuda" else []
    with _GLOBAL_GENERATOR, torch.random.fork_rng(cards):
        torch.default_generator.manual_seed(seed)
        for card in cards:
            with torch.cuda.device(card):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def explain_out_of_memory(parameter: str) -> Iterator[None]:
    """Name the parameter to lower when an allocation fails."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise MemoryError(f"The device ran out of memory. Lower {parameter}.") from error
        raise
