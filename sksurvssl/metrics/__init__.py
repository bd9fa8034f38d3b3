"""Discrimination, accuracy and calibration of survival predictions.

The API reference lists the names for users. The others serve `sksurvssl.plotting`.
"""

from sksurvssl.metrics._calibration import (
    N_GROUPS,
    DCalibration,
    HorizonCalibration,
    calibration_at,
    check_horizon,
    d_calibration,
    risk_groups,
)
from sksurvssl.metrics._concordance import concordance_index, concordance_td
from sksurvssl.metrics._evaluate import evaluate
from sksurvssl.metrics._inputs import check_curves, check_risk
from sksurvssl.metrics._ipcw import integrated_brier_score
from sksurvssl.metrics._predictions import predict_curves, predict_risk
from sksurvssl.metrics._scorer import make_survival_scorer

__all__ = [
    "N_GROUPS",
    "DCalibration",
    "HorizonCalibration",
    "calibration_at",
    "check_curves",
    "check_horizon",
    "check_risk",
    "concordance_index",
    "concordance_td",
    "d_calibration",
    "evaluate",
    "integrated_brier_score",
    "make_survival_scorer",
    "predict_curves",
    "predict_risk",
    "risk_groups",
]
