import nibabel as nib
import nibabel.processing
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind
from sklearn.metrics import roc_auc_score

from sksurvssl import RandomizedDAEnsemble
from sksurvssl.estimators._rda.blocks import sample_blocks, statistical_weights
from tests.samples import LESION, make_lesions, make_table, peaks_in_lesion

SMALL = {"n_blocks": 30, "n_learners": 3, "random_state": 0}
AFFINE = np.array([[0, 0, 2, -9], [-2, 0, 0, 14], [0, 2, 0, 3], [0, 0, 0, 1.0]])


@pytest.fixture(scope="module")
def scans():
    volumes, severity, _ = make_lesions(160)
    return [nib.Nifti1Image(volume, AFFINE) for volume in volumes], (severity < 0.5) * 1.0


@pytest.mark.parametrize(
    "settings",
    [{}, {"sampler": "entropy"}, {"sampler": "t-test"}, {"neighbourhoods": True, "block_size": 60}],
    ids=str,
)
def test_the_measure_separates_groups_and_its_map_finds_the_lesion(scans, settings):
    X, healthy = scans
    model = RandomizedDAEnsemble(**SMALL, **settings).fit(X[:100], healthy[:100])
    measure, spread = model.predict(X[100:], return_std=True)
    assert roc_auc_score(healthy[100:], measure) > 0.85
    assert ((measure >= 0) & (measure <= 1) & (spread > 0) & (spread < 0.5)).all()
    in_scan_space = nib.processing.resample_from_to(model.importance_map(), X[0], order=0)
    assert peaks_in_lesion(in_scan_space.get_fdata())


@pytest.mark.parametrize("parameter", ["mask", "sampler"])
def test_a_mask_or_weight_map_confines_the_blocks(scans, parameter):
    region = np.zeros(scans[0][0].shape, np.float32)
    region[LESION] = 1
    region = nib.as_closest_canonical(nib.Nifti1Image(region, AFFINE))  # unlike the scans
    importance = RandomizedDAEnsemble(**SMALL, **{parameter: region}).fit(*scans).importance_map()
    np.testing.assert_allclose(importance.affine, region.affine)
    np.testing.assert_array_equal(importance.get_fdata() > 0, region.get_fdata() > 0)


def test_each_modality_has_its_own_blocks_and_map(scans):
    X = pd.DataFrame({"t1": scans[0], "noise": list(make_lesions(160, 5)[0]), "age": range(160)})
    model = RandomizedDAEnsemble(**SMALL).fit(X, scans[1])
    assert model.transform(X).shape == (160, 30)
    signal, noise = (model.importance_map(name).get_fdata().max() for name in ("t1", "noise"))
    assert signal > 1.5 * noise
    with pytest.raises(ValueError, match="modality must be one of"):
        model.importance_map()


def test_importance_does_not_follow_how_often_a_column_is_drawn():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    X = rng.normal(size=(200, 100)) + y[:, None] / 3
    settings = {**SMALL, "n_blocks": 100, "block_size": 10, "sampler": np.repeat([1, 5], 50)}
    importance = RandomizedDAEnsemble(**settings).fit(X, y).feature_importances_
    assert importance[:50].sum() == pytest.approx(0.5, abs=0.1)


def test_n_jobs_does_not_change_the_result():
    X = np.random.default_rng(0).normal(size=(40, 3000))
    settings = {**SMALL, "n_blocks": 60, "block_size": 2000, "max_epochs": 2}
    one, two = (RandomizedDAEnsemble(n_jobs=n, **settings).fit(X, X[:, 0]) for n in (1, 2))
    assert len(one.groups_) > 1
    np.testing.assert_allclose(one.predict(X), two.predict(X), atol=1e-5)


def test_unlabelled_rows_join_only_the_unsupervised_stage(table):
    X = table[0]
    y = np.where(np.arange(200) % 2, X[:, 0] > 0, np.nan)
    model = RandomizedDAEnsemble(**SMALL).fit(X, y)
    assert roc_auc_score(X[::2, 0] > 0, model.predict(X[::2])) > 0.95
    assert abs(model.predict(X).mean() - np.nanmean(y)) < 0.1
    assert not hasattr(model, "predict_survival_function")


def test_pooling_and_pipeline_features_do_not_overfit_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 2000)), np.arange(300) % 2
    model = RandomizedDAEnsemble(**SMALL)
    assert roc_auc_score(y[:100], model.fit_transform(X[:100], y[:100]).mean(axis=1)) < 0.7
    assert roc_auc_score(y[:100], model.transform(X[:100]).mean(axis=1)) > 0.95
    assert np.mean((model.predict(X[100:]) - y[100:]) ** 2) < 0.26


def test_survival_curves_respect_censoring():
    (X, y), (X_new, y_new) = make_table(600), make_table(300, seed=1)
    model, times = RandomizedDAEnsemble(**SMALL).fit(X, y), np.linspace(0, 50, 20)
    truth = np.exp(-times / 24 * np.exp(1.5 * X_new[:, :1]))
    assert np.abs(model.predict_survival_function(X_new, times=times) - truth).mean() < 0.06
    assert model.score(X_new, y_new) > 0.76


def test_blocks_starve_no_voxel_and_follow_the_weights():
    random = np.random.RandomState(0)
    assert (np.bincount(sample_blocks(np.ones(1000), 30, 100, random).ravel()) == 3).all()
    blocks = sample_blocks(np.repeat([0, 1, 4], 200), 200, 20, random)
    assert all(len(set(block)) == 20 for block in blocks)
    counts = np.bincount(blocks.ravel()).reshape(3, 200)
    assert not counts[0].any()
    assert counts[1].all()
    assert counts[2].mean() / counts[1].mean() == pytest.approx(4, rel=0.1)


def test_neighbourhoods_are_compact_and_cover_the_mask():
    places = np.argwhere(np.ones((10, 10, 10)))
    blocks = sample_blocks(np.ones(1000), 150, 27, np.random.RandomState(0), places)
    assert np.ptp(places[blocks], axis=1).max() <= 4
    assert len(np.unique(blocks)) == 1000


def test_the_t_test_sampler_is_the_two_sample_test():
    x, healthy = np.random.default_rng(0).normal(size=(30, 5)), np.arange(30) < 12
    expected = ttest_ind(x[healthy], x[~healthy]).statistic ** 2
    np.testing.assert_allclose(statistical_weights("t-test", x, healthy * 1.0), expected, atol=2e-3)
