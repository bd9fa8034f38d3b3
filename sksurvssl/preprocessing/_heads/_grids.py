"""Grids in MNI space: for T1 scans, and for images that are aligned through them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sksurvssl.io import MNI, Scan, Space, Volume
from sksurvssl.preprocessing._findings import Finding
from sksurvssl.preprocessing._heads._alignment import HeadAlignment, is_head_sized
from sksurvssl.preprocessing._heads._companion import RigidSearch
from sksurvssl.preprocessing._heads._frame import (
    FINE,
    MEDIUM,
    halve,
    invert,
    jacobian,
    lattice,
    lattice_shape,
    read_at,
    to_box,
    to_mni,
)
from sksurvssl.preprocessing._heads._head import THUMBNAIL, Head, thumbnail
from sksurvssl.preprocessing._heads._picture import Picture, in_view
from sksurvssl.preprocessing._heads._standards import Measures, Standards
from sksurvssl.preprocessing._heads._template import template
from sksurvssl.preprocessing._heads._tissues import BrainTissues, average
from sksurvssl.preprocessing._outline import Outline
from sksurvssl.preprocessing._resampling import (
    Matrix,
    Shape,
    indices,
    resize,
    transform,
)
from sksurvssl.preprocessing._workers import working_device

_CPU = torch.device("cpu")
_FINE_SHAPE = lattice_shape(FINE)


@dataclass(frozen=True)
class HeadGrid:
    """Cubes of `side` millimetres around the template's brain, onto which T1 scans are aligned."""

    shape: Shape = _FINE_SHAPE
    side: float = FINE
    warped: bool = True
    """If not, scans are only aligned linearly, which leaves their atrophy in view."""
    alignment: HeadAlignment = field(default_factory=HeadAlignment)
    tissues: BrainTissues = field(default_factory=BrainTissues)
    standards: Standards = field(default_factory=Standards)
    level: float | None = None
    """Divides every scan. A T1 scan has None, and is divided by its own white matter."""

    @property
    def voxel_size(self) -> tuple[float, ...]:
        """Give the millimetres along each axis."""
        return (float(self.side),) * 3

    def load(self, scan: Scan) -> Volume:
        """Read a scan onto the grid, with bright tissue near 1 and nothing but the brain."""
        if self.warped:
            return average((self._warped(scan) * (self.tissues.mask() > 0)).numpy(), self.side)
        head = self._head(scan)
        points = transform(to_box(self.shape, self.side), indices(self.shape))
        back = read_at(invert(halve(head.moves)), points)
        brain = read_at(self.tissues.mask()[None], back.add_(points))[0]
        return (self._scaled_at(scan, points, self.side) * brain).numpy()

    def stretch(self, scan: Scan) -> Volume:
        """Give the volume of the head that each voxel of the fine lattice stands for."""
        return (jacobian(self.points(scan)).abs_() / FINE**3).numpy()

    def points(self, scan: Scan) -> Tensor:
        """Give the place of each voxel of the fine lattice in the world of `scan`."""
        return transform(self._to_world(scan), lattice(FINE, _CPU) + self._head(scan).moves)

    def inspect(self, scan: Scan) -> Finding:
        """Tell whether a scan is a whole brain, in T1 contrast, and well aligned."""
        return self.standards.judge_t1(self.measures(scan))

    def measures(self, scan: Scan) -> Measures:
        """Give what `inspect` judges, which is cached apart from the large rest."""

        def measure() -> Volume:
            head = self._head(scan)
            brain = self.tissues.mask().numpy()
            millilitres = np.vdot(self.stretch(scan), brain) * FINE**3 / 1e3
            numbers = head.fit, head.coverage, millilitres, head.sharpness, head.grey_to_white
            return np.array(numbers, np.float32)

        return Measures(*scan.derive(f"measures{self.alignment}{self.tissues}", measure).tolist())

    def probe(self) -> "Thumbnails":
        """Give the grid on which scans are fingerprinted."""
        return Thumbnails(self)

    def thumbnail(self, scan: Scan) -> Volume:
        """Give the whole scan at a very low resolution, before any alignment."""
        return self._head(scan).thumbnail

    def affine(self, scan: Scan) -> Matrix:
        """Place the grid in MNI space."""
        return to_mni(self.shape, self.side)

    def space(self, scan: Scan) -> Space:
        """Name that space."""
        return MNI

    def common_space(self) -> tuple[Matrix, Space]:
        """Give the affine of the fine lattice, on which every scan's results are shown."""
        return to_mni(lattice_shape(FINE), FINE), MNI

    def to_brain(self, amounts: Volume, side: float, scan: Scan) -> Volume:
        """Spread amounts in cubes of `side` millimetres over the template's brain, finely."""
        shape = lattice_shape(FINE)
        brain = template().core.float().numpy()
        if self.warped:
            # A cube at the surface gives all that it has to its part of the brain.
            inside = average(brain, side)
            density = np.divide(amounts, inside, where=inside > 0, out=np.zeros_like(amounts))
            spread = resize(density, shape, FINE / side) * brain
        else:
            displaced = lattice(FINE, _CPU) + self._head(scan).moves
            linear = torch.from_numpy(resize(amounts, shape, FINE / side))
            moved = read_at(linear[None], displaced)[0] * jacobian(displaced).abs_() / FINE**3
            spread = moved.numpy() * brain
        return spread * np.float32((FINE / side) ** 3)

    def corrected(self, scan: Scan) -> Volume:
        """Give the brain on the fine lattice, in its own contrast but without bias."""
        displaced = lattice(FINE, _CPU) + self._head(scan).moves
        return (self._scaled_at(scan, displaced, FINE) * (self.tissues.mask() > 0)).numpy()

    def _scaled_at(self, scan: Scan, points: Tensor, finest: float) -> Tensor:
        picture = self._read(scan, finest)
        values = picture.read_at(picture.places(self._to_world(scan), points), "zeros")
        return values / self._scale(scan, points)

    def _head(self, scan: Scan) -> Head:
        return self.alignment.align(scan)

    def _to_world(self, scan: Scan) -> Matrix:
        return self._head(scan).to_world

    def _read(self, scan: Scan, finest: float, device: torch.device = _CPU) -> Picture:
        rule = self.alignment.background
        return Picture.read(scan, rule, finest, device, shift=self.level is None)

    def _warped(self, scan: Scan) -> Tensor:
        return self._head(scan).image

    def _scale(self, scan: Scan, points: Tensor) -> Tensor | float:
        """Give what divides the scan at these points."""
        head = self._head(scan)
        field = self.alignment.contrast.field(head.bias, lattice(MEDIUM, _CPU))
        return head.level * read_at(field[None], points)[0]


class _Registered(NamedTuple):
    """An image that is aligned to its T1."""

    fit: float
    coverage: float
    mean: float
    """Inside the brain."""
    to_world: Matrix
    thumbnail: Volume


@dataclass(frozen=True)
class CompanionGrid(HeadGrid):
    """The same for images that follow the T1 scan of their row. Their values keep their ratios."""

    anatomy: str = ""
    """The column of the T1 scans."""
    rigid: RigidSearch = field(default_factory=RigidSearch)

    def inspect(self, scan: Scan) -> Finding:
        """Tell whether a scan shows the whole brain of its T1, and is well aligned with it."""
        if self.level:
            outline = Outline.of(scan, self.alignment.background, self.alignment.level_rule)
            outline.check_zero(scan.name)
            outline.check_level(scan.name, self.level)
        registered = self._registered(scan)
        return self.standards.judge_companion(Finding(registered.fit, registered.coverage))

    def thumbnail(self, scan: Scan) -> Volume:
        """Give the whole scan at a very low resolution, before any alignment."""
        return self._registered(scan).thumbnail

    def fit_as_standard(self, scan: Scan) -> float:
        """Give the fit that a scan has if it is in MNI space already."""
        return self.rigid.fit_as_standard(self._read(scan, FINE))

    def _head(self, scan: Scan) -> Head:
        assert scan.anatomy is not None
        return self.alignment.align(scan.anatomy)

    def _to_world(self, scan: Scan) -> Matrix:
        return self._registered(scan).to_world

    def _warped(self, scan: Scan) -> Tensor:
        return torch.from_numpy(self.corrected(scan))

    def _scale(self, scan: Scan, points: Tensor) -> float:
        return self.level or self._registered(scan).mean

    def _registered(self, scan: Scan) -> _Registered:
        recipe = f"pose{self.alignment}{self.rigid}{self.level is None}"
        entry = scan.derive(recipe, lambda: self._register(scan))
        numbers, to_world, small = np.split(entry, [3, 3 + 4 * 4])
        fit, coverage, mean = numbers.tolist()
        matrix = to_world.reshape(4, 4).astype(np.float64)
        return _Registered(fit, coverage, mean, matrix, small.reshape(THUMBNAIL))

    def _register(self, scan: Scan) -> Volume:
        head = self._head(scan)
        picture = self._read(scan, FINE, working_device())
        values = picture.values.cpu().numpy()
        level = self.alignment.level_rule.measure(values)
        numbers, to_world = [0.0, 0.0, level], np.eye(4)
        if is_head_sized(picture.extent):
            fit, to_world = self.rigid.find(picture._replace(values=picture.values / level), head)
            brain = (lattice(MEDIUM, _CPU) + halve(head.moves))[:, halve(template().depth) > 0]
            places = picture.places(to_world, brain.to(picture.values.device))
            seen = in_view(places)
            mean = picture.read_at(places)[seen].mean().nan_to_num(level)
            numbers = [fit, float(seen.float().mean()), float(mean)]
        parts = numbers, to_world.ravel(), thumbnail(values).ravel() / level
        return np.hstack(parts, dtype=np.float32)


@dataclass(frozen=True)
class Thumbnails:
    """Reads the scans of a grid for their fingerprints."""

    grid: HeadGrid
    shape: Shape = THUMBNAIL

    def load(self, scan: Scan) -> Volume:
        """Give a scan's thumbnail."""
        return self.grid.thumbnail(scan)
