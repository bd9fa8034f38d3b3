import pytest
import torch

from examples.benchmarks.plain import plain_encoder
from sksurvssl.nn import PaperEncoder
from sksurvssl.nn._dft_convolution import dft_convolution
from sksurvssl.nn._paper_encoder import _direct_convolution


def relative_error(ours, expected):
    return ((ours - expected).norm() / expected.norm()).item()


@pytest.fixture(scope="module")
def encoder():
    torch.manual_seed(0)
    encoder = PaperEncoder()
    with torch.no_grad():
        encoder.conv1.weight[:3, 0, 0, 0, 0] = torch.tensor([0.0, -0.5, 1e-3])
        encoder.conv1.bias[0] = 0  # else rounding decides on which side of ReLU's kink it lies
    return encoder


@pytest.fixture(scope="module")
def volumes():
    noise = torch.randn(1, 1, 96, 96, 96, generator=torch.Generator().manual_seed(0))
    head = torch.zeros_like(noise)
    head[..., 10:80, 5:90, 20:85] = 1
    return torch.cat([head * (1 + 0.3 * noise), 2 + noise])


@pytest.fixture(scope="module")
def expected(encoder, volumes):
    with torch.no_grad():
        return plain_encoder(encoder)(volumes)


def test_dft_convolution_and_its_gradients_are_exact():
    generator = torch.Generator().manual_seed(0)
    x, weight, grad = (
        torch.randn(shape, generator=generator).double().requires_grad_()
        for shape in [(2, 21, 21, 21, 3), (4, 3, 5, 5, 5), (2, 17, 17, 17, 4)]
    )
    results = []
    for convolve in (dft_convolution, _direct_convolution):
        y = torch.stack(list(convolve(x.unbind(), weight)))
        results.append([y, *torch.autograd.grad(y, (x, weight), grad)])
    torch.testing.assert_close(*results, rtol=0, atol=1e-10)


@pytest.mark.parametrize("rows", [slice(0, 1), slice(0, 2)], ids=["single", "batch"])
@pytest.mark.parametrize("grad", [False, True])
def test_float32_outputs(encoder, volumes, expected, rows, grad):
    with torch.set_grad_enabled(grad):
        assert relative_error(encoder(volumes[rows]), expected[rows]) < 1e-4


@pytest.mark.slow
def test_bfloat16_outputs_and_gradients(encoder, volumes, expected):
    with torch.autocast("cpu", torch.bfloat16):
        outputs = encoder(volumes[:1])
    assert outputs.dtype == torch.bfloat16
    assert relative_error(outputs.float(), expected[:1]) < 2e-2
    weights = [encoder.conv2.weight, encoder.conv3.weight, encoder.conv4.weight]
    mixed = torch.autograd.grad(outputs.float().square().sum(), weights)
    exact = torch.autograd.grad(encoder(volumes[:1]).square().sum(), weights)
    for a, b in zip(mixed, exact, strict=True):
        assert torch.cosine_similarity(a.flatten(), b.flatten(), dim=0) > 0.9


def test_a_constant_image_gives_the_bias_and_finite_gradients(encoder):
    # Every normalisation of a constant is 0, so only the last bias is left.
    outputs = encoder(torch.full((1, 1, 96, 96, 96), 0.3))
    torch.testing.assert_close(outputs[0], encoder.linear.bias)
    gradients = torch.autograd.grad(outputs.sum(), list(encoder.parameters()))
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.slow
def test_float64_outputs_and_every_gradient(encoder, volumes):
    ours = PaperEncoder().double()
    ours.load_state_dict(encoder.state_dict())
    x = volumes.double().requires_grad_()
    grad = torch.randn(2, 1024, generator=torch.Generator().manual_seed(0)).double()
    results = []
    for module in (ours, plain_encoder(ours)):
        outputs = module(x)
        *weights, inputs = torch.autograd.grad(outputs, [*module.parameters(), x], grad)
        # In the flat background of the first volume, any of the tied voxels may win a pooling.
        results.append([outputs, *weights, inputs[1]])
    torch.testing.assert_close(*results, rtol=1e-8, atol=1e-8)


def test_runs_on_another_device():
    with torch.device("meta"):
        encoder, x = PaperEncoder(), torch.empty(1, 1, 96, 96, 96)
    with torch.no_grad():
        outputs = encoder(x)
    assert (outputs.shape, outputs.device.type) == ((1, 1024), "meta")


def test_another_shape_is_refused(encoder):
    with pytest.raises(ValueError, match="96, 96, 96"):
        encoder(torch.zeros(1, 1, 64, 64, 64))


@pytest.mark.gpu
def test_cuda_outputs(encoder, volumes, expected):
    on_card = PaperEncoder().cuda()
    on_card.load_state_dict(encoder.state_dict())
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert relative_error(on_card(volumes.cuda()).cpu(), expected) < 1e-4
    with torch.autocast("cuda", torch.bfloat16):
        outputs = on_card(volumes.cuda()).float()
    outputs.sum().backward()
    assert relative_error(outputs.cpu(), expected) < 2e-2
    assert all(weight.grad.isfinite().all() for weight in on_card.parameters())
