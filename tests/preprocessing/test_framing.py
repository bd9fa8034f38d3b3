"""Scans that are not whole heads: their place, their zero, and their quality."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.processing import resample_from_to
from scipy.ndimage import gaussian_filter

from sksurvssl import DeepHitSurvival
from sksurvssl.datasets import make_cohort
from sksurvssl.io import open_scan
from sksurvssl.preprocessing import GridRule, ImageGrid, Morphometry, ScanQualityWarning

pytestmark = pytest.mark.filterwarnings("error::sksurvssl.preprocessing.ScanQualityWarning")
COHORT = make_cohort(100, shape=(24, 24, 24), max_visits=1, random_state=0)
SCANS = list(COHORT.X["t1"])
AFFINE = SCANS[0].affine
TEXTURE = 100 * np.exp(
    25 * gaussian_filter(np.random.default_rng(0).random((40, 40, 40)) - 0.5, 1.5)
)


def image(values, affine=AFFINE):
    return nib.Nifti1Image(np.asarray(values, np.float32), affine)


def moved(affine, offset):
    return affine @ nib.affines.from_matvec(np.eye(3), offset)


def z_scored(values):
    return (values - values.mean()) / values.std()


def in_unit(scan, unit, per_millimetre):
    other = image(scan.dataobj, np.diag([per_millimetre] * 3 + [1]) @ scan.affine)
    other.header.set_xyzt_units(unit)
    return other


CHANGES = {
    "padded": lambda s: image(
        np.pad(s.dataobj, [(0, 5), (2, 0), (0, 9)]), moved(s.affine, [0, -2, 0])
    ),
    "padded, origin kept": lambda s: image(np.pad(s.dataobj, [(4, 0), (2, 0), (0, 9)]), s.affine),
    "another origin": lambda s: image(s.dataobj, moved(s.affine, [30, -7, 11])),
    "z-scored": lambda s: image(z_scored(s.get_fdata()), s.affine),
    "z-scored, then padded": lambda s: image(
        np.pad(z_scored(s.get_fdata()), 3), moved(s.affine, [-3] * 3)
    ),
    "offset": lambda s: image(s.get_fdata() - 1000, s.affine),
    "metres": lambda s: in_unit(s, "meter", 1e-3),
    "microns": lambda s: in_unit(s, "micron", 1e3),
}


def crops(n_crops):
    """Cut boxes of several sizes about one point, each with an origin of 0."""
    rng = np.random.default_rng(0)
    halves = rng.integers(8, 11, (n_crops, 3))
    boxes = [tuple(map(slice, 20 - half, 20 + half)) for half in halves]
    return [image((TEXTURE + rng.normal(0, 5, TEXTURE.shape))[box], np.eye(4)) for box in boxes]


@pytest.fixture(scope="module", params=["phantoms", "crops"])
def fitted(request):
    scans = SCANS[:12] if request.param == "phantoms" else crops(12)
    return Morphometry().fit(scans[:10]), scans[10:]


@pytest.mark.parametrize("name", CHANGES)
def test_the_array_its_units_and_its_scale_change_nothing(fitted, name):
    morphometry, scans = fitted
    changed = [CHANGES[name](scan) for scan in scans]
    np.testing.assert_allclose(
        morphometry.transform(changed), morphometry.transform(scans), atol=2e-3
    )


@pytest.mark.parametrize("name", ["z-scored", "offset", "metres"])
def test_nor_do_they_in_training(name):
    changed = [CHANGES[name](scan) for scan in SCANS[:8]]
    tables = [Morphometry().fit_transform(scans) for scans in (SCANS[:8], changed)]
    np.testing.assert_allclose(*tables, atol=2e-3)


def load(training, scan):
    grid = ImageGrid.fit([open_scan(s, "a test") for s in training], GridRule(), "keep", None)
    return grid.load(open_scan(scan, "a test")) * grid.level


def test_a_cropped_scan_stays_where_its_affine_puts_it():
    placed = load(SCANS[:8], SCANS[9].slicer[:, 5:, :-3])
    np.testing.assert_allclose(placed[:, 5:, :-3], SCANS[9].dataobj[:, 5:, :-3], rtol=1e-5)
    assert not placed[:, :5].any()


def test_scans_cropped_differently_in_one_world_are_learned_in_it():
    cuts = np.random.default_rng(0).integers(0, 6, (12, 3))
    training = [scan.slicer[a:, b:, c:] for scan, (a, b, c) in zip(SCANS, cuts, strict=False)]
    first, second = (load(training, SCANS[20].slicer[cut:]) for cut in (0, 8))
    np.testing.assert_allclose(first[8:], second[8:], rtol=1e-5)


def test_an_oblique_scan_of_the_same_world_is_turned_back():
    whole = image(TEXTURE, nib.affines.from_matvec(np.eye(3), [-19.5] * 3))
    turn = nib.affines.from_matvec(nib.eulerangles.euler2mat(x=0.5))
    oblique = resample_from_to(whole, (whole.shape, turn @ whole.affine))
    inner = whole.slicer[10:30, 10:30, 10:30]
    assert np.corrcoef(load([inner], oblique).ravel(), inner.dataobj.ravel())[0, 1] > 0.98


def test_a_background_of_minus_1000_gives_the_model_of_a_background_of_0():
    def risks(air):
        volumes = [scan.get_fdata() for scan in SCANS]
        scans = [image(np.where(v > 0.1 * v.max(), 20 + 25 * v / v.max(), air)) for v in volumes]
        return DeepHitSurvival(max_epochs=1, random_state=0).fit(scans, COHORT.y).predict(scans)

    np.testing.assert_allclose(risks(-1000), risks(0), rtol=1e-5)


def test_a_model_that_keeps_levels_refuses_z_scores():
    ratios = [image(scan.get_fdata() / scan.get_fdata().mean()) for scan in SCANS[:6]]
    with pytest.raises(ValueError, match="row 0 is z-scored"):
        Morphometry().fit(ratios).transform([CHANGES["z-scored"](ratios[0])])


def test_scans_with_nothing_dark_keep_their_zero_and_refuse_z_scores():
    bright = [image(scan.get_fdata() + 1000, scan.affine) for scan in crops(6)]
    with pytest.raises(ValueError, match="row 0 is z-scored"):
        Morphometry().fit(bright).transform([CHANGES["z-scored"](bright[0])])


def test_noise_gets_no_prognosis(fitted):
    morphometry, (scan, _) = fitted
    noise = image(np.random.default_rng(0).random(scan.shape), scan.affine)
    assert morphometry.quality([scan, noise])["flag"].tolist() == [False, True]
    with pytest.raises(ValueError, match="row 1 is unlike the training scans"):
        morphometry.transform([scan, noise])


def test_a_scan_that_shows_little_is_named():
    with pytest.warns(ScanQualityWarning, match="row 0 covers only"):
        Morphometry().fit(SCANS[:8]).transform([SCANS[9].slicer[:, :, :9]])


def test_images_and_atlases_follow_the_learned_warp():
    def ball(radius):
        distance = np.linalg.norm(np.indices((24,) * 3) - 11.5, axis=0)
        return image(1000 / (1 + np.exp(1.5 * (distance - radius))), np.diag([2, 2, 2, 1]))

    training = [ball(radius) for radius in (6.5, 7, 7.5)]
    morphometry = Morphometry().fit(training)
    labels = morphometry.to_template(ball(6), np.uint8(ball(6).dataobj > 500))
    assert labels.get_fdata().sum() == pytest.approx(4 / 3 * np.pi * 7**3, rel=0.1)
    volumes = Morphometry(labels).fit(training).transform([ball(6), ball(8)])[:, 0]
    np.testing.assert_allclose(volumes, 4 / 3 * np.pi * np.array([12, 16]) ** 3, rtol=0.1)


def test_maps_of_z_scores_keep_their_levels():
    maps = np.random.default_rng(0).normal(np.linspace(-1, 1, 9), size=(12, 12, 12, 9)).T
    for intensity, training in [("auto", maps), ("keep", list(map(z_scored, maps)))]:
        morphometry = Morphometry(intensity=intensity).fit(training)
        assert morphometry.schema_.modalities[0].grid.level is not None
        assert morphometry.quality([z_scored(maps[0])])["usable"].all()


def test_scans_with_no_common_pattern_or_origin_lose_nothing():
    rng = np.random.default_rng(0)
    scans = [
        image(rng.random((12, 12, 12)), moved(np.eye(4), rng.normal(0, 2, 3))) for _ in range(20)
    ]
    np.testing.assert_allclose(load(scans, scans[3]), scans[3].dataobj, rtol=1e-5)
