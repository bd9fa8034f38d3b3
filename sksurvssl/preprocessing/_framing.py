"""Placing scans that are not whole heads on a common grid.

Scans may share a world, as tissue maps do; or only look alike once centred, as crops and raw slabs
do. The training scans show which, and a scan that is laid out otherwise goes where it fits best.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import nibabel as nib
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import median_abs_deviation

from sksurvssl.io import Scan, Space, Volume
from sksurvssl.preprocessing._findings import Finding
from sksurvssl.preprocessing._outline import Outline
from sksurvssl.preprocessing._resampling import (
    Matrix,
    Shape,
    about_centres,
    between,
    resample,
    shifted,
)

Anchor = Literal["world", "content", "centre"]
#: In order of preference: by the affine, by the middle of the content, by the middle of the array.
ANCHORS: tuple[Anchor, ...] = "world", "content", "centre"

_REFERENCE_SIDE = 16  # voxels at most
_FEWEST_FOR_LIKENESS = 5  # scans
_LEAST_LIKENESS = 0.5  # where scans correlate less than this, none is unlike the others
# A scan is unlike them if its correlation is lower by this much, by so many deviations, and by so
# many times what theirs falls short of 1. Real crops have a long tail of poor but sound matches.
_LEAST_DROP = 0.3
_USUAL_MISFITS = 3
_USUAL_DEVIATIONS = 6
_NOTHING_ALIKE = 0.3  # of the usual correlation
_KEPT_WEIGHT = 0.1  # where scans share no pattern, the anchor that cuts off least wins
_LEAST_COVERAGE = 0.5  # of the usual


class Placed(NamedTuple):
    """A scan, and the grid onto which it is to go."""

    scan: Scan
    outline: Outline
    steps: Matrix
    """The grid's voxel size, in the scan's voxels."""
    grid_shape: Shape

    def centred(self) -> Matrix:
        """Map the grid's indices to the scan's, so that the two are concentric."""
        return centred(self.scan.shape, self.steps, self.grid_shape)

    def share_kept(self, view: Volume) -> float:
        """Tell, from a glance, how much of the content lies on the grid."""
        on_grid = view.mean() * np.prod(self.grid_shape * self.steps)
        return float(on_grid / self.outline.shape.prod())

    def glance(self, matrix: Matrix) -> tuple[Volume, Volume]:
        """Give a coarse image on the grid, and the share of each voxel that is content."""
        shape = tuple(min(size, _REFERENCE_SIDE) for size in self.grid_shape)
        to_grid = about_centres(self.grid_shape, shape, np.divide(self.grid_shape, shape))
        to_preview = between(self.outline.to_scan, matrix @ to_grid)
        preview = self.outline.preview - self.outline.preview.min()
        image = resample(preview / np.float32(preview.std() or 1), to_preview, shape)
        return image, resample(np.ones_like(preview), to_preview, shape)


@dataclass
class Framing:
    """How the training scans lie on the grid, and what they look like there."""

    anchor: Anchor
    scan_affine: Matrix
    """Of a typical training scan, in RAS order."""
    affine: Matrix
    """Of the grid, as it lies on that scan."""
    space: Space
    content_centre: tuple[float, ...]
    """Where on the grid the middle of the content usually lies."""
    reference: Volume
    """The mean glance."""
    doubtful_fit: float = -1.0
    failed_fit: float = -1.0
    least_coverage: float = 0.0
    preference: float = 0.02
    """By this much must another placement correlate better than the anchor's."""

    @classmethod
    def fit(cls, sample: Sequence[Placed], typical: Placed, anchor: Anchor) -> tuple[Self, float]:
        """Learn from some scans under one anchor, and tell how well that serves them."""
        scan = typical.scan
        middle = tuple((np.subtract(typical.grid_shape, 1) / 2).tolist())
        affine = scan.ras_affine() @ typical.centred()
        bare = cls(anchor, scan.ras_affine(), affine, scan.space, middle, np.empty(0, np.float32))
        matrices = [bare._matrix(placed, anchor) for placed in sample]
        glances = [placed.glance(matrix) for placed, matrix in zip(sample, matrices, strict=True)]
        total, seen = np.sum(glances, axis=0)
        framing = replace(bare, reference=total / seen.clip(min=1))
        if anchor != "content":
            centres = list(map(_content_centre, sample, matrices))
            framing.content_centre = tuple(np.median(centres, axis=0).tolist())
        # Each is compared with the mean of the others, as a new scan will be.
        fits = [
            _correlation(image, view, (total - image) / (seen - view).clip(min=1))
            for image, view in glances
        ]
        usual = float(np.median(fits))
        coverages = [_coverage(view, framing.reference) for _, view in glances]
        framing.least_coverage = _LEAST_COVERAGE * float(np.median(coverages))
        if len(sample) >= _FEWEST_FOR_LIKENESS and usual >= _LEAST_LIKENESS:
            spread = float(median_abs_deviation(fits, scale="normal"))
            framing.failed_fit = min(usual - _USUAL_DEVIATIONS * spread, _NOTHING_ALIKE * usual)
            drop = max(_LEAST_DROP, _USUAL_DEVIATIONS * spread, _USUAL_MISFITS * (1 - usual))
            framing.doubtful_fit = max(usual - drop, framing.failed_fit)
        kept = [one.share_kept(view) for one, (_, view) in zip(sample, glances, strict=True)]
        return framing, float(np.mean(fits) + _KEPT_WEIGHT * np.mean(kept))

    def place(self, placed: Placed, usual_shape: Shape) -> Matrix:
        """Map the grid's indices to a scan's."""
        scan = placed.scan
        same_shape = scan.shape == usual_shape
        same_affine = np.allclose(scan.ras_affine(), self.scan_affine, atol=1e-4)
        as_usual = same_shape and (same_affine or self.anchor == "centre" or not scan.voxel_size)
        if self.anchor == "content" or as_usual:
            return self._matrix(placed, self.anchor)
        matrices = [self._matrix(placed, anchor) for anchor in ANCHORS]
        glances = [placed.glance(matrix) for matrix in matrices]
        # A sliver of overlap correlates well by chance.
        least_overlap = max(view.sum() for _, view in glances) / 2
        merits = [
            _correlation(image, view, self.reference) if view.sum() >= least_overlap else -np.inf
            for image, view in glances
        ]
        merits[ANCHORS.index(self.anchor)] += self.preference
        return matrices[int(np.argmax(merits))]

    def inspect(self, placed: Placed, matrix: Matrix) -> Finding:
        """Compare a scan with the training scans."""
        image, view = placed.glance(matrix)
        fit = _correlation(image, view, self.reference)
        finding = Finding(fit, _coverage(view, self.reference))
        unlike = f"is unlike the training scans: it correlates {finding.fit:.2f} with their mean"
        if finding.fit < self.failed_fit:
            return finding.failed(unlike)
        if finding.fit < self.doubtful_fit:
            return finding.doubtful(unlike)
        if finding.coverage < self.least_coverage:
            share = f"{finding.coverage:.0%}"
            return finding.doubtful(f"covers only {share} of what the training scans show")
        return finding

    def _matrix(self, placed: Placed, anchor: Anchor) -> Matrix:
        scan, outline, steps, shape = placed
        if anchor == "content":
            matrix = shifted(outline.corner) @ centred(outline.shape, steps, shape)
            # By whole voxels, which blurs nothing.
            off = _content_centre(placed, matrix) - self.content_centre
            return matrix @ shifted(np.trunc(off.round(3)))
        concentric = placed.centred()
        if anchor == "centre" or not scan.voxel_size:
            return concentric
        matrix = between(scan.ras_affine(), self.affine)
        # Some tools change the voxel size and leave the origin, which is then a little off.
        rescaled = not np.allclose(scan.ras_affine()[:3, :3], self.scan_affine[:3, :3])
        near = np.abs(between(concentric, matrix) - np.eye(4)) < [1e-3, 1e-3, 1e-3, 0.5]
        return concentric if rescaled and near.all() else matrix


def centred(shape: ArrayLike, steps: Matrix, grid_shape: Shape) -> Matrix:
    """Map a grid's indices to those of an array on which it is centred, to a whole voxel."""
    resized = cover(np.asarray(shape), steps)
    return about_centres(shape, resized, steps) @ shifted(np.trunc((resized - grid_shape) / 2))


def cover(shape: NDArray[Any], steps: Matrix) -> NDArray[np.int_]:
    """Give an array's shape in voxels `steps` times as wide."""
    # Resampled axes get an even length, so that any two of them share a centre exactly.
    return np.where(steps == 1, np.rint(shape), 2 * np.ceil(shape / steps / 2 - 1e-3)).astype(int)


def _content_centre(placed: Placed, matrix: Matrix) -> Matrix:
    middle = placed.outline.corner + (placed.outline.shape - 1) / 2
    return nib.affines.apply_affine(np.linalg.inv(matrix), middle)


def _coverage(view: Volume, reference: Volume) -> float:
    return float((reference * view).sum() / (reference.sum() or 1))


def _correlation(image: Volume, view: Volume, reference: Volume) -> float:
    """Correlate where the scan has content. Its edge would be a likeness of any two boxes."""
    inside = view > 1 / 2
    if inside.sum() < 2:
        return 0.0
    own = image[inside] / view[inside]
    own -= own.mean()
    others = reference[inside] - reference[inside].mean()
    return float(own @ others / (np.linalg.norm(own) * np.linalg.norm(others) or 1))
