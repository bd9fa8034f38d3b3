"""The interface of a backbone."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

import torch
from torch import nn

from sksurvssl._training import identify, identify_module, seeded
from sksurvssl.backbones._factory import Factory, call_factory
from sksurvssl.io import Inputs
from sksurvssl.nn import Encoder, TableViews, Views
from sksurvssl.preprocessing import (
    Column,
    Dataset,
    Intensity,
    Modality,
    Recipe,
    Schema,
    Shape,
    columns_of,
)

_CHUNK_VALUES = 16 * 96**3  # inputs whose activations take about 2 GB in the largest backbone
_MOST_PREDICTED_ROWS = 2048

ChunkSize = int | Literal["auto"] | None


@dataclass(frozen=True)
class Defaults:
    """What the estimators' "auto" means for a backbone."""

    optimizer: Literal["lars", "adamw"] = "adamw"
    adamw_rate: float = 1e-3
    pretraining_batch_size: int = 64
    pretraining_epochs: int = 10
    tuning_rate: float = 1e-3
    """Of the backbone's own weights, under a survival head."""
    tuning_batch_size: int | None = 16
    """None grows with the number of rows."""
    tuning_epochs: int = 40
    tuning_cosine: bool = True
    steady_rate: float = 0.0
    """Up to this rate, tuning hardly moves its features."""
    rotating_subjects: int = 0
    """With up to this many, it learns so little that its heads may hold out different ones."""


@dataclass(frozen=True)
class Backbone:
    """What turns a row into features. A subclass's fields are saved with a model."""

    #: Every backbone, by its tag.
    registry: ClassVar[dict[str, type["Backbone"]]] = {}

    #: Names it in saved models, and so never changes.
    tag: ClassVar[str]
    #: The value of the estimators' `backbone` that selects it.
    choice: ClassVar[str | None] = None
    #: The class of its network. A user's factory that builds one gets this backbone too.
    network: ClassVar[type[nn.Module] | None] = None
    #: How scans reach it; None for a backbone that reads tables.
    recipe: ClassVar[Recipe | None] = None
    defaults: ClassVar[Defaults] = Defaults()

    factory: Factory | None = None
    """A user's class or function, which builds the network in place of `make`."""

    def __init_subclass__(cls) -> None:
        Backbone.registry[cls.tag] = cls

    @classmethod
    def recognises(cls, module: nn.Module, shape: Shape) -> bool:
        """Tell whether what a user's factory built for `shape` is this backbone's network."""
        return cls.network is not None and isinstance(module, cls.network)

    @property
    def needed_without_pretraining(self) -> bool:
        """Tell whether a survival head needs it even when it starts untrained."""
        return True

    def make(self, shape: Shape) -> nn.Module:
        """Make an untrained network for rows of `shape`."""
        raise NotImplementedError

    def input_shapes(self, schema: Schema) -> list[Shape]:
        """Give the shape of a row for each modality's network, or for the table's."""
        return [m.shape for m in schema.modalities] or [(len(schema.covariates.names),)]

    def fit_modality(
        self, column: Column, intensity: Intensity, voxel_size: float | None
    ) -> Modality:
        """Learn how one column of scans reaches the network."""
        assert self.recipe is not None
        return self.recipe.fit(column, intensity, voxel_size)

    def initialise(self, encoder: Encoder, data: Dataset) -> None:
        """Set weights from the training rows, before any training."""

    def pretraining_views(self, data: Dataset) -> list[Views]:
        """Give each modality's augmentation, or the table's."""
        return [TableViews(torch.from_numpy(data.covariates))]

    def tuning_views(self, data: Dataset) -> list[Views]:
        """Give the augmentations under a survival head. A table has none."""
        return self.pretraining_views(data) if data.volumes else []

    def count_features(self, module: nn.Module, shape: Shape) -> int:
        """Run a network once, which checks it and gives any lazy layers their weights."""
        try:
            with torch.no_grad():
                return module.eval()(torch.zeros(2, *shape)).flatten(1).shape[1]
        except (RuntimeError, ValueError, AttributeError, IndexError) as error:
            raise ValueError(
                f"backbone must map a batch of shape {('n', *shape)} to (n, features): {error}"
            ) from error

    def fit_schema(self, inputs: Inputs, intensity: Intensity, voxel_size: float | None) -> Schema:
        """Learn how inputs reach the networks."""
        fit_modality = partial(self.fit_modality, intensity=intensity, voxel_size=voxel_size)
        return Schema.fit(inputs, fit_modality, intensity)

    def check_scans(self, inputs: Inputs, intensity: Intensity, voxel_size: float | None) -> None:
        """Refuse scans that cannot be used, but learn nothing."""
        for column in columns_of(inputs, intensity):
            assert self.recipe is not None
            self.recipe.check(column, intensity, voxel_size)

    def build(self, shapes: list[Shape]) -> Encoder:
        """Make an untrained network for each shape."""
        modules = [
            call_factory(self.factory, shape) if self.factory else self.make(shape)
            for shape in shapes
        ]
        sizes = [self.count_features(*pair) for pair in zip(modules, shapes, strict=True)]
        return Encoder(modules, shapes, sizes)

    def build_for(self, data: Dataset) -> Encoder:
        """Make the networks from which training on these rows starts."""
        encoder = self.build(self.input_shapes(data.schema))
        self.initialise(encoder, data)
        return encoder

    def is_steady(self, rate: float) -> bool:
        """Tell whether a linear model of its features stays valid while it is tuned at `rate`."""
        return rate <= self.defaults.steady_rate

    def identify(self, encoder: Encoder) -> str:
        """Hash networks of this backbone: their weights and, if a user wrote them, their work."""
        networks = [
            identify_module(module, shape if self.factory else None)
            for module, shape in zip(encoder.backbones, encoder.shapes, strict=True)
        ]
        return identify([self.tag, networks], "backbone")

    def identify_untrained(
        self, inputs: Inputs, intensity: Intensity, voxel_size: float | None
    ) -> str:
        """Hash what it builds for these inputs."""
        if self.factory is None:
            return identify(self, "backbone")
        shapes = self.input_shapes(self.fit_schema(inputs, intensity, voxel_size))
        hashes = set()
        for _ in range(2):
            with seeded(0):
                hashes.add(self.identify(self.build(shapes)))
        if len(hashes) > 1:
            raise ValueError(
                "checkpoint_dir and memory must tell this fit from others, but backbone builds "
                "another network at each call. Let it draw its random numbers from torch."
            )
        return hashes.pop()

    def chunk_size(self, setting: ChunkSize, schema: Schema, n_views: int = 1) -> int | None:
        """Give the rows to train on at a time; None is the whole batch."""
        if setting != "auto":
            return setting
        if not schema.modalities:
            return None
        values = sum(math.prod(shape) for shape in self.input_shapes(schema))
        return max(1, _CHUNK_VALUES // (n_views * values))

    def prediction_chunk_size(self, setting: ChunkSize, schema: Schema) -> int:
        """Give the rows to predict at a time."""
        limits = self.chunk_size(setting, schema), self.chunk_size("auto", schema)
        return min([_MOST_PREDICTED_ROWS, *filter(None, limits)])
