import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import as_concordance_index_ipcw_scorer

from sksurvssl import DeepHitSurvival, RandomizedDAEnsemble, TESSLPretrainer, load, save
from sksurvssl.metrics import make_survival_scorer
from sksurvssl.model_selection import SurvivalKFold
from sksurvssl.preprocessing import StagePipeline
from tests.samples import make_lesions, make_noise_visits

QUICK = {"max_epochs": 1, "random_state": 0}
X, y = make_noise_visits(40)
scorers = pytest.mark.parametrize(
    "score",
    [lambda model, X, y: model.score(X, y), make_survival_scorer("c_td")],
    ids=["own", "c_td"],
)
frozen_models = pytest.mark.parametrize(
    "build",
    [
        lambda encoder: DeepHitSurvival(FrozenEstimator(encoder), **QUICK),
        lambda encoder: make_pipeline(FrozenEstimator(encoder), DeepHitSurvival(**QUICK)),
    ],
    ids=["encoder", "pipeline"],
)


@scorers
@pytest.mark.parametrize(
    "model",
    [
        DeepHitSurvival(**QUICK),
        make_pipeline(TESSLPretrainer(**QUICK), DeepHitSurvival(**QUICK)),
        RandomizedDAEnsemble(n_blocks=2, n_learners=3, **QUICK),
    ],
)
def test_other_visits_are_refused_but_training_rows_and_new_subjects_are_not(model, score):
    model.fit(X[:120:2], y[:120:2])
    with pytest.raises(ValueError, match=r"other visits.*subject '29'"):
        score(model, X[119:], y[119:])
    assert len(model.predict(X)) == 160
    for rows in (slice(0, 120, 2), slice(60, 4, -2), slice(120, None)):
        assert 0 < score(model, X[rows], y[rows]) < 1


@scorers
@frozen_models
def test_outcomes_seen_only_by_a_frozen_encoder_are_refused(build, score):
    model = build(TESSLPretrainer(**QUICK).fit(X[:120], y[:120])).fit(X[:80], y[:80])
    with pytest.raises(ValueError, match="frozen encoder"):
        score(model, X[80:], y[80:])
    assert 0 < score(model, X[:80], y[:80]) < 1
    assert 0 < score(model, X[120:], y[120:]) < 1


@scorers
@frozen_models
def test_an_encoder_that_saw_no_outcomes_leaks_none(build, score):
    model = build(TESSLPretrainer(loss="ssl", **QUICK).fit(X)).fit(X[:80], y[:80])
    assert 0 < score(model, X[80:], y[80:]) < 1


@frozen_models
def test_a_saved_encoder_still_recognises_its_scans(build, tmp_path):
    scans, _, outcomes = make_lesions(60)
    save(TESSLPretrainer(**QUICK).fit(scans[:40], outcomes[:40]), tmp_path / "encoder")
    model = build(load(tmp_path / "encoder")).fit(scans[:20], outcomes[:20])
    with pytest.raises(ValueError, match="frozen encoder"):
        make_survival_scorer("c_td")(model, scans[20:40], outcomes[20:40])
    assert 0 < make_survival_scorer("c_td")(model, scans[40:], outcomes[40:]) < 1


@pytest.mark.parametrize(
    "model", [TESSLPretrainer(**QUICK), RandomizedDAEnsemble(n_blocks=2, **QUICK)]
)
def test_scans_are_recognised_where_registration_rounds_differently(model):
    scans, _, outcomes = make_lesions(20)
    before = model.fit(scans, outcomes).transform(scans)
    modality = model.schema_.modalities[0]
    registration, *others = modality.morphometry.stages
    registration = replace(registration, template=registration.template * np.float32(1.001))
    modality.morphometry = StagePipeline((registration, *others))
    assert not np.array_equal(model.transform(scans), before)
    assert model.__sksurvssl_evidence__(scans, None).trained.all()


def test_scorers_look_through_a_pipeline_that_ends_in_another_model():
    model = make_pipeline(TESSLPretrainer(**QUICK), CoxPHSurvivalAnalysis(alpha=10)).fit(
        X[::2], y[::2]
    )
    with pytest.raises(ValueError, match="other visits"):
        make_survival_scorer("c_td")(model, X[1::2], y[1::2])


def test_subjects_come_from_groups_and_from_bids_names(cohort):
    model = DeepHitSurvival(**QUICK).fit(X.to_numpy()[::2], y[::2], groups=X.index[::2])
    with pytest.raises(ValueError, match="other visits"):
        model.score(X.to_numpy()[1::2], y[1::2], groups=X.index[1::2].astype(float))
    paths = list(cohort.X["t1"])
    with pytest.raises(ValueError, match="other visits"):
        model.fit(paths[::2], cohort.y[::2]).score(paths[1::2], cohort.y[1::2])


@pytest.mark.parametrize("encoder", [None, TESSLPretrainer(max_epochs=3)])
def test_noise_with_repeated_visits_scores_at_chance(encoder):
    model = DeepHitSurvival(encoder, random_state=0)
    scores = cross_val_score(model, *make_noise_visits(300), cv=SurvivalKFold(3))
    assert np.mean(scores) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    "handle",
    [
        lambda features: features,
        lambda features: features.iloc[::-1].iloc[::-1].astype(float),
        lambda features: pickle.loads(pickle.dumps(features)),
        lambda features: pd.concat([features[:50], features[50:]]),
        lambda features: features.assign(noise=np.sin(np.arange(len(features)))),
    ],
)
def test_features_remember_whose_outcomes_made_them_but_hold_no_names(handle):
    named = X.rename(index="patient{}".format)
    features = handle(TESSLPretrainer(**QUICK).fit(named[:120], y[:120]).transform(named))
    model = DeepHitSurvival(**QUICK).fit(features[:80], y[:80])
    with pytest.raises(ValueError, match=r"frozen encoder.*patient20"):
        model.score(features[80:], y[80:])
    assert 0 < model.score(features[120:], y[120:]) < 1
    assert not features.attrs
    assert b"patient0" not in pickle.dumps(features[120:].reset_index(drop=True))


def test_scorers_look_through_scikit_survivals_wrappers():
    model = as_concordance_index_ipcw_scorer(DeepHitSurvival(**QUICK)).fit(X[::2], y[::2])
    with pytest.raises(ValueError, match="other visits"):
        make_survival_scorer("c_td")(model, X[1::2], y[1::2])
