"""The ICBM 2009a symmetric template and its tissue priors, which nilearn bundles."""

import threading
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from sksurvssl.preprocessing._heads._frame import FINE, lattice_shape, to_mni
from sksurvssl.preprocessing._resampling import resample

# The lateral ventricles are the fluid that lies this deep in the brain and this high, in mm.
_VENTRICLES_FROM = 18, -4
_LOADING = threading.Lock()


class Template(NamedTuple):
    """Maps on the fine lattice."""

    t1: Tensor
    grey: Tensor
    white: Tensor
    brain: Tensor
    """The share of each voxel that is in the brain or its fluid."""
    depth: Tensor
    """Millimetres below the surface of the brain; negative outside it."""
    from_ventricles: Tensor
    """Millimetres from the lateral ventricles."""

    @property
    def core(self) -> Tensor:
        """Mark the voxels that lie wholly in the brain."""
        return self.brain.round(decimals=2) == 1

    @property
    def fluid(self) -> Tensor:
        """Give what grey and white matter leave of the brain."""
        return (self.brain - self.grey - self.white).clamp(min=0)


def template(device: torch.device | None = None) -> Template:
    """Give the template, which is read once."""
    with _LOADING:
        return _on(device or torch.device("cpu"))


@cache
def _on(device: torch.device) -> Template:
    with torch.inference_mode(False):
        return Template(*(torch.tensor(values, device=device) for values in _read()))


@cache
def _read() -> list[np.ndarray]:
    from nilearn import datasets  # it takes a second, which users of tables are spared

    shape = lattice_shape(FINE)
    affine = to_mni(shape, FINE)
    images = (
        datasets.load_mni152_template(resolution=1),
        datasets.load_mni152_gm_template(resolution=1),
        datasets.load_mni152_wm_template(resolution=1),
        datasets.load_mni152_brain_mask(resolution=1),
    )
    t1, grey, white, brain = (
        resample(np.asarray(i.dataobj, np.float32), np.linalg.solve(i.affine, affine), shape)
        for i in images
    )
    inside = brain >= 0.5
    depth = distance_transform_edt(inside, FINE) - distance_transform_edt(~inside, FINE)
    height = affine[2, 3] + FINE * np.arange(shape[2])
    least_depth, least_height = _VENTRICLES_FROM
    ventricles = (grey + white < 0.5) & (depth > least_depth) & (height > least_height)
    distances = depth, distance_transform_edt(~ventricles, FINE)
    return [t1, grey, white, brain, *(values.astype(np.float32) for values in distances)]
