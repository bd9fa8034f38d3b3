from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from sksurvssl import DeepHitSurvival, TESSLPretrainer, load, save
from sksurvssl.backbones import Backbone, choose_backbone
from sksurvssl.nn import Batch, CompactCNN, Encoder, PaperEncoder, VolumeViews
from sksurvssl.preprocessing import GridRule, Recipe
from tests.samples import TinyCNN, make_lesions, output

QUICK = {"max_epochs": 2, "random_state": 0}
X, _, Y = make_lesions(24)


class Subclass(CompactCNN):
    pass


@pytest.mark.parametrize("estimator", [TESSLPretrainer, DeepHitSurvival])
@pytest.mark.parametrize(
    "backbone",
    [
        CompactCNN,
        Subclass,
        partial(CompactCNN, n_features=128),
        lambda input_shape: nn.Sequential(CompactCNN(input_shape), nn.Identity()),
    ],
)
def test_the_compact_cnn_is_the_default_backbone_however_it_is_named(estimator, backbone):
    expected = output(estimator(**QUICK).fit(X, Y), X)
    np.testing.assert_array_equal(
        output(estimator(backbone=backbone, **QUICK).fit(X, Y), X), expected
    )


def test_the_papers_encoder_gets_the_papers_recipe():
    assert choose_backbone(PaperEncoder, scans=True) == choose_backbone("paper", scans=True)


def test_a_fit_leaves_the_layers_that_a_factory_holds_untrained():
    held = TinyCNN(1)
    before = [weight.clone() for weight in held.parameters()]
    model = TESSLPretrainer(lambda: held, **QUICK).fit(X, Y)
    torch.testing.assert_close(list(held.parameters()), before, rtol=0, atol=0)
    assert not torch.equal(next(model.module_.parameters()), before[0])


def test_one_class_makes_a_backbone_that_trains_and_saves(tmp_path, monkeypatch):
    monkeypatch.setattr(Backbone, "registry", dict(Backbone.registry))

    class Pooled(nn.Sequential):
        def __init__(self, side):
            super().__init__(nn.Conv3d(1, 2, 1), nn.AdaptiveAvgPool3d(side))

    @dataclass(frozen=True)
    class New(Backbone):
        tag = "new"
        network = Pooled
        recipe = Recipe(GridRule(smallest=20))
        side: int = 3

        def make(self, shape):
            return Pooled(self.side)

        def pretraining_views(self, data):
            return [
                VolumeViews(s.shape, margin=1, flip=True, blur=False, noise=0) for s in data.volumes
            ]

    model = DeepHitSurvival(TESSLPretrainer(Pooled, **QUICK), **QUICK).fit(X, Y)
    assert model.schema_.modalities[0].grid.shape == (20, 20, 20)
    assert model.encoder_.transform(X).shape == (24, 54)
    save(model, tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))


def test_an_absent_scan_gives_no_features_and_no_gradient():
    encoder = Encoder([TinyCNN(1), TinyCNN(1)], [(1, 6, 6, 6)] * 2, [32, 32])
    volumes = [torch.rand(2, 1, 6, 6, 6, requires_grad=True) for _ in range(2)]
    present = torch.tensor([[True, True], [True, False]])
    features = encoder(Batch(volumes, present, torch.empty(2, 0)))
    assert torch.equal(features.view(2, 2, 32).any(2), present)
    features.sum().backward()
    assert volumes[1].grad.flatten(1).any(1).tolist() == [True, False]
