"""The circumstances of one fit: its seed, device, fellow processes and checkpoint."""

import copy
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sksurvssl._files import write_tensors
from sksurvssl._training.callbacks import read_checkpoint
from sksurvssl._training.devices import derive_seed, resolve_device
from sksurvssl._training.distributed import World
from sksurvssl._training.precision import use_bfloat16

_STALE_SECONDS = 3600


@dataclass(frozen=True)
class Run:
    """What every stage of a fit shares."""

    seed: int
    device: torch.device
    bfloat16: bool
    world: World
    folder: Path | None
    """Holds the checkpoints of these parameters and these data, if any."""
    callbacks: list[Any]
    verbose: bool

    @classmethod
    def start(cls, estimator: Any, identify: Callable[[], str]) -> "Run":
        """Read an estimator's common parameters. `identify` hashes all that decides the result."""
        world, folder = World.join(), None
        seed = _seed(estimator.random_state)
        if estimator.checkpoint_dir is not None or world.size > 1:
            keys = world.exchange(identify())
            if len(set(keys)) > 1:
                raise ValueError(
                    "Data-parallel training needs the same parameters, X and y in every process; "
                    "it shares out each batch by itself."
                )
            if estimator.checkpoint_dir is not None:
                folder = Path(estimator.checkpoint_dir).expanduser() / keys[0]
                seed = _remembered(seed, folder) if world.rank == 0 else seed
        seed, device = world.exchange(seed)[0], resolve_device(estimator.device)
        return cls(
            seed=seed,
            device=device,
            bfloat16=use_bfloat16(estimator.precision, device),
            world=world,
            folder=folder,
            callbacks=_checked(estimator.callbacks or []),
            verbose=bool(estimator.verbose) and world.rank == 0,
        )

    def checkpoint(self, name: str) -> Path | None:
        """Locate a checkpoint. Fits that share a folder but drew other seeds keep apart."""
        return self.folder and self.folder / f"{name}-{self.seed}"

    def random(self, stream: int) -> np.random.RandomState:
        """Give a generator of its own to one use of chance."""
        return np.random.RandomState(derive_seed(self.seed, stream))

    def user_callbacks(self) -> list[Any]:
        """Copy the user's callbacks, so that their state does not stay on the parameter."""
        return [
            (item[0], copy.copy(item[1])) if isinstance(item, tuple) else copy.copy(item)
            for item in self.callbacks
        ]


def _checked(callbacks: Any) -> list[Any]:
    for item in callbacks:
        callback = item[-1] if isinstance(item, tuple) and item else item
        if not hasattr(callback, "on_epoch_end"):
            raise ValueError(f"callbacks must hold skorch callbacks; got {item!r}.")
    return list(callbacks)


def _seed(random_state: Any) -> int:
    if random_state is None:
        return secrets.randbits(31)  # drawing from numpy would advance the caller's generator
    return int(random_state if isinstance(random_state, Integral) else random_state.randint(2**31))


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
