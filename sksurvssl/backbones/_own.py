"""The backbones of users' own networks."""

from dataclasses import dataclass

from sksurvssl.backbones._base import Backbone
from sksurvssl.backbones._mlp import TableMLP
from sksurvssl.nn import Views, VolumeViews
from sksurvssl.preprocessing import Dataset, GridRule, Recipe

_SIDE_TO_SHIFT = 12  # a view moves by up to a twelfth of the shortest side


@dataclass(frozen=True)
class OwnScanNetwork(Backbone):
    """A network that reads the scans at their own resolution."""

    tag = "own_scan_network"
    recipe = Recipe(GridRule(max_voxels=2**23))

    def pretraining_views(self, data: Dataset) -> list[Views]:
        """Shift, flip, blur and add noise."""
        return [
            VolumeViews(
                shape, margin=min(shape[1:]) // _SIDE_TO_SHIFT, flip=True, blur=True, noise=0.1
            )
            for shape in self.input_shapes(data.schema)
        ]


@dataclass(frozen=True)
class OwnTableNetwork(Backbone):
    """A network that reads the coded covariates."""

    tag = "own_table_network"
    defaults = TableMLP.defaults
