"""Refusing to score rows that a model has, in part, already seen.

Estimators keep a `TrainingRecord` and implement `Auditable`. Everything that scores calls `audit`.
"""

from sksurvssl._leakage.features import label_features, pretrained_rows
from sksurvssl._leakage.guard import Auditable, Evidence, audit
from sksurvssl._leakage.record import TrainingRecord

__all__ = [
    "Auditable",
    "Evidence",
    "TrainingRecord",
    "audit",
    "label_features",
    "pretrained_rows",
]
