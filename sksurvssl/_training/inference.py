"""Running a network without training it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from sksurvssl._training.batches import Batches, Fold
from sksurvssl._training.devices import explain_out_of_memory
from sksurvssl._training.distributed import World
from sksurvssl._training.precision import full_precision
from sksurvssl.nn import copy_module

_FEWEST_TABLE_ROWS = 32  # BLAS rounds differently on fewer, so a shorter table is filled up


@torch.no_grad()
def infer(
    module: nn.Module,
    fold: Fold,
    chunk_size: int,
    device: torch.device,
    run: Callable[..., Tensor] = nn.Module.__call__,
) -> Tensor:
    """Join ``run(module, batch)`` over all rows, in float32 and in evaluation mode."""
    n_rows = len(fold)
    if not fold.data.volumes and n_rows < _FEWEST_TABLE_ROWS:
        fold = replace(fold, rows=np.resize(fold.rows, _FEWEST_TABLE_ROWS))
    was_training = module.training
    with explain_out_of_memory("chunk_size"), full_precision(device):
        if device.type != "cpu" and any(value.is_cpu for value in module.state_dict().values()):
            module = copy_module(module).to(device)  # the fitted one stays loadable anywhere
        try:
            if was_training:
                module.eval()
            outputs = [run(module, b).cpu() for b, _ in Batches(fold, chunk_size, device, World())]
        finally:
            if was_training:
                module.train()
    return torch.cat(outputs)[:n_rows]
