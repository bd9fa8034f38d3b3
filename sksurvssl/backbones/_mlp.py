"""The default backbone for tables."""

from dataclasses import dataclass

from sksurvssl.backbones._base import Backbone, Defaults
from sksurvssl.nn import MLP
from sksurvssl.preprocessing import Shape


@dataclass(frozen=True)
class TableMLP(Backbone):
    """A residual perceptron."""

    tag = "mlp"
    choice = "auto"
    defaults = Defaults(tuning_batch_size=None, tuning_epochs=100, tuning_cosine=False)

    width: int = 64

    @property
    def needed_without_pretraining(self) -> bool:
        """Say no: the head has an MLP of its own."""
        return False

    def make(self, shape: Shape) -> MLP:
        """Make the perceptron."""
        return MLP(shape[0], self.width)
