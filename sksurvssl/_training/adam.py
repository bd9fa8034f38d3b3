"""Adam for networks so small that torch's bookkeeping costs more than the update."""

from collections.abc import Callable
from typing import Any

import torch
from torch.optim.adam import adam
from torch.optim.optimizer import ParamsT


class LeanAdam(torch.optim.Adam):
    """torch's fused Adam, through its functional form once the state exists."""

    def __init__(self, params: ParamsT, lr: float = 1e-3) -> None:
        super().__init__(params, lr, fused=True)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step."""
        weights = [weight for group in self.param_groups for weight in group["params"]]
        if closure or not all(w.grad is not None and self.state[w] for w in weights):
            return super().step(closure)
        with torch.no_grad():
            for group in self.param_groups:
                states = [self.state[weight] for weight in group["params"]]
                adam(
                    group["params"],
                    [weight.grad for weight in group["params"]],
                    [state["exp_avg"] for state in states],
                    [state["exp_avg_sq"] for state in states],
                    [],
                    [state["step"] for state in states],
                    fused=True,
                    lr=group["lr"],
                    beta1=group["betas"][0],
                    beta2=group["betas"][1],
                    weight_decay=group["weight_decay"],
                    eps=group["eps"],
                    amsgrad=False,
                    maximize=False,
                )
        return None
