"""From the documents of earlier formats to the current one.

Nothing here builds an object or reads a constant from the rest of the package: the numbers are
those of the releases that wrote each format, and must never change.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

Document = dict[str, Any]


def migrate(model: Document, written_in: int) -> Document:
    """Bring an estimator's document up to date, one format at a time."""
    for step in (_from_1_to_2, _from_2_to_3, _from_3_to_4)[written_in - 1 :]:
        model = step(model)
    return model


def _from_1_to_2(model: Document) -> Document:
    state = model["state"]
    for modality in state["schema_"]["fields"]["modalities"]:
        modality["fields"]["marks_warped"] = True
    if state.get("encoder_"):
        _from_1_to_2(state["encoder_"])
    if model["kind"] == "RandomizedDAEnsemble":
        model["params"]["grey_matter"] = False
        for voxels in state["voxels_"]:
            voxels["fields"]["mask"] = voxels["fields"]["mask"][None]
    return model


_ESTIMATORS = {
    "TESSLPretrainer": "pretrainer",
    "DeepHitSurvival": "deephit",
    "RandomizedDAEnsemble": "rda",
}
_STATE = {
    "feature_names_in_": "column_names",
    "n_features_in_": "n_columns",
    "schema_": "schema",
    "record_": "training_record",
    "history_": "history",
    "unique_times_": "knots",
    "n_causes_": "n_causes",
    "encoder_": "pretrainer",
    "limits_": "limits",
    "voxels_": "voxels",
    "groups_": "groups",
    "pooling_": "pooling",
    "feature_importances_": "importances",
    "baseline_hazard_": "baseline_hazard",
}
_UNCHANGED_RECORDS = {"CovariateCoder": "covariates", "Group": "learners", "Pooling": "pooling"}
_LEVEL_RULE = {"tag": "level_rule", "max_voxels": 2**18, "n_rounds": 3}
_SPLINES = {
    "tag": "splines",
    "n_steps": 6,
    "n_knots": 5.6,
    "knot_range": (3, 9),
    "reference_side": 25.0,
    "damping": 1.5,
    "bending": 4e-3,
    "stretching": 4e-4,
    "shifting": 1e-7,
}
_DEMONS = {
    "tag": "demons",
    "n_steps": 10,
    "momentum": 0.5,
    "smoothing": 1.0,
    "smoothing_reach": 5.0,
    "noise": 1e-3,
}


def _from_2_to_3(model: Document) -> Document:
    tag = _ESTIMATORS[model["kind"]]
    state = {_STATE[name]: _value(value) for name, value in model["state"].items()}
    # A mapping among the parameters was not wrapped, as one in the state was.
    parameters = {
        name: _mapping(value)
        if name == "grey_matter" and isinstance(value, dict)
        else _value(value)
        for name, value in model["params"].items()
    }
    network = None
    if model["weights"] is not None:
        pretrainer = state.get("pretrainer")
        state["backbone"] = (
            pretrainer["state"]["backbone"]
            if pretrainer
            else _backbone(parameters["backbone"], state["schema"])
        )
        network = _network(model["weights"], state)
        if tag == "deephit":
            state["linear_loss"] = None
    return {"tag": tag, "parameters": parameters, "state": state, "network": network}


def _value(value: Any) -> Any:
    match value:
        case list():
            return [_value(item) for item in value]
        case {"kind": "dict", "items": items}:
            return _mapping(items)
        case {"kind": "names", "names": names}:
            return {"tag": "names", "names": names}
        case {"kind": "backbone", "name": name}:
            return {"tag": "own_factory", "name": name}
        case {"kind": "frozen"}:
            return {"tag": "frozen"}
        case {"params": _}:
            return _from_2_to_3(value)
        case {"kind": "Schema", "fields": fields}:
            return _schema(fields)
        case {"kind": "TrainingRecord", "fields": fields}:
            return {"tag": "training_record", "subjects": None, "fingerprints": fields["marks"]}
        case {"kind": "VoxelFeatures", "fields": fields}:
            return {"tag": "voxel_features", **fields, "gain": 5.0, "threshold": -0.25}
        case {"kind": kind, "fields": fields}:
            return {"tag": _UNCHANGED_RECORDS[kind], **{k: _value(v) for k, v in fields.items()}}
    return value


def _mapping(items: dict[str, Any]) -> Document:
    return {"tag": "mapping", "items": items}


def _schema(fields: Document) -> Document:
    modalities, probes = [], []
    for old in (modality["fields"] for modality in fields["modalities"]):
        grid = {"tag": "grid", **old["grid"]["fields"], "level_rule": _LEVEL_RULE}
        plain = {"tag": "modality", "name": old["name"], "grid": grid}
        plain |= {"morphometry": None, "scaling": None}
        modalities.append(plain | _morphometry(old["morphometry"]))
        probes.append(modalities[-1] if old["marks_warped"] else plain)
    covariates = _value(fields["covariates"])
    return {"tag": "schema", "modalities": modalities, "covariates": covariates, "probes": probes}


def _morphometry(old: Document | None) -> Document:
    """Give the stages and the scaling that do what either of the two earlier classes did."""
    if old is None:
        return {}
    fields = old["fields"]
    template = fields["template"]
    if old["kind"] == "GreyMatter":
        registration = {"method": _DEMONS, "level_rule": None}
        classes = {"centres": (fields["intensity"],), "width": 0.13, "keep_intensity": False}
        last: Document = {"tag": "plain_scan"}
        scaling = None
    else:
        centres = fields["centres"]
        registration = {"method": _SPLINES, "level_rule": _LEVEL_RULE}
        width = 0.65 * (centres[1] - centres[0])
        classes = {"centres": centres, "width": width, "keep_intensity": True}
        last = {"tag": "downsampling", "factor": 1 if math.prod(template.shape) <= 12**3 else 2}
        scaling = {"tag": "scaling", "mean": fields["mean"], "weight": fields["weight"]}
    stages = (
        {"tag": "registration", "template": template, **registration},
        {"tag": "tissue_classes", "max_squared_distance": 60.0, **classes},
        {"tag": "modulation"},
        last,
    )
    return {"morphometry": {"tag": "stages", "stages": stages}, "scaling": scaling}


def _backbone(choice: str | Document, schema: Document) -> Document:
    settings: Document = {"factory": None}
    if choice == "paper":
        kind = "paper"
    elif choice != "auto":
        kind = "own_scan_network" if schema["modalities"] else "own_table_network"
        settings["factory"] = choice
    elif schema["modalities"]:
        kind = "compact_cnn"
        settings["n_features"] = 128
    else:
        kind = "mlp"
        settings["width"] = 64
    return {"tag": "backbone", "kind": kind, "settings": _mapping(settings)}


def _network(weights: dict[str, Tensor], state: Document) -> Document:
    has_head = "n_causes" in state
    prefix = "encoder." if has_head else ""
    encoder = None
    if not has_head or state["pretrainer"] or state["backbone"]["kind"] != "mlp":
        encoder = [
            {"input_shape": shape, "weights": _under(weights, f"{prefix}backbones.{place}.")}
            for place, shape in enumerate(_input_shapes(state))
        ]
    return {"encoder": encoder, "head": _head(weights, state["n_causes"]) if has_head else None}


def _input_shapes(state: Document) -> list[tuple[int, ...]]:
    modalities = state["schema"]["modalities"]
    if state["backbone"]["kind"] == "paper":
        return [(1, 96, 96, 96)] * len(modalities)
    shapes = [
        m["scaling"]["mean"].shape if m["scaling"] else (1, *m["grid"]["shape"]) for m in modalities
    ]
    return shapes or [np.shape(state["schema"]["covariates"]["centre"])]


def _head(weights: dict[str, Tensor], n_causes: int) -> Document:
    """Express the marginal distribution, from which the logits started, as hazards."""
    n_members, n_inputs, _ = weights["linear"].shape
    log_pmf = weights["marginal"].double()
    in_turn = torch.cat([log_pmf[:-1].view(n_causes, -1).T.flatten(), log_pmf[-1:]])
    later = in_turn.flip(0).logcumsumexp(0).flip(0)[1:]
    hazard_logits = (in_turn[:-1] - later).view(-1, n_causes).float()
    n_layers = len(_under(weights, "weights."))
    return {
        "input_scale": weights["scale"],
        "hazard_weights": torch.zeros(n_members, n_inputs, n_causes),
        "hazard_baseline": hazard_logits.repeat(n_members, 1, 1),
        "time_shapes": weights["shapes"],
        "shape_weights": weights["linear"],
        "shape_intercept": weights["intercept"],
        "readout": weights["readout"],
        "output_offset": weights["baseline"],
        "hidden": [(weights[f"weights.{n}"], weights[f"biases.{n}"]) for n in range(n_layers)],
    }


def _under(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}


def _from_3_to_4(value: Any) -> Any:
    """Keep centring scans in their arrays, as the model learned them."""
    if isinstance(value, list | tuple):
        return type(value)(map(_from_3_to_4, value))
    if not isinstance(value, dict):
        return value
    document = {key: _from_3_to_4(item) for key, item in value.items()}
    match document:
        case {"tag": "grid"}:
            document |= {"zero": "any", "background": None, "framing": None}
        case {"tag": "voxel_features"}:
            document["space"] = {"tag": "space", "code": "aligned", "unit": "mm"}
        case {"tag": "backbone", "kind": "compact_cnn"}:
            document["settings"]["items"]["n_regions"] = 0
    return document
