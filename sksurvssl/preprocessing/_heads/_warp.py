"""The dense warp from the template to a head that is linearly aligned."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sksurvssl.preprocessing._heads._frame import blur, follow, lattice, read_at, side_of


@dataclass(frozen=True)
class WarpLevel:
    """Symmetric demons with momentum, on one lattice. Lengths are in millimetres."""

    n_steps: int
    least_depth: float
    """Only voxels this deep in the template's brain pull. A negative depth adds the dark rim."""
    step_smoothing: float
    """The deviation of the blur of each step; 0 is none."""
    field_smoothing: float
    """The deviation of the blur of the displacements after each step."""
    composes: bool
    """Composed steps can stretch tissue manyfold without folding it. Added ones are faster."""
    step_length: float = 2.0
    """In voxels, of which a step is at most half."""
    momentum: float = 0.5
    noise: float = 0.02
    """A variance, for images whose white matter is 1."""

    def find(self, image: Tensor, target: Tensor, depth: Tensor) -> Tensor:
        """Give the displacements at which `image` matches `target`. All share a lattice."""
        side = side_of(target)
        points = lattice(side, target.device)
        moves = torch.zeros_like(points)
        pull = ((depth - self.least_depth) / side + 0.5).clamp_(0, 1)
        # Half of the box is neither brain nor near it, and need not be read.
        near = (depth > self.least_depth - 2 * side).flatten().nonzero()[:, 0]
        near_points = points.flatten(1)[:, near]
        pull *= self.step_length * side
        warped = target.clone()
        velocity = torch.zeros_like(moves)
        for _ in range(self.n_steps):
            moved = moves.flatten(1).index_select(1, near).add_(near_points)
            warped.view(-1).index_copy_(0, near, read_at(image[None], moved)[0])
            misfit = target - warped
            slopes = torch.gradient(target.lerp(warped, 0.5))
            # The misfit in the denominator bounds the step.
            resistance = misfit.square().add_(self.noise)
            for slope in slopes:
                resistance.addcmul_(slope, slope)
            force = misfit.mul_(pull).div_(resistance)
            velocity *= self.momentum
            if self.step_smoothing:
                velocity += blur(torch.stack(slopes).mul_(force), self.step_smoothing / side)
            else:
                for component, slope in zip(velocity, slopes, strict=True):
                    component.addcmul_(slope, force)
            moves = follow(velocity, moves) if self.composes else moves.add_(velocity)
            moves = blur(moves, self.field_smoothing / side)
        return moves
