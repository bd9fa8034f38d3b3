"""The types, constraints and descriptions of parameters that the estimators share."""

import os
from numbers import Integral, Real
from typing import Literal, TypeAlias, TypeVar

from sklearn.utils._param_validation import Interval, StrOptions

from sksurvssl._training import MAX_BATCH_SIZE
from sksurvssl.backbones import Backbone

Auto: TypeAlias = Literal["auto"]
Folder: TypeAlias = str | os.PathLike[str] | None
Value = TypeVar("Value")

AUTO = StrOptions({"auto"})
COUNT = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")

BACKBONE_CONSTRAINTS = {
    "backbone": [
        StrOptions({kind.choice for kind in Backbone.registry.values() if kind.choice}),
        callable,
    ],
    "batch_size": [AUTO, Interval(Integral, 1, MAX_BATCH_SIZE, closed="both")],
    "chunk_size": [AUTO, COUNT, None],
}

COMMON_DESCRIPTIONS = """\
intensity : {"auto", "gain", "keep"}, default="auto"
    "gain" divides each scan by its own level, and "keep" preserves levels. "auto" keeps them
    for modalities with the small, steady values of PET ratios and tissue maps.
voxel_size : float, optional
    Millimetres between the voxels of the grid, or of the tissue maps of whole heads. By default
    it suits the scans and the model.
device : str or torch.device, default="auto"
    "auto" is CUDA where present.
precision : {"auto", "float32", "bfloat16"}, default="auto"
    For training networks on scans. "auto" is bfloat16 where the hardware is fast at it. On a CPU,
    3D convolutions outside the paper's encoder stay in float32.
    Prediction is always float32.
callbacks : list, optional
    skorch callbacks. One that cannot work in this fit is refused before training.
checkpoint_dir : path, optional
    Where to save progress. A fit with the same parameters and data continues from there.
random_state : int, RandomState instance or None, default=None
    Seeds everything. Global generators are left alone.
verbose : int, default=0
    Whether to show a progress bar for training. One for aligning scans shows on any terminal.
"""


def resolve(setting: Value | Auto, automatic: Value) -> Value:
    """Give a parameter's value, or what "auto" stands for."""
    return automatic if setting == "auto" else setting
