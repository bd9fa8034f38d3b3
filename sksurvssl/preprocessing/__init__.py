"""From scans and covariates to what the models read.

`Morphometry` and `ScanQualityWarning` are for users. The other names serve the rest of the package.
"""

from sksurvssl.preprocessing._background import BackgroundRule
from sksurvssl.preprocessing._base import SchemaEstimator
from sksurvssl.preprocessing._common_space import warp
from sksurvssl.preprocessing._covariates import CovariateCoder
from sksurvssl.preprocessing._dataset import Dataset, VolumeStack
from sksurvssl.preprocessing._demons import Demons
from sksurvssl.preprocessing._findings import ScanQualityWarning
from sksurvssl.preprocessing._framing import Framing
from sksurvssl.preprocessing._grid import GridRule, ImageGrid
from sksurvssl.preprocessing._heads import (
    N_REGIONS,
    TISSUES,
    AffineSearch,
    Averaging,
    BrainTissues,
    CompanionGrid,
    ContrastModel,
    DarkAndGrey,
    HeadAlignment,
    HeadGrid,
    HeadShares,
    RigidSearch,
    Standards,
    Stripping,
    Thumbnails,
    WarpLevel,
    regions,
    template,
    to_mni,
)
from sksurvssl.preprocessing._intensity import FOREGROUND, LevelRule
from sksurvssl.preprocessing._modality import Column, Modality, Scaling
from sksurvssl.preprocessing._morphometry import Morphometry, pictures_on_template
from sksurvssl.preprocessing._outline import Intensity, spread_evenly
from sksurvssl.preprocessing._recipes import GREY_MATTER, TISSUE_SHARES, Recipe, is_anatomical
from sksurvssl.preprocessing._registration import Registration
from sksurvssl.preprocessing._resampling import (
    Shape,
    between,
    index_to_places,
    indices,
    interpolate,
    resample,
    resize,
    transform,
)
from sksurvssl.preprocessing._schema import Schema, columns_of
from sksurvssl.preprocessing._splines import Splines
from sksurvssl.preprocessing._stages import StagePipeline
from sksurvssl.preprocessing._tissues import Downsampling, Modulation, PlainScan, TissueClasses

__all__ = [
    "FOREGROUND",
    "GREY_MATTER",
    "N_REGIONS",
    "TISSUES",
    "TISSUE_SHARES",
    "AffineSearch",
    "Averaging",
    "BackgroundRule",
    "BrainTissues",
    "Column",
    "CompanionGrid",
    "ContrastModel",
    "CovariateCoder",
    "DarkAndGrey",
    "Dataset",
    "Demons",
    "Downsampling",
    "Framing",
    "GridRule",
    "HeadAlignment",
    "HeadGrid",
    "HeadShares",
    "ImageGrid",
    "Intensity",
    "LevelRule",
    "Modality",
    "Modulation",
    "Morphometry",
    "PlainScan",
    "Recipe",
    "Registration",
    "RigidSearch",
    "Scaling",
    "ScanQualityWarning",
    "Schema",
    "SchemaEstimator",
    "Shape",
    "Splines",
    "StagePipeline",
    "Standards",
    "Stripping",
    "Thumbnails",
    "TissueClasses",
    "VolumeStack",
    "WarpLevel",
    "between",
    "columns_of",
    "index_to_places",
    "indices",
    "interpolate",
    "is_anatomical",
    "pictures_on_template",
    "regions",
    "resample",
    "resize",
    "spread_evenly",
    "template",
    "to_mni",
    "transform",
    "warp",
]
