"""Time- and event-aware contrastive pretraining."""

from typing import ClassVar, Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from sksurvssl._leakage import TrainingRecord
from sksurvssl._training import (
    Callbacks,
    ContrastiveObjective,
    Device,
    EncoderNet,
    Fold,
    Precision,
    Schedule,
    check_callbacks,
    infer,
    resolve_device,
    seeded,
    train,
)
from sksurvssl._validation import Data, Outcome, Seed, check_outcome
from sksurvssl.backbones import BackboneChoice, ChunkSize, choose_backbone
from sksurvssl.estimators._base import ScanEstimator, Task
from sksurvssl.estimators._parameters import (
    AUTO,
    BACKBONE_CONSTRAINTS,
    NON_NEGATIVE,
    POSITIVE,
    Auto,
    Folder,
    resolve,
)
from sksurvssl.io import Inputs
from sksurvssl.nn import LARS, LOSSES, ContrastiveNetwork, check_contrastive_settings
from sksurvssl.preprocessing import Dataset, Intensity

_LARS_RATE_A_ROW = 0.3 / 256  # the paper's rate grows with the batch


class TESSLPretrainer(TransformerMixin, ScanEstimator):
    """Learn features by time- and event-aware contrastive pretraining (Thrasher et al., 2024).

    `y` is scikit-survival's structured array. A row whose time is NaN has no outcome, and is
    contrasted with its own views only. ``loss="ssl"`` needs no `y`.

    Parameters
    ----------
    backbone : {"auto", "paper"} or callable, default="auto"
        "auto" is an MLP for tables and a compact 3D CNN for scans. "paper" is
        :class:`~sksurvssl.nn.PaperEncoder`, and makes the other defaults the paper's. A class or
        factory is called for each modality, with whichever of ``input_shape``, ``in_channels``
        and ``in_features`` it accepts. One that builds a :class:`~sksurvssl.nn.CompactCNN` or a
        ``PaperEncoder`` gets that network's inputs and defaults.
    loss : {"te-ssl", "te-attract", "e-ssl", "ssl"}, default="te-ssl"
        See :func:`~sksurvssl.nn.contrastive_loss`.
    alpha, beta : float, default=1.0, 0.9
        Weights of the pairs closest and furthest in time (Eq. 4).
    temperature : float, default=0.07
        Divides the similarities.
    batch_size : int or "auto", default="auto"
        Most rows in a step, up to 16,384. "auto" is 128 for the paper's encoder, else 64.
    chunk_size : int, None or "auto", default="auto"
        Rows whose activations are in memory at once. The gradient is that of the whole batch
        whatever its value. None is the whole batch.
    optimizer : {"auto", "lars", "adamw"}, default="auto"
        "auto" is LARS for the paper's encoder, else AdamW. AdamW follows a cosine schedule.
    learning_rate : float or "auto", default="auto"
        "auto" is ``0.3 * batch_size / 256`` for LARS. For AdamW it is 0.001, or 0.0002 with the
        compact CNN.
    max_epochs : int or "auto", default="auto"
        "auto" is 50 for the paper's encoder, else 10.
    %(common)s

    Attributes
    ----------
    module_ : torch.nn.Module
        The encoder, on the CPU.
    net_ : skorch.NeuralNet
        The net that trained it, without data or optimiser state. Its ``predict`` gives the
        encoder's features.
    history_ : list of dict
        The loss of each epoch, and any numbers that callbacks recorded.

    Examples
    --------
    >>> from sksurvssl.datasets import make_cohort
    >>> cohort = make_cohort(20, shape=(12, 12, 12), random_state=0)
    >>> pretrainer = TESSLPretrainer(max_epochs=2, random_state=0).fit(cohort.X, cohort.y)
    >>> list(pretrainer.transform(cohort.X).columns[-2:])
    ['tessl127', 'age']
    """

    _parameter_constraints: ClassVar = {
        **ScanEstimator._parameter_constraints,
        **BACKBONE_CONSTRAINTS,
        "loss": [StrOptions(set(LOSSES))],
        "alpha": [POSITIVE],
        "beta": [NON_NEGATIVE],
        "temperature": [POSITIVE],
        "optimizer": [StrOptions({"auto", "lars", "adamw"})],
        "learning_rate": [AUTO, POSITIVE],
    }

    def __init__(
        self,
        backbone: BackboneChoice = "auto",
        *,
        loss: Literal["te-ssl", "te-attract", "e-ssl", "ssl"] = "te-ssl",
        alpha: float = 1.0,
        beta: float = 0.9,
        temperature: float = 0.07,
        batch_size: int | Auto = "auto",
        chunk_size: ChunkSize = "auto",
        optimizer: Literal["auto", "lars", "adamw"] = "auto",
        learning_rate: float | Auto = "auto",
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
        self.backbone = backbone
        self.loss = loss
        self.alpha = alpha
        self.beta = beta
        self.temperature = temperature
        self.batch_size = batch_size
        self.chunk_size = chunk_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.intensity = intensity
        self.voxel_size = voxel_size
        self.device = device
        self.precision = precision
        self.callbacks = callbacks
        self.checkpoint_dir = checkpoint_dir
        self.random_state = random_state
        self.verbose = verbose

    def transform(self, X: Data | Inputs | Dataset) -> NDArray[np.float32] | pd.DataFrame:
        """Give the encoder's output, then any covariates that came with the images.

        Parameters
        ----------
        X : table, sequence of scans, array of volumes or DataFrame
            As in `fit`.

        Returns
        -------
        ndarray or DataFrame of shape (n_rows, n_features)
            In float32. It is a DataFrame indexed by subject if `X` names its subjects, so that
            the next step of a pipeline knows them.
        """
        data = self._prepare(X)
        size = self.backbone_.prediction_chunk_size(self.chunk_size, self.schema_)
        features = infer(self.module_, Fold.whole(data), size, resolve_device(self.device)).numpy()
        if data.volumes:
            features = data.followed_by_covariates([features])
        return self._label(features, data)

    def fit_transform(
        self, X: Data, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> NDArray[np.float32] | pd.DataFrame:
        """Fit and transform, preparing `X` once. The arguments are those of `fit`."""
        return self._fit_transform(X, y, groups)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the names seen in `fit`.

        Returns
        -------
        ndarray of str
            ``tessl0``, ``tessl1`` and so on, then the covariates.
        """
        check_is_fitted(self)
        _check_feature_names_in(self, input_features, generate_names=False)
        names = [f"tessl{number}" for number in range(sum(self.module_.sizes))]
        covariates = self.schema_.covariates.names if self.schema_.modalities else []
        return np.array(names + covariates, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._saw_outcomes
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _saw_outcomes(self) -> bool:
        return self.loss != "ssl"

    def _fit(self, task: Task) -> None:
        check_contrastive_settings(self.loss, self.alpha, self.beta, self.temperature)
        check_callbacks(self.callbacks, validating=False, scores=False)
        outcome = self._read_outcome(task)
        self.backbone_ = choose_backbone(self.backbone, scans=bool(task.inputs.scans))
        context = self._start(task)
        self.schema_ = self.backbone_.fit_schema(task.inputs, self.intensity, self.voxel_size)
        data = Dataset(self.schema_, task.inputs).screened()
        self.record_ = TrainingRecord.of(task.subjects, data.fingerprints, ~np.isnan(outcome.time))
        with seeded(context.seed):
            self.module_ = self.backbone_.build_for(data)
            network = ContrastiveNetwork(self.module_)
            objective = self._objective(data, outcome)
        self.net_ = EncoderNet(network, objective, self._schedule(), self.schema_)
        train(self.net_, Fold.whole(data, task.y), None, context)
        self.history_ = self.net_.summary()

    def _read_outcome(self, task: Task) -> Outcome:
        n_rows = len(task.inputs)
        if self._saw_outcomes:
            outcome = check_outcome(task.y, competing=True, unlabelled=True)
        else:
            outcome = Outcome.exact(np.zeros(n_rows, np.int64), np.zeros(n_rows))
        if n_rows < 2:
            raise ValueError("Contrastive pretraining needs at least 2 rows; got 1 sample.")
        return outcome

    def _code_identities(self, inputs: Inputs) -> list[str]:
        backbone = choose_backbone(self.backbone, scans=bool(inputs.scans))
        networks = backbone.identify_untrained(inputs, self.intensity, self.voxel_size)
        return [networks, *super()._code_identities(inputs)]

    def _objective(self, data: Dataset, outcome: Outcome) -> ContrastiveObjective:
        time = outcome.time / (np.nanmax(outcome.time) or 1)  # the weights ignore the unit
        return ContrastiveObjective(
            self.backbone_.pretraining_views(data),
            torch.from_numpy(outcome.event),
            torch.from_numpy(time).float(),
            loss=self.loss,
            alpha=self.alpha,
            beta=self.beta,
            temperature=self.temperature,
        )

    def _schedule(self) -> Schedule:
        backbone = self.backbone_
        defaults = backbone.defaults
        lars = resolve(self.optimizer, defaults.optimizer) == "lars"
        batch_size = resolve(self.batch_size, defaults.pretraining_batch_size)
        rate = _LARS_RATE_A_ROW * batch_size if lars else defaults.adamw_rate
        return Schedule(
            title="Pretraining",
            optimizer=LARS if lars else torch.optim.AdamW,
            optimizer_settings={} if lars else {"fused": True},
            learning_rate=resolve(self.learning_rate, rate),
            max_epochs=resolve(self.max_epochs, defaults.pretraining_epochs),
            batch_size=batch_size,
            chunk_size=backbone.chunk_size(
                self.chunk_size, self.schema_, ContrastiveObjective.n_views
            ),
            prediction_chunk_size=backbone.prediction_chunk_size(self.chunk_size, self.schema_),
            cosine=not lars,
        )
