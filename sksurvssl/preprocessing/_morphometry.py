"""The pipeline as a scikit-learn transformer."""

import math
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from sksurvssl._leakage import label_features
from sksurvssl._validation import Data
from sksurvssl.io import Inputs, read_inputs
from sksurvssl.preprocessing._base import SchemaEstimator
from sksurvssl.preprocessing._dataset import Dataset
from sksurvssl.preprocessing._grid import Intensity
from sksurvssl.preprocessing._recipes import TISSUE_MAPS
from sksurvssl.preprocessing._schema import Schema


class Morphometry(TransformerMixin, SchemaEstimator):
    """Turn scans into a table of tissue amounts in a common space, for any scikit-learn model.

    Each scan is warped smoothly onto the mean training scan, split into five soft intensity
    classes beside the intensity itself, multiplied by the warp's Jacobian, and halved in
    resolution. These are the maps that the compact CNN reads. They need no outcomes.

    Parameters
    ----------
    intensity : {"auto", "gain", "keep"}, default="auto"
        "gain" divides each scan by its own level, and "keep" preserves levels. "auto" keeps them
        for modalities with the small, steady values of PET ratios and tissue maps.
    voxel_size : float, optional
        Millimetres between the voxels of the grid. By default it is learned from the scans.

    Attributes
    ----------
    schema_ : object
        Each of its ``modalities`` has the ``grid``, the ``shape`` of its maps, and the fitted
        ``morphometry.stages``, of which the first holds the ``template``.

    Examples
    --------
    >>> from sksurvssl.datasets import make_cohort
    >>> cohort = make_cohort(10, shape=(16, 16, 16), max_visits=1, random_state=0)
    >>> table = Morphometry().fit_transform(cohort.X)
    >>> table.shape, table.columns[0], table.columns[-1]
    ((10, 3073), 't1_map0_voxel0', 'age')
    """

    def __init__(self, *, intensity: Intensity = "auto", voxel_size: float | None = None) -> None:
        self.intensity = intensity
        self.voxel_size = voxel_size

    def fit(self, X: Data | Inputs, y: object = None) -> Self:
        """Learn each modality's grid, template and classes.

        Parameters
        ----------
        X : table, sequence of scans, array of volumes or DataFrame
            A DataFrame may mix image columns with covariates. A table passes through.
        y : ignored
            Present for pipelines.

        Returns
        -------
        self
            The fitted transformer.
        """
        with self._refitting() as fresh:
            inputs = read_inputs(X)
            fresh._check_columns(inputs, reset=True)
            fit_maps = partial(
                TISSUE_MAPS.fit, intensity=self.intensity, voxel_size=self.voxel_size
            )
            fresh.schema_ = Schema.fit(inputs, fit_maps)
        return self

    def transform(self, X: Data | Inputs | Dataset) -> NDArray[np.float32] | pd.DataFrame:
        """Give each modality's maps, flattened, then the covariates in their own units.

        Parameters
        ----------
        X : table, sequence of scans, array of volumes or DataFrame
            As in `fit`.

        Returns
        -------
        ndarray or DataFrame of shape (n_rows, n_features)
            In float32. It is a DataFrame indexed by subject if `X` names its subjects.
        """
        data = self._prepare(X)
        rows = range(len(data))
        maps = [stack[rows].reshape(len(data), -1) for stack in data.volumes]
        table = data.followed_by_covariates(maps)
        return label_features(table, data.inputs.source, self.get_feature_names_out)

    def fit_transform(self, X: Data, y: object = None) -> NDArray[np.float32] | pd.DataFrame:
        """Fit and transform, reading `X` once. The arguments are those of `fit`."""
        return self._fit_transform(X, y)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the names seen in `fit`.

        Returns
        -------
        ndarray of str
            ``<column>_map<m>_voxel<v>``, then the covariates. Maps 0 to 4 are the classes from
            dark to bright, and map 5 is the intensity. Voxels are counted in C order.
        """
        check_is_fitted(self)
        _check_feature_names_in(self, input_features, generate_names=False)
        names = [
            f"{modality.name}_map{number}_voxel{voxel}"
            for modality in self.schema_.modalities
            for number in range(modality.shape[0])
            for voxel in range(math.prod(modality.shape[1:]))
        ]
        return np.array(names + self.schema_.covariates.names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
