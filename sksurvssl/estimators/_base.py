"""What the three estimators share."""

import os
import re
import textwrap
from typing import Any, ClassVar, NamedTuple, Self, cast

import joblib
import numpy as np
import pandas as pd
import sksurv  # noqa: F401  # gives Pipeline its survival methods, in every worker
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.utils._param_validation import StrOptions

from sksurvssl._leakage import Evidence, TrainingRecord, audit, label_features, pretrained_rows
from sksurvssl._training import (
    Callbacks,
    Device,
    FitContext,
    Precision,
    identify,
    identify_callbacks,
    with_callback_parameter,
)
from sksurvssl._validation import Data, Indices, Seed, Subjects, check_same_length, find_subjects
from sksurvssl._version import __version__
from sksurvssl.estimators._parameters import AUTO, COMMON_DESCRIPTIONS, COUNT, Folder
from sksurvssl.io import Inputs, read_inputs
from sksurvssl.preprocessing import Dataset, SchemaEstimator

# These say where and how visibly a fit runs, and do not decide its result.
_INCIDENTAL = ("checkpoint_dir", "device", "memory", "n_jobs", "verbose")
# These hold code, and are identified by what it builds.
_CODE = ("backbone", "callbacks", "encoder")


class Task(NamedTuple):
    """The arguments of a fit, read once."""

    inputs: Inputs
    y: NDArray[Any] | None
    subjects: Subjects
    memory: joblib.Memory | None = None
    """Where the trained weights may be found, or else should be left."""

    def take(self, rows: Indices) -> "Task":
        """Select rows."""
        y = None if self.y is None else self.y[rows]
        subjects = None if self.subjects is None else self.subjects[rows]
        return Task(self.inputs.take(rows), y, subjects, self.memory)


class ScanEstimator(SchemaEstimator):
    """An estimator that trains networks, and remembers enough to refuse leaky scores."""

    __metadata_request__fit: ClassVar = {"groups": True}
    _parameter_constraints: ClassVar = {
        **SchemaEstimator._parameter_constraints,
        "max_epochs": [AUTO, COUNT],
        "device": [str, torch.device],
        "precision": [StrOptions({"auto", "float32", "bfloat16"})],
        "callbacks": [list, tuple, None],
        "checkpoint_dir": [str, os.PathLike, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    device: Device
    precision: Precision
    callbacks: Callbacks
    checkpoint_dir: Folder
    random_state: Seed
    verbose: int
    record_: TrainingRecord

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.__doc__ = cls.__doc__ and re.sub(
            r"( *)%\(common\)s\n", lambda m: textwrap.indent(COMMON_DESCRIPTIONS, m[1]), cls.__doc__
        )

    def fit(
        self, X: Data | Inputs, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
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
        self._refit(read_task(X, y, groups))
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including a callback's as ``callbacks__<name>__<parameter>``.

        Parameters
        ----------
        **params : dict
            As for any scikit-learn estimator.

        Returns
        -------
        self
            The estimator.
        """
        nested = {key: params.pop(key) for key in list(params) if key.startswith("callbacks__")}
        super().set_params(**params)
        for key, value in nested.items():
            path = key.removeprefix("callbacks__")
            self.callbacks = with_callback_parameter(self.callbacks, path, value)
        return self

    def __sksurvssl_evidence__(self, X: Data, subjects: Subjects) -> Evidence:
        data = self._prepare(X)
        return Evidence(
            prepared=data,
            trained=self.record_.trained_on(subjects, data.fingerprints),
            related=self.record_.knows_subject(subjects, data.fingerprints),
            pretrained=pretrained_rows(X, subjects),
            saw_outcomes=self._saw_outcomes,
        )

    def _prepare_to_score(self, X: Data, groups: ArrayLike | None) -> Dataset:
        """Prepare `X`, and refuse it if a score on it would leak."""
        return cast(Dataset, audit(self, X, groups).prepared)

    @property
    def _saw_outcomes(self) -> bool:
        return True

    def _refit(self, task: Task) -> Any:
        with self._refitting() as fresh:
            fresh._check_columns(task.inputs, reset=True)
            return fresh._fit(task)

    def _fit(self, task: Task) -> object:
        """Set the fitted attributes, and return whatever `fit_transform` can reuse."""
        raise NotImplementedError

    def _start(self, task: Task) -> FitContext:
        def identify_task() -> str:
            subjects = None if task.subjects is None else task.subjects.tolist()
            data = joblib.hash((task.inputs.digest(), task.y, subjects))
            return identify([__version__, self._plain_parameters(), data], "a parameter")

        def identify_code() -> str:
            return joblib.hash(self._code_identities(task.inputs))

        return FitContext.start(self, identify_task, identify_code, task.memory)

    def _plain_parameters(self) -> list[object]:
        """List the settings that decide the result, and hold no code."""
        parameters = self.get_params(deep=False).items()
        plain = {name: value for name, value in parameters if name not in _INCIDENTAL + _CODE}
        return [type(self).__qualname__, plain]

    def _code_identities(self, inputs: Inputs) -> list[str]:
        """Identify the networks and callbacks that decide the result."""
        return identify_callbacks(self.callbacks)

    def _label(
        self, features: NDArray[np.float32], data: Dataset
    ) -> NDArray[np.float32] | pd.DataFrame:
        """Index a transformer's output by subject, if `X` names them, for the next step."""
        supervision = (self.record_, lambda: data.fingerprints) if self._saw_outcomes else None
        return label_features(features, data.inputs.source, self.get_feature_names_out, supervision)


def read_task(X: Data | Inputs, y: ArrayLike | None, groups: ArrayLike | None) -> Task:
    """Read the arguments of `fit`."""
    inputs = read_inputs(X)
    labels = None if y is None else np.asanyarray(y)
    check_same_length(len(inputs), y=None if labels is None else np.atleast_1d(labels))
    return Task(inputs, labels, find_subjects(inputs.source, groups))
