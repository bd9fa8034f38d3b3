"""From a raw T1 scan to its warp and its image on the template, once for each scan."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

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
    lattice_shape,
    read_at,
    to_box,
)
from sksurvssl.preprocessing._heads._picture import Picture, in_view
from sksurvssl.preprocessing._heads._stripping import Stripping
from sksurvssl.preprocessing._heads._template import template
from sksurvssl.preprocessing._heads._warp import WarpLevel
from sksurvssl.preprocessing._intensity import LevelRule
from sksurvssl.preprocessing._resampling import Matrix, resize, transform
from sksurvssl.preprocessing._workers import working_device

THUMBNAIL = 12, 12, 12
_BIAS_TERMS = (128,)  # room for any useful degree
_RECORD = np.dtype(
    [
        ("to_world", "f4", (4, 4)),
        ("level", "f4"),
        ("bias", "f4", _BIAS_TERMS),
        ("fit", "f4"),
        ("coverage", "f4"),
        ("sharpness", "f4"),
        ("grey_to_white", "f4"),
        ("thumbnail", "f4", THUMBNAIL),
        # Half precision is good to 0.02 mm, and halves what the cache holds.
        ("moves", "f2", (3, *lattice_shape(FINE))),
        ("image", "f2", lattice_shape(FINE)),
    ]
)
#: In millimetres, the least and the most that the content of a head scan spans along an axis.
HEAD_EXTENT = 40, 600
# The first level serves large ventricles. Near the surface it would draw in the scalp.
_COARSE = WarpLevel(10, least_depth=15, step_smoothing=4, field_smoothing=5, composes=True)
_MEDIUM = WarpLevel(14, least_depth=-5, step_smoothing=2, field_smoothing=3.5, composes=True)
_FINE = WarpLevel(6, least_depth=-5, step_smoothing=0, field_smoothing=1.7, composes=False)


class Head:
    """An aligned T1 scan. A point of the box is displaced by `moves`, then mapped `to_world`."""

    def __init__(self, entry: Volume) -> None:
        record = entry.view(_RECORD)[0]
        self._record = record
        self.to_world: Matrix = record["to_world"].astype(np.float64)
        #: The bright level of the scan, by which it was divided before its bias was estimated.
        self.level = float(record["level"])
        self.bias = torch.tensor(record["bias"])
        #: The correlation with the template inside the brain, after the warp.
        self.fit = float(record["fit"])
        #: The share of the template's tissue for which the scan has data.
        self.coverage = float(record["coverage"])
        #: About 1 if the scan shows gyri as the template does, and 0 if it is as blurred as PET.
        self.sharpness = float(record["sharpness"])
        #: The ratio of their intensities.
        self.grey_to_white = float(record["grey_to_white"])
        #: The whole scan before any alignment, whose last digits differ between machines.
        self.thumbnail: Volume = record["thumbnail"].copy()

    @cached_property
    def moves(self) -> Tensor:
        """Give the displacements on the fine lattice."""
        return torch.tensor(self._record["moves"]).float()

    @cached_property
    def image(self) -> Tensor:
        """Give the warped scan, on the common scale of intensity."""
        return torch.tensor(self._record["image"]).float()


@dataclass(frozen=True)
class HeadAlignment:
    """The steps, whose settings decide all that they do."""

    background: BackgroundRule = field(default_factory=BackgroundRule)
    level_rule: LevelRule = field(default_factory=LevelRule)
    search: AffineSearch = field(default_factory=AffineSearch)
    contrast: ContrastModel = field(default_factory=ContrastModel)
    stripping: Stripping = field(default_factory=Stripping)
    coarse: WarpLevel = _COARSE
    medium: WarpLevel = _MEDIUM
    fine: WarpLevel = _FINE
    pet_blur: float = 3.0
    """The deviation of a PET scanner's blur, in millimetres."""

    def align(self, scan: Scan) -> Head:
        """Align a scan, or find it in the cache. A failure shows in the `fit`."""
        return Head(scan.derive(repr(self), partial(self._compute, scan)))

    def _compute(self, scan: Scan) -> Volume:
        entry = np.zeros(1, _RECORD)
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
        moves = self._warp_smoothly(image)
        # Priors that lie on the right tissue give a better bias field.
        contrast = posed.estimate_contrast(moves)
        image, _ = posed.standardise(contrast, double(moves))
        detail = self.fine.refine(image, self._expected(image), template(image.device).depth)
        moves = follow(detail, moves)
        image, seen = posed.standardise(contrast, moves)

        record["to_world"] = posed.to_world
        record["bias"][: len(contrast.bias)] = contrast.bias.cpu()
        record["grey_to_white"] = float(contrast.levels[1] / contrast.levels[2])
        record["moves"] = moves.half().cpu()
        record["image"] = image.half().cpu()
        record["coverage"] = self._coverage(posed)
        record["fit"], record["sharpness"] = self._judge(image, seen)

    def _align_linearly(self, picture: Picture) -> tuple["_Posed", Tensor]:
        """Give the pose, and the scan in it: on the medium lattice and the common scale."""
        rough = _Posed(self.contrast, self.stripping, picture, self.search.find(picture).to_world)
        contrast = rough.estimate_contrast(None)
        image, _ = rough.standardise(contrast, None)
        # Shading and the neck sway the first pose a little, and the warp would inherit that.
        medium = halve(image)
        correction = self.search.polish(Picture(medium, to_box(medium.shape, MEDIUM)), np.eye(4))
        image = read_at(image[None], transform(correction, lattice(FINE, image.device)))[0]
        return replace(rough, to_world=rough.to_world @ correction), halve(image)

    def _warp_smoothly(self, image: Tensor) -> Tensor:
        """Give the displacements on the medium lattice, on which `image` lies."""
        medium = image, halve(self._expected(image)), halve(template(image.device).depth)
        moves = self.coarse.refine(*map(halve, medium))
        return self.medium.refine(*medium, double(moves))

    def _expected(self, like: Tensor) -> Tensor:
        return self.contrast.expected(like.device)

    def _coverage(self, posed: "_Posed") -> float:
        device = posed.picture.values.device
        maps = template(device)
        tissue = halve((maps.grey + maps.white) * maps.brain)
        # A tight mask blanks the rim and the fluid, which vary; elsewhere a blank is a loss.
        near_fluid = halve(maps.from_ventricles) <= self.search.ventricle_margin
        may_be_blank = near_fluid | (halve(maps.depth) <= COARSE)
        values, seen = posed.read_at(lattice(MEDIUM, device))
        has_data = seen & (may_be_blank | (values != 0))
        return float((tissue * has_data).sum() / tissue.sum())

    def _judge(self, image: Tensor, seen: Tensor) -> tuple[float, float]:
        """Give the fit and the sharpness."""
        expected = self._expected(image)
        inside = (template(image.device).depth > FINE) & seen
        maps = torch.stack([expected, blur(expected, self.pet_blur / FINE), image])
        values = maps.flatten(1).index_select(1, inside.flatten().nonzero()[:, 0])
        values -= values.mean(1, keepdim=True)
        products = (values @ values.T).double().cpu().numpy()
        if np.linalg.matrix_rank(products) < len(maps):
            return 0.0, 0.0
        sharp, blurred = np.linalg.solve(products[:2, :2], products[:2, 2])
        fit = products[0, 2] / np.sqrt(products[0, 0] * products[2, 2])
        return fit, sharp / (sharp + blurred)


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

    def standardise(self, contrast: Contrast, moves: Tensor | None) -> tuple[Tensor, Tensor]:
        """Give the brain on the fine lattice and the common scale, and where it is in view."""
        points = lattice(FINE, self.picture.values.device)
        points = points if moves is None else points + moves
        values, seen = self.read_at(points)
        # The bias is smooth enough to come from the medium lattice.
        values /= double(self.model.field(contrast.bias, halve(points))[None])[0]
        image = self.model.standardise(values, contrast.levels)
        # Out of view the template stands in, so that a cut does not pass for atrophy.
        image = image.where(seen, self.model.expected(image.device))
        return self.stripping.strip(image), seen


def is_head_sized(extent: Matrix) -> bool:
    """Tell whether content of these lengths could be, or be part of, a head."""
    shortest, longest = HEAD_EXTENT
    return bool(shortest < extent.min() and extent.max() < longest)


def thumbnail(values: Volume) -> Volume:
    """Average a whole array down to a few voxels."""
    return resize(values, THUMBNAIL, np.divide(values.shape, THUMBNAIL))
