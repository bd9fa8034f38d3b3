"""Cutting prepared rows into batches, and keeping the device fed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import skorch.dataset
import torch
from torch import Tensor

from sksurvssl._training.distributed import World
from sksurvssl._validation import Indices, Records
from sksurvssl.io import in_threads
from sksurvssl.nn import Batch
from sksurvssl.preprocessing import Dataset


@dataclass(eq=False)
class Fold(skorch.dataset.Dataset):
    """Some rows of a `Dataset`, in the form in which skorch hands them to callbacks."""

    data: Dataset
    rows: Indices
    outcomes: Records | None = None
    """Of all rows of `data`."""
    judges: Tensor | None = None
    """Of shape (n_members, all rows): the members that predict each row. By default all do."""

    @classmethod
    def whole(cls, data: Dataset, outcomes: Records | None = None) -> "Fold":
        """Take every row."""
        return cls(data, np.arange(len(data)), outcomes)

    @property
    def X(self) -> "Fold":
        """Give what a scorer passes to the net's `predict`."""
        return self

    @property
    def y(self) -> Records | None:
        """Give the outcomes of the rows."""
        return None if self.outcomes is None else self.outcomes[self.rows]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: int | Indices) -> tuple["Fold", Records | None]:
        part = replace(self, rows=np.atleast_1d(self.rows[places]))
        return part, part.y


@dataclass
class Minibatch(Batch):
    """One process's share of a batch, and the numbers of all of the batch's rows."""

    rows: Tensor
    fold: Fold


#: A batch as skorch's callbacks unpack it: the inputs, and their outcomes.
Pair = tuple[Minibatch, Records | None]


class Batches:
    """Pairs of a `Minibatch` and its outcomes, of near-equal size so that the last is not tiny."""

    def __init__(self, fold: Fold, batch_size: int, device: torch.device, world: World) -> None:
        self.fold = fold
        self.device = device
        self.world = world
        self.covariates = torch.from_numpy(fold.data.covariates).to(device)
        self.present = torch.from_numpy(fold.data.present).to(device)
        self.n_batches = math.ceil(len(fold) / batch_size)

    def __len__(self) -> int:
        return self.n_batches

    def __iter__(self) -> Iterator[Pair]:
        return self._load(self.fold.rows)

    def shuffled(self, generator: torch.Generator) -> Iterator[Pair]:
        """Iterate in a random order."""
        order = torch.randperm(len(self.fold), generator=generator).numpy()
        return self._load(self.fold.rows[order])

    def _load(self, order: Indices) -> Iterator[Pair]:
        parts = np.array_split(order, self.n_batches)
        on_device = torch.from_numpy(order).to(self.device).tensor_split(self.n_batches)
        resident = all(stack.resident for stack in self.fold.data.volumes)
        loaded = map(self._read, parts) if resident else in_threads(self._read, parts, ahead=1)
        outcomes = self.fold.outcomes
        for part, rows, volumes in zip(parts, on_device, loaded, strict=True):
            own = rows[self.world.share(len(part))] if self.world.size > 1 else rows
            batch = Minibatch(
                volumes=[volume.to(self.device, non_blocking=True) for volume in volumes],
                present=self.present.index_select(0, own),
                covariates=self.covariates.index_select(0, own),
                rows=rows,
                fold=self.fold,
            )
            yield batch, None if outcomes is None else outcomes.take(part)

    def _read(self, rows: Indices) -> list[Tensor]:
        own = rows[self.world.share(len(rows))]
        volumes = [torch.from_numpy(stack[own]) for stack in self.fold.data.volumes]
        return [v.pin_memory() for v in volumes] if self.device.type == "cuda" else volumes
