"""Heads with a known truth: nilearn's template, moved and changed by plain SciPy."""

from functools import cache

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn import datasets
from scipy.ndimage import distance_transform_edt, gaussian_filter, map_coordinates
from scipy.spatial.transform import Rotation

SHAPE = 76, 92, 92
AFFINE = nib.affines.from_matvec(np.diag([2.5] * 3), [-94, -130, -130])
GREY, WHITE, VENTRICLES, LEFT_HIPPOCAMPUS, RIGHT_HIPPOCAMPUS = 1, 2, 51, 48, 47


@cache
def _mni():
    """Give maps at 2 mm with room for a skull, and their affine."""
    images = (
        datasets.load_mni152_brain_mask(1),
        datasets.load_mni152_gm_template(1),
        datasets.load_mni152_wm_template(1),
    )
    brain, grey, white = (
        np.pad(gaussian_filter(image.get_fdata(dtype=np.float32), 0.5)[::2, ::2, ::2], 12)
        for image in images
    )
    affine = images[0].affine @ nib.affines.from_matvec(2 * np.eye(3), [-24] * 3)
    outside = distance_transform_edt(brain < 0.5, 2)
    x, y, z = np.moveaxis(
        nib.affines.apply_affine(affine, np.moveaxis(np.indices(brain.shape), 0, -1)), -1, 0
    )
    labels = np.select([white > 0.5, grey > 0.5], [WHITE, GREY])
    labels[
        (grey + white < 0.5)
        & (distance_transform_edt(brain > 0.5, 2) > 20)
        & (z > 0)
        & (abs(x) > 1)
        & (y > -35)
    ] = VENTRICLES
    hippocampus = np.hypot(np.hypot(abs(x) - 27, (y + 18) / 2), z + 17) < 8
    labels[hippocampus] = np.where(x < 0, LEFT_HIPPOCAMPUS, RIGHT_HIPPOCAMPUS)[hippocampus]
    around = 0.9 * ((outside > 8) & (outside < 14)) + 0.5 * (outside >= 14) * (z < -30) * (
        np.hypot(x, y + 20) < 55
    )
    maps = {"fluid": 1 * (outside < 3), "grey": grey, "white": white, "around": around}
    return maps | {"labels": labels}, affine


def atlas():
    maps, affine = _mni()
    return nib.Nifti1Image(maps["labels"].astype(np.int16), affine)


class Person:
    """The template at some size and pose, perhaps with changed ventricles or left hippocampus."""

    def __init__(
        self, turn=(0, 0, 0), shift=(0, 0, 0), size=0.9, widening=0.0, shrinking=0.0, ripple=2.0
    ):
        world = nib.affines.apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1))
        rotation = Rotation.from_euler("xyz", turn, degrees=True)
        points = rotation.inv().apply((world - shift).reshape(-1, 3)).reshape(world.shape) / size
        points += ripple * np.sin(points[..., [1, 2, 0]] / 14)
        offsets = points - [0, -10, 16]
        nearness = np.exp(-np.square(offsets / [45, 80, 40]).sum(-1, keepdims=True))
        from_left = points - [-27, -18, -17]
        points += (
            shrinking
            * from_left
            * np.exp(-np.square(from_left / [14, 26, 14]).sum(-1, keepdims=True))
        )
        #: The MNI coordinates of each voxel.
        self.points = points - widening * nearness * offsets * [1, 0.2, 1]
        maps, affine = _mni()
        voxels = np.moveaxis(nib.affines.apply_affine(np.linalg.inv(affine), self.points), -1, 0)
        self.maps = {
            name: map_coordinates(np.float32(values), voxels, order=int(name != "labels"))
            for name, values in maps.items()
        }

    def paint(self, fluid, grey, white, around):
        maps = self.maps
        tissue = (grey - fluid) * maps["grey"] + (white - fluid) * maps["white"]
        return fluid * maps["fluid"] + tissue + around * maps["around"]

    def t1(self):
        noise = np.random.default_rng(0).normal(0, 10, SHAPE)
        return image(np.abs(self.paint(150, 450, 700, 800) + noise).round())

    def pet(self, grey, white):
        return image(gaussian_filter(self.paint(0.1, grey, white, 0.3), 1.1))

    def labels(self):
        return image(self.maps["labels"])

    def millilitres(self, name):
        return self.maps[name].sum() * np.linalg.det(AFFINE) / 1000


@cache
def two_heads():
    """Give the rows on which the stored models of heads were run. They must never change."""
    people = Person(turn=(10, 0, -5)), Person(size=0.85, widening=0.5)
    pets = [person.pet(grey, 1.8) for person, grey in zip(people, (1.1, 2.0), strict=True)]
    return pd.DataFrame({"t1": [person.t1() for person in people], "pet": pets, "age": [66, 81]})


def image(values, affine=AFFINE):
    return nib.Nifti1Image(np.asarray(values, np.float32), affine)
