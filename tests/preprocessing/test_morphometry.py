from functools import partial

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from sksurv.linear_model import CoxPHSurvivalAnalysis

from sksurvssl import DeepHitSurvival
from sksurvssl.preprocessing import (
    Demons,
    Modulation,
    Morphometry,
    Registration,
    Splines,
    StagePipeline,
)
from tests.samples import make_lesions


def ball(radius, shift=0.0):
    distance = np.linalg.norm(
        np.moveaxis(np.indices((24,) * 3), 0, -1) - [11.5 + shift, 11.5, 11.5], axis=-1
    )
    return (1 / (1 + np.exp(1.5 * (distance - radius)))).astype(np.float32)


def level(morphometry):
    return morphometry.schema_.modalities[0].grid.level


@pytest.fixture(scope="module")
def morphometry():
    return Morphometry().fit(np.stack([ball(r) for r in (6.5, 7, 7.5)]))


@pytest.mark.parametrize(("radius", "shift"), [(6, 0), (7, 1.5), (8, -1)])
def test_maps_keep_the_amount_of_tissue_and_lose_its_position(morphometry, radius, shift):
    volume = ball(radius, shift)
    amounts = morphometry.transform([volume]).reshape(6, 12, 12, 12)[-1]
    assert 8 * amounts.sum() * level(morphometry) == pytest.approx(volume.sum(), rel=0.03)
    assert amounts.sum(axis=(1, 2)) @ np.arange(12) / amounts.sum() == pytest.approx(5.5, abs=0.1)
    # What was a difference in outline is now one in density.
    assert amounts[4:8, 4:8, 4:8].mean() * level(morphometry) == pytest.approx(
        (radius / 7) ** 3, rel=0.15
    )


def test_registrations_compose_and_pulling_back_keeps_the_total():
    stages = [partial(Registration.to_mean, method=method) for method in (Splines(), Demons())]
    sample = np.stack([ball(r) for r in (6.5, 7, 7.5)])
    pipeline = StagePipeline.fit(sample, [*stages, Modulation.learn])
    volume = ball(5.5, shift=2)
    (amounts,) = pipeline.transform(volume)
    assert amounts.sum() == pytest.approx(volume.sum(), rel=0.05)
    back = pipeline.pull_back(amounts, volume)
    assert back.sum() == pytest.approx(amounts.sum(), rel=0.01)
    assert back.sum(axis=(1, 2)) @ np.arange(24) / back.sum() == pytest.approx(13.5, abs=0.2)


@parametrize_with_checks([Morphometry()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_table_keeps_subjects_and_ends_with_the_covariates(cohort):
    morphometry = Morphometry()
    table = morphometry.fit_transform(cohort.X)
    assert table.index.equals(cohort.X.index)
    assert list(table) == list(morphometry.get_feature_names_out())
    np.testing.assert_allclose(table["age"], cohort.X["age"], rtol=1e-6)
    assert table.equals(morphometry.transform(cohort.X))


def test_they_are_the_maps_that_the_compact_cnn_reads():
    X, _, y = make_lesions(12)
    model = DeepHitSurvival(max_epochs=1).fit(X, y)
    scaling = model.schema_.modalities[0].scaling
    maps = Morphometry().fit_transform(X).reshape(12, *scaling.mean.shape)
    read = model._prepare(X).volumes[0][range(12)]
    np.testing.assert_array_equal(read, (maps - scaling.mean) * scaling.weight)


def test_any_model_can_learn_from_the_table():
    X, _, y = make_lesions(160)
    model = make_pipeline(Morphometry(), PCA(5), CoxPHSurvivalAnalysis()).fit(X[:80], y[:80])
    assert model.score(X[80:], y[80:]) > 0.72
