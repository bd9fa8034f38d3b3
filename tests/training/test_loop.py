import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import Callback, EarlyStopping, LRScheduler

from sksurvssl import DeepHitSurvival, RandomizedDAEnsemble, TESSLPretrainer
from sksurvssl._training.batches import Batches, Fold
from sksurvssl._training.distributed import World
from sksurvssl._training.objectives import ContrastiveObjective, DeepHitObjective
from sksurvssl.nn._deephit import outcome_masks
from tests.samples import TinyCNN, make_lesions, make_noise_visits, simulate_outcomes


class Raise(Callback):
    def __init__(self, error, epoch=1):
        self.error, self.epoch = error, epoch

    def on_batch_end(self, net, **kwargs):
        if len(net.history) == self.epoch:
            raise self.error


def test_ctrl_c_stops_a_search(table):
    model = DeepHitSurvival(callbacks=[Raise(KeyboardInterrupt)])
    with pytest.raises(KeyboardInterrupt):
        GridSearchCV(model, {"gamma": [0, 1]}).fit(*table)


def test_skorch_callbacks_work(table):
    stop = EarlyStopping(patience=2, threshold=0.9)
    callbacks = [("stop", stop), LRScheduler("StepLR", step_size=1, gamma=0.5)]
    model = DeepHitSurvival(callbacks=callbacks).fit(*table)
    assert len(model.history_) == 3
    assert model.net_.history[1, "event_lr"] == model.net_.history[0, "event_lr"] / 2
    assert stop.misses_ == 0


@pytest.mark.parametrize(
    ("estimator", "rate"),
    [(DeepHitSurvival, 1e3), (DeepHitSurvival, 1e30), (TESSLPretrainer, 1e30)],
)
def test_divergence_raises(estimator, rate, table):
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        estimator(learning_rate=rate, random_state=0).fit(*table)


@pytest.mark.parametrize(
    ("estimator", "parameter"),
    [(DeepHitSurvival, "chunk_size"), (RandomizedDAEnsemble, "block_size")],
)
def test_out_of_memory_names_the_parameter(estimator, parameter, table):
    with pytest.raises(MemoryError, match=parameter):
        estimator(callbacks=[Raise(torch.OutOfMemoryError)]).fit(*table)


@pytest.mark.parametrize("bend", [0, 2])
def test_the_best_weights_are_restored_even_those_before_the_first_epoch(bend):
    epochs = []

    class Snapshots(Callback):
        def on_epoch_end(self, net, **kwargs):
            epochs.append({k: v.clone() for k, v in net.module_.state_dict().items()})

        on_train_begin = on_epoch_end

    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8))
    y = simulate_outcomes(X[:, 0] + bend * np.abs(X[:, 1]), rng)
    model = DeepHitSurvival(callbacks=[Snapshots()], patience=4, random_state=0).fit(X, y)
    best = np.argmin([model.linear_loss_, *(epoch["valid_loss"] for epoch in model.history_)])
    assert (best > 0) == (bend > 0)
    assert len(model.history_) == np.argmin([e["valid_loss"] for e in model.history_]) + 5
    torch.testing.assert_close(model.module_.state_dict(), epochs[best], rtol=0, atol=0)


@pytest.mark.parametrize("encoder", [None, TESSLPretrainer(max_epochs=1)])
def test_held_out_slices_keep_subjects_whole(encoder):
    masks = []

    class Slices(Callback):
        def on_train_begin(self, net, **kwargs):
            masks.append(net.criterion_.held_out.view(8, 40, 4))

    model = DeepHitSurvival(encoder, callbacks=[Slices()], max_epochs=1).fit(*make_noise_visits(40))
    assert torch.equal(masks[0].all(2), masks[0].any(2))
    assert (masks[0].all(2).sum(1) == 5).all()
    assert encoder is None or len(model.encoder_.record_.fingerprints) == 35 * 4


def test_progress_bars_appear_only_when_asked(table, capsys):
    model = DeepHitSurvival(TESSLPretrainer(max_epochs=1), max_epochs=1).fit(*table)
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1).fit(*table)
    assert all(map(capsys.readouterr().err.count, ["Pretraining", "Fine-tuning", "valid_loss"]))


@pytest.mark.parametrize("backbone", ["auto", TinyCNN])
def test_a_step_keeps_every_tensor_on_the_device(backbone):
    # The meta device has no values, so this also fails if a step waits to read one.
    X, _, y = make_lesions(8)
    model = DeepHitSurvival(backbone=backbone, max_epochs=1).fit(X, y)
    meta, data = torch.device("meta"), model._prepare(X)
    views = model.backbone_.pretraining_views(data)
    inputs, _ = next(iter(Batches(Fold.whole(data), 8, meta, World())))
    rows = inputs.rows
    labels = torch.zeros(8, dtype=int), torch.ones(8, dtype=int), torch.ones(8)
    n_bins = len(model.unique_times_) - 1
    masks, held_out = outcome_masks(*labels, n_bins, 1), torch.zeros(8, 8, dtype=bool)
    survival = DeepHitObjective(views, masks, held_out, n_causes=1, gamma=1, sigma=0.1).to(meta)
    logits = model.module_.to(meta)(survival.augment(inputs, torch.rand(8, 1, 12, device=meta)))
    survival(logits, rows).backward()
    assert all(weight.grad.is_meta for weight in model.module_.parameters())
    contrastive = ContrastiveObjective(views, *labels[1:]).to(meta)
    assert contrastive(torch.empty(2, 8, 4, device=meta), rows).is_meta


def test_bfloat16_training_reaches_float32s_accuracy():
    X, _, y = make_lesions(200)
    scores = [
        DeepHitSurvival(TESSLPretrainer(max_epochs=2), max_epochs=8, precision=p, random_state=0)
        .fit(X[:100], y[:100])
        .score(X[100:], y[100:])
        for p in ("float32", "bfloat16")
    ]
    assert scores[0] > 0.72
    assert scores[1] == pytest.approx(scores[0], abs=0.01)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "model",
    [DeepHitSurvival(TESSLPretrainer(), random_state=0), RandomizedDAEnsemble(n_blocks=50)],
)
def test_a_model_fitted_on_a_gpu_predicts_the_same_on_the_cpu(model):
    X, _, y = make_lesions(200)
    risk = model.set_params(device="cuda").fit(X[:100], y[:100]).predict(X[100:])
    assert model.score(X[100:], y[100:]) > 0.7
    np.testing.assert_allclose(model.set_params(device="cpu").predict(X[100:]), risk, rtol=1e-3)
