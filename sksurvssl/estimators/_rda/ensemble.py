"""The estimator."""

import math
import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar

import nibabel as nib
import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, RegressorMixin, TransformerMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted, column_or_1d

from sksurvssl._curves import restricted_risk, time_grid
from sksurvssl._leakage import TrainingRecord
from sksurvssl._training import (
    Callbacks,
    Device,
    FitContext,
    Precision,
    check_learner_callbacks,
    resolve_device,
)
from sksurvssl._validation import (
    Data,
    Floats,
    Indices,
    Seed,
    Subjects,
    check_same_length,
    subject_codes,
)
from sksurvssl.estimators._base import ScanEstimator, Task, read_task
from sksurvssl.estimators._curves import CurvesMixin
from sksurvssl.estimators._parameters import AUTO, COUNT, Auto, Folder, resolve
from sksurvssl.estimators._rda import learners
from sksurvssl.estimators._rda.features import (
    MapSetting,
    VoxelFeatures,
    feature_matrix,
    for_modality,
    spans,
)
from sksurvssl.estimators._rda.importance import column_importances
from sksurvssl.estimators._rda.modalities import GreyMatterSetting, fit_schema
from sksurvssl.estimators._rda.pooling import Pooling, baseline_hazard
from sksurvssl.estimators._rda.sampling import SAMPLERS, BlockSampler
from sksurvssl.estimators._rda.targets import Targets, read_targets
from sksurvssl.io import Volume
from sksurvssl.metrics import concordance_index
from sksurvssl.model_selection import stratified_ranks
from sksurvssl.preprocessing import Dataset, Intensity

_MAP = [str, os.PathLike, nib.spatialimages.SpatialImage, "array-like", Mapping]
_N_PARTITIONS = 20
_N_BINS = 100
_MOST_EPOCHS = 100
_ROWS_SEEN = 6400  # by the longest-trained learner in tuning
_VALUES_AT_ONCE = 2**26


class RandomizedDAEnsemble(
    CurvesMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, RegressorMixin, ScanEstimator
):
    """A whole-brain marker from randomized denoising autoencoders (Ithapu et al., 2014).

    Each of `n_blocks` random blocks of voxels goes to `n_learners` stacked denoising
    autoencoders, which are pretrained layer by layer and then tuned on `y`. A ridge regression,
    fitted on their outputs for subjects they held out, pools them.

    With numeric `y`, such as 1 for healthy and 0 for demented, :meth:`predict` is the paper's
    measure. With survival `y` this is a survival estimator. Rows whose label or time is NaN join
    only the unsupervised stage.

    Parameters
    ----------
    n_blocks : int, default=1000
        B, in all; the modalities and the covariates each get a share.
    n_learners : int, default=9
        T, the draws of corruption, learning rate, widths and epochs.
    n_layers : int, default=2
        L, the depth of each stack.
    block_size : int or "auto", default="auto"
        Voxels or columns in a block. "auto" is 128, or more if the blocks would not cover
        every voxel. A weighted `sampler` may still leave voxels of low weight unread.
    sampler : {"auto", "uniform", "entropy", "t-test"}, image, array or dict, default="auto"
        Which voxels are drawn more often: none, those that vary, those related to `y`, or those
        of high weight in a map (for a table, a weight for each column). "auto" is uniform, but
        favours grey matter that varies alike on both sides of the brain. Here and below, a dict
        has an entry for each image column.
    neighbourhoods : bool, default=False
        Whether a block is a ball of neighbouring voxels rather than scattered ones.
    mask : image, path, array or dict, optional
        The voxels to use: on the grid of the first scan, or else in the scans' common space, which
        for whole heads is MNI. By default, the brain, or the voxels that are not dark on average.
    grey_matter : "auto", bool or dict, default="auto"
        Whether to measure grey matter, by warping each scan onto a template, and give it
        three quarters of the modality's blocks. "auto" does so for anatomical MRI.
    n_jobs : int, optional
        Groups of learners trained at once, through joblib. It does not change the result.
    max_epochs : int or "auto", default="auto"
        The longest that a draw trains in one stage. "auto" is 6400 / labelled rows, up to 100.
    %(common)s

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_columns,)
        What each column adds to the prediction's variance, for one block that reads it, scaled to
        sum to 1. A modality's plain voxels precede its grey matter; the covariates come last.
    unique_times_ : ndarray of shape (n_times,)
        The knots of the curves, for survival `y`.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, healthy = make_classification(120, 40, n_informative=2, n_redundant=20, random_state=0)
    >>> model = RandomizedDAEnsemble(n_blocks=20, random_state=0).fit(X[:80], healthy[:80])
    >>> measure = model.predict(X[80:])
    >>> bool(measure[healthy[80:] == 1].mean() > measure[healthy[80:] == 0].mean())
    True
    """

    _parameter_constraints: ClassVar = {
        **ScanEstimator._parameter_constraints,
        "n_blocks": [COUNT],
        "n_learners": [COUNT],
        "n_layers": [COUNT],
        "block_size": [AUTO, COUNT],
        "sampler": [StrOptions(set(SAMPLERS)), *_MAP],
        "neighbourhoods": ["boolean"],
        "mask": [*_MAP, None],
        "grey_matter": [AUTO, "boolean", Mapping],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        *,
        n_blocks: int = 1000,
        n_learners: int = 9,
        n_layers: int = 2,
        block_size: int | Auto = "auto",
        sampler: MapSetting = "auto",
        neighbourhoods: bool = False,
        mask: MapSetting | None = None,
        grey_matter: GreyMatterSetting = "auto",
        n_jobs: int | None = None,
        max_epochs: int | Auto = "auto",
        intensity: Intensity = "auto",
        voxel_size: float | None = None,
        device: Device = "auto",
        precision: Precision = "auto",
        callbacks: Callbacks = None,
        checkpoint_dir: Folder = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_blocks = n_blocks
        self.n_learners = n_learners
        self.n_layers = n_layers
        self.block_size = block_size
        self.sampler = sampler
        self.neighbourhoods = neighbourhoods
        self.mask = mask
        self.grey_matter = grey_matter
        self.n_jobs = n_jobs
        self.max_epochs = max_epochs
        self.intensity = intensity
        self.voxel_size = voxel_size
        self.device = device
        self.precision = precision
        self.callbacks = callbacks
        self.checkpoint_dir = checkpoint_dir
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Data | Dataset, return_std: bool = False) -> Any:
        """Predict the measure, within the range of the labels; or for survival `y`, risk.

        Parameters
        ----------
        X : table, sequence of scans, array of volumes or DataFrame
            As in `fit`.
        return_std : bool, default=False
            Whether to return the spread between learners too.

        Returns
        -------
        prediction : ndarray of shape (n_rows,)
            Risk is minus the restricted mean survival time: higher is earlier.
        spread : ndarray of shape (n_rows,)
            The standard deviation of the learners' outputs, in the units of the labels or of
            the log hazard ratio.
        """
        outputs, spread = self._outputs(self._prepare(X))
        score = self.pooling_(outputs)
        low, high = self.limits_
        if self._predicts_curves:
            prediction = restricted_risk(self.unique_times_, self._curves(score))
        else:
            prediction = (low + (high - low) * score).clip(low, high)
        prediction = prediction.astype(np.float32)
        return (prediction, spread * (high - low)) if return_std else prediction

    def transform(self, X: Data | Dataset) -> NDArray[np.float32] | pd.DataFrame:
        """Give each block's output, the mean of its learners.

        Parameters
        ----------
        X : table, sequence of scans, array of volumes or DataFrame
            As in `fit`.

        Returns
        -------
        ndarray or DataFrame of shape (n_rows, n_blocks)
            A DataFrame indexed by subject if `X` names its subjects.
        """
        data = self._prepare(X)
        return self._label(self._outputs(data)[0].astype(np.float32), data)

    def fit_transform(
        self, X: Data, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> NDArray[np.float32] | pd.DataFrame:
        """Fit, and give block outputs from only the learners that held each row out.

        The outputs of :meth:`transform` on training rows have seen their labels, and would
        mislead the next step of a pipeline. The arguments are those of `fit`.
        """
        data, outputs = self._refit(read_task(X, y, groups))
        if (unlabelled := np.flatnonzero(np.isnan(outputs[:, 0]))).size:
            outputs[unlabelled] = self._outputs(data, unlabelled)[0]
        return self._label(outputs.astype(np.float32), data)

    def score(self, X: Data, y: ArrayLike, groups: ArrayLike | None = None) -> float:
        """Give R² on the labelled rows, or Harrell's concordance for survival `y`.

        Like :meth:`DeepHitSurvival.score`, it refuses other visits of training subjects.
        """
        prediction = self.predict(self._prepare_to_score(X, groups))
        check_same_length(len(prediction), y=np.asarray(y))
        if self._predicts_curves:
            return concordance_index(np.asanyarray(y), prediction)
        labels = column_or_1d(y, dtype=np.float64)
        known = ~np.isnan(labels)
        return float(r2_score(labels[known], prediction[known]))

    def importance_map(self, modality: str | None = None) -> nib.Nifti1Image:
        """Give `feature_importances_` as an image.

        Parameters
        ----------
        modality : str, optional
            The image column, if there are several.

        Returns
        -------
        nibabel.Nifti1Image
            In MNI space for whole heads, and else in that of the first training scan. It is zero
            outside the mask.
        """
        check_is_fitted(self)
        place = self.schema_.place_of(modality)
        return self.voxels_[place].to_image(self.feature_importances_[self._spans()[place]])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _predicts_curves(self) -> bool:
        # Before fitting, a pipeline or wrapper may already look for the survival methods.
        return hasattr(self, "unique_times_") or not hasattr(self, "pooling_")

    @property
    def _n_features_out(self) -> int:
        return len(self.pooling_.coef)

    def _fit(self, task: Task) -> tuple[Dataset, Floats]:
        inputs = task.inputs
        check_learner_callbacks(self.callbacks)
        targets = read_targets(task.y)
        if targets.outcome is not None:
            self.unique_times_ = time_grid(targets.outcome, _N_BINS)
        self.limits_ = targets.limits
        context = self._start(task)
        self.schema_ = fit_schema(inputs, self.grey_matter, self.intensity, self.voxel_size)
        data = Dataset(self.schema_, inputs).screened()
        labelled = targets.rows
        names = None if task.subjects is None else task.subjects[labelled]
        self.record_ = TrainingRecord.of(names, data.fingerprints[labelled])
        self.voxels_ = [
            VoxelFeatures.fit(stack, for_modality(self.mask, stack.modality.name, "mask"))
            for stack in data.volumes
        ]
        order = np.append(labelled, np.setdiff1d(np.arange(len(inputs)), labelled))
        matrix = feature_matrix(data, self.voxels_, order)
        held_out = np.full((len(inputs), self.n_blocks), np.nan)
        held_out[labelled] = self._train(matrix, data, targets, names, context)
        return data, held_out

    def _train(
        self,
        matrix: Volume,
        data: Dataset,
        targets: Targets,
        subjects: Subjects,
        context: FitContext,
    ) -> Floats:
        """Fit the learners and the pooling; return the held-out block outputs."""
        random = context.random(0)
        codes = subject_codes(subjects, len(targets.rows))
        ranks = np.array(
            [stratified_ranks(codes, targets.target, random) for _ in range(_N_PARTITIONS)]
        )
        epochs = resolve(self.max_epochs, min(math.ceil(_ROWS_SEEN / len(codes)), _MOST_EPOCHS))
        draws = learners.draw_hyperparameters(self.n_learners, self.n_layers, epochs, random)
        sampler = BlockSampler(
            self.sampler, self.block_size, self.neighbourhoods, targets.residual, random
        )
        groups = [
            group
            for blocks in sampler.draw(self.n_blocks, matrix, data, self.voxels_)
            for group in learners.split_into_groups(blocks, len(matrix))
        ]
        self.groups_ = []
        parts = []
        for group, raw in learners.train_groups(
            matrix, groups, draws, targets, ranks, context, self.n_jobs
        ):
            self.groups_.append(group)
            parts.append(self._link(raw).nanmean(2))
        outputs = torch.cat(parts, dim=1).double()
        # With fewer learners than folds, a block has no held-out output for some rows.
        by_row = outputs.nanmean(1, keepdim=True).nan_to_num(outputs.nanmean().nan_to_num().item())
        held_out = outputs.where(~outputs.isnan(), by_row).numpy()
        firsts = np.concatenate([group[:, 0] for group in groups])
        modality = np.searchsorted([span.stop for span in self._spans()], firsts, side="right")
        self.pooling_ = Pooling.fit(held_out, targets, modality)
        score = self.pooling_(held_out)
        self.feature_importances_ = column_importances(
            self.groups_, self._link, self.pooling_.coef, matrix[: len(score)], score
        )
        if targets.outcome is not None:
            self.baseline_hazard_ = baseline_hazard(score, targets.outcome, self.unique_times_)
        return held_out

    def _spans(self) -> list[slice]:
        return spans(self.voxels_, len(self.schema_.covariates.names))

    def _link(self, raw: torch.Tensor) -> torch.Tensor:
        return raw if hasattr(self, "unique_times_") else raw.sigmoid()

    def _outputs(self, data: Dataset, chosen: Indices | None = None) -> tuple[Floats, Floats]:
        """Give the block outputs and the spread between learners, a few rows at a time."""
        device = resolve_device(self.device)
        chosen = np.arange(len(data)) if chosen is None else chosen
        n_values = len(chosen) * max(self._spans()[-1].stop, learners.GROUP_WIDTH)
        means, spreads = [], []
        for rows in np.array_split(chosen, min(n_values // _VALUES_AT_ONCE + 1, len(chosen))):
            matrix = feature_matrix(data, self.voxels_, rows)
            raw = torch.cat([group.outputs(matrix, device) for group in self.groups_], dim=1)
            outputs = self._link(raw).double()
            means.append(outputs.mean(2))
            spreads.append(outputs.flatten(1).std(1, correction=0))
        return torch.cat(means).numpy(), torch.cat(spreads).numpy()

    def _survival(self, X: Data | Dataset) -> Floats:
        outputs, _ = self._outputs(self._prepare(X))
        return self._curves(self.pooling_(outputs))

    def _curves(self, score: Floats) -> Floats:
        return np.exp(-np.exp(score)[:, None] * self.baseline_hazard_)
