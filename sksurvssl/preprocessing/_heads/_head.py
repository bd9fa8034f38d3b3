"""What is kept of an aligned T1 scan, as one entry of the cache."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sksurvssl.io import Volume
from sksurvssl.preprocessing._heads._frame import FINE, MEDIUM, lattice_shape
from sksurvssl.preprocessing._resampling import Matrix, resize

THUMBNAIL = 12, 12, 12
RECORD = np.dtype(
    [
        ("to_world", "f4", (4, 4)),
        ("level", "f4"),
        ("bias", "f4", 128),  # room for a polynomial of degree 7
        ("fit", "f4"),
        ("coverage", "f4"),
        ("sharpness", "f4"),
        ("grey_to_white", "f4"),
        ("thumbnail", "f4", THUMBNAIL),
        # Half precision is good to 0.02 mm, and halves what the cache holds.
        ("moves", "f2", (3, *lattice_shape(FINE))),
        ("image", "f2", lattice_shape(FINE)),
        ("unwarped", "f2", lattice_shape(MEDIUM)),
    ]
)


class Head:
    """An aligned T1 scan. A point of the box is displaced by `moves`, then mapped `to_world`."""

    def __init__(self, entry: Volume) -> None:
        record = entry.view(RECORD)[0]
        self._record = record
        self.to_world: Matrix = record["to_world"].astype(np.float64)
        #: The bright level of the scan, by which it was divided before its bias was estimated.
        self.level = float(record["level"])
        self.bias = torch.tensor(record["bias"])
        #: The correlation with the template inside the brain, after the warp.
        self.fit = float(record["fit"])
        #: The share of the template's tissue for which the scan has data.
        self.coverage = float(record["coverage"])
        #: About 1 if the scan shows gyri as the template does, and 0.5 if it is as blurred as PET.
        self.sharpness = float(record["sharpness"])
        #: The intensity of grey matter, as a share of that of white matter.
        self.grey_to_white = float(record["grey_to_white"])
        #: The whole scan. Unlike its alignment, it is the same on every machine.
        self.thumbnail: Volume = record["thumbnail"].copy()

    @cached_property
    def moves(self) -> Tensor:
        """Give the displacements on the fine lattice."""
        return torch.tensor(self._record["moves"]).float()

    @cached_property
    def image(self) -> Tensor:
        """Give the warped scan, on the common scale of intensity."""
        return torch.tensor(self._record["image"]).float()

    @cached_property
    def unwarped(self) -> Tensor:
        """Give the whole head on the medium lattice, only linearly aligned."""
        return torch.tensor(self._record["unwarped"]).float()


def thumbnail(values: Volume) -> Volume:
    """Average a whole array down to a few voxels."""
    return resize(values, THUMBNAIL, np.divide(values.shape, THUMBNAIL))
