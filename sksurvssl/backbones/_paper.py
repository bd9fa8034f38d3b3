"""The TE-SSL paper's encoder, with its inputs and its recipe."""

from dataclasses import dataclass

from torch import nn

from sksurvssl.backbones._base import Backbone, Defaults
from sksurvssl.nn import PaperEncoder, Views, VolumeViews
from sksurvssl.preprocessing import Dataset, GridRule, Recipe, Schema, Shape


@dataclass(frozen=True)
class Paper(Backbone):
    """`PaperEncoder` on crops of 96³ voxels."""

    tag = "paper"
    choice = "paper"
    network = PaperEncoder
    # The paper's scans were 121 x 145 x 121 voxels of 1.5 mm.
    recipe = Recipe(GridRule(finest=1.5, smallest=96, largest=(121, 145, 121)))
    defaults = Defaults(
        optimizer="lars",
        pretraining_batch_size=128,
        pretraining_epochs=50,
        tuning_rate=1e-4,
        tuning_cosine=False,
    )

    def make(self, shape: Shape) -> PaperEncoder:
        """Make the encoder."""
        return PaperEncoder()

    def input_shapes(self, schema: Schema) -> list[Shape]:
        """Give the shape of a crop, whatever the grid."""
        return [PaperEncoder.input_shape] * len(schema.modalities)

    def count_features(self, module: nn.Module, shape: Shape) -> int:
        """Spare the second that a pass would take, unless a user has changed the network."""
        if self.factory is None and isinstance(module, PaperEncoder):
            return module.linear.out_features
        return super().count_features(module, shape)

    def pretraining_views(self, data: Dataset) -> list[Views]:
        """Crop at random, flip, blur and add noise."""
        return [
            VolumeViews(shape, margin=0, flip=True, blur=True, noise=0.1)
            for shape in self.input_shapes(data.schema)
        ]
