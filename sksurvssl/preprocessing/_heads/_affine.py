"""Finding a brain anywhere in a scan, and the linear map onto it."""

import itertools
import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import nibabel as nib
import numpy as np
import torch
from scipy.fft import next_fast_len
from scipy.spatial.transform import Rotation
from torch import Tensor

from sksurvssl.preprocessing._heads._frame import (
    COARSE,
    EXTENT,
    MEDIUM,
    blur,
    halve,
    lattice,
    read_at,
    side_of,
    to_box,
)
from sksurvssl.preprocessing._heads._picture import Picture, in_view
from sksurvssl.preprocessing._heads._template import template
from sksurvssl.preprocessing._resampling import Matrix, indices, transform

# A freedom is a set of small changes to the upper three rows of a matrix.
AFFINE = np.eye(12).reshape(12, 3, 4)
_TURNS = AFFINE[[1, 2, 6]] - AFFINE[[4, 8, 9]]
RIGID = np.concatenate([AFFINE[[3, 7, 11]], _TURNS])
_SIMILARITY = np.concatenate([RIGID, np.eye(3, 4)[None]])


class Pose(NamedTuple):
    """A map from the box into a scan's world, and how well the scan then matches."""

    fit: float
    to_world: Matrix


@dataclass(frozen=True)
class AffineSearch:
    """Correlates turned copies of the template at every position, and refines the best."""

    scales: tuple[float, ...] = (0.78, 0.9)
    """The template is larger than most brains."""
    usual_nods: tuple[float, ...] = (-30, -15, 0, 15, 30)
    rare_nods: tuple[float, ...] = (-60, -45, -30, -15, 0, 15, 30, 45, 60)
    rare_turns: tuple[float, ...] = (-24, 0, 24)
    """About each of the other axes. All angles are degrees from the axes of the array."""
    good_fit: float = 0.74
    """Below it, the rare poses are tried too."""
    n_usual_starts: int = 3
    n_rare_starts: int = 8
    n_steps: tuple[int, int, int] = (6, 6, 8)
    """Without shear and with it on the coarse lattice, and then on the medium one."""
    shrinking: float = 0.9
    """Of a second start on the medium lattice."""
    n_polishing_steps: int = 14
    grey_level: float = 0.6
    margins: tuple[float, float] = (6, 4)
    """Millimetres of the dark rim around the brain that count, on those two lattices."""
    ventricle_margin: float = 12
    """Ventricles vary tenfold, and would pull the whole brain. This much around them is unread."""
    brightest: float = 1.5
    """Fat and vessels are cut down to this multiple of the bright level."""
    shading: float = 20
    """The deviation, in millimetres, of the blur that tells the local level."""
    darkest_level: float = 0.15
    """Added to the local level, so that the noise of air stays dark."""
    least_variance: float = 0.01
    overshoot: float = 1.2
    """Lengthens the steps, which the template's own gradients leave too short."""
    momentum: float = 0.5
    slack: float = 0.005
    """A step that lowers the fit by more is halved."""

    def find(self, picture: Picture) -> Pose:
        """Align the template to a T1 scan whose bright level is 1."""
        coarse, medium = self.even_out(picture)
        usual = self.turns(self.usual_nods, (0,), self.scales)
        pose = self._best(coarse, medium, usual, self.n_usual_starts)
        if pose.fit >= self.good_fit:
            return pose
        rare = self.turns(self.rare_nods, self.rare_turns, (float(np.mean(self.scales)),))
        other = self._best(coarse, medium, rare, self.n_rare_starts)
        return other if other.fit > pose.fit else pose

    def polish(self, medium: Picture, to_world: Matrix) -> Matrix:
        """Refine a pose on a scan of medium resolution that is free of bias."""
        _, _, target = _targets(self, medium.values.device)
        return target.refine(medium, to_world, AFFINE, self.n_polishing_steps).to_world

    def even_out(self, picture: Picture) -> tuple[Picture, Picture]:
        """Give a scan at coarse and medium resolution, without its shading."""
        clipped = picture._replace(values=picture.values.clamp(0, self.brightest))
        medium = clipped.at_resolution(MEDIUM)
        power, mean = blur(torch.stack([medium.values**2, medium.values]), self.shading / MEDIUM)
        level = power / (mean + self.least_variance) + self.darkest_level
        medium = medium._replace(values=medium.values / level)
        return medium.at_resolution(COARSE), medium

    @staticmethod
    def turns(
        nods: tuple[float, ...], others: tuple[float, ...], scales: tuple[float, ...]
    ) -> list[Matrix]:
        """Give every combination of angles and scales, as a 3 x 3 matrix."""
        angles = list(itertools.product(nods, others, others))
        rotations = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
        return [scale * rotation for rotation in rotations for scale in scales]

    def locate(self, coarse: Picture, pattern: Tensor, turns: list[Matrix]) -> list[Pose]:
        """Give the best position for each turn of a `pattern`, which is images and their mask.

        The best of all comes first.
        """
        width = max(EXTENT) // COARSE + 1
        # A brain lies mostly in view, so little of it can wrap around.
        size = [next_fast_len(max(n + width // 4, width), real=True) for n in coarse.values.shape]
        axes = 1, 2, 3
        powers = torch.fft.rfftn(torch.stack([coarse.values, coarse.values**2]), size, axes)
        cube = width, width, width
        offsets = transform(to_box(cube, COARSE), indices(cube, pattern.device))
        poses = []
        for turn in turns:
            linear = nib.affines.from_matvec(np.linalg.inv(turn))
            turned = read_at(pattern, transform(linear, offsets))
            mask = turned[-1:]
            count = mask.sum()
            images = self._orthonormal(turned[:-1], mask)
            kernels = torch.fft.rfftn(torch.cat([mask, images * mask]), size, axes).conj()
            spectra = torch.cat([powers * kernels[0], powers[0] * kernels[1:]])
            total, squares, *products = torch.fft.irfftn(spectra, size, axes)
            variance = squares - total**2 / count + self.least_variance * count
            # Several images may be mixed with any signs, but one alone must not be inverted.
            explained = (
                torch.stack(products).square().sum(0).sqrt() if products[1:] else products[0]
            )
            correlation = explained / variance.sqrt()
            corner = np.unravel_index(int(correlation.argmax()), size)
            centre = (np.array(corner) + width // 2) % size
            to_indices = nib.affines.from_matvec(turn / COARSE, centre)
            poses.append(Pose(float(correlation.max()), coarse.affine @ to_indices))
        return sorted(poses, key=lambda pose: -pose.fit)

    @staticmethod
    def _orthonormal(images: Tensor, mask: Tensor) -> Tensor:
        """Mix images so that, under the mask, they have mean 0 and length 1 and are unrelated."""
        flat = images.flatten(1)
        weights = mask.flatten()
        flat = flat - (flat @ weights)[:, None] / weights.sum()
        products = (flat * weights) @ flat.T
        products.diagonal().add_(1)  # a voxel's worth, so that a blank image does no harm
        return torch.linalg.solve(torch.linalg.cholesky(products), flat).view_as(images)

    def _best(self, coarse: Picture, medium: Picture, turns: list[Matrix], n_starts: int) -> Pose:
        pattern, on_coarse, on_medium = _targets(self, coarse.values.device)
        first, second, third = self.n_steps
        starts = self.locate(coarse, pattern, turns)[:n_starts]
        poses = [on_coarse.refine(coarse, start.to_world, _SIMILARITY, first) for start in starts]
        pose = max(poses, key=lambda pose: pose.fit)
        wide = on_coarse.refine(coarse, pose.to_world, AFFINE, second)
        # At coarse resolution a thin skull vanishes, and the scalp passes for the brain's surface.
        narrow = pose.to_world @ np.diag([self.shrinking] * 3 + [1])
        poses = [on_medium.refine(medium, pose, AFFINE, third) for pose in (wide.to_world, narrow)]
        return max(poses, key=lambda pose: pose.fit)


class Target:
    """An image on a lattice, whose gradients serve every Gauss-Newton step towards it."""

    def __init__(self, settings: AffineSearch, image: Tensor, mask: Tensor) -> None:
        self.settings = settings
        side = side_of(image)
        self.points = lattice(side, image.device)[:, mask]
        values = image[mask]
        ones = torch.ones_like(values)[None]
        # Any gain, offset and gentle shading are allowed.
        ramps = self.points / max(EXTENT)
        shadings = torch.cat([ones, values[None], values * ramps, values * ramps**2])
        self.allowed = torch.linalg.qr(shadings.T)[0].T.contiguous()
        slopes = torch.stack(torch.gradient(image, spacing=side))[:, mask]
        effects = (slopes[:, None] * torch.cat([self.points, ones])).flatten(0, 1)
        self.effects = effects - effects @ self.allowed.T @ self.allowed
        self.curvature = (self.effects @ self.effects.T).double().cpu().numpy()
        centred = values - values.mean()
        self.to_gain = centred / centred.square().sum()

    def refine(self, picture: Picture, to_world: Matrix, freedom: Matrix, n_steps: int) -> Pose:
        """Improve a pose, within `freedom`."""
        settings = self.settings
        basis = freedom.reshape(len(freedom), -1)
        to_change = basis.T @ np.linalg.pinv(basis @ self.curvature @ basis.T) @ basis
        best = Pose(0.0, to_world)
        change = np.zeros((4, 4))
        length = settings.overshoot
        for _ in range(n_steps):
            places = picture.places(to_world, self.points)
            seen = in_view(places)
            values = picture.read_at(places)
            misfit = (values - (self.allowed @ values) @ self.allowed) * seen
            variance = ((values - values.mean()) * seen).square().sum()
            explained = float((1 - misfit.square().sum() / variance).nan_to_num(0, 0, 0))
            fit = math.sqrt(max(explained, 0))
            gain = float(values @ self.to_gain)
            if gain > 0 and fit > best.fit - settings.slack:
                best = Pose(max(fit, best.fit), to_world)
                gradient = (self.effects @ misfit).cpu().numpy()
                change *= settings.momentum
                change[:3] += (to_change @ gradient).reshape(3, 4) / gain
            else:
                length /= 2
            to_world = best.to_world @ (np.eye(4) - length * change)
        return best


@cache
def _targets(settings: AffineSearch, device: torch.device) -> tuple[Tensor, Target, Target]:
    """Give the template as a pattern to locate, and as a coarse and a medium target."""
    maps = template(device)
    tissue = (settings.grey_level * maps.grey + maps.white) * maps.brain
    medium = halve(torch.stack([tissue, maps.depth, maps.from_ventricles]))
    targets = []
    for level, margin in zip((halve(medium), medium), settings.margins, strict=True):
        image, depth, from_ventricles = level
        mask = (depth > -margin) & (from_ventricles > settings.ventricle_margin)
        targets.append((torch.stack([image, mask]), Target(settings, image, mask)))
    (pattern, on_coarse), (_, on_medium) = targets
    return pattern, on_coarse, on_medium
