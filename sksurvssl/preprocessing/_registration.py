"""The stage that warps each scan onto a template of the training scans."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, reduce
from typing import Self

import joblib
import numpy as np
import torch
from torch import Tensor

from sksurvssl.io import Volume, cached, in_threads
from sksurvssl.preprocessing._deformation import Deformation, RegistrationMethod
from sksurvssl.preprocessing._intensity import LevelRule
from sksurvssl.preprocessing._resampling import index_to_places, transform
from sksurvssl.preprocessing._stages import Maps, Sample, Stage

_FIRST_ROUND_STEP = 4  # the first round only sharpens the template, so it takes every fourth scan


@dataclass(frozen=True, eq=False)
class Registration(Stage):
    """Registers the first channel, and moves all channels with it."""

    method: RegistrationMethod
    template: Volume
    level_rule: LevelRule | None
    """If given, removes an image's level, which the method would mistake for size."""

    @classmethod
    def to_mean(
        cls, sample: Sample, method: RegistrationMethod, level_rule: LevelRule | None = None
    ) -> Self:
        """Learn the template: the mean of the scans, once each is registered to it."""
        images = sample.images()
        if level_rule:
            images = np.stack([_levelled(image, level_rule) for image in images])
        # The candidates of a search share each fold's template.
        key = joblib.hash((method, images), hash_name="sha1")
        template = cached(key, lambda: _mean_shape(images, method).ravel())
        return cls(method, template.reshape(images.shape[1:]).copy(), level_rule)

    def transform(self, maps: Maps) -> Maps:
        """Bring the channels onto the template."""
        deformation = self._register(maps)
        jacobian = deformation.jacobian
        if maps.jacobian.ndim:  # an earlier registration left one
            jacobian = jacobian * deformation.apply(maps.jacobian[None])[0]
        return maps._replace(channels=deformation.apply(maps.channels), jacobian=jacobian)

    def pull_back(self, values: Tensor, maps: Maps) -> Tensor:
        """Apply the transpose of the warp, which keeps the total."""
        _, transpose = torch.func.vjp(self._register(maps).apply, values[None])[:2]
        return transpose(values[None])[0][0]

    def locate(self, maps: Maps) -> Tensor:
        """Give the index in `maps` of each voxel of the template, in shape (3, x, y, z)."""
        places = self._register(maps).places[0].movedim(-1, 0).flip(0)
        return transform(np.linalg.inv(index_to_places(self.template.shape)), places)

    def __getstate__(self) -> dict[str, object]:
        # The solver is large, and follows from the fields.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _solver(self) -> Callable[[Tensor], Deformation]:
        return self.method.aim_at(torch.tensor(self.template))

    def _register(self, maps: Maps) -> Deformation:
        image = maps.channels[0]
        if self.level_rule:
            image = torch.from_numpy(_levelled(image.numpy(), self.level_rule))
        return self._solver(image)


def _mean_shape(images: Volume, method: RegistrationMethod) -> Volume:
    template = torch.from_numpy(images.mean(axis=0))
    for sample in (images[::_FIRST_ROUND_STEP], images):
        template = _registered_mean(torch.from_numpy(sample), method.aim_at(template))
    return template.numpy()


def _registered_mean(images: Tensor, register: Callable[[Tensor], Deformation]) -> Tensor:
    warped = in_threads(lambda image: register(image).apply(image[None])[0], images)
    return reduce(torch.add, warped) / len(images)


def _levelled(image: Volume, rule: LevelRule) -> Volume:
    return image / np.float32(rule.measure(image)) if image.any() else image
