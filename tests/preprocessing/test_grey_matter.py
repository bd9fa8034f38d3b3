import numpy as np
import pytest
import torch

from sksurvssl.preprocessing import GREY_MATTER, Demons, StagePipeline

GREY = 0.65


def ball(radius, shift=0.0):
    places = np.moveaxis(np.indices((32, 30, 28)), 0, -1) - [15.5 + shift, 14.5, 13.5]
    return (0.5 + radius - np.linalg.norm(places, axis=-1)).clip(0, 1).astype(np.float32)


def head(nucleus, shift=0.0):
    """Fluid around white matter around a nucleus of grey."""
    return 0.25 * ball(12) + 0.75 * ball(10) - (1 - GREY) * ball(nucleus, shift)


def register(volume, template):
    deformation = Demons().aim_at(template)(volume)
    return deformation.apply(volume[None])[0], deformation.jacobian


@pytest.fixture(scope="module")
def grey_matter():
    return StagePipeline.fit(np.stack([head(r) for r in (6, 5.5, 6.5)]), GREY_MATTER.stages)


@pytest.mark.parametrize(("radius", "shift"), [(7, 0), (8, 1.5), (9, -1)])
def test_registration_undoes_a_change_of_size_and_place(radius, shift):
    volume, template = torch.tensor(ball(radius, shift)), torch.tensor(ball(8))
    warped, jacobian = register(volume, template)
    assert (warped - template).square().sum() < 0.05 * (volume - template).square().sum()
    assert (warped * jacobian).sum().item() == pytest.approx(volume.sum().item(), rel=0.08)


def test_a_template_registers_to_itself_unchanged():
    template = torch.tensor(ball(8))
    warped, jacobian = register(template, template)
    np.testing.assert_allclose(warped, template, atol=1e-4)
    np.testing.assert_allclose(jacobian, 1, atol=1e-3)


def test_the_middle_tissue_is_grey_matter(grey_matter):
    assert grey_matter.stages[1].centres == pytest.approx([GREY], abs=0.04)


@pytest.mark.parametrize(("radius", "shift"), [(5, 0), (6, 1), (7, 0)])
def test_the_map_holds_the_amount_of_grey_matter_in_the_templates_place(grey_matter, radius, shift):
    plain, amount = grey_matter.transform(head(radius, shift))
    np.testing.assert_array_equal(plain, head(radius, shift))
    amount = amount * ball(8)
    assert amount.sum() == pytest.approx(4 / 3 * np.pi * radius**3, rel=0.15)
    # What was a difference in outline is now one in density.
    outline, expected = amount > 0.25, ball(6) > 0.5
    assert (outline & expected).sum() / (outline | expected).sum() > 0.8
