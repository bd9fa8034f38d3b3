"""What every estimator that reads scans and covariates shares."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from sksurvssl._validation import SUBJECT, Data
from sksurvssl.io import Inputs, read_inputs
from sksurvssl.preprocessing._dataset import Dataset
from sksurvssl.preprocessing._outline import Intensity
from sksurvssl.preprocessing._schema import Schema
from sksurvssl.preprocessing._workers import working_with


class SchemaEstimator(BaseEstimator):
    """An estimator that learns a `Schema`, and reads every later `X` through it."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "intensity": [StrOptions({"auto", "gain", "keep"})],
        "voxel_size": [Interval(Real, 0, None, closed="neither"), None],
    }

    intensity: Intensity
    voxel_size: float | None
    schema_: Schema

    @contextmanager
    def _refitting(self) -> Iterator[Self]:
        """Lend an unfitted copy, and adopt its state only if the block succeeds."""
        self._check_parameters()
        fresh = copy.copy(self)
        for name in [name for name in vars(fresh) if name.endswith("_")]:
            delattr(fresh, name)
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False), self._working():
            yield fresh
        self.__dict__ = fresh.__dict__

    def _working(self) -> AbstractContextManager[None]:
        """Say where, and how visibly, scans are aligned."""
        return working_with(getattr(self, "device", "auto"), getattr(self, "verbose", 0))

    def _check_parameters(self) -> None:
        self._validate_params()
        for name, value in self.get_params(deep=False).items():
            # scikit-learn's check counts True as the integer 1.
            allowed = self._parameter_constraints.get(name, ["boolean"])
            if isinstance(value, bool) and not {"boolean", "verbose"} & set(map(str, allowed)):
                raise ValueError(f"{name} must be a number; got {value}.")

    def _check_columns(self, inputs: Inputs, *, reset: bool) -> None:
        validate_data(self, inputs.layout, reset=reset, skip_check_array=True)

    def _prepare(self, X: Data | Inputs | Dataset) -> Dataset:
        """Read `X`, unless this model has prepared it already."""
        check_is_fitted(self)
        if isinstance(X, Dataset) and X.schema is self.schema_:
            return X
        inputs = X.inputs if isinstance(X, Dataset) else read_inputs(X)
        self._check_columns(inputs, reset=False)
        with self._working():
            return Dataset(self.schema_, inputs).screened()

    def _fit_transform(self, X: Data, *arguments: object) -> NDArray[np.float32] | pd.DataFrame:
        """Run a transformer's `fit` and `transform` on one reading of `X`."""
        inputs = read_inputs(X)
        output = self.fit(inputs, *arguments).transform(inputs)
        # Under `set_output`, the index comes from the argument of `transform`, which had none.
        unlabelled = isinstance(output, pd.DataFrame) and SUBJECT not in output.index.names
        if unlabelled and isinstance(X, pd.DataFrame | pd.Series):
            output.index = X.index
        return output
