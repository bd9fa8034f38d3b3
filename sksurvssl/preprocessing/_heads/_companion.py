"""Aligning a PET, or any other image of a head, rigidly to that head's T1 scan."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from sksurvssl.preprocessing._heads._affine import RIGID, AffineSearch, Pose, Target
from sksurvssl.preprocessing._heads._frame import (
    MEDIUM,
    blur,
    halve,
    invert,
    lattice,
    read_at,
    to_mni,
)
from sksurvssl.preprocessing._heads._head import Head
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
    margin: float = 14.0
    """So many millimetres around the brain count."""
    flesh_level: float = 0.3
    """Around the brain, what is this bright in the T1 is flesh, and not air or bone."""
    n_starts: int = 4
    n_rounds: int = 3
    """Of fitting the mixture, and then the pose."""
    n_steps: int = 5
    ridge: float = 1e-6

    def find(self, picture: Picture, head: Head) -> Pose:
        """Map the box, as it lies on `head` before the warp, into the world of `picture`."""
        device = picture.values.device
        maps = self._unwarped(head, device)
        mixture = _Mixture(self, maps, picture.at_resolution(MEDIUM))
        coarse, _ = self.search.even_out(picture)
        # The head has the size that the T1 shows; only its pose is new.
        _, scales, right = np.linalg.svd(head.to_world[:3, :3])
        stretch = right.T @ np.diag(scales) @ right
        rotations = self.search.turns(self.search.usual_nods, self.search.rare_turns, (1.0,))
        turns = [rotation @ stretch for rotation in rotations]
        mask = halve(mixture.mask[None].float())
        # A tracer that hardly enters the brain shows little but the outline of the head.
        outline = maps.sum(0, keepdim=True)
        starts = [head.to_world]
        for images, weights in ((halve(maps), mask), (halve(outline), torch.ones_like(mask))):
            found = self.search.locate(coarse, torch.cat([images, weights]), turns)
            starts += [pose.to_world for pose in found[: self.n_starts]]
        pose = max((mixture.refine(start) for start in starts), key=lambda pose: pose.fit)
        for _ in range(self.n_rounds):
            pose = mixture.refine(pose.to_world)
        return pose

    def fit_as_standard(self, picture: Picture) -> float:
        """Give the fit that an image has if it is in MNI space already."""
        maps = template(picture.values.device)
        tissues = halve(torch.stack([maps.fluid, maps.grey, maps.white]))
        box_to_mni = to_mni((1, 1, 1), 1)  # the indices of one central millimetre are points
        return _Mixture(self, tissues, picture.at_resolution(MEDIUM)).predict(box_to_mni)[1]

    def _unwarped(self, head: Head, device: torch.device) -> Tensor:
        """Give the brain's three tissues and the flesh around them, on the medium lattice."""
        warped = halve(self.tissues.split(head.image)).to(device)
        back = invert(halve(head.moves).to(device))
        tissues = read_at(warped, lattice(MEDIUM, device) + back)
        flesh = (head.unwarped.to(device) / self.flesh_level).clamp(max=1)
        return torch.cat([tissues, (flesh * (1 - tissues.sum(0)))[None]])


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
