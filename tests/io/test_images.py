import gzip
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nibabel.orientations import axcodes2ornt, ornt_transform

from sksurvssl import DeepHitSurvival, RandomizedDAEnsemble
from sksurvssl.backbones import choose_backbone
from sksurvssl.io import open_scan
from sksurvssl.preprocessing import GridRule, ImageGrid, resize
from tests.samples import make_lesions

AFFINE = np.diag([1.5, 2, 2.5, 1])
VOLUMES, _, Y = make_lesions(30)
IMAGE = nib.Nifti1Image(VOLUMES[0], AFFINE)


def oriented(codes):
    return IMAGE.as_reoriented(ornt_transform(axcodes2ornt("RAS"), axcodes2ornt(codes)))


def big_endian():
    return nib.Nifti1Image(VOLUMES[0], AFFINE, nib.Nifti1Header(endianness=">"))


def fit_grid(sources, intensity="auto"):
    scans = [open_scan(source, "a test") for source in sources]
    return ImageGrid.fit(scans, GridRule(), intensity, None), scans


@pytest.fixture(
    scope="module", params=[DeepHitSurvival(), RandomizedDAEnsemble(n_blocks=9)], ids=str
)
def model(request):
    scans = [nib.Nifti1Image(volume, AFFINE) for volume in VOLUMES]
    return request.param.set_params(max_epochs=5, random_state=0).fit(scans, Y)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("ras.nii", IMAGE),
        ("lps.nii.gz", oriented("LPS")),
        ("psr.nii", oriented("PSR")),
        ("big.nii", big_endian()),
        ("scaled.nii", nib.Nifti1Image(VOLUMES[0], AFFINE, dtype=np.int16)),
        ("two.nii", nib.Nifti2Image(VOLUMES[0], AFFINE)),
        ("pair.hdr", nib.Nifti1Pair(VOLUMES[0], AFFINE)),
        ("analyze.img", nib.AnalyzeImage(VOLUMES[0][::-1], AFFINE * [-1, 1, 1, 1])),
        ("spm.img", nib.Spm2AnalyzeImage(VOLUMES[0], AFFINE)),
        ("freesurfer.mgz", nib.MGHImage(oriented("LIA").dataobj, oriented("LIA").affine)),
        ("trailing.nii", nib.Nifti1Image(VOLUMES[0][..., None], AFFINE)),
        ("cerveau âgé 1.nii.gz", IMAGE),
        ("nan.nii", nib.Nifti1Image(np.where(VOLUMES[0] == 0, np.nan, VOLUMES[0]), AFFINE)),
        ("gain.nii", nib.Nifti1Image(VOLUMES[0] * 1e4, AFFINE)),
        ("padded.nii", nib.Nifti1Image(np.pad(VOLUMES[0], 3), AFFINE)),
        ("fine.nii", nib.Nifti1Image(VOLUMES[0].repeat(2, axis=1), AFFINE * [1, 0.5, 1, 1])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_volume_saved_any_way_gives_one_prediction(model, name, image, tmp_path):
    nib.save(image, tmp_path / name)
    assert model.predict([tmp_path / name]) == pytest.approx(model.predict([IMAGE]), rel=1e-3)


def test_the_callers_image_keeps_no_decoded_copy(model, tmp_path):
    nib.save(IMAGE, tmp_path / "scan.nii")
    image = nib.load(tmp_path / "scan.nii")
    assert model.predict([image]) == pytest.approx(model.predict(VOLUMES[:1]))
    assert not image.in_memory


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("anatomical.nii", None),
        ("reoriented_anat_moved.nii", None),
        ("resampled_anat_moved.nii", None),
        ("standard.nii.gz", None),
        ("tiny.mnc", None),
        ("example4d.nii.gz", "4D series"),
        ("example_nifti2.nii.gz", "4D series"),
        ("functional.nii", "4D series"),
        ("test.mgz", "4D series"),
        ("nifti1.hdr", "cannot be read"),
        ("analyze.hdr", "cannot be read"),
        ("row_major.dconn.nii", "not a volume"),
        ("0.dcm", "not NIfTI"),
    ],
)
def test_nibabels_samples(name, reason):
    path = Path(nib.__file__).parent / "tests" / "data" / name
    if reason:
        with pytest.raises(ValueError, match=reason):
            open_scan(path, "a test").read()
    else:
        expected = np.nan_to_num(nib.as_closest_canonical(nib.load(path)).get_fdata())
        np.testing.assert_allclose(open_scan(path, "a test").read(), expected, rtol=1e-6)


def test_a_header_past_the_limit_is_refused_before_reading(tmp_path):
    header = nib.Nifti1Header()
    for shape, name in [((512, 512, 512), "fine.nii.gz"), ((30_000,) * 3, "huge.nii.gz")]:
        header.set_data_shape(shape)
        (tmp_path / name).write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    assert open_scan(tmp_path / "fine.nii.gz", "a test").shape == (512, 512, 512)
    with pytest.raises(ValueError, match="past the limit"):
        open_scan(tmp_path / "huge.nii.gz", "a test")


@pytest.mark.parametrize(
    ("levels", "intensity", "kept"),
    [
        ([500, 750], "auto", False),
        ([0.01, 2], "auto", False),
        ([1.2, 1.8], "auto", True),
        ([500, 750], "keep", True),
        ([1.2, 1.8], "gain", False),
    ],
)
def test_mri_loses_its_gain_and_pet_keeps_its_level(levels, intensity, kept):
    grid, scans = fit_grid([VOLUMES[0] / 500 * level for level in levels], intensity)
    first, second = (grid.load(scan).sum() for scan in scans)
    assert second / first == pytest.approx(1.5 if kept else 1, rel=1e-4)


@pytest.mark.parametrize("step", [0.5, 1.3, 2, 3])
def test_resampling_keeps_amount_and_place(step):
    volume = np.zeros((31, 31, 31), np.float32)
    volume[10:15, 12:20, 17:24] = 1
    resized = resize(volume, (80, 80, 80), step)
    assert resized.sum() * step**3 == pytest.approx(volume.sum(), rel=1e-4)
    centre = resized.sum(axis=(1, 2)) @ (np.arange(80) - 39.5) * step / resized.sum()
    assert centre == pytest.approx(12 - 15, abs=0.25)


@pytest.mark.parametrize(
    ("backbone", "side", "millimetres", "expected"),
    [
        ("paper", 96, 1, ((96, 96, 96), 1)),
        ("paper", 40, 2, ((96, 96, 96), 2)),
        ("paper", 192, 1, ((121, 128, 121), 1.5)),
        ("auto", 32, 1, ((32, 32, 32), 1)),
        ("auto", 48, 1, ((24, 24, 24), 2)),
        ("auto", 48, None, ((48, 48, 48), 1)),
        ("auto", 192, 1, ((64, 64, 64), 3)),
    ],
)
def test_the_grid_suits_the_backbone(backbone, side, millimetres, expected):
    scan = np.resize(VOLUMES[0], (side,) * 3)
    if millimetres:
        scan = nib.Nifti1Image(scan, np.diag([millimetres] * 3 + [1.0]))
    rule = choose_backbone(backbone, scans=True).recipe.grid
    grid = ImageGrid.fit([open_scan(scan, "a test")], rule, "auto", None)
    assert (grid.shape, grid.voxel_size[0]) == expected
