"""Predicted against observed risk."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from sksurvssl._leakage import audit
from sksurvssl._validation import Data, check_outcome
from sksurvssl.metrics import (
    N_GROUPS,
    HorizonCalibration,
    calibration_at,
    check_horizon,
    predict_curves,
)
from sksurvssl.plotting._base import Display, next_style, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DIAGONAL = "diagonal"


@dataclass(eq=False, repr=False)
class CalibrationDisplay(Display):
    """Predicted against Kaplan-Meier risk by a horizon, in groups, with 95% intervals.

    A calibrated model lies on the diagonal. Draw several models on one `ax` to compare them.

    Parameters
    ----------
    calibration : HorizonCalibration
        The result of :func:`sksurvssl.metrics.calibration_at`.
    horizon : float
        The time by which risk is counted.
    name : str, default="Model"
        The legend entry.
    time_unit : str, default="months"
        The unit of `horizon`.

    Examples
    --------
    >>> from sksurv.datasets import load_whas500
    >>> from sksurv.linear_model import CoxPHSurvivalAnalysis
    >>> X, y = load_whas500()
    >>> X = X[["age", "hr"]]
    >>> model = CoxPHSurvivalAnalysis().fit(X[::2], y[::2])
    >>> display = CalibrationDisplay.from_estimator(model, X[1::2], y[1::2], 365, time_unit="days")
    >>> display.ax_.get_xlabel()
    'Predicted risk by 365 days'
    """

    calibration: HorizonCalibration
    horizon: float
    name: str = "Model"
    time_unit: str = "months"

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        y: NDArray[Any],
        horizon: float,
        *,
        groups: ArrayLike | None = None,
        n_groups: int = N_GROUPS,
        name: str | None = None,
        time_unit: str = "months",
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot the calibration of a fitted model, pipeline or search on `X`.

        As in scoring, other visits of training subjects are refused; `groups` names the subjects
        if `X` does not. `name` defaults to the model's class. The other parameters are those of
        :meth:`from_predictions`.
        """
        check_horizon(horizon, check_outcome(y, need_event=False))
        predictor, _, rows = audit(estimator, X, groups)
        times = np.array([horizon], dtype=np.float64)
        survival = predict_curves(predictor, rows, times)
        calibration = calibration_at(y, survival, times, horizon, n_groups=n_groups)
        return cls(calibration, horizon, name or type(predictor).__name__, time_unit).plot(ax)

    @classmethod
    def from_predictions(
        cls,
        y: NDArray[Any],
        survival: ArrayLike,
        times: ArrayLike,
        horizon: float,
        *,
        n_groups: int = N_GROUPS,
        name: str = "Model",
        time_unit: str = "months",
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot the calibration of predicted curves.

        Parameters
        ----------
        y, survival, times, horizon, n_groups
            As in :func:`sksurvssl.metrics.calibration_at`.
        name : str, default="Model"
            The legend entry.
        time_unit : str, default="months"
            The unit of the times.
        ax : matplotlib Axes, optional
            Where to draw.
        """
        calibration = calibration_at(y, survival, times, horizon, n_groups=n_groups)
        return cls(calibration, horizon, name, time_unit).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        if not any(line.get_gid() == _DIAGONAL for line in ax.lines):
            ax.axline((0, 0), slope=1, color="0.5", linestyle=":", gid=_DIAGONAL)
        groups, style = self.calibration, next_style(ax)
        label = f"{plain(self.name)} (mean gap {groups.error:.3f})"
        ax.plot(groups.predicted, groups.observed, marker="o", label=label, **style)
        ax.vlines(groups.predicted, groups.lower, groups.upper, color=style["color"], alpha=0.6)
        # A rare event would otherwise sit in one corner.
        top = 1.03 * max(ax.dataLim.x1, ax.dataLim.y1)
        ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top), aspect="equal")
        by = f"risk by {self.horizon:g} {plain(self.time_unit)}"
        ax.set(xlabel=f"Predicted {by}", ylabel=f"Observed {by}")
        ax.legend(fontsize="small")
