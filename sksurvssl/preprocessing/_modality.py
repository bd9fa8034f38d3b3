"""How the scans of one column reach a model."""

from dataclasses import dataclass
from typing import NamedTuple

import nibabel as nib
from torch import Tensor

from sksurvssl.io import Scan, Volume
from sksurvssl.preprocessing._grid import ImageGrid
from sksurvssl.preprocessing._heads import Averaging, HeadGrid, Thumbnails, to_mni
from sksurvssl.preprocessing._registration import Registration
from sksurvssl.preprocessing._resampling import Matrix, Shape, transform
from sksurvssl.preprocessing._stages import Maps, StagePipeline


class Column(NamedTuple):
    """The training scans of one modality."""

    name: str
    scans: list[Scan]
    standard: HeadGrid | None
    """How they reach MNI space; None if they need a template of their own."""


@dataclass
class Scaling:
    """Centres each value of the maps, and weighs it."""

    mean: Volume
    weight: Volume

    def apply(self, maps: Volume) -> None:
        """Scale maps in place."""
        maps -= self.mean
        maps *= self.weight


@dataclass
class Modality:
    """A grid, the stages that run on it, and the scaling of their result."""

    name: str
    grid: ImageGrid | HeadGrid
    morphometry: StagePipeline | None = None
    scaling: Scaling | None = None

    @property
    def shape(self) -> Shape:
        """Give the shape of one prepared scan, channels first."""
        if self.morphometry:
            return self.morphometry.output_shape(self.grid.shape)
        return 1, *self.grid.shape

    @property
    def in_mni(self) -> bool:
        """Tell whether its scans are aligned to the MNI template."""
        return isinstance(self.grid, HeadGrid | Thumbnails)

    @property
    def side(self) -> float:
        """Give the millimetres of the maps' cubes, for a modality in MNI space."""
        stages = self.morphometry.stages if self.morphometry else ()
        sides = [stage.side for stage in stages if isinstance(stage, Averaging)]
        return sides[-1] if sides else self.grid.voxel_size[0]

    def measure(self, scan: Scan) -> Volume:
        """Give one scan's maps, before scaling."""
        volume = self.grid.load(scan)
        if not self.morphometry:
            return volume[None]
        return self.morphometry.transform(volume, self.grid.stretch(scan))

    def affine(self, scan: Scan) -> Matrix:
        """Place maps that have the grid's resolution, or are in MNI space."""
        return to_mni(self.shape[1:], self.side) if self.in_mni else self.grid.affine(scan)

    def points(self, scan: Scan) -> Tensor:
        """Give the place, in the world of `scan`, of each voxel of the grid's common space."""
        first = self.morphometry.stages[0] if self.morphometry else None
        if not isinstance(first, Registration):
            return self.grid.points(scan)
        return transform(self.grid.affine(scan), first.locate(Maps.of(self.grid.load(scan))))

    def show(self, amounts: Volume, scan: Scan) -> nib.Nifti1Image:
        """Spread amounts on the maps' grid over the template, or else over `scan` itself."""
        if isinstance(self.grid, HeadGrid):
            affine, space = self.grid.common_space()
            return space.image(self.grid.to_brain(amounts, self.side, scan), affine)
        if self.morphometry:
            amounts = self.morphometry.pull_back(amounts, self.grid.load(scan))
        return scan.to_image(self.grid.unload(amounts, scan))
