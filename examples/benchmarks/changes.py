"""Changes to a scan that should leave its measures alone.

Each takes a head in RAS order, its brain mask and a random generator.
"""

import nibabel as nib
import numpy as np
from nibabel.processing import resample_from_to
from scipy.ndimage import binary_dilation
from scipy.spatial.transform import Rotation

TILT = 25  # degrees
BIAS = 0.3  # the field's logarithm reaches about this in the brain


def tilt(head, brain, rng):
    """Turn the head about a random axis, in a field of view that still holds it."""
    axis = rng.normal(size=3)
    turn = Rotation.from_rotvec(TILT * axis / np.linalg.norm(axis), degrees=True).as_matrix()
    centre = nib.affines.apply_affine(head.affine, np.argwhere(brain).mean(axis=0))
    motion = nib.affines.from_matvec(turn, centre - turn @ centre)
    turned = nib.Nifti1Image(head.get_fdata(), motion @ head.affine)
    wider = pad(head, brain, rng)
    values = resample_from_to(turned, wider, order=3).get_fdata().clip(min=0)
    return nib.Nifti1Image(values, wider.affine)


def bias_field(head, brain, rng):
    """Multiply by a ramp and a bump, as a surface coil does."""
    voxels = np.moveaxis(np.indices(head.shape), 0, -1) - np.argwhere(brain).mean(axis=0)
    points = voxels * head.header.get_zooms() / 80
    direction = rng.normal(size=3)
    ramp = points @ direction / np.linalg.norm(direction)
    bump = np.exp(-np.square(points - rng.normal(0, 0.5, 3)).sum(axis=-1))
    field = np.exp(BIAS * (ramp + rng.choice([-1, 1]) * bump))
    return nib.Nifti1Image(head.get_fdata() * field, head.affine)


def cut_neck(head, brain, rng):
    """Crop just under the brain."""
    return head.slicer[:, :, max(np.argwhere(brain)[:, 2].min() - 1, 0) :]


def pad(head, brain, rng):
    before, after = rng.integers(5, 15, (2, 3))
    values = np.pad(head.get_fdata(), np.column_stack([before, after]))
    return nib.Nifti1Image(values, head.affine @ nib.affines.from_matvec(np.eye(3), -before))


def z_score(head, brain, rng):
    values = head.get_fdata()
    return nib.Nifti1Image((values - values.mean()) / values.std(), head.affine)


def strip(head, brain, rng):
    return nib.Nifti1Image(head.get_fdata() * binary_dilation(brain), head.affine)


def deface(head, brain, rng):
    """Blank what lies before and below the middle of the brain, and is not near it."""
    _, y, z = np.argwhere(brain).mean(axis=0).astype(int)
    face = np.zeros(head.shape, dtype=bool)
    face[:, y + 10 :, :z] = True
    face &= ~binary_dilation(brain, iterations=4)
    return nib.Nifti1Image(np.where(face, 0, head.get_fdata()), head.affine)


def thick_slices(head, brain, rng):
    """Average pairs of axial slices."""
    values = head.get_fdata()[:, :, : head.shape[2] // 2 * 2]
    pairs = nib.affines.from_matvec(np.diag([1, 1, 2.0]), [0, 0, 0.5])
    return nib.Nifti1Image((values[..., ::2] + values[..., 1::2]) / 2, head.affine @ pairs)


CHANGES = tilt, bias_field, cut_neck, pad, z_score, strip, deface, thick_slices
