"""From a raw T1 scan to its warp and its image on the template, once for each scan."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sksurvssl.io import Scan, Volume
from sksurvssl.preprocessing._background import BackgroundRule
from sksurvssl.preprocessing._heads._affine import AffineSearch
from sksurvssl.preprocessing._heads._contrast import Contrast, ContrastModel
from sksurvssl.preprocessing._heads._frame import (
    COARSE,
    FINE,
    MEDIUM,
    blur,
    double,
    follow,
    halve,
    lattice,
    read_at,
    to_box,
)
from sksurvssl.preprocessing._heads._head import RECORD, Head, thumbnail
from sksurvssl.preprocessing._heads._picture import Picture, in_view
from sksurvssl.preprocessing._heads._stripping import Stripping
from sksurvssl.preprocessing._heads._template import template
from sksurvssl.preprocessing._heads._warp import WarpLevel
from sksurvssl.preprocessing._intensity import LevelRule
from sksurvssl.preprocessing._resampling import Matrix, transform
from sksurvssl.preprocessing._workers import working_device

# In millimetres, the least and the most that the content of a head scan spans along an axis.
_HEAD_EXTENT = 40, 600
_MEDIUM = WarpLevel(
    n_steps=14,
    least_depth=-5,
    step_smoothing=2,
    field_smoothing=3,
    composes=True,
    step_length=1.5,
    momentum=0.6,
    noise=0.04,
)
_FINE = WarpLevel(6, least_depth=-5, step_smoothing=0, field_smoothing=1.7, composes=False)


@dataclass(frozen=True)
class HeadAlignment:
    """The steps, whose settings decide all that they do."""

    background: BackgroundRule = field(default_factory=BackgroundRule)
    level_rule: LevelRule = field(default_factory=LevelRule)
    search: AffineSearch = field(default_factory=AffineSearch)
    contrast: ContrastModel = field(default_factory=ContrastModel)
    stripping: Stripping = field(default_factory=Stripping)
    medium: WarpLevel = _MEDIUM
    fine: WarpLevel = _FINE
    pet_blur: float = 3.0
    """The deviation of a PET scanner's blur, in millimetres."""
    slice_blur: float = 0.4
    """That of a slice and its interpolation, as a share of its thickness."""
    sharpness_depth: float = 5.0
    """Sharpness is judged below this depth, since masking gives any brain a sharp edge."""

    def align(self, scan: Scan) -> Head:
        """Align a scan, or find it in the cache. A failure shows in the `fit`."""
        return Head(scan.derive(repr(self), partial(self._compute, scan)))

    def _compute(self, scan: Scan) -> Volume:
        entry = np.zeros(1, RECORD)
        record = entry[0]
        record["to_world"] = np.eye(4)
        picture = Picture.read(scan, self.background, FINE, working_device(), shift=True)
        values = picture.values.cpu().numpy()
        record["level"] = level = self.level_rule.measure(values)
        record["thumbnail"] = thumbnail(values) / level
        if is_head_sized(picture.extent):
            self._fill(record, picture._replace(values=picture.values / level))
        return entry.view(np.float32)

    def _fill(self, record: np.void, picture: Picture) -> None:
        posed, image = self._align_linearly(picture)
        expected = self._expected(image)
        depth = template(image.device).depth
        moves = self.medium.find(image, halve(expected), halve(depth))
        # Priors that lie on the right tissue give a better bias field.
        contrast = posed.estimate_contrast(moves)
        image = posed.standardise(contrast, double(moves)).image
        detail = self.fine.find(image, expected, depth)
        moves = follow(detail, moves)
        warped = posed.standardise(contrast, moves)

        record["to_world"] = posed.to_world
        record["bias"][: len(contrast.bias)] = contrast.bias.cpu()
        record["grey_to_white"] = float(contrast.levels[1] / contrast.levels[2])
        record["moves"] = moves.half().cpu()
        record["image"] = warped.image.half().cpu()
        values, seen = posed.read_at(lattice(MEDIUM, image.device))
        record["unwarped"] = (values * seen).clamp(0, self.search.brightest).half().cpu()
        record["coverage"] = self._coverage(values, seen)
        record["fit"] = self._fit(warped)
        record["sharpness"] = self._sharpness(warped, picture.voxel_size)

    def _align_linearly(self, picture: Picture) -> tuple["_Posed", Tensor]:
        """Give the pose, and the scan in it: on the medium lattice and the common scale."""
        rough = _Posed(self.contrast, self.stripping, picture, self.search.find(picture).to_world)
        contrast = rough.estimate_contrast(None)
        image = rough.standardise(contrast, None).image
        # Shading and the neck sway the first pose a little, and the warp would inherit that.
        medium = halve(image)
        correction = self.search.polish(Picture(medium, to_box(medium.shape, MEDIUM)), np.eye(4))
        image = read_at(image[None], transform(correction, lattice(FINE, image.device)))[0]
        return replace(rough, to_world=rough.to_world @ correction), halve(image)

    def _expected(self, like: Tensor) -> Tensor:
        return self.contrast.expected(like.device)

    def _coverage(self, values: Tensor, seen: Tensor) -> float:
        maps = template(values.device)
        tissue = halve((maps.grey + maps.white) * maps.brain)
        # A tight mask blanks the rim and the fluid, which vary; elsewhere a blank is a loss.
        near_fluid = halve(maps.from_ventricles) <= self.search.ventricle_margin
        may_be_blank = near_fluid | (halve(maps.depth) <= COARSE)
        has_data = seen & (may_be_blank | (values != 0))
        return float((tissue * has_data).sum() / tissue.sum())

    def _fit(self, warped: "_Standardised") -> float:
        maps = [self._expected(warped.image), warped.image]
        products = _products(maps, warped.seen, least_depth=FINE)
        return products[0, 1] / (np.sqrt(products.diagonal().prod()) or 1)

    def _sharpness(self, warped: "_Standardised", voxel_size: Matrix) -> float:
        """Regress the scan on the template and on a blurred copy, and give the former's share."""
        expected = self._expected(warped.image)
        # Thick slices blur one axis, and PET all three.
        thickness = np.sqrt(voxel_size**2 - voxel_size.min() ** 2)
        for axis in np.flatnonzero(thickness > FINE):
            expected = blur(expected, self.slice_blur * thickness[axis] / FINE, axes=(int(axis),))
        maps = [expected, blur(expected, self.pet_blur / FINE), warped.corrected]
        products = _products(maps, warped.seen, self.sharpness_depth)
        sharp, blurred = np.linalg.pinv(products[:2, :2]) @ products[:2, 2]
        return sharp / ((sharp + blurred) or 1)


def _products(maps: list[Tensor], seen: Tensor, least_depth: float) -> Matrix:
    """Give the maps' centred sums of products, over the voxels in view that lie this deep."""
    inside = (template(seen.device).depth > least_depth) & seen
    values = torch.stack(maps).flatten(1).index_select(1, inside.flatten().nonzero()[:, 0])
    values -= values.mean(1, keepdim=True)
    return (values @ values.T).double().cpu().numpy()


class _Standardised(NamedTuple):
    """A scan on the fine lattice."""

    image: Tensor
    """The brain alone, on the common scale."""
    corrected: Tensor
    """All of it, in its own contrast but without bias."""
    seen: Tensor


@dataclass
class _Posed:
    """A scan that is linearly aligned. Its methods take displacements on top of that, or None."""

    model: ContrastModel
    stripping: Stripping
    picture: Picture
    to_world: Matrix

    def read_at(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Give the values at points of the box, and which of those are in view."""
        places = self.picture.places(self.to_world, points)
        return self.picture.read_at(places), in_view(places)

    def estimate_contrast(self, moves: Tensor | None) -> Contrast:
        """Fit the bias field and the tissues' intensities."""

        def read(points: Tensor) -> tuple[Tensor, Tensor]:
            moved = points if moves is None else points + read_at(moves, points)
            values, seen = self.read_at(moved)
            return values.where(seen, torch.nan), moved

        return self.model.estimate(read, self.picture.values.device)

    def standardise(self, contrast: Contrast, moves: Tensor | None) -> _Standardised:
        """Read the scan onto the fine lattice."""
        points = lattice(FINE, self.picture.values.device)
        points = points if moves is None else points + moves
        values, seen = self.read_at(points)
        # The bias is smooth enough to come from the medium lattice.
        values /= double(self.model.field(contrast.bias, halve(points))[None])[0]
        image = self.model.standardise(values, contrast.levels)
        # Out of view the template stands in, so that a cut does not pass for atrophy.
        image = image.where(seen, self.model.expected(image.device))
        return _Standardised(self.stripping.strip(image), values, seen)


def is_head_sized(extent: Matrix) -> bool:
    """Tell whether content of these lengths could be, or be part of, a head."""
    shortest, longest = _HEAD_EXTENT
    return bool(shortest < extent.min() and extent.max() < longest)
