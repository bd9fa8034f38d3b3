"""Aligning a PET, or any other image of a head, rigidly to that head's T1 scan."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from sksurvssl.preprocessing._heads._affine import RIGID, AffineSearch, Pose, Target
from sksurvssl.preprocessing._heads._alignment import Head
from sksurvssl.preprocessing._heads._frame import (
    MEDIUM,
    blur,
    halve,
    invert,
    lattice,
    read_at,
    to_box,
    to_mni,
)
from sksurvssl.preprocessing._heads._picture import Picture, in_view
from sksurvssl.preprocessing._heads._template import template
from sksurvssl.preprocessing._heads._tissues import BrainTissues
from sksurvssl.preprocessing._resampling import Matrix


@dataclass(frozen=True)
class RigidSearch:
    """Models the image as a blurred mixture of the T1's tissues, whatever their brightness.

    It starts from the headers, in case the two share a world, and from a search for the brain.
    """

    search: AffineSearch = field(default_factory=AffineSearch)
    tissues: BrainTissues = field(default_factory=BrainTissues)
    blurs: tuple[float, ...] = (2.0, 5.0)
    """Deviations in millimetres, whose mixtures cover MRI and PET."""
    margin: float = 6.0
    """So many millimetres around the brain count."""
    n_starts: int = 3
    n_rounds: int = 3
    """Of fitting the mixture, and then the pose."""
    n_steps: int = 5
    ridge: float = 1e-6

    def find(self, picture: Picture, head: Head) -> Pose:
        """Map the box, as it lies on `head` before the warp, into the world of `picture`."""
        device = picture.values.device
        maps, brain = self._unwarped(head, device)
        mixture = _Mixture(self, maps, picture.at_resolution(MEDIUM))
        coarse, _ = self.search.even_out(picture)
        pattern = halve(torch.stack([brain, mixture.mask]))
        # The head has the size that the T1 shows; only its pose is new.
        _, scales, right = np.linalg.svd(head.to_world[:3, :3])
        stretch = right.T @ np.diag(scales) @ right
        rotations = self.search.turns(self.search.usual_nods, self.search.rare_turns, (1.0,))
        found = self.search.locate(coarse, pattern, [turn @ stretch for turn in rotations])
        starts = [head.to_world, *(pose.to_world for pose in found[: self.n_starts])]
        pose = max((mixture.refine(start) for start in starts), key=lambda pose: pose.fit)
        for _ in range(self.n_rounds):
            pose = mixture.refine(pose.to_world)
        return pose

    def fit_as_standard(self, picture: Picture) -> float:
        """Give the fit that an image has if it is in MNI space already."""
        maps = template(picture.values.device)
        tissues = halve(torch.stack([maps.fluid, maps.grey, maps.white]))
        box_to_mni = to_mni((1, 1, 1), 1) @ np.linalg.inv(to_box((1, 1, 1), 1))
        return _Mixture(self, tissues, picture.at_resolution(MEDIUM)).predict(box_to_mni)[1]

    def _unwarped(self, head: Head, device: torch.device) -> tuple[Tensor, Tensor]:
        """Give the three tissues, and grey and white matter together, on the medium lattice."""
        warped = halve(self.tissues.split(head.image)).to(device)
        back = invert(halve(head.moves).to(device))
        maps = read_at(warped, lattice(MEDIUM, device) + back)
        _, grey, white = maps
        return maps, grey + white


class _Mixture:
    """An image, and blurred maps of which it may be any weighted sum."""

    def __init__(self, settings: RigidSearch, maps: Tensor, picture: Picture) -> None:
        self.settings = settings
        self.picture = picture
        self.mask = halve(template(maps.device).depth) > -settings.margin
        self.points = lattice(MEDIUM, maps.device)[:, self.mask]
        blurred = [blur(maps, deviation / MEDIUM) for deviation in settings.blurs]
        self.maps = torch.cat([torch.ones_like(maps[:1]), *blurred])
        self.design = self.maps[:, self.mask].double()

    def predict(self, to_world: Matrix) -> tuple[Tensor, float]:
        """Give the sum that best matches the image in this pose, and their correlation."""
        places = self.picture.places(to_world, self.points)
        seen = in_view(places)
        values = self.picture.read_at(places).double()
        weighted = self.design * seen
        normal = weighted @ self.design.T
        normal.diagonal().add_(self.settings.ridge * len(values))
        weights = torch.linalg.solve(normal, weighted @ values)
        misfit = (values - weights @ self.design)[seen].square().sum()
        explained = 1 - misfit / (values[seen] - values[seen].mean()).square().sum()
        # A sliver of overlap is matched well by chance.
        fit = explained.nan_to_num(0, 0, 0).clamp(min=0).sqrt() * (2 * seen.double().mean()).clamp(
            max=1
        )
        return torch.tensordot(weights.float(), self.maps, 1), float(fit)

    def refine(self, to_world: Matrix) -> Pose:
        """Move towards the best sum, without deforming the head."""
        expected, fit = self.predict(to_world)
        if fit == 0:
            return Pose(fit, to_world)
        linear = np.eye(4)
        linear[:3, :3] = to_world[:3, :3]
        freedom = np.linalg.inv(linear)[:3, :3] @ RIGID @ linear
        target = Target(self.settings.search, expected, self.mask)
        moved = target.refine(self.picture, to_world, freedom, self.settings.n_steps).to_world
        # Each step is rigid only to first order.
        left, _, right = np.linalg.svd(moved[:3, :3] @ np.linalg.inv(to_world[:3, :3]))
        moved = moved.copy()
        moved[:3, :3] = left @ right @ to_world[:3, :3]
        return Pose(self.predict(moved)[1], moved)
