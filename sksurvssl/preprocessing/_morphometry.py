"""The pipeline as a scikit-learn transformer."""

import math
import os
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from sksurvssl._leakage import label_features
from sksurvssl._validation import Data, Indices
from sksurvssl.io import Inputs, Scan, Volume, in_threads, is_scan, open_scan, read_inputs
from sksurvssl.preprocessing._atlas import Atlas
from sksurvssl.preprocessing._base import SchemaEstimator
from sksurvssl.preprocessing._common_space import image_on_template, scan_on_template
from sksurvssl.preprocessing._dataset import Dataset, VolumeStack
from sksurvssl.preprocessing._findings import Finding, refuse_failures, warn_of_doubts
from sksurvssl.preprocessing._heads import CompanionGrid
from sksurvssl.preprocessing._modality import Modality
from sksurvssl.preprocessing._outline import Intensity
from sksurvssl.preprocessing._recipes import TISSUE_MAPS
from sksurvssl.preprocessing._schema import Schema
from sksurvssl.preprocessing._workers import for_each_scan


class Morphometry(TransformerMixin, SchemaEstimator):
    """Turn scans into a table of tissue amounts in a common space, for any scikit-learn model.

    T1 scans of whole heads or stripped brains are warped to the MNI template, and give modulated
    maps of fluid, grey and white matter. PET follows the T1 of its row, and keeps its ratios.
    Crops, slabs and tissue maps are warped onto the mean training scan, and give five soft
    intensity classes and the intensity. None of this needs outcomes.

    Parameters
    ----------
    atlas : image, path or mapping, optional
        A label image in the common space. With it, the table has one column for each region. A
        mapping holds the image as ``maps`` and names as ``labels``, as nilearn's atlases do.
    intensity : {"auto", "gain", "keep"}, default="auto"
        "gain" divides each scan by its own level, and "keep" preserves levels. "auto" keeps them
        for modalities with the small, steady values of PET ratios and tissue maps.
    voxel_size : float, optional
        In millimetres: of the maps in MNI space, by default 8; else of the grid, which the maps
        halve, and by default learned from the scans.

    Attributes
    ----------
    schema_ : object
        Each of its ``modalities`` has the ``grid`` and the ``shape`` of its maps, and says
        whether they are ``in_mni``.
    atlases_ : list
        For each modality, the regions' ``names``. It is empty without an atlas.

    Examples
    --------
    >>> from sksurvssl.datasets import make_cohort
    >>> cohort = make_cohort(10, shape=(16, 16, 16), max_visits=1, random_state=0)
    >>> table = Morphometry().fit_transform(cohort.X)
    >>> table.shape, table.columns[0], table.columns[-1]
    ((10, 3073), 't1_map0_voxel0', 'age')
    """

    _parameter_constraints: ClassVar = {
        **SchemaEstimator._parameter_constraints,
        "atlas": [str, os.PathLike, SpatialImage, Mapping, None],
    }

    def __init__(
        self, atlas: Any = None, *, intensity: Intensity = "auto", voxel_size: float | None = None
    ) -> None:
        self.atlas = atlas
        self.intensity = intensity
        self.voxel_size = voxel_size

    def fit(self, X: Data | Inputs, y: object = None) -> Self:
        """Learn how each modality reaches its common space, and warn of scans that need a look.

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
            fresh.schema_ = Schema.fit(inputs, fit_maps, self.intensity)
            modalities = [] if self.atlas is None else fresh.schema_.modalities
            fresh.atlases_ = [Atlas.read(self.atlas, modality) for modality in modalities]
            # Bad scans do not stop the fit, or `quality` could not be asked about them.
            for stack in Dataset(fresh.schema_, inputs).volumes:
                warn_of_doubts(stack.scans, stack.inspect())
        return self

    def transform(self, X: Data | Inputs | Dataset) -> NDArray[np.float32] | pd.DataFrame:
        """Give each modality's maps or regions, then the covariates in their own units.

        A map holds the amount of a tissue for each unit of the template's volume, so it keeps the
        size of the head. A region holds its volume in mm³, or for PET its mean. A scan that
        failed quality control is an error.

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
        if self.atlases_:
            measures = list(map(_regional_table, self.atlases_, data.volumes))
        else:
            measures = list(map(_voxel_table, data.volumes))
        table = data.followed_by_covariates(measures)
        return label_features(table, data.inputs.source, self.get_feature_names_out)

    def fit_transform(self, X: Data, y: object = None) -> NDArray[np.float32] | pd.DataFrame:
        """Fit and transform, reading `X` once. The arguments are those of `fit`."""
        return self._fit_transform(X, y)

    def quality(self, X: Data) -> pd.DataFrame:
        """Check each scan, without raising an error for bad ones.

        Parameters
        ----------
        X : sequence of scans, array of volumes or DataFrame
            As in `fit`.

        Returns
        -------
        DataFrame
            A row for each scan, one modality after another, with the index of `X`:

            modality, scan
                Its column, and its path or row.
            fit
                Its correlation with the template, or for PET with the tissues of its T1.
            coverage
                The share of the brain, or of the training scans' content, that it shows.
            brain_ml
                For a T1 in MNI space, the volume of the brain and its fluid.
            flag, reason
                Whether it needs a look, and why.
            usable
                If False, `transform` and the estimators refuse it.
        """
        inputs, columns = self._read(X)
        if not columns:
            raise ValueError("quality needs scans, but X is a table.")
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else pd.RangeIndex(len(inputs))
        return pd.concat([_quality_table(*column).set_axis(index) for column in columns])

    def to_template(
        self, scan: object, image: object = None, *, modality: str | None = None
    ) -> nib.Nifti1Image:
        """Bring a scan, or an image that lies on it, into the common space.

        Parameters
        ----------
        scan : path, image, array or one row of X
            A PET that follows a T1 needs its whole row, as a DataFrame.
        image : path, image or array, optional
            Another image in the same world as `scan`, or an array of its shape. Label maps keep
            their labels; anything else is interpolated, and keeps its units.
        modality : str, optional
            The column that `scan` belongs to. By default the first, or the first T1.

        Returns
        -------
        nibabel.Nifti1Image
            In MNI space it has voxels of 2 mm. A head comes back as its brain alone, and a T1
            without its bias field, with white matter at 1.
        """
        fitted, source = self._find(scan, modality)
        findings = for_each_scan(fitted.grid.inspect, [source], "Aligning")
        refuse_failures([source], findings)
        warn_of_doubts([source], findings)
        if image is None:
            return scan_on_template(fitted, source)
        return image_on_template(fitted, source, open_scan(image, "the argument image"))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the names seen in `fit`.

        Returns
        -------
        ndarray of str
            ``<column>_<region>`` or ``<column>_map<m>_voxel<v>``, then the covariates. In MNI
            space the maps of a T1 are fluid, grey and white matter. Elsewhere maps 0 to 4 are the
            classes from dark to bright, and map 5 is the intensity. Voxels are in C order.
        """
        check_is_fitted(self)
        _check_feature_names_in(self, input_features, generate_names=False)
        modalities = self.schema_.modalities
        parts = [atlas.names for atlas in self.atlases_] or list(map(_voxel_names, modalities))
        names = [
            f"{modality.name}_{name}"
            for modality, part in zip(modalities, parts, strict=True)
            for name in part
        ]
        return np.array(names + self.schema_.covariates.names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _read(self, X: Data) -> tuple[Inputs, list[tuple[Modality, list[Scan]]]]:
        """Pair each modality with its scans, which are not checked."""
        check_is_fitted(self)
        inputs = read_inputs(X)
        return inputs, list(zip(self.schema_.modalities, self.schema_.match(inputs), strict=True))

    def _find(self, scan: Any, name: str | None) -> tuple[Modality, Scan]:
        """Give the modality that an argument of `to_template` belongs to, and its scan."""
        check_is_fitted(self)
        modalities = self.schema_.modalities
        if name is None and modalities:
            t1 = [m for m in modalities if m.in_mni and not isinstance(m.grid, CompanionGrid)]
            name = (t1 or modalities)[0].name
        place = self.schema_.place_of(name)
        if is_scan(scan) and not isinstance(modalities[place].grid, CompanionGrid):
            return modalities[place], open_scan(scan, "the argument scan")
        if not isinstance(scan, pd.DataFrame) or len(scan) != 1:
            raise ValueError(
                "scan must be a path, an image or one row of X, such as X.iloc[[0]]. A PET that "
                "is aligned through its T1 needs the row."
            )
        modality, (found,) = self._read(scan)[1][place]
        return modality, found


def pictures_on_template(
    morphometry: Morphometry, X: Data, rows: Indices
) -> Iterator[Volume | None]:
    """Give the scans of these rows of `quality`, however badly aligned; None if unreadable."""
    pairs = [(modality, scan) for modality, scans in morphometry._read(X)[1] for scan in scans]

    def picture(row: int) -> Volume | None:
        try:
            return np.asarray(scan_on_template(*pairs[row]).dataobj)
        except ValueError:
            return None

    return in_threads(picture, rows)


def _voxel_table(stack: VolumeStack) -> Volume:
    table = stack[range(len(stack.scans))].reshape(len(stack.scans), -1)
    if stack.modality.in_mni:
        table *= stack.modality.grid.level or 1  # ratios get their units back
    return table


def _voxel_names(modality: Modality) -> list[str]:
    n_maps, *shape = modality.shape
    return [f"map{m}_voxel{voxel}" for m in range(n_maps) for voxel in range(math.prod(shape))]


def _regional_table(atlas: Atlas, stack: VolumeStack) -> Volume:
    return np.stack(list(in_threads(partial(atlas.measure, stack.modality), stack.scans)))


def _quality_table(modality: Modality, scans: list[Scan]) -> pd.DataFrame:
    def inspect(scan: Scan) -> Finding:
        try:
            return modality.grid.inspect(scan)
        except ValueError as error:  # unreadable, blank, or of another size altogether
            reason = str(error).removeprefix(f"{scan.name} ").removesuffix(".")
            return Finding(math.nan, math.nan).failed(reason)

    table = pd.DataFrame(for_each_scan(inspect, scans, f"Checking {modality.name}"))
    table.insert(0, "modality", modality.name)
    table.insert(1, "scan", [scan.label for scan in scans])
    return table.assign(flag=table["flag"] != "ok", usable=table["flag"] != "failed")
