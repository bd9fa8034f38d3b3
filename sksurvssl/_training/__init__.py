"""Training through skorch, which no other package imports."""

from sksurvssl._training.adam import LeanAdam
from sksurvssl._training.autoencoders import Draw, Labels, train_learners
from sksurvssl._training.batches import Fold
from sksurvssl._training.checkpoints import read_checkpoint
from sksurvssl._training.chunked import MAX_BATCH_SIZE, Schedule
from sksurvssl._training.context import Device, FitContext
from sksurvssl._training.devices import derive_seed, explain_out_of_memory, resolve_device, seeded
from sksurvssl._training.identity import identify, identify_module
from sksurvssl._training.inference import infer
from sksurvssl._training.linear_path import fit_linear_path
from sksurvssl._training.objectives import ContrastiveObjective, DeepHitObjective
from sksurvssl._training.precision import Precision
from sksurvssl._training.predictors import (
    EncoderNet,
    SurvivalNet,
    first_cause_concordance,
    incidence_of,
    mean_pmf,
    risk_of,
    survival_of,
)
from sksurvssl._training.trainer import train
from sksurvssl._training.user_callbacks import (
    Callbacks,
    check_callbacks,
    check_learner_callbacks,
    identify_callbacks,
    with_callback_parameter,
)

__all__ = [
    "MAX_BATCH_SIZE",
    "Callbacks",
    "ContrastiveObjective",
    "DeepHitObjective",
    "Device",
    "Draw",
    "EncoderNet",
    "FitContext",
    "Fold",
    "Labels",
    "LeanAdam",
    "Precision",
    "Schedule",
    "SurvivalNet",
    "check_callbacks",
    "check_learner_callbacks",
    "derive_seed",
    "explain_out_of_memory",
    "first_cause_concordance",
    "fit_linear_path",
    "identify",
    "identify_callbacks",
    "identify_module",
    "incidence_of",
    "infer",
    "mean_pmf",
    "read_checkpoint",
    "resolve_device",
    "risk_of",
    "seeded",
    "survival_of",
    "train",
    "train_learners",
    "with_callback_parameter",
]
