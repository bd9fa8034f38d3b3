"""The circumstances of one fit: its seed, device, fellow processes and checkpoint."""

import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self, TypeAlias

import joblib
import numpy as np
import torch

from sksurvssl._files import write_tensors
from sksurvssl._training.checkpoints import read_checkpoint
from sksurvssl._training.devices import derive_seed, resolve_device
from sksurvssl._training.distributed import World
from sksurvssl._training.precision import Precision, use_bfloat16
from sksurvssl._training.user_callbacks import Callbacks
from sksurvssl._validation import Seed

Device: TypeAlias = str | torch.device

_STALE_SECONDS = 3600


class Settings(Protocol):
    """The parameters that all estimators have."""

    device: Device
    precision: Precision
    callbacks: Callbacks
    checkpoint_dir: str | os.PathLike[str] | None
    random_state: Seed
    verbose: int


@dataclass(frozen=True)
class FitContext:
    """What every stage of a fit shares."""

    seed: int
    device: torch.device
    bfloat16: bool
    world: World
    callbacks: Callbacks
    verbose: bool
    key: str
    """Identifies the fit, if `folder` or `memory` needs that."""
    folder: Path | None
    """Holds the checkpoints of this fit."""
    memory: joblib.Memory | None
    """Holds the weights of finished fits."""

    @classmethod
    def start(
        cls,
        settings: Settings,
        identify_task: Callable[[], str],
        identify_code: Callable[[], str],
        memory: joblib.Memory | None = None,
    ) -> Self:
        """Read an estimator's common parameters.

        `identify_task` hashes the data and the plain parameters, and `identify_code` the networks
        and callbacks. Each is called only if it is needed.
        """
        world = World.join()
        device = resolve_device(settings.device)
        seed = _seed(settings.random_state)
        if world.size > 1:
            # Processes that train together must all train, whatever one of them finds in a cache.
            memory = None
            if len(set(world.exchange(identify_task()))) > 1:
                raise ValueError(
                    "Data-parallel training needs the same parameters, X and y in every process; "
                    "it shares out each batch by itself."
                )
        key = ""
        if settings.checkpoint_dir is not None or memory is not None:
            key = world.exchange(joblib.hash((identify_task(), identify_code())))[0]
        folder = None
        if settings.checkpoint_dir is not None:
            folder = Path(settings.checkpoint_dir).expanduser() / key
            seed = _remembered(seed, folder) if world.rank == 0 else seed
        return cls(
            seed=world.exchange(seed)[0],
            device=device,
            bfloat16=use_bfloat16(settings.precision, device),
            world=world,
            callbacks=settings.callbacks,
            verbose=bool(settings.verbose) and world.rank == 0,
            key=key,
            folder=folder,
            memory=memory,
        )

    def checkpoint(self, name: str) -> Path | None:
        """Locate a checkpoint. Fits that share a folder but drew other seeds keep apart."""
        return self.folder and self.folder / f"{name}-{self.seed}"

    def random(self, stream: int) -> np.random.RandomState:
        """Give a generator of its own to one use of chance."""
        return np.random.RandomState(derive_seed(self.seed, stream))


def _seed(random_state: Seed) -> int:
    if random_state is None:
        return secrets.randbits(31)  # drawing from numpy would advance the caller's generator
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(random_state)


def _remembered(seed: int, folder: Path) -> int:
    """Keep the first attempt's seed, so that an unseeded fit resumes as well."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for draft in folder.glob(".*.part"):  # left by a process that was killed while writing
        with suppress(FileNotFoundError):
            if time.time() - draft.stat().st_mtime > _STALE_SECONDS:
                draft.unlink()
    earlier = read_checkpoint(folder / "seed")
    if earlier is not None:
        return int(earlier)
    write_tensors(folder / "seed", seed)
    return seed
