"""Saving and loading fitted estimators, in a file that runs no code."""

import os
from pathlib import Path

from sklearn.utils.validation import check_is_fitted

from sksurvssl._files import read_tensors, write_tensors
from sksurvssl._version import __version__
from sksurvssl.backbones import Factory
from sksurvssl.persistence._codec import Decoder, Estimator, encode
from sksurvssl.persistence._layout import ESTIMATORS, FORMAT
from sksurvssl.persistence._migrations import migrate

__all__ = ["load", "save"]


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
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
    >>> from sksurvssl import DeepHitSurvival
    >>> X, y = load_whas500()
    >>> model = DeepHitSurvival(max_epochs=2).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.safetensors")
    ...     bool((load(f"{folder}/model.safetensors").predict(X) == model.predict(X)).all())
    True
    """
    kinds = [layout.kind for layout in ESTIMATORS.values()]
    if type(model) not in kinds:
        names = [kind.__name__ for kind in kinds]
        raise TypeError(
            f"save takes one of {names}, then the path; got {type(model).__name__}. "
            "Use joblib.dump for a pipeline or a search."
        )
    check_is_fitted(model)
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: the folder {path.parent} does not exist.")
    write_tensors(path, {"format": FORMAT, "written_by": __version__, "model": encode(model)})


def load(path: str | os.PathLike[str], *, backbone: Factory | None = None) -> Estimator:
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
        document = migrate(content["model"], content["format"])
        return Decoder(backbone).estimator(document)
    except (AttributeError, LookupError, RuntimeError, TypeError) as error:
        cause = "does not match this backbone" if backbone else "is not a valid model"
        raise ValueError(f"{path} {cause}: {error!r}") from error
