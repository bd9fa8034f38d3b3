"""What a header says of its coordinates, besides the affine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage
from numpy.typing import NDArray

_MILLIMETRES = {"meter": 1000.0, "mm": 1.0, "micron": 0.001}
_UNIT_CODES = {1: "meter", 3: "micron"}  # any other is read as millimetres, as all software does
_SPATIAL_BITS = 0b111  # of `xyzt_units`


@dataclass(frozen=True)
class Space:
    """NIfTI's name for a coordinate system, and its unit."""

    code: str = "aligned"
    unit: str = "mm"

    @classmethod
    def of(cls, image: SpatialImage) -> Self:
        """Read them from an image of any format."""
        header = image.header
        if not isinstance(header, nib.Nifti1Header):
            return cls()
        code = int(header["sform_code"]) or int(header["qform_code"]) or cls.code
        unit = _UNIT_CODES.get(int(header["xyzt_units"]) & _SPATIAL_BITS, "mm")
        return cls(str(nib.nifti1.xform_codes.label[code]), unit)

    def in_millimetres(self, affine: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert an affine from this unit."""
        return np.diag([_MILLIMETRES[self.unit]] * 3 + [1.0]) @ affine

    def image(self, values: NDArray[Any], affine: NDArray[np.float64]) -> nib.Nifti1Image:
        """Make an image in this space, from an affine in millimetres."""
        own = np.linalg.solve(self.in_millimetres(np.eye(4)), affine)
        image = nib.Nifti1Image(values, own, dtype=values.dtype)
        image.set_sform(own, self.code, update_affine=False)
        image.set_qform(own, self.code, update_affine=False)
        image.header.set_xyzt_units(self.unit)
        return image


MNI = Space("mni")


def doubt_about(image: SpatialImage) -> str | None:
    """Say why the orientation of an image cannot be trusted, if so."""
    header = image.header
    if isinstance(header, nib.Nifti1Header):
        return _doubt_about_nifti(header)
    if isinstance(image, nib.AnalyzeImage) and (file := image.get_filename()):
        stem, _, compression = nib.filename_parser.splitext_addext(file)
        if not Path(f"{stem}.mat{compression}").exists():
            return "is in the Analyze format, which stores no orientation"
    return None


def _doubt_about_nifti(header: nib.Nifti1Header) -> str | None:
    if not header["sform_code"] and not header["qform_code"]:
        return "has no orientation: its qform and sform codes are 0"
    if header["sform_code"] and header["qform_code"]:
        # The two may name different spaces, and so differ by a rotation, but never by a mirror.
        mirrored = np.linalg.det(header.get_sform()) < 0
        if mirrored != (header["pixdim"][0] < 0):
            return "has a qform and an sform that mirror each other, of which the sform is used"
    return None
