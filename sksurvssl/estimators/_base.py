"""What the three estimators share."""

import copy
import os
import re
import textwrap
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import joblib
import numpy as np
import pandas as pd
import sksurv  # noqa: F401  # gives Pipeline its survival methods, in every worker
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from sksurvssl._leakage import SEEN_ATTRIBUTE, Exposure, TrainingRecord, hash_subjects
from sksurvssl._training.run import Run
from sksurvssl._validation import SUBJECT, check_same_length, find_subjects
from sksurvssl._version import __version__
from sksurvssl.io._inputs import Inputs, read_inputs
from sksurvssl.io._scans import is_scan, open_scan
from sksurvssl.io._schema import Rows, Schema

Subjects = NDArray[np.str_] | None

AUTO = StrOptions({"auto"})
COUNT = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
#: Parameters that say where and how visibly a fit runs, and do not decide its result.
INCIDENTAL = ("checkpoint_dir", "device", "memory", "n_jobs", "verbose")

_COMMON_PARAMETERS = """\
intensity : {"auto", "gain", "keep"}, default="auto"
    "gain" divides each scan by its own level, and "keep" preserves levels. "auto" keeps them
    for modalities with the small, steady values of PET ratios and tissue maps.
voxel_size : float, optional
    Millimetres between the voxels of the grid. By default it is learned from the scans.
device : str or torch.device, default="auto"
    "auto" is CUDA where present.
precision : {"auto", "float32", "bfloat16"}, default="auto"
    For training networks on scans. "auto" is bfloat16 where the hardware is fast at it. On a CPU,
    3D convolutions outside the paper's encoder stay in float32.
    Prediction is always float32.
callbacks : list, optional
    skorch callbacks.
checkpoint_dir : path, optional
    Where to save progress. A fit with the same parameters and data continues from there.
random_state : int, RandomState instance or None, default=None
    Seeds everything. Global generators are left alone.
verbose : int, default=0
    Whether to show a progress bar.
"""


class ScanEstimator(BaseEstimator):
    """An estimator on scans and covariates, which remembers enough to refuse leaky scores."""

    __metadata_request__fit: ClassVar = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "max_epochs": [AUTO, COUNT],
        "intensity": [StrOptions({"auto", "gain", "keep"})],
        "voxel_size": [POSITIVE, None],
        "device": [str, torch.device],
        "precision": [StrOptions({"auto", "float32", "bfloat16"})],
        "callbacks": [list, tuple, None],
        "checkpoint_dir": [str, os.PathLike, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    schema_: Schema
    record_: TrainingRecord
    _saw_outcomes: Any = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.__doc__ = cls.__doc__ and re.sub(
            r"( *)%\(common\)s\n", lambda m: textwrap.indent(_COMMON_PARAMETERS, m[1]), cls.__doc__
        )

    def fit(self, X: Any, y: Any = None, groups: ArrayLike | None = None) -> Self:
        """Fit the model afresh.

        Parameters
        ----------
        X : table, sequence of scans, array of volumes or DataFrame
            A DataFrame may mix image columns, one for each modality, with covariates.
        y : array of shape (n_rows,)
            The outcomes; the class description says of which kind.
        groups : array-like of shape (n_rows,), optional
            Each row's subject. By default the index level ``subject``, else the BIDS
            ``sub-<label>`` in the file names.

        Returns
        -------
        self
            The fitted estimator. If the fit fails, the estimator stays as it was.
        """
        self._refit(X, y, groups)
        return self

    def _refit(self, X: Any, y: Any, groups: ArrayLike | None) -> Any:
        self._validate_params()
        for name, value in self.get_params(deep=False).items():
            # scikit-learn's check counts True as the integer 1.
            allowed = self._parameter_constraints.get(name, ["boolean"])
            if isinstance(value, bool) and not {"boolean", "verbose"} & set(map(str, allowed)):
                raise ValueError(f"{name} must be a number; got {value}.")
        fresh = copy.copy(self)
        for name in [name for name in vars(fresh) if name.endswith("_")]:
            delattr(fresh, name)
        inputs = fresh._read(X, reset=True)
        if y is not None and not isinstance(y, np.ndarray):
            y = np.asarray(y)
        check_same_length(len(inputs), y=None if y is None else np.atleast_1d(y))
        subjects = find_subjects(X, groups)
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            result = fresh._fit(X, inputs, y, subjects)
        self.__dict__ = fresh.__dict__
        return result

    def _fit(self, X: Any, inputs: Inputs, y: Any, subjects: Subjects) -> Any:
        raise NotImplementedError

    def _start(self, inputs: Inputs, y: Any, subjects: Subjects) -> Run:
        return Run.start(self, lambda: fit_key(self, inputs, y, subjects))

    def _setting(self, name: str, automatic: Any) -> Any:
        value = getattr(self, name)
        return automatic if isinstance(value, str) else value

    def _read(self, X: Any, *, reset: bool = False) -> Inputs:
        if not reset:
            check_is_fitted(self)
        inputs = read_inputs(X)
        validate_data(self, inputs.layout, reset=reset, skip_check_array=True)
        return inputs

    def _prepare(self, X: Any) -> Rows:
        inputs = self._read(X)
        return self.schema_.prepare(inputs)

    def _exposure(self, X: Any, subjects: Subjects) -> Exposure:
        marks = self._prepare(X).marks()
        return self.record_.expose(hash_subjects(subjects), marks)


def keep_subjects(transformer: Any, X: Any, data: Rows, features: NDArray[Any]) -> Any:
    """Index a transformer's output by subject, if `X` names them, for a pipeline's next step."""
    subjects = find_subjects(X)
    if subjects is None:
        return features
    indexed = isinstance(X, pd.DataFrame | pd.Series) and SUBJECT in X.index.names
    index = X.index if indexed else pd.Index(subjects, name=SUBJECT)
    frame = pd.DataFrame(features, index, transformer.get_feature_names_out())
    if transformer._saw_outcomes:
        seen = transformer.record_.expose(hash_subjects(subjects), data.marks()).related
        frame.attrs[SEEN_ATTRIBUTE] = "\n".join(np.unique(subjects[seen]))
    return frame


def fit_key(estimator: ScanEstimator, inputs: Inputs, y: Any, subjects: Subjects) -> str:
    """Hash everything that decides the result of a fit."""
    names = None if subjects is None else subjects.tolist()
    return joblib.hash((__version__, _describe(estimator), inputs.digest(), y, names))


def _describe(value: Any) -> Any:
    """Reduce a parameter to plain values, whose hash is the same in every process."""
    if isinstance(value, FrozenEstimator):
        weights = value.estimator.module_.state_dict().values()
        return joblib.hash([weight.numpy() for weight in weights]), _describe(value.estimator)
    if hasattr(value, "get_params"):
        params = value.get_params(deep=False).items()
        fixed = {k: _describe(v) for k, v in params if k not in INCIDENTAL and not k.endswith("_")}
        return type(value).__name__, fixed
    if isinstance(value, dict):
        return {key: _describe(item) for key, item in value.items()}
    if isinstance(value, str | os.PathLike) and is_scan(value):
        return open_scan(value, "a parameter").version
    if isinstance(value, pd.Series):
        return value.to_numpy()
    if isinstance(value, list | tuple):
        return [_describe(item) for item in value]
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if hasattr(value, "get_fdata"):
        return np.asarray(value.dataobj), value.affine
    if callable(value):
        # A function's name says little, and a lambda's nothing; its code and settings count too.
        code = getattr(getattr(value, "forward", value), "__code__", None)
        plain = int | float | str | tuple
        cells = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
        settings = [*getattr(code, "co_consts", ()), *cells, *getattr(value, "args", ())]
        return (
            getattr(value, "__qualname__", None) or _describe(getattr(value, "func", None)),
            code and (code.co_code, code.co_names),
            [item for item in settings if isinstance(item, plain)],
            {k: _describe(v) for k, v in getattr(value, "keywords", {}).items()},
            _describe(vars(value).get("__init__")) if isinstance(value, type) else None,
            _describe(getattr(value, "__defaults__", None)),
        )
    return (
        value if isinstance(value, np.ndarray | int | float | str | None) else type(value).__name__
    )
