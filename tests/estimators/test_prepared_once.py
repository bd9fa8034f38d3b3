"""How often a scan is decoded and registered."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sksurvssl import DeepHitSurvival, RandomizedDAEnsemble, TESSLPretrainer
from sksurvssl.io import Scan, _scans, clear_cache
from sksurvssl.metrics import evaluate, make_survival_scorer
from sksurvssl.model_selection import SurvivalKFold
from sksurvssl.preprocessing import Morphometry, StagePipeline, _registration
from tests.samples import TinyCNN, make_lesions

QUICK = {"max_epochs": 2, "random_state": 0}
X, _, Y = make_lesions(40)
models = pytest.mark.parametrize(
    "model",
    [
        DeepHitSurvival(**QUICK),
        DeepHitSurvival(TESSLPretrainer(**QUICK), **QUICK),
        make_pipeline(TESSLPretrainer(**QUICK), DeepHitSurvival(**QUICK)),
        make_pipeline(Morphometry(), DeepHitSurvival(**QUICK)),
        RandomizedDAEnsemble(n_blocks=4, n_learners=3, grey_matter=True, **QUICK),
    ],
    ids=["plain", "pretrained", "pipeline", "morphometry", "rda"],
)


@pytest.fixture
def counts(monkeypatch):
    """Count the calls of each step, by the content that it is given."""
    counts = {"read": Counter(), "registered": Counter(), "template": Counter()}

    def spy(owner, method, name, content):
        original = getattr(owner, method)

        def counted(*args):
            counts[name].update([content(*args).tobytes()])
            return original(*args)

        monkeypatch.setattr(owner, method, counted)

    spy(Scan, "read", "read", lambda scan: scan.voxels)
    spy(StagePipeline, "transform", "registered", lambda pipeline, volume, jacobian: volume)
    spy(_registration, "_mean_shape", "template", lambda images, method: images)
    clear_cache()
    return counts


@models
@pytest.mark.parametrize(
    "score",
    [
        lambda model, X, y: model.score(X, y),
        make_survival_scorer("ibs"),
        lambda model, X, y: evaluate(model, X, y, n_resamples=100),
    ],
    ids=["score", "scorer", "evaluate"],
)
def test_once_in_a_fit_and_once_in_a_score_even_without_the_cache(
    model, score, counts, monkeypatch
):
    monkeypatch.setenv("SKSURVSSL_CACHE_GB", "0")
    score(clone(model).fit(X[:20], Y[:20]), X[20:], Y[20:])
    assert list(counts["read"].values()) == [1] * 40
    assert list(counts["registered"].values()) == [1] * 40


def test_held_out_scans_are_read_once_beside_those_of_pretraining(counts):
    DeepHitSurvival(TESSLPretrainer(TinyCNN, **QUICK), **QUICK).fit(X, Y)
    assert list(counts["read"].values()) == [1] * 40


@models
def test_a_fit_registers_each_streamed_array_once(model, counts, monkeypatch):
    monkeypatch.setattr(_scans, "_RESIDENT_VALUES", 0)
    clone(model).fit(X, Y)
    assert list(counts["registered"].values()) == [1] * 40


def test_the_candidates_and_scorers_of_a_search_share_each_fold(counts):
    GridSearchCV(
        DeepHitSurvival(TESSLPretrainer(**QUICK), **QUICK),
        {"encoder__beta": [0.5, 0.9]},
        cv=SurvivalKFold(2),
        scoring={name: make_survival_scorer(name) for name in ("c_td", "ibs")},
        refit=False,
    ).fit(X, Y)
    assert list(counts["template"].values()) == [1, 1]
    assert counts["registered"].total() == 2 * 40


def test_an_array_changed_in_place_is_prepared_again():
    model = DeepHitSurvival(**QUICK).fit(X, Y)
    scans = X[:2].copy()
    first, second = model.predict(scans)
    scans[0] = scans[1]
    assert first != second
    np.testing.assert_allclose(model.predict(scans), second)


@pytest.mark.parametrize(
    "transformer",
    [Morphometry(), TESSLPretrainer(**QUICK), RandomizedDAEnsemble(n_blocks=2, **QUICK)],
    ids=lambda transformer: type(transformer).__name__,
)
def test_pandas_output_keeps_any_index(transformer):
    frame = pd.DataFrame({"t1": list(X)}, index=range(100, 140))
    transformer = clone(transformer).set_output(transform="pandas")
    assert transformer.fit_transform(frame, Y).index.equals(frame.index)
    assert transformer.transform(frame).index.equals(frame.index)


def test_fit_transform_goes_through_a_subclasss_transform():
    class Doubled(TESSLPretrainer):
        def transform(self, X):
            return 2 * super().transform(X)

    model = Doubled(**QUICK)
    np.testing.assert_array_equal(model.fit_transform(X, Y), model.transform(X))
