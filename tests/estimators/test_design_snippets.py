"""What a user writes, through scikit-learn's and scikit-survival's own machinery."""

import numpy as np
import pytest
import sklearn
import torch
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sksurv import metrics

from sksurvssl import DeepHitSurvival, RandomizedDAEnsemble, TESSLPretrainer
from sksurvssl._training import EncoderNet
from sksurvssl.datasets import make_cohort
from sksurvssl.metrics import make_survival_scorer
from sksurvssl.model_selection import SurvivalKFold

QUICK = {"max_epochs": 1, "random_state": 0}


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.fixture(scope="module")
def pretrainer():
    other = make_cohort(12, shape=(12, 12, 12), random_state=1)
    return TESSLPretrainer(**QUICK).fit(other.X, other.y)


@pytest.fixture(params=["pipeline", "fine-tuned", "frozen", "rda"])
def model(request, pretrainer):
    return {
        "pipeline": Pipeline(
            [("ssl", TESSLPretrainer(**QUICK)), ("surv", DeepHitSurvival(**QUICK))]
        ),
        "fine-tuned": DeepHitSurvival(encoder=TESSLPretrainer(max_epochs=1), **QUICK),
        "frozen": DeepHitSurvival(encoder=FrozenEstimator(pretrainer), **QUICK),
        "rda": RandomizedDAEnsemble(n_blocks=4, n_learners=3, **QUICK),
    }[request.param]


def test_fit_predict_and_score(model, cohort, routing):
    curves = model.fit(cohort.X, cohort.y).predict_survival_function(cohort.X[:3])
    assert [curve(0) for curve in curves] == [1, 1, 1]
    event, time = cohort.y["event"], cohort.y["time"]
    expected = metrics.concordance_index_censored(event, time, model.predict(cohort.X))[0]
    assert model.score(cohort.X, cohort.y) == pytest.approx(expected)


def test_cross_validation_in_workers(model, cohort, routing):
    settings = {
        "cv": SurvivalKFold(2),
        "scoring": make_survival_scorer("ibs"),
        "error_score": "raise",
    }
    here, there = (cross_val_score(model, cohort.X, cohort.y, n_jobs=n, **settings) for n in (1, 2))
    np.testing.assert_allclose(there, here, atol=1e-4)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_search_over_the_encoder(routing, n_jobs):
    cohort = make_cohort(120, shape=(16, 16, 16), max_visits=1, random_state=0)
    search = GridSearchCV(
        DeepHitSurvival(encoder=TESSLPretrainer(max_epochs=1), **QUICK),
        {"encoder__alpha": [1, 1.3], "encoder__beta": [0.5, 0.9]},
        cv=SurvivalKFold(2),
        scoring=make_survival_scorer("c_td"),
        n_jobs=n_jobs,
        error_score="raise",
    ).fit(cohort.X, cohort.y)
    assert (search.cv_results_["mean_test_score"] > 0.65).all()
    assert search.best_estimator_.encoder_.alpha == search.best_params_["encoder__alpha"]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: metrics.as_concordance_index_ipcw_scorer(model, tau=18),
        lambda model: metrics.as_cumulative_dynamic_auc_scorer(model, times=[12, 18]),
        lambda model: metrics.as_integrated_brier_score_scorer(model, times=[12, 18]),
    ],
    ids=["c_ipcw", "auc", "ibs"],
)
def test_scikit_survivals_wrappers(model, cohort, wrap, routing):
    wrapped = wrap(model).fit(cohort.X, cohort.y)
    assert 0 < abs(wrapped.score(cohort.X, cohort.y)) <= 1
    np.testing.assert_array_equal(
        wrapped.predict(cohort.X), model.fit(cohort.X, cohort.y).predict(cohort.X)
    )


def test_groups_reach_fit_and_score_with_routing(table):
    groups = np.arange(200) // 2
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            DeepHitSurvival(**QUICK), {}, cv=SurvivalKFold(2), error_score="raise"
        )
        search.fit(*table, groups=groups)
    assert len(set(search.best_estimator_.record_.subjects)) == 100


def test_fine_tuning_changes_a_copy_of_a_frozen_encoder(pretrainer, cohort):
    before = pretrainer.transform(cohort.X)
    model = DeepHitSurvival(FrozenEstimator(pretrainer), max_epochs=3, validation_fraction=0)
    model.fit(cohort.X, cohort.y)
    assert before.equals(pretrainer.transform(cohort.X))
    tuned, original = (next(m.parameters()) for m in (model.module_.encoder, pretrainer.module_))
    assert not torch.equal(tuned, original)


@pytest.mark.parametrize("seeded", ["random_state", "encoder__random_state"])
def test_memory_pretrains_once_for_each_fold_and_encoder(table, tmp_path, monkeypatch, seeded):
    runs, fit = [], EncoderNet.fit
    monkeypatch.setattr(EncoderNet, "fit", lambda *args: runs.append(fit(*args)))
    model = DeepHitSurvival(TESSLPretrainer(max_epochs=1), max_epochs=1, memory=tmp_path)
    grid = {"encoder__beta": [0.5, 0.9], "gamma": [0, 0.1, 1]}
    GridSearchCV(model.set_params(**{seeded: 0}), grid, cv=SurvivalKFold(3)).fit(*table)
    assert len(runs) == 7
