import nibabel as nib
import numpy as np
import pytest
import torch
from nibabel.orientations import axcodes2ornt, ornt_transform
from nilearn.datasets import load_mni152_template
from nilearn.image import resample_to_img
from scipy.ndimage import gaussian_filter

from sksurvssl.io import Scan, clear_cache, open_scan
from sksurvssl.preprocessing import HeadAlignment, Morphometry
from sksurvssl.preprocessing._heads._frame import blur
from sksurvssl.preprocessing._workers import working_with
from tests.heads import AFFINE, SHAPE, VENTRICLES, Person, atlas, image

pytestmark = pytest.mark.filterwarnings("error::sksurvssl.preprocessing.ScanQualityWarning")


def errors(morphometry, scan, person):
    """Give, for each brain voxel, the millimetres between where it went and where it belongs."""
    brain = morphometry.to_template(scan)
    inside = brain.get_fdata() > 0.5
    axes = np.moveaxis(person.points, -1, 0)
    found = [morphometry.to_template(scan, image(axis)).get_fdata() for axis in axes]
    wanted = nib.affines.apply_affine(brain.affine, np.argwhere(inside))
    return np.linalg.norm(np.stack(found, -1)[inside] - wanted, axis=1)


@pytest.mark.parametrize(
    "pose",
    [
        {"turn": (-45, 0, 0), "shift": (0, 5, -10)},
        {"turn": (0, 25, 0), "size": 0.78},
        {"turn": (20, -20, 25), "size": 0.98, "shift": (0, 0, -10)},
    ],
    ids=str,
)
def test_each_voxel_finds_its_place_from_any_pose(morphometry, pose):
    person = Person(**pose)
    assert errors(morphometry, person.t1(), person).mean() < 1.8  # of the scan's 2.5 mm


def test_the_result_lies_over_nilearns_template_without_its_bias(morphometry, t1):
    field = np.exp(np.tensordot([0.008, -0.006, 0.005], np.indices(SHAPE), 1))
    brain = morphometry.to_template(image(t1.get_fdata() * field))
    assert brain.header.get_sform(coded=True)[1] == 4
    expected = resample_to_img(load_mni152_template(), brain, "linear").get_fdata()
    inside = expected > 0.3
    assert np.corrcoef(brain.get_fdata()[inside], expected[inside])[0, 1] > 0.93
    assert not brain.get_fdata()[gaussian_filter(expected, 1) == 0].any()


def test_the_maps_hold_the_true_amounts_and_the_size_of_the_head(morphometry):
    amounts, truths = [], []
    for person in (Person(size=0.8), Person(size=0.95)):
        maps = morphometry.transform([person.t1()]).reshape(3, -1)
        amounts.append(maps[1:].sum(axis=1) * 8**3 / 1000)
        truths.append([person.millilitres("grey"), person.millilitres("white")])
    np.testing.assert_allclose(np.sum(amounts, 1), np.sum(truths, 1), rtol=0.09)
    np.testing.assert_allclose(amounts, truths, rtol=0.15)
    np.testing.assert_allclose(amounts[1] / amounts[0], (0.95 / 0.8) ** 3, rtol=0.04)


def test_large_ventricles_are_measured_and_not_folded(t1):
    names = {"maps": atlas(), "labels": {VENTRICLES: "ventricles"}}
    morphometry = Morphometry(names).fit([t1]).set_output(transform="pandas")
    people = Person(), Person(widening=0.6)
    truths = [(person.maps["labels"] == VENTRICLES).sum() for person in people]
    scans = [person.t1() for person in people]
    volumes = morphometry.transform(scans)["0_ventricles"]
    assert truths[1] > 2.5 * truths[0]
    assert volumes[1] / volumes[0] == pytest.approx(truths[1] / truths[0], rel=0.2)
    points = morphometry.schema_.modalities[0].points(open_scan(scans[1], "a test")).numpy()
    slopes = np.array([np.gradient(axis) for axis in points])
    assert (np.linalg.det(slopes[..., 20:-20, 20:-20, 20:-20].T) <= 0).mean() < 0.001


def shifted(values, offset):
    return image(values, AFFINE @ nib.affines.from_matvec(np.eye(3), offset))


def in_metres(t1):
    scan = image(t1.dataobj, np.diag([1e-3] * 3 + [1]) @ AFFINE)
    scan.header.set_xyzt_units("meter")
    return scan


OBLIQUE = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.3, -0.2, 0.5), [40, -70, 15])
SAME = {
    "padded": lambda t1: shifted(np.pad(t1.dataobj, [(3, 8), (0, 5), (1, 30)]), [-3, 0, -1]),
    "padded, origin kept": lambda t1: image(np.pad(t1.dataobj, 7, constant_values=-1000)),
    "gain": lambda t1: image(t1.get_fdata() * 1e-3),
    "z-scored": lambda t1: image((t1.dataobj - t1.dataobj.mean()) / t1.dataobj.std()),
    "metres": in_metres,
    "PSL": lambda t1: t1.as_reoriented(ornt_transform(axcodes2ornt("RAS"), axcodes2ornt("PSL"))),
    "oblique": lambda t1: image(t1.dataobj, OBLIQUE @ AFFINE),
}
NEARLY = {
    "neck cut": lambda t1: t1.slicer[:, :, 22:],
    "air at -1000": lambda t1: image(np.where(t1.dataobj < 60, -1000, t1.dataobj)),
    "bright air": lambda t1: image(np.where(t1.dataobj < 60, 3000, t1.dataobj)),
    "finer": lambda t1: image(t1.dataobj.repeat(3, 0).repeat(2, 2), AFFINE / [3, 1, 2, 1]),
    "thick slices": lambda t1: image(
        t1.dataobj.reshape(76, 92, 46, 2).mean(3), AFFINE * [1, 1, 2, 1]
    ),
}


def departure(morphometry, t1, other):
    """Give the change of the maps' totals in boxes of 32 mm, as a share of their mean."""
    maps = morphometry.transform([t1, other]).reshape(2, 3, 5, 4, 6, 4, 21)
    first, second = maps[..., :20].reshape(2, 3, 5, 4, 6, 4, 5, 4).sum((3, 5, 7))
    return np.abs(second - first).mean() / first.mean()


@pytest.mark.parametrize("name", SAME)
def test_the_array_its_units_and_its_scale_change_nothing(morphometry, t1, name):
    assert departure(morphometry, t1, SAME[name](t1)) < 1e-3


@pytest.mark.parametrize("name", NEARLY)
def test_other_changes_move_little_tissue(morphometry, t1, name):
    assert departure(morphometry, t1, NEARLY[name](t1)) < (0.06 if "thick" in name else 0.03)


@pytest.mark.parametrize("z_score", [False, True])
def test_a_stripped_brain_is_measured_as_its_head(morphometry, person, t1, z_score):
    brain = person.maps["fluid"] > 0.5
    values = t1.get_fdata()
    if z_score:
        values = (values - values[brain].mean()) / values[brain].std()
    assert departure(morphometry, t1, image(values * brain)) < 0.04


def test_a_bare_array_of_a_head_goes_to_mni_too(t1):
    at_2_mm = image(np.zeros((95, 115, 115)), AFFINE * [0.8, 0.8, 0.8, 1])
    array = resample_to_img(t1, at_2_mm, "linear").get_fdata()
    assert Morphometry().fit([array]).quality([array])["brain_ml"].item() > 1200


def test_a_scan_is_read_and_aligned_once_even_without_the_cache(t1, monkeypatch):
    calls = []

    def counted(work):
        return lambda *arguments: calls.append(work.__name__) or work(*arguments)

    for owner, name in [(Scan, "read"), (HeadAlignment, "_compute")]:
        monkeypatch.setattr(owner, name, counted(getattr(owner, name)))
    monkeypatch.setenv("SKSURVSSL_CACHE_GB", "0")
    Morphometry().fit_transform([image(t1.get_fdata() + 1)])
    assert sorted(calls) == ["_compute", "read"]


def test_threads_leave_torchs_setting_alone(morphometry, t1):
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(2)
        morphometry.quality([t1])
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("deviation", [0.6, 1.3, 5])
def test_the_blur_is_scipys(deviation):
    values = np.random.default_rng(0).random((20, 24, 21), np.float32)
    expected = gaussian_filter(values, deviation, mode="nearest", radius=round(2.5 * deviation))
    np.testing.assert_allclose(blur(torch.tensor(values), deviation), expected, atol=1e-5)


@pytest.mark.gpu
def test_a_card_aligns_as_the_cpu_does(t1):
    images = []
    for device in ("cpu", "cuda"):
        clear_cache()
        with working_with(device, verbose=0):
            images.append(HeadAlignment().align(open_scan(t1, "a test")).image)
    assert (images[0] - images[1]).abs().mean() < 0.002
