"""Predicted survival curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sksurv.functions import StepFunction

from sksurvssl._curves import SurvivalCurve
from sksurvssl._validation import Data, check_times, find_subjects
from sksurvssl.metrics import check_curves
from sksurvssl.plotting._base import COLOURS, Display, best_model, next_style, plain, time_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class SurvivalCurveDisplay(Display):
    """Predicted survival curves, one for each row.

    Parameters
    ----------
    times : ndarray of shape (n_times,)
        The knots of the curves, from 0.
    survival : ndarray of shape (n_rows, n_times)
        Their values.
    names : sequence of str, optional
        Legend entries. Without them the curves share one colour.
    time_unit : str, default="months"
        The unit written on the axis.
    steps : bool, default=True
        Whether the curves step at the knots. This package's models are linear between them.

    Examples
    --------
    >>> display = SurvivalCurveDisplay.from_predictions(
    ...     [[0.9, 0.8], [0.6, 0.3]], times=[12, 24], names=["Stable", "Declining"]
    ... )
    >>> display.survival[1]
    array([1. , 0.6, 0.3])
    """

    times: NDArray[np.float64]
    survival: NDArray[np.float64]
    names: Sequence[str] | None = None
    time_unit: str = "months"
    steps: bool = True

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        *,
        names: Sequence[str] | None = None,
        time_unit: str = "months",
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot the curves that a fitted model, pipeline or search predicts for `X`.

        Up to seven rows are named by default: by subject where that tells them apart, else by
        position. The other parameters are those of :meth:`from_predictions`.
        """
        curves = best_model(estimator).predict_survival_function(X)
        if names is None and len(curves) <= len(COLOURS):
            names = _name_rows(X, len(curves))
        return cls.from_predictions(curves, names=names, time_unit=time_unit, ax=ax)

    @classmethod
    def from_predictions(
        cls,
        curves: Any,
        times: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
        time_unit: str = "months",
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot curves.

        Parameters
        ----------
        curves : sequence of StepFunction, or array-like of shape (n_rows, n_times)
            The output of ``predict_survival_function``.
        times : array-like of shape (n_times,), optional
            Increasing times of the array's columns. Step functions default to their own.
        names : sequence of str, optional
            One legend entry for each curve.
        time_unit : str, default="months"
            The unit of the times.
        ax : matplotlib Axes, optional
            Where to draw.
        """
        survival, grid = _tabulate(curves, times)
        names = [names] if isinstance(names, str) else names
        if names is not None and len(names) != len(survival):
            raise ValueError(f"There are {len(survival)} curves but {len(names)} names.")
        if grid[0] > 0:
            grid, survival = np.insert(grid, 0, 0), np.insert(survival, 0, 1, axis=1)
        steps = not isinstance(np.atleast_1d(curves)[0], SurvivalCurve)
        return cls(grid, survival, names, time_unit, steps).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        draw = partial(ax.plot, self.times, drawstyle="steps-post" if self.steps else "default")
        if self.names is None:
            opacity = max(0.15, len(self.survival) ** -0.35)
            draw(self.survival.T, alpha=opacity, **next_style(ax))
        else:
            for name, curve in zip(self.names, self.survival, strict=True):
                draw(curve, label=plain(name), **next_style(ax))
            # Curves can cross every corner, but only a layout engine makes room beside the axes.
            beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
            ax.legend(**(beside if ax.figure.figure.get_layout_engine() else {}))
        ax.margins(x=0)
        ax.set(xlabel=time_label("Time", self.time_unit), ylim=(0, 1.02))
        ax.set_ylabel("Predicted event-free probability")


def _name_rows(X: Data, n_rows: int) -> list[str]:
    subjects = find_subjects(X)
    if subjects is not None and len(set(subjects)) == n_rows:
        return subjects.tolist()
    return [f"Row {row}" for row in range(n_rows)]


def _tabulate(curves: Any, times: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Read either form of curves as a table and its times."""
    curves = np.atleast_1d(curves)
    if not curves.size:
        raise ValueError("There are no curves to plot.")
    if isinstance(curves[0], StepFunction):
        times = np.unique(np.concatenate([c.x for c in curves])) if times is None else times
        curves = [_evaluate(curve, check_times(times)) for curve in curves]
    elif times is None:
        raise ValueError("Curves given as an array need times, one for each column.")
    table = np.atleast_2d(curves)
    return check_curves(table, times, len(table))


def _evaluate(curve: StepFunction, times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give 1 before the first step and the last value after the last, unlike a plain call."""
    return np.where(times < curve.x[0], 1.0, curve(times.clip(curve.x[0], curve.x[-1])))
