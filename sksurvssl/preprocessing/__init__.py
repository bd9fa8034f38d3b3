"""From scans and covariates to what the models read.

`Morphometry` is for users. The other names serve the rest of the package.
"""

from sksurvssl.preprocessing._base import SchemaEstimator
from sksurvssl.preprocessing._covariates import CovariateCoder
from sksurvssl.preprocessing._dataset import Dataset, VolumeStack
from sksurvssl.preprocessing._demons import Demons
from sksurvssl.preprocessing._grid import GridRule, ImageGrid, Intensity, Shape, recentre, resize
from sksurvssl.preprocessing._intensity import FOREGROUND, LevelRule
from sksurvssl.preprocessing._modality import Modality, Scaling, spread_evenly
from sksurvssl.preprocessing._morphometry import Morphometry
from sksurvssl.preprocessing._recipes import GREY_MATTER, TISSUE_MAPS, Recipe, is_anatomical
from sksurvssl.preprocessing._registration import Registration
from sksurvssl.preprocessing._schema import Schema
from sksurvssl.preprocessing._splines import Splines
from sksurvssl.preprocessing._stages import StagePipeline
from sksurvssl.preprocessing._tissues import Downsampling, Modulation, PlainScan, TissueClasses

__all__ = [
    "FOREGROUND",
    "GREY_MATTER",
    "TISSUE_MAPS",
    "CovariateCoder",
    "Dataset",
    "Demons",
    "Downsampling",
    "GridRule",
    "ImageGrid",
    "Intensity",
    "LevelRule",
    "Modality",
    "Modulation",
    "Morphometry",
    "PlainScan",
    "Recipe",
    "Registration",
    "Scaling",
    "Schema",
    "SchemaEstimator",
    "Shape",
    "Splines",
    "StagePipeline",
    "TissueClasses",
    "VolumeStack",
    "is_anatomical",
    "recentre",
    "resize",
    "spread_evenly",
]
