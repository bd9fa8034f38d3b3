"""The estimator."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import ClassVar, cast

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils._param_validation import HasMethods, Interval
from torch import Tensor

from sksurvssl._curves import interpolate, time_grid
from sksurvssl._leakage import Evidence, TrainingRecord
from sksurvssl._training import (
    Callbacks,
    Device,
    FitContext,
    Fold,
    LeanAdam,
    Precision,
    Schedule,
    SurvivalNet,
    check_callbacks,
    derive_seed,
    first_cause_concordance,
    incidence_of,
    infer,
    mean_pmf,
    resolve_device,
    risk_of,
    seeded,
    survival_of,
    train,
)
from sksurvssl._validation import (
    Data,
    Floats,
    Indices,
    Outcome,
    Records,
    Seed,
    Subjects,
    check_outcome,
    subject_codes,
)
from sksurvssl.backbones import Backbone, BackboneChoice, ChunkSize, choose_backbone
from sksurvssl.estimators._base import ScanEstimator, Task
from sksurvssl.estimators._curves import CurvesMixin
from sksurvssl.estimators._deephit.encoder_source import resolve_encoder, resolve_memory
from sksurvssl.estimators._deephit.hold_out import HoldOut
from sksurvssl.estimators._deephit.problem import SurvivalProblem
from sksurvssl.estimators._parameters import (
    AUTO,
    BACKBONE_CONSTRAINTS,
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    Auto,
    Folder,
    resolve,
)
from sksurvssl.estimators._pretrainer import TESSLPretrainer
from sksurvssl.io import Inputs
from sksurvssl.nn import (
    Encoder,
    SurvivalNetwork,
    copy_module,
)
from sksurvssl.preprocessing import CovariateCoder, Dataset, Intensity, Schema

_EPOCHS_WITHOUT_STOPPING = 40
# A table's batches are sized for this many steps an epoch, within a range.
_TABLE_STEPS = 16
_TABLE_BATCH_SIZES = 32, 512


class DeepHitSurvival(CurvesMixin, ScanEstimator):
    """Predict survival curves with DeepHit (Lee et al., 2018), from tables, scans or both.

    `y` is scikit-survival's structured array. Integer event codes 1 to K are competing risks, with
    1 the event of interest.

    A fit first solves a linear model of the hazards, with its penalty chosen on held-out subjects.
    Gradient descent then adds what that misses, for as long as held-out subjects gain from it. A
    fit that ends no better than one curve for everybody warns.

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
        Widths of the head's MLP, which adds to the linear model.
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
        Adam's rate for the head. The linear model needs none.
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
        The net that trained it, without data or optimiser state. It predicts as the estimator does.
    history_ : list of dict
        The losses of each epoch, and any numbers that callbacks recorded.
    linear_loss_ : float or None
        The held-out loss of the linear model, before the first epoch. If no epoch has a lower one,
        that is the fitted model.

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
        **BACKBONE_CONSTRAINTS,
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
        encoder: TESSLPretrainer | FrozenEstimator | None = None,
        *,
        backbone: BackboneChoice = "auto",
        gamma: float = 0.0,
        sigma: float = 0.1,
        n_bins: int = 30,
        hidden_layer_sizes: Sequence[int] = (64, 64),
        n_members: int = 8,
        validation_fraction: float = 0.125,
        patience: int = 10,
        batch_size: int | Auto = "auto",
        chunk_size: ChunkSize = "auto",
        learning_rate: float = 1e-2,
        encoder_learning_rate: float | Auto = "auto",
        memory: Folder | joblib.Memory = None,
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

    def predict(self, X: Data | Dataset) -> Floats:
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
        return risk_of(self._pmf(X), self.unique_times_).numpy()

    def predict_cumulative_incidence(self, X: Data, *, times: ArrayLike | None = None) -> Floats:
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
        incidence = incidence_of(self._pmf(X), self.unique_times_).numpy()
        return interpolate(self.unique_times_, incidence, times)

    def score(self, X: Data, y: Records, groups: ArrayLike | None = None) -> float:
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
        risk = self.predict(self._prepare_to_score(X, groups))
        return first_cause_concordance(y, risk, competing=self.n_causes_ > 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def __sksurvssl_evidence__(self, X: Data, subjects: Subjects) -> Evidence:
        evidence = super().__sksurvssl_evidence__(X, subjects)
        if self._frozen is None or not self._frozen._saw_outcomes:
            return evidence
        seen = self._frozen.record_.knows_subject(subjects, evidence.prepared.fingerprints)
        return evidence._replace(pretrained=evidence.pretrained | seen)

    @property
    def _frozen(self) -> TESSLPretrainer | None:
        return self.encoder_ if isinstance(self.encoder, FrozenEstimator) else None

    def _fit(self, task: Task) -> None:
        outcome = check_outcome(task.y, competing=True)
        sizes = self.hidden_layer_sizes
        if not all(isinstance(size, Integral) and size > 0 for size in sizes):
            raise ValueError(f"hidden_layer_sizes must be positive integers; got {sizes}.")
        self.unique_times_ = time_grid(outcome, self.n_bins)
        self.n_causes_ = int(outcome.event.max())
        self.encoder_ = None if self.encoder is None else resolve_encoder(self.encoder, self)
        self.backbone_ = self._choose_backbone(task.inputs)
        context = self._start(task)
        hold_out = self._hold_out(task, outcome, context)
        check_callbacks(self.callbacks, validating=bool(hold_out.members.any()), scores=True)
        self.schema_ = self._fit_schema(task, hold_out.training_rows, context)
        data = Dataset(self.schema_, task.inputs).screened()
        self.record_ = TrainingRecord.of(task.subjects, data.fingerprints)
        y = cast(Records, task.y)
        problem = SurvivalProblem(data, y, outcome, self.unique_times_, hold_out)
        self._train(problem, context)
        problem.judge(self.module_, self.net_.schedule.prediction_chunk_size, context.device)

    def _choose_backbone(self, inputs: Inputs) -> Backbone:
        if self._frozen is not None:
            return self._frozen.backbone_
        choice = self.backbone if self.encoder_ is None else self.encoder_.backbone
        return choose_backbone(choice, scans=bool(inputs.scans))

    @property
    def _has_encoder(self) -> bool:
        return self.encoder_ is not None or self.backbone_.needed_without_pretraining

    @property
    def _encoder_rate(self) -> float:
        return resolve(self.encoder_learning_rate, self.backbone_.defaults.tuning_rate)

    def _plain_parameters(self) -> list[object]:
        of_encoder = [] if self.encoder_ is None else self.encoder_._plain_parameters()
        return super()._plain_parameters() + of_encoder

    def _code_identities(self, inputs: Inputs) -> list[str]:
        if self._frozen is not None:
            networks = [
                self.backbone_.identify(self._frozen.module_),
                self._frozen.schema_.digest(),
            ]
        elif self.encoder_ is not None:
            networks = self.encoder_._code_identities(inputs)
        else:
            networks = [self.backbone_.identify_untrained(inputs, self.intensity, self.voxel_size)]
        return networks + super()._code_identities(inputs)

    def _hold_out(self, task: Task, outcome: Outcome, context: FitContext) -> HoldOut:
        # A seeded encoder fixes the split, so that `memory` finds its fit again.
        random = context.random(0)
        encoders_seed = getattr(self.encoder, "random_state", None)
        if self.random_state is None and isinstance(encoders_seed, Integral):
            random = np.random.RandomState(int(encoders_seed))
        subjects = subject_codes(task.subjects, len(task.inputs))
        # One small slice picks the epoch poorly and wastes its subjects, so members take turns.
        # But an encoder that they share would learn each one's slice from the others.
        learns_little = subjects.max() < self.backbone_.defaults.rotating_subjects
        return HoldOut.draw(
            subjects,
            outcome,
            random,
            n_members=self.n_members,
            fraction=self.validation_fraction,
            rotate=learns_little or not self._has_encoder,
        )

    def _fit_schema(self, task: Task, training_rows: Indices, context: FitContext) -> Schema:
        """Learn how inputs reach the network. An encoder has its own way, once it is pretrained."""
        inputs = task.inputs
        encoder = self.encoder_
        if encoder is None:
            return self.backbone_.fit_schema(inputs, self.intensity, self.voxel_size)
        # Bad input must not wait for hours of pretraining, even in a row that is held out.
        covariates = CovariateCoder.fit(inputs.table)
        if self._frozen is None:
            self.backbone_.check_scans(inputs, encoder.intensity, encoder.voxel_size)
            if encoder.random_state is None:
                encoder.set_params(random_state=context.seed)
            # Subjects that no member trains on stay out, or they could not tell when to stop.
            encoder._refit(task.take(training_rows)._replace(memory=resolve_memory(self.memory)))
        if encoder.schema_.modalities:
            return replace(encoder.schema_, covariates=covariates)
        encoder._check_columns(inputs, reset=False)
        return encoder.schema_

    def _train(self, problem: SurvivalProblem, context: FitContext) -> None:
        with seeded(derive_seed(context.seed, 1)):
            self.module_ = problem.network(self._encoder(problem.data), self.hidden_layer_sizes)
            views = self.backbone_.tuning_views(problem.data)
        objective = problem.objective(views, self.gamma, self.sigma)
        stopping = problem.validation is not None
        schedule = self._schedule(len(problem.training), stopping=stopping)
        self.net_ = SurvivalNet(self.module_, objective, schedule, self.schema_, self.unique_times_)
        solve = partial(
            problem.solve_linear_model,
            self.module_,
            schedule.prediction_chunk_size,
            context,
            pretrained=self.encoder_ is not None and self._frozen is None,
        )
        if not self._has_encoder or self.backbone_.is_steady(self._encoder_rate):
            self.module_.load_state_dict(solve(), strict=False)
        elif stopping:
            # Its weights on faint features would turn the encoder's first steps into noise.
            self.net_.rival = solve()
        train(self.net_, problem.training, problem.validation, context)
        self.history_ = self.net_.summary()
        self.linear_loss_ = self.net_.starting_loss

    def _encoder(self, data: Dataset) -> Encoder | None:
        if self.encoder_ is not None:
            return copy_module(self.encoder_.module_)
        return self.backbone_.build_for(data) if self._has_encoder else None

    def _schedule(self, n_rows: int, *, stopping: bool) -> Schedule:
        backbone = self.backbone_
        defaults = backbone.defaults
        table_batch_size = int(np.clip(math.ceil(n_rows / _TABLE_STEPS), *_TABLE_BATCH_SIZES))
        epochs = defaults.tuning_epochs if stopping else _EPOCHS_WITHOUT_STOPPING
        return Schedule(
            title="Fine-tuning" if self.encoder_ else "Training",
            optimizer=LeanAdam,
            learning_rate=self.learning_rate,
            groups=partial(
                SurvivalNetwork.parameter_groups,
                rate=self.learning_rate,
                encoder_rate=self._encoder_rate,
                n_rows=n_rows,
            ),
            max_epochs=resolve(self.max_epochs, epochs),
            batch_size=resolve(self.batch_size, defaults.tuning_batch_size or table_batch_size),
            chunk_size=backbone.chunk_size(self.chunk_size, self.schema_),
            prediction_chunk_size=backbone.prediction_chunk_size(self.chunk_size, self.schema_),
            cosine=defaults.tuning_cosine,
            patience=self.patience,
        )

    def _pmf(self, X: Data | Dataset) -> Tensor:
        fold = Fold.whole(self._prepare(X))
        size = self.backbone_.prediction_chunk_size(self.chunk_size, self.schema_)
        return infer(self.module_, fold, size, resolve_device(self.device), mean_pmf).double()

    def _survival(self, X: Data | Dataset) -> Floats:
        return survival_of(self._pmf(X), self.unique_times_).numpy()
