"""Whole heads and stripped brains, in MNI space."""

from sksurvssl.preprocessing._heads._affine import AffineSearch
from sksurvssl.preprocessing._heads._alignment import HeadAlignment
from sksurvssl.preprocessing._heads._companion import RigidSearch
from sksurvssl.preprocessing._heads._contrast import ContrastModel
from sksurvssl.preprocessing._heads._frame import EXTENT, FINE, jacobian, lattice_shape, to_mni
from sksurvssl.preprocessing._heads._grids import CompanionGrid, HeadGrid, Thumbnails
from sksurvssl.preprocessing._heads._picture import world_affine
from sksurvssl.preprocessing._heads._recognition import standard_grids, with_anatomy
from sksurvssl.preprocessing._heads._regions import N_REGIONS, regions
from sksurvssl.preprocessing._heads._standards import Standards
from sksurvssl.preprocessing._heads._stripping import Stripping
from sksurvssl.preprocessing._heads._template import template
from sksurvssl.preprocessing._heads._tissues import (
    TISSUES,
    Averaging,
    BrainTissues,
    DarkAndGrey,
    HeadShares,
)
from sksurvssl.preprocessing._heads._warp import WarpLevel

__all__ = [
    "EXTENT",
    "FINE",
    "N_REGIONS",
    "TISSUES",
    "AffineSearch",
    "Averaging",
    "BrainTissues",
    "CompanionGrid",
    "ContrastModel",
    "DarkAndGrey",
    "HeadAlignment",
    "HeadGrid",
    "HeadShares",
    "RigidSearch",
    "Standards",
    "Stripping",
    "Thumbnails",
    "WarpLevel",
    "jacobian",
    "lattice_shape",
    "regions",
    "standard_grids",
    "template",
    "to_mni",
    "with_anatomy",
    "world_affine",
]
