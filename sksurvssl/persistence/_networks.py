"""Networks as documents. Their sizes come from their tensors, not from parameters or defaults."""

from typing import Any

from sksurvssl.backbones import Backbone
from sksurvssl.nn import Encoder, SurvivalNetwork
from sksurvssl.persistence._layout import HEAD

Document = dict[str, Any]


def encode_network(module: Encoder | SurvivalNetwork) -> Document:
    """Describe an estimator's `module_`, as an encoder or None and a head or None."""
    if isinstance(module, Encoder):
        return {"encoder": _encode_encoder(module), "head": None}
    head: Document = {key: getattr(module, name) for key, name in HEAD.items()}
    head["hidden"] = list(zip(module.weights, module.biases, strict=True))
    return {"encoder": module.encoder and _encode_encoder(module.encoder), "head": head}


def decode_network(document: Document, backbone: Backbone) -> Encoder | SurvivalNetwork:
    """Build an estimator's `module_`."""
    if document["head"] is None:
        return _decode_encoder(document["encoder"], backbone)
    head = document["head"]
    n_members, _, n_causes = head["hazard_weights"].shape
    module = SurvivalNetwork(
        None,
        head["input_scale"],
        head["time_shapes"],
        n_causes=n_causes,
        n_members=n_members,
        hidden=[weight.shape[-1] for weight, _ in head["hidden"]],
    )
    weights = {name: head[key] for key, name in HEAD.items()}
    for layer, (weight, bias) in enumerate(head["hidden"]):
        weights |= {f"weights.{layer}": weight, f"biases.{layer}": bias}
    module.load_state_dict(weights)
    if document["encoder"] is not None:
        module.encoder = _decode_encoder(document["encoder"], backbone)
    return module


def _encode_encoder(encoder: Encoder) -> list[Document]:
    parts = zip(encoder.backbones, encoder.shapes, strict=True)
    return [{"input_shape": shape, "weights": dict(part.state_dict())} for part, shape in parts]


def _decode_encoder(parts: list[Document], backbone: Backbone) -> Encoder:
    encoder = backbone.build([part["input_shape"] for part in parts])
    for module, part in zip(encoder.backbones, parts, strict=True):
        module.load_state_dict(part["weights"])
    return encoder
