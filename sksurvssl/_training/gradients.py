"""The exact gradient of a whole batch, in the memory of one chunk."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from sksurvssl._training.devices import seeded
from sksurvssl.nn import Batch


def backward_in_chunks(
    forward: Callable[[Batch], Tensor], chunks: Sequence[Batch], loss_of: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Backpropagate a loss that couples all chunks; return it and the outputs.

    This is gradient caching. A pass without graphs gives every output, and the loss gives each
    output's gradient. Each chunk then runs again, with the same random numbers, to pass that
    gradient on. The last chunk keeps its graph and runs only once. Rows lie along axis -2.
    """
    *early, last = chunks
    seeds = torch.randint(2**31, (len(early),)).tolist() if early else []

    def replay(chunk: Batch, seed: int) -> Tensor:
        with seeded(seed, chunk.covariates.device):
            return forward(chunk)

    with torch.no_grad():
        cached = [replay(*pair).requires_grad_() for pair in zip(early, seeds, strict=True)]
    last_output = forward(last)
    outputs = torch.cat([*cached, last_output], dim=-2) if early else last_output
    loss = loss_of(outputs)
    if not last_output.requires_grad:  # a callback froze every weight
        return loss, outputs
    loss.backward()
    for chunk, seed, output in zip(early, seeds, cached, strict=True):
        replay(chunk, seed).backward(output.grad)
    return loss, outputs
