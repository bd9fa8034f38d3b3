"""Kaplan-Meier curves by predicted risk."""

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar
from sksurv.nonparametric import kaplan_meier_estimator

from sksurvssl._extras import import_extra
from sksurvssl._leakage import audit
from sksurvssl._validation import Data, Outcome, check_outcome
from sksurvssl.metrics import check_risk, predict_risk, risk_groups
from sksurvssl.plotting._base import COLOURS, Display, next_style, plain, time_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_NAMES = {1: ["All"], 2: ["Low", "High"], 3: ["Low", "Medium", "High"]}
_ROW_HEIGHT = 0.08  # of the table, in units of probability


@dataclass(eq=False, repr=False)
class RiskGroupDisplay(Display):
    """Kaplan-Meier curves of groups of predicted risk, above their numbers at risk.

    The bands are pointwise 95% intervals. They and the counts treat each row as a person, so
    pass one visit for each subject where they matter.

    Parameters
    ----------
    outcomes : dict of str to structured array
        Each group's name and outcomes.
    time_unit : str, default="months"
        The unit written on the axis.

    Attributes
    ----------
    times_ : ndarray of shape (n_times,)
        The times in the table.
    at_risk_ : ndarray of shape (n_groups, n_times)
        The rows whose event or censoring comes at or after each time.

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> y = Surv.from_arrays([1, 1, 1, 0, 1, 0], [6, 12, 18, 24, 30, 36])
    >>> display = RiskGroupDisplay.from_predictions(y, [5, 6, 4, 1, 3, 2], n_groups=2)
    >>> display.outcomes["High"]["time"]
    array([ 6., 12., 18.])
    """

    outcomes: dict[str, NDArray[Any]]
    time_unit: str = "months"

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        y: NDArray[Any],
        *,
        groups: ArrayLike | None = None,
        n_groups: int = 3,
        time_unit: str = "months",
        ax: "Axes | None" = None,
    ) -> Self:
        """Group the rows of `X` by the risk that a fitted model, pipeline or search predicts.

        As in scoring, other visits of training subjects are refused; `groups` names the subjects
        if `X` does not. The other parameters are those of :meth:`from_predictions`.
        """
        predictor, _, rows = audit(estimator, X, groups)
        risk = predict_risk(predictor, rows)
        return cls.from_predictions(y, risk, n_groups=n_groups, time_unit=time_unit, ax=ax)

    @classmethod
    def from_predictions(
        cls,
        y: NDArray[Any],
        risk: ArrayLike,
        *,
        n_groups: int = 3,
        time_unit: str = "months",
        ax: "Axes | None" = None,
    ) -> Self:
        """Group rows by quantiles of `risk`.

        Parameters
        ----------
        y : structured array of shape (n_rows,)
            The outcomes.
        risk : array-like of shape (n_rows,)
            Higher is earlier. Rows of equal risk stay in one group.
        n_groups : int, default=3
            Number of groups, at most 7. More than 3 are named Q1 (lowest risk), Q2 and so on.
        time_unit : str, default="months"
            The unit of the times in `y`.
        ax : matplotlib Axes, optional
            Where to draw.
        """
        check_scalar(n_groups, "n_groups", Integral, min_val=1, max_val=len(COLOURS))
        records = check_outcome(y, need_event=False).to_records()
        parts = [records[rows] for rows in risk_groups(check_risk(risk, len(y)), n_groups)]
        if len(parts) < n_groups:
            raise ValueError(
                f"There are too few distinct risks to fill n_groups={n_groups} groups."
            )
        names = _NAMES.get(n_groups) or [f"Q{number + 1}" for number in range(n_groups)]
        return cls(dict(zip(names, parts, strict=True)), time_unit).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        outcomes = [check_outcome(y, need_event=False) for y in self.outcomes.values()]
        lines = [
            _draw_kaplan_meier(ax, outcome, plain(name))
            for name, outcome in zip(self.outcomes, outcomes, strict=True)
        ]
        end = max(outcome.time.max() for outcome in outcomes) or 1.0
        ticks = import_extra("matplotlib.ticker", "plot").MaxNLocator(6).tick_values(0, end)
        self.times_ = ticks[ticks <= end]
        self.at_risk_ = np.array([(o.time[:, None] >= self.times_).sum(axis=0) for o in outcomes])
        self._draw_table(ax, lines)
        ax.set(xticks=self.times_, xlim=(-0.13 * end, 1.05 * end))
        ax.set(xlabel=time_label("Time", self.time_unit), ylabel="Observed event-free probability")

    def _draw_table(self, ax: "Axes", lines: list["Line2D"]) -> None:
        """Write the counts inside the axes, where no layout cuts them off, as the legend too."""
        title, *rows = -_ROW_HEIGHT * np.arange(1, len(lines) + 2)
        margin = ax.get_yaxis_transform()
        ax.axhline(-0.02, color="black", linewidth=0.8)
        ax.text(0.01, title, "Number at risk, by predicted risk", va="center", transform=margin)
        for row, line, counts in zip(rows, lines, self.at_risk_, strict=True):
            ax.axhline(row, 0.01, 0.05, color=line.get_color(), linewidth=3)
            for time, count in zip(self.times_, counts, strict=True):
                ax.text(time, row, str(count), ha="center", va="center")
        ax.set(yticks=np.linspace(0, 1, 6), ylim=(rows[-1] - 0.7 * _ROW_HEIGHT, 1.02))
        ax.set_yticks(rows, [str(line.get_label()) for line in lines], minor=True)
        ax.tick_params(axis="y", which="minor", length=0)


def _draw_kaplan_meier(ax: "Axes", outcome: Outcome, label: str) -> "Line2D":
    times, curve, band = kaplan_meier_estimator(
        outcome.event > 0, outcome.time, conf_type="log-log"
    )
    times = np.insert(times, 0, 0)
    curve, low, high = np.insert([curve, *band], 0, 1, axis=1)
    (line,) = ax.step(times, curve, where="post", label=label, **next_style(ax))
    ax.fill_between(times, low, high, step="post", color=line.get_color(), alpha=0.15, linewidth=0)
    return line
