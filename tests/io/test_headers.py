import warnings

import nibabel as nib
import numpy as np
import pytest

from sksurvssl.io import open_scan, read_inputs

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
AFFINE = np.diag([2.0, 2, 2, 1])


def nifti(sform=AFFINE, sform_code=1, qform=AFFINE, qform_code=1):
    image = nib.Nifti1Image(VALUES, None)
    image.set_qform(qform, qform_code)
    image.set_sform(sform, sform_code)
    return image


@pytest.mark.parametrize(
    ("name", "image", "doubt"),
    [
        ("none.nii", nifti(sform_code=0, qform_code=0), "has no orientation"),
        ("mirror.nii", nifti(qform=AFFINE * [-1, 1, 1, 1]), "has a qform and an sform that mirror"),
        ("old.img", nib.AnalyzeImage(VALUES, AFFINE), "is in the Analyze format"),
    ],
)
def test_a_doubtful_orientation_is_named_at_every_reading(name, image, doubt, tmp_path):
    nib.save(image, tmp_path / name)
    for _ in range(2):
        with pytest.warns(UserWarning, match=f"{name} {doubt}"):
            read_inputs([tmp_path / name])


def test_sound_headers_raise_nothing(tmp_path):
    turned = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.3)) @ AFFINE
    left = AFFINE * [-1, 1, 1, 1]
    nib.save(nib.Spm2AnalyzeImage(VALUES, turned), tmp_path / "spm.img")
    scans = [nifti(turned, 4), nifti(left, 1, left), nifti(sform_code=0), tmp_path / "spm.img"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(read_inputs(scans)) == 4


@pytest.mark.parametrize(("unit", "millimetres"), [("meter", 2000), ("micron", 0.002), ("mm", 2)])
def test_units_are_read_and_a_map_keeps_them_and_its_space(unit, millimetres):
    image = nifti(sform_code=4)
    image.header.set_xyzt_units(unit, "sec")
    scan = open_scan(image, "a test")
    assert scan.voxel_size == (millimetres,) * 3
    back = scan.to_image(scan.read())
    np.testing.assert_allclose(back.affine, AFFINE)
    assert (back.header["sform_code"], back.header["qform_code"]) == (4, 4)
    assert back.header.get_xyzt_units()[0] == unit
