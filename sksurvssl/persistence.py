"""Saving and loading fitted estimators, in a file that runs no code."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from sksurvssl._files import read_tensors, write_tensors
from sksurvssl._leakage import TrainingRecord
from sksurvssl._training.devices import seeded
from sksurvssl._version import __version__
from sksurvssl.estimators import DeepHitSurvival, RandomizedDAEnsemble, TESSLPretrainer
from sksurvssl.estimators._rda.features import VoxelFeatures
from sksurvssl.estimators._rda.learners import Group
from sksurvssl.estimators._rda.pooling import Pooling
from sksurvssl.estimators._rda.sampling import SAMPLERS
from sksurvssl.io._covariates import CovariateCoder
from sksurvssl.io._grey_matter import GreyMatter
from sksurvssl.io._grid import ImageGrid
from sksurvssl.io._morphometry import Morphometry
from sksurvssl.io._schema import Modality, Schema

__all__ = ["load", "save"]

FORMAT = 2
_ESTIMATORS = {
    cls.__name__: cls for cls in (DeepHitSurvival, RandomizedDAEnsemble, TESSLPretrainer)
}
# The only classes that a file can have built. Their names and fields are part of the format.
_RECORDS = {
    cls.__name__: cls
    for cls in (
        CovariateCoder,
        GreyMatter,
        Group,
        ImageGrid,
        Modality,
        Morphometry,
        Pooling,
        Schema,
        TrainingRecord,
        VoxelFeatures,
    )
}
# Code, paths and devices belong to one machine, and do not bear on predictions.
_LOCAL = ("callbacks", "checkpoint_dir", "device", "mask", "memory", "n_jobs")


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, with any nested encoder, to one file.

    The file is safetensors with versioned JSON, and replaces `path` atomically. It holds no
    training rows, subject IDs, scan paths or optimiser state. Parameters that name code, files
    or devices (`callbacks`, `checkpoint_dir`, `device`, `mask`, `memory`, `n_jobs`, a weight map
    as `sampler`) return to their defaults; predictions do not depend on them.

    Parameters
    ----------
    model : TESSLPretrainer, DeepHitSurvival or RandomizedDAEnsemble
        For a pipeline or a search, use :func:`joblib.dump`.
    path : path
        The file to write.

    Examples
    --------
    >>> import tempfile
    >>> from sksurv.datasets import load_whas500
    >>> X, y = load_whas500()
    >>> model = DeepHitSurvival(max_epochs=2).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.safetensors")
    ...     bool((load(f"{folder}/model.safetensors").predict(X) == model.predict(X)).all())
    True
    """
    if type(model) not in _ESTIMATORS.values():
        raise TypeError(
            f"save takes one of {list(_ESTIMATORS)}, then the path; got {type(model).__name__}. "
            "Use joblib.dump for a pipeline or a search."
        )
    check_is_fitted(model)
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: the folder {path.parent} does not exist.")
    write_tensors(path, {"format": FORMAT, "written_by": __version__, "model": _encode(model)})


def load(path: str | os.PathLike[str], *, backbone: Any = None) -> Any:
    """Read an estimator that :func:`save` wrote, onto the CPU.

    Parameters
    ----------
    path : path
        The file.
    backbone : callable, optional
        The class or factory that the model was built with, if it was your own.

    Returns
    -------
    estimator
        Fitted, with every attribute but `net_`.
    """
    content = read_tensors(Path(path).expanduser())
    if not isinstance(content, dict) or "format" not in content:
        raise ValueError(f"{path} is not a saved model. Is it a checkpoint?")
    if content["format"] not in range(1, FORMAT + 1):
        raise ValueError(
            f"{path} has format {content['format']}, from sksurvssl {content.get('written_by')}. "
            f"This is {__version__}, which reads up to format {FORMAT}; upgrade to load it."
        )
    try:
        model = _decode(content["model"], backbone)
        return _upgrade_format_1(model) if content["format"] == 1 else model
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        cause = "does not match this backbone" if backbone else "is not a valid model"
        raise ValueError(f"{path} {cause}: {error!r}") from error


def _upgrade_format_1(model: Any) -> Any:
    for modality in model.schema_.modalities:
        modality.marks_warped = True
    if getattr(model, "encoder_", None):
        _upgrade_format_1(model.encoder_)
    if isinstance(model, RandomizedDAEnsemble):
        model.grey_matter = False
        for voxels in model.voxels_:
            voxels.mask = voxels.mask[None]
    return model


def _encode(value: Any) -> Any:
    if isinstance(value, tuple(_ESTIMATORS.values())):
        return _encode_estimator(value)
    if dataclasses.is_dataclass(value):
        fields = {f.name: _encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"kind": type(value).__name__, "fields": fields}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"kind": "names", "names": value.tolist()}
    if isinstance(value, list):
        return [_encode(item) for item in value]
    return {"kind": "dict", "items": value} if isinstance(value, dict) else value


def _encode_estimator(model: Any) -> dict[str, Any]:
    params = {k: v for k, v in model.get_params(deep=False).items() if k not in _LOCAL}
    if isinstance(params["random_state"], np.random.RandomState):
        del params["random_state"]
    if not isinstance(params.get("sampler"), str) or params["sampler"] not in SAMPLERS:
        params.pop("sampler", None)
    if callable(params.get("backbone")):
        name = getattr(params["backbone"], "__name__", "a factory")
        params["backbone"] = {"kind": "backbone", "name": name}
    if (encoder := params.get("encoder")) is not None:
        # A frozen encoder is `encoder_`, which is stored once.
        frozen = isinstance(encoder, FrozenEstimator)
        params["encoder"] = {"kind": "frozen"} if frozen else _encode_estimator(encoder)
    state = {k: v for k, v in vars(model).items() if k.endswith("_") and k != "net_"}
    module = state.pop("module_", None)
    if state:
        # Hashed IDs could be guessed. The mark of a scan says nothing without that scan.
        marks = model.record_.marks if model.schema_.modalities else np.empty(0)
        state["record_"] = TrainingRecord(None, np.sort(marks))
    return {
        "kind": next(name for name, cls in _ESTIMATORS.items() if isinstance(model, cls)),
        "params": params,
        "state": {name: _encode(value) for name, value in state.items()},
        "weights": module and dict(module.state_dict()),
    }


def _decode(value: Any, backbone: Any) -> Any:
    match value:
        case list():
            return [_decode(item, backbone) for item in value]
        case {"kind": "dict", "items": items}:
            return items
        case {"kind": "names", "names": names}:
            return np.array(names, dtype=object)
        case {"kind": "backbone", "name": name}:
            if backbone is None:
                raise ValueError(f"This model has its own backbone ({name}): pass load(backbone=).")
            return backbone
        case {"kind": kind, "fields": fields}:
            return _RECORDS[kind](**{k: _decode(v, backbone) for k, v in fields.items()})
        case {"params": _}:
            return _decode_estimator(value, backbone)
    return value


def _decode_estimator(content: dict[str, Any], backbone: Any) -> Any:
    params, state = (
        {name: _decode(value, backbone) for name, value in content[part].items()}
        for part in ("params", "state")
    )
    if params.get("encoder") == {"kind": "frozen"}:
        params["encoder"] = FrozenEstimator(state["encoder_"])
    model: Any = _ESTIMATORS[content["kind"]](**params)
    vars(model).update(state)
    if content["weights"] is not None:
        with seeded(0), torch.inference_mode(False):
            model.module_ = model._build_module().eval()
        model.module_.load_state_dict(content["weights"])
    return model
