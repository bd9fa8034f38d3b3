"""Fits that differ must not share a checkpoint or a cached encoder, and equal ones must."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from skorch import callbacks as skorch
from torch import nn
from torch.nn import functional as F
from torch.optim.lr_scheduler import LambdaLR

from sksurvssl import DeepHitSurvival, TESSLPretrainer
from sksurvssl._training import identify_module, seeded
from sksurvssl.nn import CompactCNN
from tests.samples import TinyCNN, make_lesions, make_table

QUICK = {"max_epochs": 2, "random_state": 0}
X, Y = make_table(60)


class Applying(nn.Linear):
    def __init__(self, function):
        super().__init__(4, 3)
        self.function = function

    def forward(self, x):
        return self.function(super().forward(x))


def captured_list(widths):
    return lambda: nn.Sequential(nn.Linear(4, widths[0]), nn.Tanh(), nn.Linear(*widths))


def captured_module(layer):
    return lambda: nn.Sequential(nn.Linear(4, 3), layer)


def captured_weights(value):
    layer = nn.Linear(4, 3)
    nn.init.constant_(layer.bias, value)
    nn.init.eye_(layer.weight)
    return lambda: layer


def captured_tensor(value):
    scale = torch.full([3], value)
    return lambda: Applying(lambda h: h * scale)


PAIRS = {
    "list": (captured_list([5, 3]), captured_list([6, 3])),
    "module": (captured_module(nn.Tanh()), captured_module(nn.ReLU())),
    "dropout": (captured_module(nn.Dropout(0.1)), captured_module(nn.Dropout(0.5))),
    "weights": (captured_weights(0), captured_weights(1)),
    "tensor": (captured_tensor(1.0), captured_tensor(-2.0)),
    "function": (partial(Applying, F.silu), partial(Applying, F.gelu)),
    "code": (lambda: Applying(lambda h: h[:, :2]), lambda: Applying(lambda h: h[:, 1:])),
}


def weights(model):
    return torch.cat([w.flatten() for w in model.encoder_.module_.parameters()]).detach()


@pytest.mark.parametrize("store", ["checkpoint_dir", "memory"])
@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_other_networks_get_their_own_entry_and_the_same_one_finds_its_own(store, pair, tmp_path):
    for factory in (*pair, *pair):
        model = DeepHitSurvival(TESSLPretrainer(factory, max_epochs=2), **QUICK)
        stored = clone(model).set_params(**{store: tmp_path}).fit(X, Y)
        assert torch.equal(weights(stored), weights(model.fit(X, Y)))
        np.testing.assert_array_equal(stored.predict(X), model.predict(X))
        assert stored.encoder_.history_ == model.encoder_.history_
    # A checkpoint folder holds the encoder's fit and the head's.
    pattern, entries = {"checkpoint_dir": ("state-*", 4), "memory": ("output.pkl", 2)}[store]
    assert len(list(tmp_path.rglob(pattern))) == entries


def test_frozen_encoders_that_differ_only_in_their_scales_keep_apart(tmp_path):
    first = TESSLPretrainer(**QUICK).fit(X, Y)
    second = clone(first).fit(X, Y)
    second.schema_.covariates.centre += 1
    for encoder in (first, second):
        model = DeepHitSurvival(FrozenEstimator(encoder), **QUICK)
        expected = model.fit(X, Y).predict(X)
        stored = model.set_params(checkpoint_dir=tmp_path).fit(X, Y)
        np.testing.assert_array_equal(stored.predict(X), expected)


def test_schedules_that_differ_only_in_a_lambda_keep_apart(tmp_path):
    for base in (0.1, 0.9):
        scheduler = skorch.LRScheduler(LambdaLR, lr_lambda=lambda epoch, base=base: base**epoch)
        model = TESSLPretrainer(callbacks=[scheduler], **QUICK)
        expected = model.fit(X, Y).transform(X)
        stored = model.set_params(checkpoint_dir=tmp_path).fit(X, Y)
        np.testing.assert_array_equal(stored.transform(X), expected)


def test_callbacks_that_only_watch_do_not_make_another_fit(tmp_path):
    for callbacks in ([], [skorch.PrintLog(sink=lambda line: None), skorch.ProgressBar()]):
        DeepHitSurvival(callbacks=callbacks, checkpoint_dir=tmp_path, **QUICK).fit(X, Y)
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("backbone", lambda: captured_weights(np.random.default_rng().random())()),
        ("callbacks", [skorch.Initializer("*", fn=lambda weight: None)]),
        (
            "callbacks",
            [skorch.EpochScoring(lambda *_: 0.0, name="score"), skorch.EarlyStopping("score")],
        ),
    ],
)
def test_what_cannot_be_identified_is_refused_only_where_that_matters(name, value, tmp_path):
    model = DeepHitSurvival(**QUICK, **{name: value})
    assert model.fit(X, Y).score(X, Y) > 0.5
    with pytest.raises(ValueError, match=f"tell this fit from others, but {name}"):
        model.set_params(checkpoint_dir=tmp_path).fit(X, Y)


@pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning")
@pytest.mark.parametrize(
    "backbone",
    [
        partial(CompactCNN, n_features=8),
        lambda: torch.jit.script(TinyCNN(1)),
        lambda: nn.Sequential(nn.Flatten(), nn.LazyLinear(5)),
        lambda: nn.utils.parametrizations.spectral_norm(nn.Conv3d(1, 2, 5, 5)),
        lambda: nn.Sequential(nn.Conv3d(1, 2, 5, 5), nn.BatchNorm3d(2)),
    ],
    ids=["ours", "scripted", "lazy", "parametrised", "batch statistics"],
)
def test_unusual_networks_train_and_are_found_again(backbone, tmp_path):
    scans, _, y = make_lesions(12)
    model = DeepHitSurvival(
        TESSLPretrainer(backbone, max_epochs=1), checkpoint_dir=tmp_path, **QUICK
    )
    risk = model.fit(scans, y).predict(scans)
    np.testing.assert_array_equal(model.fit(scans, y).predict(scans), risk)
    assert len(list(tmp_path.iterdir())) == 2
    pairs = zip(
        model.module_.encoder.parameters(), model.encoder_.module_.parameters(), strict=True
    )
    assert not all(torch.equal(*pair) for pair in pairs)


def identity_of_a_network():
    with seeded(0):
        network = nn.Sequential(nn.BatchNorm3d(1), TinyCNN(1, dropout=0.2), nn.Flatten())
    return identify_module(network, (1, 8, 8, 8))


def test_an_identity_is_the_same_in_another_process():
    code = f"import {__name__} as tests; print(tests.identity_of_a_network())"
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout
    assert printed.decode().strip() == identity_of_a_network()
