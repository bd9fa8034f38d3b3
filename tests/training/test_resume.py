from functools import partial

import numpy as np
import pytest
from sklearn.base import clone
from skorch.callbacks import Callback, EarlyStopping, EpochScoring, Freezer, LRScheduler, Unfreezer
from torch.optim import lr_scheduler as schedules

from sksurvssl import DeepHitSurvival, RandomizedDAEnsemble, TESSLPretrainer
from sksurvssl.nn import MLP
from tests.samples import TinyCNN, make_lesions, make_table, output


class Fuse(Callback):
    """Counts epochs, and interrupts the one numbered `limit`."""

    count, limit = 0, None

    def on_epoch_begin(self, net, **kwargs):
        Fuse.count += 1
        if Fuse.count == Fuse.limit:
            raise KeyboardInterrupt


def fit(model, X, y, limit=None):
    Fuse.count, Fuse.limit = 0, limit
    return model.fit(X, y).predict(X), Fuse.count


@pytest.mark.parametrize(
    "model",
    [
        DeepHitSurvival(
            TESSLPretrainer(
                partial(TinyCNN, dropout=0.3), max_epochs=4, chunk_size=9, callbacks=[Fuse()]
            ),
            max_epochs=4,
            callbacks=[Fuse()],
        ),
        DeepHitSurvival(patience=3, callbacks=[Fuse()]),
        DeepHitSurvival(
            callbacks=[Fuse(), EarlyStopping(threshold=0.9), LRScheduler("StepLR", step_size=2)]
        ),
        RandomizedDAEnsemble(
            n_blocks=90, block_size=1600, n_learners=1, max_epochs=2, callbacks=[Fuse()]
        ),
    ],
    ids=["pretrained", "early stopping", "skorch callbacks", "rda"],
)
@pytest.mark.parametrize("share", [0.45, 0.9])
def test_an_interrupted_fit_continues_to_the_same_model(model, share, tmp_path):
    X, _, y = make_lesions(24)
    expected, epochs = fit(clone(model).set_params(random_state=0), X, y)
    model = clone(model).set_params(random_state=0, checkpoint_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        fit(model, X, y, limit=round(share * epochs))
    resumed, remaining = fit(clone(model), X, y)
    np.testing.assert_array_equal(resumed, expected)
    assert remaining < epochs


@pytest.mark.parametrize("estimator", [DeepHitSurvival, TESSLPretrainer])
@pytest.mark.parametrize(
    "callbacks",
    [
        [Freezer("*.0*")],
        [Freezer("*.0*"), Unfreezer("*.0*", at=6)],
        [LRScheduler()],
        [LRScheduler("StepLR", step_size=3)],
        [LRScheduler(schedules.MultiStepLR, milestones=[2, 5])],
        [LRScheduler(schedules.LambdaLR, lr_lambda=lambda epoch: 0.5**epoch)],
        [LRScheduler(schedules.OneCycleLR, max_lr=0.01, total_steps=99, step_every="batch")],
        [LRScheduler(schedules.ReduceLROnPlateau, patience=2, threshold=0.9)],
        [EarlyStopping("train_loss", threshold=0.9, load_best=True)],
        [EpochScoring(lambda net, X, y: net.predict(X).std(), on_train=True)],
    ],
    ids=lambda callbacks: type(callbacks[-1]).__name__,
)
def test_skorchs_callbacks_continue_too(estimator, callbacks, table, tmp_path):
    def run(limit, folder):
        Fuse.count, Fuse.limit = 0, limit
        settings = {"max_epochs": 7, "random_state": 0, "checkpoint_dir": folder}
        return estimator(callbacks=[*callbacks, Fuse()], **settings).fit(*table)

    straight = run(None, None)
    with pytest.raises(KeyboardInterrupt):
        run(4, tmp_path)
    resumed = run(None, tmp_path)
    assert Fuse.count == len(straight.history_) - 3
    assert resumed.history_ == straight.history_
    np.testing.assert_array_equal(output(resumed, table[0]), output(straight, table[0]))


def test_an_unseeded_fit_resumes(table, tmp_path):
    model = DeepHitSurvival(max_epochs=3, callbacks=[Fuse()], checkpoint_dir=tmp_path)
    (first, _), (second, epochs) = fit(model, *table), fit(model, *table)
    np.testing.assert_array_equal(first, second)
    assert epochs == 0


def test_other_data_or_parameters_get_their_own_checkpoint(tmp_path):
    (X, y), (other_X, other_y) = make_table(60), make_table(60, seed=1)
    variants = [{}, {"gamma": 1}, {"random_state": 1}]
    variants += [{"backbone": lambda: MLP(4, 3)}, {"backbone": lambda: MLP(4, 5)}]
    cases = [(settings, X, y) for settings in variants] + [({}, other_X, y), ({}, X, other_y)]
    for settings, *data in cases:
        model = DeepHitSurvival(max_epochs=2, random_state=0).set_params(**settings)
        expected, _ = fit(model, *data)
        np.testing.assert_array_equal(
            fit(model.set_params(checkpoint_dir=tmp_path), *data)[0], expected
        )


def test_a_damaged_checkpoint_is_redone_and_a_failed_write_is_not_hidden(table, tmp_path):
    model = DeepHitSurvival(max_epochs=2, random_state=0, checkpoint_dir=tmp_path)
    expected, _ = fit(model, *table)
    (state,) = tmp_path.glob("*/state-*")
    state.write_bytes(state.read_bytes()[:-9])
    with pytest.warns(UserWarning, match="Ignoring a checkpoint"):
        np.testing.assert_array_equal(fit(model, *table)[0], expected)
    with pytest.raises(NotADirectoryError):
        model.set_params(checkpoint_dir=state).fit(*table)
