import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from skorch import callbacks as skorch

from sksurvssl import DeepHitSurvival, RandomizedDAEnsemble, TESSLPretrainer
from sksurvssl._training.net import Net
from sksurvssl.metrics import concordance_index, make_survival_scorer
from tests.samples import make_lesions, make_table, output, simulate_outcomes

QUICK = {"max_epochs": 3, "random_state": 0}
DEEPHIT = DeepHitSurvival(**QUICK)
PRETRAINER = TESSLPretrainer(**QUICK)
RDA = RandomizedDAEnsemble(n_blocks=2, n_learners=3, **QUICK)


def fit(model, data, *callbacks, **settings):
    return clone(model).set_params(callbacks=list(callbacks), **settings).fit(*data)


@pytest.mark.parametrize("kind", [skorch.EpochScoring, skorch.BatchScoring])
@pytest.mark.parametrize("on_train", [False, True])
def test_scorers_get_each_rows_own_outcome_and_change_nothing(kind, on_train, table):
    def harrell(net, X, y):
        assert np.isin(y["time"], table[1]["time"]).all()
        return concordance_index(y, net.predict(X))

    model = fit(DEEPHIT, table, kind(harrell, on_train=on_train, lower_is_better=False))
    expected = concordance_index(table[1], table[0][:, 0])
    assert [epoch["harrell"] for epoch in model.history_] == pytest.approx([expected] * 3, abs=0.03)
    np.testing.assert_array_equal(model.predict(table[0]), fit(DEEPHIT, table).predict(table[0]))


@pytest.mark.parametrize("scoring", [None, make_survival_scorer("c_td")])
def test_a_held_out_score_comes_from_the_members_that_held_each_row_out(scoring):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(120, 200)), simulate_outcomes(np.zeros(120), rng)
    callbacks = [
        skorch.EpochScoring(scoring, name=name, on_train=name == "train")
        for name in ("train", "valid")
    ]
    last = fit(DEEPHIT, data, *callbacks, max_epochs=8).history_[-1]
    assert last["train"] > 0.8
    assert last["valid"] == pytest.approx(0.5, abs=0.1)


def test_the_pretrainers_scorers_get_its_features(table):
    seen = []

    def note(net, X, y):
        seen.append((net.predict(X), y))
        return 0.0

    model = fit(PRETRAINER, table, skorch.EpochScoring(note, on_train=True))
    np.testing.assert_array_equal(seen[-1][0], model.transform(table[0]))
    np.testing.assert_array_equal(seen[-1][1], table[1])


@pytest.mark.parametrize("model", [DEEPHIT, PRETRAINER, RDA], ids=lambda m: type(m).__name__)
def test_logs_print_and_frozen_weights_stay(model, table, capsys):
    weights = []

    class Watch(skorch.Callback):
        def on_epoch_begin(self, net, **kwargs):
            weights.append(torch.cat([w.detach().flatten() for w in net.module_.parameters()]))

    fit(model, table, skorch.Freezer("*"), Watch, ("log", skorch.PrintLog))
    assert "train_loss" in capsys.readouterr().out
    assert torch.equal(weights[0], weights[1])
    weights.clear()
    fit(model, table, Watch)
    assert not torch.equal(weights[0], weights[1])


@pytest.mark.parametrize(
    ("model", "callback"),
    [
        (PRETRAINER, skorch.EarlyStopping()),
        (PRETRAINER, skorch.Checkpoint()),
        (PRETRAINER, skorch.EpochScoring(len)),
        (PRETRAINER, skorch.EpochScoring(None, on_train=True)),
        (DEEPHIT, skorch.EpochScoring("accuracy")),
        (DEEPHIT, skorch.InputShapeSetter()),
        (DeepHitSurvival(TESSLPretrainer(), validation_fraction=0), skorch.EarlyStopping()),
        (RDA, skorch.EarlyStopping("train_loss")),
        (RDA, skorch.LRScheduler("ReduceLROnPlateau")),
        (RDA, skorch.TrainEndCheckpoint()),
        (RDA, skorch.BatchScoring(len, on_train=True)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_work_is_refused_before_training(model, callback, table, monkeypatch):
    monkeypatch.setattr(Net, "fit", lambda *args: pytest.fail("training began"))
    with pytest.raises(ValueError, match=f"callbacks holds {type(callback).__name__}, but"):
        fit(model, table, callback)


def test_the_users_early_stopping_takes_the_place_of_ours(table):
    last = []

    class Last(skorch.Callback):
        def on_epoch_end(self, net, **kwargs):
            last[:] = [net.predict(table[0])]

    stop = skorch.EarlyStopping("epoch", lower_is_better=False, load_best=True)
    model = fit(DEEPHIT, table, stop, Last(), patience=1, max_epochs=25)
    assert len(model.history_) == 25
    np.testing.assert_array_equal(model.predict(table[0]), last[0])


def test_skorchs_checkpoints_hold_the_model_and_no_outcomes(table, tmp_path):
    final = skorch.TrainEndCheckpoint(dirname=tmp_path)
    pickled = skorch.Checkpoint(None, f_pickle="net.pkl", dirname=tmp_path)
    model = fit(DEEPHIT, table, final, pickled, verbose=1)
    torch.testing.assert_close(
        torch.load(tmp_path / "train_end_params.pt"), model.module_.state_dict()
    )
    assert not torch.load(tmp_path / "criterion.pt")
    net = pickle.loads((tmp_path / "net.pkl").read_bytes())
    assert net.criterion_ is None
    assert net.score(*table) > 0.75


def test_a_search_reaches_a_callbacks_parameters(table):
    stop = skorch.EarlyStopping(threshold=0.9)
    model = DeepHitSurvival(callbacks=[("stop", stop)], random_state=0)
    best = GridSearchCV(model, {"callbacks__stop__patience": [2]}, cv=2).fit(*table).best_estimator_
    assert len(best.history_) == 3
    model.set_params(callbacks__stop__patience=1)
    assert stop.patience == 5
    with pytest.raises(ValueError, match=r"must name one of the callbacks \['stop'\]"):
        model.set_params(callbacks__other__patience=1)


@pytest.mark.parametrize("model", [DEEPHIT, PRETRAINER], ids=lambda m: type(m).__name__)
def test_net_tells_the_truth(model):
    X, _, y = make_lesions(20)
    model = fit(model, (X, y), learning_rate=0.003, batch_size=7)
    net = pickle.loads(pickle.dumps(model)).net_
    np.testing.assert_array_equal(net.predict(X), output(model, X))
    assert (net.lr, net.batch_size, net.max_epochs) == (0.003, 7, 3)
    assert issubclass(net.optimizer, torch.optim.Adam)
    assert net.history[:, "train_loss"] == [epoch["train_loss"] for epoch in model.history_]


def test_net_refuses_columns_in_another_order():
    X, y = make_table(60)
    X = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match=r"X has the covariates \['d'"):
        fit(DEEPHIT, (X, y)).net_.predict(X[list("dcba")])
