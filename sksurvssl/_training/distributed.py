"""Sharing each batch among the processes that torchrun or Accelerate started."""

import atexit
import os
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

Value = TypeVar("Value")


@dataclass(frozen=True)
class World:
    """The place of a process among those that train one model."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls) -> "World":
        """Use the running process group, or start the one that the launcher describes."""
        if not dist.is_available():
            return cls()
        if not dist.is_initialized():
            if "LOCAL_RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) < 2:
                return cls()
            if torch.cuda.is_available():
                torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
            # The optimisers import this later, when its default arguments would capture the group.
            # Its threads would then outlive `_leave`, and now and then abort the process at exit.
            import_module("torch.distributed.nn")
            dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
            atexit.register(_leave)
        return cls(dist.get_rank(), dist.get_world_size())

    def exchange(self, value: Value) -> list[Value]:
        """Return every process's `value`, by rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def share(self, n_rows: int) -> slice:
        """Give this process's rows. With too few to go round, some repeat a row to no effect."""
        start, stop = self._bounds(n_rows)
        return slice(start, max(stop, start + 1))

    def gather(self, outputs: Tensor, n_rows: int) -> Tensor:
        """Join the outputs of all shares along axis -2; the gradient flows to this one's."""
        if self.size == 1:
            return outputs
        start, stop = self._bounds(n_rows)
        own = torch.nn.functional.pad(outputs[..., : stop - start, :], (0, 0, start, n_rows - stop))
        everyone = own.detach().clone()
        dist.all_reduce(everyone)
        return everyone + (own - own.detach())

    def sum_gradients(self, parameters: Iterable[Tensor]) -> None:
        """Add up the shares' gradients, which gives that of the whole batch."""
        if self.size > 1:
            for parameter in parameters:
                if parameter.grad is not None:
                    dist.all_reduce(parameter.grad)

    def _bounds(self, n_rows: int) -> tuple[int, int]:
        return n_rows * self.rank // self.size, n_rows * (self.rank + 1) // self.size


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
