from functools import partial

import numpy as np
import pytest
import torch
from skorch.callbacks import Callback
from torch import nn

from sksurvssl import DeepHitSurvival, TESSLPretrainer
from sksurvssl._training.gradients import backward_in_chunks
from sksurvssl.nn import Batch
from tests.samples import TinyCNN, make_lesions


class FirstGradient(Callback):
    def __init__(self, store):
        self.store = store

    def on_grad_computed(self, net, named_parameters, **kwargs):
        if not self.store:
            self.store.update({name: weight.grad.clone() for name, weight in named_parameters})


@pytest.mark.parametrize(
    "make",
    [
        TESSLPretrainer,
        partial(TESSLPretrainer, TinyCNN, loss="te-attract", optimizer="lars"),
        partial(DeepHitSurvival, backbone=TinyCNN, gamma=1.0),
    ],
)
def test_chunked_gradients_equal_whole_batch_gradients(make):
    X, _, y = make_lesions(11)
    whole, chunked = {}, {}
    for store, size in [(whole, None), (chunked, 3)]:
        settings = {"max_epochs": 1, "precision": "float32", "random_state": 0}
        make(chunk_size=size, callbacks=[FirstGradient(store)], **settings).fit(X, y)
    assert max(gradient.abs().max() for gradient in whole.values()) > 1e-3
    torch.testing.assert_close(chunked, whole, rtol=1e-3, atol=1e-5)


def test_dropout_is_replayed():
    weight = torch.ones(1, 50, requires_grad=True)
    _, outputs = backward_in_chunks(
        lambda chunk: torch.dropout(chunk.covariates * weight, 0.5, train=True),
        [Batch([], torch.ones(2, 0, dtype=bool), torch.ones(2, 50))] * 3,
        torch.sum,
    )
    assert torch.equal(weight.grad[0], outputs.sum(0))


def test_a_graph_never_holds_more_than_one_chunk():
    sizes = []

    class Spy(TinyCNN):
        def forward(self, x):
            sizes.append(len(x))
            return super().forward(x)

    X, _, y = make_lesions(12)
    TESSLPretrainer(Spy, chunk_size=2, max_epochs=1).fit(X, y)
    assert np.max(sizes) == 4  # two views of two rows


def test_batch_statistics_are_refused_when_a_batch_is_split():
    X, _, y = make_lesions(8)
    model = TESSLPretrainer(lambda: nn.Sequential(nn.BatchNorm3d(1), TinyCNN(1)), max_epochs=1)
    assert model.fit(X, y).transform(X).shape == (8, 32)
    with pytest.raises(ValueError, match="batch normalisation"):
        model.set_params(chunk_size=2).fit(X, y)
