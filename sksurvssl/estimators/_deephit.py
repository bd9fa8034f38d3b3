"""DeepHit survival curves."""

import copy
import math
import os
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.utils._param_validation import HasMethods, Interval
from torch import Tensor

from sksurvssl._leakage import (
    SEEN_ATTRIBUTE,
    Exposure,
    TrainingRecord,
    hash_subjects,
    prepare_scoring,
)
from sksurvssl._training.adam import LeanAdam
from sksurvssl._training.devices import derive_seed, resolve_device, seeded
from sksurvssl._training.objectives import DeepHitObjective
from sksurvssl._training.run import Run
from sksurvssl._training.trainer import Recipe, infer, train
from sksurvssl._validation import Outcome, check_outcome, check_same_length, subject_codes
from sksurvssl.estimators import _backbones as backbones
from sksurvssl.estimators._base import AUTO, COUNT, NON_NEGATIVE, POSITIVE, ScanEstimator, Subjects
from sksurvssl.estimators._curves import CurvesMixin, Floats, interpolate, locate, time_grid
from sksurvssl.estimators._encoder_source import pretrain, unwrap_encoder
from sksurvssl.io._covariates import CovariateCoder
from sksurvssl.io._inputs import Inputs
from sksurvssl.io._schema import Schema
from sksurvssl.metrics import concordance_index
from sksurvssl.model_selection import stratified_ranks
from sksurvssl.nn._backbones import Encoder
from sksurvssl.nn._deephit import marginal_pmf, outcome_masks
from sksurvssl.nn._networks import SurvivalNetwork

Split = tuple[NDArray[np.intp], NDArray[np.intp] | None]
_SMALL_COHORT = 500


class DeepHitSurvival(CurvesMixin, ScanEstimator):
    """Predict survival curves with DeepHit (Lee et al., 2018), from tables, scans or both.

    `y` is scikit-survival's structured array. Integer event codes 1 to K are competing risks, with
    1 the event of interest.

    Parameters
    ----------
    encoder : TESSLPretrainer, FrozenEstimator or None, default=None
        A pretrainer is fitted on the training subjects first. A fitted one inside
        :class:`~sklearn.frozen.FrozenEstimator` is used as it is. Either way a copy of its
        weights is then fine-tuned with the head.
    backbone : {"auto", "paper"} or callable, default="auto"
        Trained from scratch when `encoder` is None; see :class:`TESSLPretrainer`.
    gamma : float, default=0.0
        Weight of the ranking term. A large one spoils calibration.
    sigma : float, default=0.1
        Scale of the ranking term.
    n_bins : int, default=30
        Most time bins, placed at quantiles of the event times.
    hidden_layer_sizes : sequence of int, default=(64, 64)
        Widths of the head's MLP, which runs beside a linear path.
    n_members : int, default=8
        Heads whose curves are averaged. On a plain table, or with the compact CNN and up to 500
        subjects, each holds out other subjects, and their pooled loss picks the epoch. Otherwise
        all hold out the same subjects, whom pretraining does not see either.
    validation_fraction : float, default=0.125
        Share of subjects held out to find the best epoch. With 0, or too few subjects to hold
        out two, training runs for `max_epochs`.
    patience : int, default=10
        Epochs without a better held-out loss before stopping.
    batch_size : int or "auto", default="auto"
        Most rows in a step, up to 16,384. "auto" is 32 for the compact CNN, 16 for other
        backbones on scans, and grows with a table.
    chunk_size : int, None or "auto", default="auto"
        Rows whose activations are in memory at once; it does not change the gradient.
    learning_rate : float, default=0.01
        Adam's rate for the head.
    encoder_learning_rate : float or "auto", default="auto"
        Adam's rate for the encoder or backbone. "auto" is 0.0001 for the built-in CNNs, else 0.001.
    memory : str, joblib.Memory or None, default=None
        Caches pretraining, for searches over the head's parameters. Set `random_state` here or
        on the encoder, since unseeded fits differ.
    max_epochs : int or "auto", default="auto"
        "auto" is 100 for a table and 40 for scans or without held-out subjects.
    %(common)s

    Attributes
    ----------
    unique_times_ : ndarray of shape (n_times,)
        The knots of the curves: 0 and the upper edge of each bin.
    n_causes_ : int
        Number of competing causes.
    encoder_ : TESSLPretrainer or None
        The pretrainer, as it was before fine-tuning.
    module_ : torch.nn.Module
        The fine-tuned encoder and heads, on the CPU.
    net_ : skorch.NeuralNet
        The net that trained it, without data or optimiser state.
    history_ : list of dict
        The losses of each epoch.

    Examples
    --------
    >>> from sksurv.datasets import load_whas500
    >>> X, y = load_whas500()
    >>> model = DeepHitSurvival(random_state=0).fit(X[:400], y[:400])
    >>> model.predict_survival_function(X[400:], times=[0, 365]).shape
    (100, 2)
    >>> model.score(X[400:], y[400:]) > 0.7
    True
    """

    _parameter_constraints: ClassVar = {
        **ScanEstimator._parameter_constraints,
        **backbones.CONSTRAINTS,
        "encoder": [HasMethods("fit"), None],
        "gamma": [NON_NEGATIVE],
        "sigma": [POSITIVE],
        "n_bins": [Interval(Integral, 1, 1000, closed="both")],
        "hidden_layer_sizes": [list, tuple],
        "n_members": [COUNT],
        "validation_fraction": [Interval(Real, 0, 0.5, closed="both")],
        "patience": [COUNT],
        "learning_rate": [POSITIVE],
        "encoder_learning_rate": [AUTO, NON_NEGATIVE],
        "memory": [str, os.PathLike, HasMethods("cache"), None],
    }

    def __init__(
        self,
        encoder: Any = None,
        *,
        backbone: Any = "auto",
        gamma: float = 0.0,
        sigma: float = 0.1,
        n_bins: int = 30,
        hidden_layer_sizes: Any = (64, 64),
        n_members: int = 8,
        validation_fraction: float = 0.125,
        patience: int = 10,
        batch_size: Any = "auto",
        chunk_size: Any = "auto",
        learning_rate: float = 1e-2,
        encoder_learning_rate: Any = "auto",
        memory: Any = None,
        max_epochs: Any = "auto",
        intensity: str = "auto",
        voxel_size: float | None = None,
        device: Any = "auto",
        precision: str = "auto",
        callbacks: Any = None,
        checkpoint_dir: Any = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.encoder = encoder
        self.backbone = backbone
        self.gamma = gamma
        self.sigma = sigma
        self.n_bins = n_bins
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_members = n_members
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.batch_size = batch_size
        self.chunk_size = chunk_size
        self.learning_rate = learning_rate
        self.encoder_learning_rate = encoder_learning_rate
        self.memory = memory
        self.max_epochs = max_epochs
        self.intensity = intensity
        self.voxel_size = voxel_size
        self.device = device
        self.precision = precision
        self.callbacks = callbacks
        self.checkpoint_dir = checkpoint_dir
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: Any) -> Floats:
        """Predict risk: minus the restricted mean time free of the event. Higher is earlier.

        Parameters
        ----------
        X : table, sequence of scans, array of volumes or DataFrame
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            With competing risks, the risk of cause 1.
        """
        return self._risk(1 - self._incidence(X)[:, 0])

    def predict_cumulative_incidence(self, X: Any, *, times: ArrayLike | None = None) -> Floats:
        """Predict the probability that each cause has struck by each time.

        Parameters
        ----------
        X : table, sequence of scans, array of volumes or DataFrame
            As in `fit`.
        times : array-like of shape (n_times,), optional
            By default `unique_times_`.

        Returns
        -------
        ndarray of shape (n_rows, n_causes, n_times)
            Event code ``k`` is at index ``k - 1``. The causes and survival sum to 1.
        """
        incidence = self._incidence(X)
        return interpolate(self.unique_times_, incidence, times)

    def score(self, X: Any, y: Any, groups: ArrayLike | None = None) -> float:
        """Give Harrell's concordance of :meth:`predict`, unless the rows would leak.

        Parameters
        ----------
        X : table, sequence of scans, array of volumes or DataFrame
            Training rows or new subjects. Other visits of training subjects are refused, as are
            subjects whose outcomes only a frozen encoder saw.
        y : structured array of shape (n_rows,)
            Their outcomes. With competing risks, cause 1 is scored, and those whom another
            cause took count as never having it.
        groups : array-like of shape (n_rows,), optional
            Their subjects, as in `fit`.

        Returns
        -------
        float
            0.5 is chance.
        """
        prepare_scoring(self, X, groups)
        event, time = check_outcome(y, competing=self.n_causes_ > 1)
        risk = self.predict(X)
        check_same_length(len(risk), y=time)
        first_cause = Outcome((event == 1).astype(np.int64), np.where(event > 1, time.max(), time))
        return concordance_index(first_cause.to_records(), risk)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _fit(self, X: Any, inputs: Inputs, y: Any, subjects: Subjects) -> None:
        outcome = check_outcome(y, competing=True)
        if not all(
            isinstance(size, int | np.integer) and size > 0 for size in self.hidden_layer_sizes
        ):
            raise ValueError(
                f"hidden_layer_sizes must be positive integers; got {self.hidden_layer_sizes}."
            )
        self.unique_times_ = time_grid(outcome, self.n_bins)
        self.n_causes_ = int(outcome.event.max())
        self.encoder_ = None if self.encoder is None else unwrap_encoder(self.encoder)
        run = self._start(inputs, y, subjects)
        held_out = self._hold_out(outcome, subjects, run, inputs)
        training, validation = np.flatnonzero(~held_out.all(0)), np.flatnonzero(held_out.any(0))
        split = training, validation if len(validation) else None
        if self.encoder_ is None:
            self.schema_ = backbones.fit_schema(self, inputs)
        else:
            self._adopt_encoder(X, inputs, y, subjects, training, run)
        data = self.schema_.prepare(inputs)
        self.record_ = TrainingRecord(hash_subjects(subjects), data.marks())
        bins, fraction = map(torch.from_numpy, locate(self.unique_times_, outcome.time))
        labels = (
            bins,
            torch.from_numpy(outcome.event),
            fraction.float(),
            len(self.unique_times_) - 1,
        )
        with seeded(derive_seed(run.seed, 1)):
            self.module_ = self._build_module(marginal_pmf(*labels))
            if self.encoder_ is None and self.module_.encoder is not None:
                backbones.adapt_encoder(self.module_.encoder, data)
            objective = DeepHitObjective(
                backbones.volume_views(self._backbone, self.schema_, contrastive=False),
                outcome_masks(*labels, self.n_causes_),
                torch.from_numpy(held_out),
                n_causes=self.n_causes_,
                gamma=self.gamma,
                sigma=self.sigma,
            )
        self.net_ = train(self.module_, objective, data, split, self._recipe(split), run)
        self.history_ = self.net_.losses()

    def _hold_out(
        self, outcome: Outcome, subjects: Subjects, run: Run, inputs: Inputs
    ) -> NDArray[np.bool_]:
        """Mark the rows that each member holds out."""
        n_rows = len(outcome.time)
        # A seeded encoder fixes the split, so that `memory` finds its fit again.
        seed = getattr(self.encoder, "random_state", None) if self.random_state is None else None
        random = (
            np.random.RandomState(seed) if isinstance(seed, int | np.integer) else run.random(0)
        )
        rank = stratified_ranks(subject_codes(subjects, n_rows), outcome.event, random)
        period = round(1 / self.validation_fraction) if self.validation_fraction else n_rows
        if rank.max() + 1 < 2 * period or len(np.unique(rank[outcome.event > 0])) < 2:
            return np.zeros((self.n_members, n_rows), dtype=bool)
        # One small slice picks the epoch poorly and wastes its subjects, so members take turns.
        # An encoder that they share would learn each one's slice from the others; only the compact
        # CNN on a small cohort learns too little for that to matter.
        rotate = rank.max() < _SMALL_COHORT if inputs.scans else self.encoder is None
        members = np.arange(self.n_members)[:, None] * (rotate and self._backbone == "auto")
        return (rank + members) % period == period // 2

    def _adopt_encoder(
        self, X: Any, inputs: Inputs, y: Any, subjects: Subjects, rows: NDArray[np.intp], run: Run
    ) -> None:
        coder = CovariateCoder.fit(inputs.table)  # bad covariates must not wait for pretraining
        if not isinstance(self.encoder, FrozenEstimator):
            # Subjects that no member trains on stay out, or they could not tell when to stop.
            self.encoder_ = pretrain(self, X, inputs, y, subjects, rows, run)
        assert self.encoder_ is not None
        schema = self.encoder_.schema_
        if not schema.modalities:
            self.encoder_._read(X)
        self.schema_ = Schema(schema.modalities, coder) if schema.modalities else schema

    @property
    def _backbone(self) -> Any:
        return self.backbone if self.encoder_ is None else self.encoder_.backbone

    def _build_module(self, pmf: Tensor | None = None) -> SurvivalNetwork:
        encoder: Encoder | None = None
        if self.encoder_ is not None:
            encoder = copy.deepcopy(self.encoder_.module_)
        elif self.schema_.modalities or self.backbone != "auto":
            encoder = backbones.build_encoder(self.backbone, self.schema_)
        blocks = list(encoder.sizes) if encoder else []
        if self.schema_.modalities or encoder is None:
            blocks.append(len(self.schema_.covariates.names))
        if pmf is None:  # the weights are about to be loaded
            pmf = torch.ones(self.n_causes_ * (len(self.unique_times_) - 1) + 1).softmax(0)
        return SurvivalNetwork(
            encoder,
            blocks,
            pmf,
            n_causes=self.n_causes_,
            n_members=self.n_members,
            hidden=self.hidden_layer_sizes,
        )

    def _recipe(self, split: Split) -> Recipe:
        n_rows, images = len(split[0]), bool(self.schema_.modalities)
        slow = images and isinstance(self._backbone, str)
        if images:
            batch_size = 32 if self._backbone == "auto" else 16
        else:
            batch_size = min(max(math.ceil(n_rows / 16), 32), 512)
        return Recipe(
            title="Fine-tuning" if self.encoder_ else "Training",
            optimizer=LeanAdam,
            groups=partial(
                SurvivalNetwork.parameter_groups,
                rate=self.learning_rate,
                encoder_rate=self._setting("encoder_learning_rate", 1e-4 if slow else 1e-3),
                n_rows=n_rows,
            ),
            max_epochs=self._setting("max_epochs", 40 if images or split[1] is None else 100),
            batch_size=self._setting("batch_size", batch_size),
            chunk_size=backbones.resolve_chunk_size(self.chunk_size, self._backbone, self.schema_),
            cosine=images and self._backbone != "paper",
            patience=self.patience,
        )

    def _incidence(self, X: Any) -> Floats:
        data = self._prepare(X)
        size = backbones.prediction_chunk_size(self.chunk_size, self._backbone, self.schema_)
        pmf = infer(self.module_, data, size, resolve_device(self.device), _average).double()
        masses = (pmf[:, :-1] / pmf.sum(1, keepdim=True)).unflatten(1, (self.n_causes_, -1))
        return torch.nn.functional.pad(masses, (1, 0)).cumsum(2).clamp_(max=1).numpy()

    def _survival(self, X: Any) -> Floats:
        return (1 - self._incidence(X).sum(axis=1)).clip(min=0)

    def _exposure(self, X: Any, subjects: Subjects) -> Exposure:
        marks, names = self._prepare(X).marks(), hash_subjects(subjects)
        exposure = self.record_.expose(names, marks)
        borrowed = exposure.borrowed
        if subjects is not None and SEEN_ATTRIBUTE in getattr(X, "attrs", {}):
            borrowed = np.isin(subjects, X.attrs[SEEN_ATTRIBUTE].split("\n"))
        if isinstance(self.encoder, FrozenEstimator) and self.encoder.estimator._saw_outcomes:
            borrowed = borrowed | self.encoder.record_.expose(names, marks).related
        return exposure._replace(borrowed=borrowed)


def _average(logits: Tensor) -> Tensor:
    return logits.softmax(-1).mean(0)
