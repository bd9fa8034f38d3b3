import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter

from sksurvssl import RandomizedDAEnsemble
from sksurvssl.datasets import make_cohort
from sksurvssl.estimators._rda.blocks import symmetry_weights

QUICK = {"n_blocks": 8, "n_learners": 3, "max_epochs": 2, "random_state": 0}
Y = np.arange(12) % 2


@pytest.fixture(scope="module")
def t1():
    scans = make_cohort(12, shape=(20, 20, 20), max_visits=1, random_state=0).X["t1"]
    return np.stack([np.asarray(scan.dataobj, dtype=np.float32) for scan in scans])


@pytest.fixture(scope="module")
def images(t1):
    radius = np.linalg.norm(np.indices((20,) * 3) - 9.5, axis=0)
    relative = (radius < 6.5) * t1 / np.quantile(t1, 0.95, axis=(1, 2, 3), keepdims=True)
    noise = np.random.default_rng(0).normal(size=t1.shape)
    return {
        "T1": t1,
        "T1 in [0, 1]": relative / relative.max(),
        "uptake ratios": gaussian_filter(2 * relative, (0, 1, 1, 1)),
        "tissue map": np.exp(-((radius - 6 + 0.3 * noise) ** 2) / 4),
        "noise": 100 + 20 * noise,
    }


def measured(model):
    return [modality.morphometry is not None for modality in model.schema_.modalities]


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        ("T1", {}, True),
        ("T1 in [0, 1]", {}, True),
        ("uptake ratios", {}, False),
        ("tissue map", {}, False),
        ("noise", {}, False),
        ("T1", {"intensity": "keep"}, False),
        ("T1", {"grey_matter": False}, False),
        ("uptake ratios", {"grey_matter": True}, True),
    ],
    ids=str,
)
def test_only_anatomical_scans_are_measured_by_default(images, kind, settings, expected):
    assert measured(RandomizedDAEnsemble(**QUICK, **settings).fit(images[kind], Y)) == [expected]


def test_the_units_of_a_t1_scan_do_not_matter(images):
    scans = images["T1 in [0, 1]"]
    small, large = (
        RandomizedDAEnsemble(**QUICK).fit(X, Y).predict(X) for X in (scans, 256 * scans)
    )
    np.testing.assert_allclose(small, large, atol=1e-3)


def test_each_modality_has_its_own_setting(t1):
    X = pd.DataFrame({"a": list(t1), "b": list(t1)})
    model = RandomizedDAEnsemble(**QUICK, grey_matter={"a": False, "b": "auto"})
    assert measured(model.fit(X, Y)) == [False, True]
    with pytest.raises(ValueError, match="no entry for the modality 'b'"):
        model.set_params(grey_matter={"a": True}).fit(X, Y)
    with pytest.raises(ValueError, match="grey_matter must be 'auto', True or False; got 'no'"):
        model.set_params(grey_matter={"a": "no"}).fit(X, Y)
    with pytest.raises(ValueError, match="needs images"):
        model.set_params(grey_matter=True).fit(np.eye(12), Y)


def test_grey_matter_gets_three_quarters_of_the_blocks_and_the_rest_cover_the_scan(t1):
    model = RandomizedDAEnsemble(**QUICK).fit(t1, Y)
    n_plain = model.voxels_[0].mask[0].sum()
    plain = [block for group in model.groups_ for block in group.blocks if block.min() < n_plain]
    assert len(plain) == 2
    np.testing.assert_array_equal(np.unique(plain), np.arange(n_plain))


@pytest.mark.parametrize("settings", [{"n_blocks": 1}, {"n_blocks": 2}, {"neighbourhoods": True}])
def test_any_number_and_kind_of_blocks_is_shared_out(t1, settings):
    model = RandomizedDAEnsemble(**QUICK | settings).fit(t1, Y)
    assert model.transform(t1).shape == (12, model.n_blocks)
    assert model.importance_map().get_fdata().sum() == pytest.approx(1)


def test_a_mask_without_grey_matter_leaves_the_plain_scan(t1):
    corner = np.zeros(t1.shape[1:])
    corner[:2, :2, :2] = 1
    model = RandomizedDAEnsemble(**QUICK, mask=corner).fit(t1, Y)
    assert model.voxels_[0].mask.sum(axis=(1, 2, 3)).tolist() == [8, 0]
    assert model.transform(t1).shape == (12, 8)


def test_grey_matter_tracks_simulated_atrophy_better_than_plain_voxels():
    cohort = make_cohort(160, shape=(24, 24, 24), max_visits=1, random_state=0)
    X, risk, model = cohort.X["t1"], cohort.risk, RandomizedDAEnsemble(**QUICK)
    model.set_params(n_blocks=40, max_epochs="auto")
    plain, grey = (
        model.set_params(grey_matter=setting).fit(X[:60], risk[:60]).score(X[60:], risk[60:])
        for setting in (False, "auto")
    )
    assert grey > max(plain, 0.5)


def test_symmetry_weights_are_the_smoothed_covariance_with_the_mirror_image():
    rng = np.random.default_rng(0)
    volumes, mask = rng.normal(size=(50, 9, 6, 5)), rng.random((9, 6, 5)) < 0.8
    volumes[:, [1, 7], :3] += rng.normal(size=(50, 1, 1, 1))
    covariance = np.zeros(mask.shape)
    for i, j, k in np.argwhere(mask & mask[::-1]):
        covariance[i, j, k] = np.cov(volumes[:, i, j, k], volumes[:, 8 - i, j, k], ddof=0)[0, 1]
    expected = gaussian_filter(covariance, 1)[mask].clip(min=0)
    weights = symmetry_weights(volumes[:, mask], mask)
    np.testing.assert_allclose(weights, expected + expected.mean() / 2 + 1e-3)
