"""Between estimators and documents of the current format.

A document nests lists, tuples, arrays, tensors and JSON values. Each of its objects is a
dictionary with a tag.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from sklearn.frozen import FrozenEstimator

from sksurvssl._training import seeded
from sksurvssl.backbones import Backbone, Factory
from sksurvssl.estimators import SAMPLERS, DeepHitSurvival, RandomizedDAEnsemble, TESSLPretrainer
from sksurvssl.persistence._layout import ESTIMATORS, RECORDS
from sksurvssl.persistence._networks import Document, decode_network, encode_network

Estimator: TypeAlias = DeepHitSurvival | RandomizedDAEnsemble | TESSLPretrainer

# Code, paths and devices belong to one machine, and do not bear on predictions.
_LOCAL = ("callbacks", "checkpoint_dir", "device", "mask", "memory", "n_jobs")
_RECORD_TAGS = {layout.kind: tag for tag, layout in RECORDS.items()}


def encode(value: object) -> Any:
    """Describe an estimator, or any part of its parameters or state."""
    if isinstance(value, FrozenEstimator):
        return {"tag": "frozen"}  # it is the fitted `encoder_`, which is stored once
    if isinstance(value, Estimator):
        return _encode_estimator(value)
    if type(value) in _RECORD_TAGS:
        tag = _RECORD_TAGS[type(value)]
        return {"tag": tag, **_encode_attributes(value, RECORDS[tag].attributes)}
    if isinstance(value, Backbone):
        settings = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"tag": "backbone", "kind": value.tag, "settings": encode(settings)}
    if callable(value):
        return _encode_factory(value)
    if isinstance(value, Mapping):
        return {"tag": "mapping", "items": {key: encode(item) for key, item in value.items()}}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"tag": "names", "names": value.tolist()}
    if isinstance(value, list | tuple):
        items = [encode(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def _encode_attributes(value: object, attributes: dict[str, str]) -> Document:
    present = {key: name for key, name in attributes.items() if hasattr(value, name)}
    return {key: encode(getattr(value, name)) for key, name in present.items()}


def _encode_factory(factory: Factory) -> Document:
    for tag, kind in Backbone.registry.items():
        if factory is kind.network:
            return {"tag": "network_class", "kind": tag}
    return {"tag": "own_factory", "name": getattr(factory, "__name__", "a factory")}


def _encode_estimator(model: Estimator) -> Document:
    tag = next(tag for tag, layout in ESTIMATORS.items() if isinstance(model, layout.kind))
    state = _encode_attributes(model, ESTIMATORS[tag].attributes)
    if state:
        record = model.record_.anonymous(of_scans=bool(model.schema_.modalities))
        state["training_record"] = encode(record)
    return {
        "tag": tag,
        "parameters": {name: encode(value) for name, value in _portable_parameters(model).items()},
        "state": state,
        "network": encode_network(model.module_) if hasattr(model, "module_") else None,
    }


def _portable_parameters(model: Estimator) -> dict[str, object]:
    parameters = {k: v for k, v in model.get_params(deep=False).items() if k not in _LOCAL}
    if isinstance(parameters["random_state"], np.random.RandomState):
        del parameters["random_state"]
    sampler = parameters.get("sampler")
    if not isinstance(sampler, str) or sampler not in SAMPLERS:
        parameters.pop("sampler", None)
    return parameters


@dataclasses.dataclass
class Decoder:
    """Builds what a document describes. Only the classes of `_layout` and backbones are built."""

    factory: Factory | None
    """The user's own, which a file cannot hold."""

    def estimator(self, document: Document) -> Estimator:
        """Build an estimator, fitted or not."""
        kind, attributes = ESTIMATORS[document["tag"]]
        state = {attributes[key]: self.value(item) for key, item in document["state"].items()}
        parameters = {
            name: FrozenEstimator(state["encoder_"]) if _is_frozen(item) else self.value(item)
            for name, item in document["parameters"].items()
        }
        model = kind(**parameters)
        vars(model).update(state)
        if document["network"] is not None:
            with seeded(0), torch.inference_mode(False):
                model.module_ = decode_network(document["network"], model.backbone_).eval()
        return model

    def value(self, document: Any) -> Any:
        """Build any part of an estimator's parameters or state."""
        match document:
            case list():
                return [self.value(item) for item in document]
            case tuple():
                return tuple(self.value(item) for item in document)
            case {"tag": "mapping", "items": items}:
                return {key: self.value(item) for key, item in items.items()}
            case {"tag": "names", "names": names}:
                return np.array(names, dtype=object)
            case {"tag": "backbone", "kind": kind, "settings": settings}:
                return Backbone.registry[kind](**self.value(settings))
            case {"tag": "network_class", "kind": kind}:
                return Backbone.registry[kind].network
            case {"tag": "own_factory", "name": name}:
                if self.factory is None:
                    raise ValueError(
                        f"This model has its own backbone ({name}): pass load(backbone=)."
                    )
                return self.factory
            case {"tag": tag} if tag in ESTIMATORS:
                return self.estimator(document)
            case {"tag": tag}:
                kind, attributes = RECORDS[tag]
                return kind(**{name: self.value(document[key]) for key, name in attributes.items()})
        return document


def _is_frozen(document: object) -> bool:
    return isinstance(document, dict) and document["tag"] == "frozen"
