import math
import subprocess
import sys
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from sksurvssl import DeepHitSurvival, TESSLPretrainer
from sksurvssl._training.precision import mixed_precision
from tests.samples import make_lesions

CPU = torch.device("cpu")


@pytest.mark.parametrize("layer", [nn.Conv3d, nn.ConvTranspose3d])
@pytest.mark.parametrize(
    ("shape", "kernel", "stride"), [((2, 2, 2), 3, 1), ((4, 1, 3), 3, 2), ((4, 4, 4), 5, 1)]
)
def test_convolutions_of_small_maps_get_float32s_gradient(layer, shape, kernel, stride):
    torch.manual_seed(0)
    convolution = layer(16, 16, kernel, stride, kernel // 2)
    x = torch.randn(6, 16, *shape).bfloat16()  # as from an earlier layer under autocast
    (expected,) = torch.autograd.grad(convolution(x.float()).square().sum(), convolution.weight)
    with mixed_precision(CPU):
        outputs = convolution(x)
    (gradient,) = torch.autograd.grad(outputs.square().sum(), convolution.weight)
    torch.testing.assert_close(gradient, expected)


def test_products_and_a_modules_own_choice_stay_in_bfloat16():
    x = torch.ones(1, 1, 3, 3, 3)
    with mixed_precision(CPU):
        assert (x @ x).dtype == torch.bfloat16
        with torch.autocast("cpu", enabled=False):
            assert torch.conv3d(x.bfloat16(), x.bfloat16()).dtype == torch.bfloat16


class Linear(nn.Linear):
    """Notes whether autocast gave it its present weights, with their graph."""

    def __init__(self, input_shape, own_autocast):
        super().__init__(math.prod(input_shape), 8)
        self.own_autocast = own_autocast

    def forward(self, x):
        with torch.autocast(x.device.type, torch.bfloat16) if self.own_autocast else nullcontext():
            outputs = super().forward(x.flatten(1))
            fresh = F.linear(x.flatten(1), self.weight.clone(), self.bias.clone())
        if outputs.dtype == torch.bfloat16:
            Linear.passes.append(
                torch.equal(outputs, fresh) and outputs.requires_grad == fresh.requires_grad
            )
        return outputs


@pytest.mark.parametrize("estimator", [TESSLPretrainer, DeepHitSurvival])
@pytest.mark.parametrize(("precision", "own_autocast"), [("bfloat16", False), ("float32", True)])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_step_sees_the_latest_weights(estimator, precision, own_autocast, device):
    X, _, y = make_lesions(24)
    Linear.passes = []
    backbone = partial(Linear, own_autocast=own_autocast)
    model = estimator(backbone=backbone, max_epochs=4, chunk_size=9, precision=precision)
    model.set_params(device=device, random_state=0).fit(X, y)
    assert len(Linear.passes) >= 4
    assert all(Linear.passes)


@pytest.mark.parametrize(
    "setting",
    [
        "torch.backends.cudnn.conv.fp32_precision = 'ieee'",
        "torch.backends.fp32_precision = 'tf32'",
    ],
)
def test_torchs_precision_flags_are_neither_tripped_over_nor_changed(setting):
    # In a process of its own, since torch cannot undo every setting.
    code = f"""
import torch
from sksurvssl import DeepHitSurvival
from tests.samples import make_table

def flags():
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    parts = torch.backends, cudnn, cudnn.conv, cudnn.rnn, matmul
    return [part.fp32_precision for part in parts], cudnn.enabled, cudnn.benchmark

{setting}
torch.backends.cudnn.enabled = False
before = flags()
X, y = make_table(40)
DeepHitSurvival(max_epochs=1).fit(X, y).predict(X)
assert flags() == before
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
