"""Curves that are linear between knots: their grid, their values and their risk."""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sksurv.functions import StepFunction

from sksurvssl._validation import Floats, Outcome, check_times

if TYPE_CHECKING:
    from torch import Tensor

Values = TypeVar("Values", Floats, "Tensor")

_FEWEST_EVENTS_IN_BIN = 3


def time_grid(outcome: Outcome, n_bins: int) -> Floats:
    """Give bin edges from 0 to the last time, with as many events in each bin."""
    if not outcome.time.any():
        raise ValueError("Every time in y is 0, so there is no follow-up to learn from.")
    # Edges are observed times, so no row changes its bin with the unit of time.
    events = np.sort(outcome.time[outcome.event > 0])
    n_bins = min(n_bins, max(len(events) // _FEWEST_EVENTS_IN_BIN, 1))
    inner = events[len(events) * np.arange(1, n_bins + 1) // n_bins - 1]
    return np.unique([0, *inner, outcome.time.max()])


def locate(knots: Floats, times: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Give each time's bin, which includes its upper edge, and how far through it the time is."""
    bins = (np.searchsorted(knots, times) - 1).clip(0, len(knots) - 2)
    fraction = (times - knots[bins]) / np.diff(knots)[bins]
    return bins, fraction.clip(0, 1)


def interpolate(knots: Floats, curves: Floats, times: ArrayLike | None) -> Floats:
    """Evaluate every curve at all `times`. Curves lie along the last axis, and end flat."""
    if times is None:
        return curves
    bins, fraction = locate(knots, check_times(times))
    return _between(curves[..., bins], curves[..., bins + 1], fraction)


def interpolate_each(knots: Floats, curves: Floats, times: Floats) -> Floats:
    """Evaluate each row's curve at that row's own time."""
    rows = np.arange(len(times))
    bins, fraction = locate(knots, times)
    return _between(curves[rows, bins], curves[rows, bins + 1], fraction)


def restricted_risk(knots: Values, free: Values) -> Values:
    """Give minus the area under curves: the restricted mean time free of the event.

    It takes arrays or tensors, so that attribution differentiates the risk that is predicted.
    """
    heights = (free[..., 1:] + free[..., :-1]) / 2
    widths = knots[1:] - knots[:-1]
    return -(heights * widths).sum(-1)


def cumulative_hazard(survival: Floats) -> Floats:
    """Give minus the logarithm of survival, which stays finite where survival is 0."""
    return 0 - np.log(np.maximum(survival, np.finfo(float).tiny))


class SurvivalCurve(StepFunction):
    """scikit-survival's function object, but linear between its knots and defined from 0 on."""

    a = 1.0
    b = 0.0
    _domain = (0.0, np.inf)

    def __init__(self, x: Floats, y: Floats) -> None:
        # The parent's checks would cost more than the prediction.
        self.x = x
        self.y = y

    def __call__(self, x: ArrayLike) -> float | Floats:
        """Evaluate the curve at one time or several."""
        values = self._at(x)
        return values[0] if len(values) == 1 else values

    @classmethod
    def for_rows(cls, knots: Floats, curves: Floats) -> NDArray[np.object_]:
        """Make a function of each row."""
        return np.fromiter((cls(knots, row) for row in curves), dtype=object, count=len(curves))

    def _at(self, times: ArrayLike) -> Floats:
        return interpolate(self.x, self.y, times)


class HazardCurve(SurvivalCurve):
    """Minus the logarithm of a `SurvivalCurve`."""

    def _at(self, times: ArrayLike) -> Floats:
        return cumulative_hazard(interpolate(self.x, np.exp(-self.y), times))


def survival_curves(
    knots: Floats, survival: Floats, return_array: bool, times: ArrayLike | None
) -> NDArray[Any]:
    """Give curves in the form that the arguments of `predict_survival_function` ask for."""
    if return_array or times is not None:
        return interpolate(knots, survival, times)
    return SurvivalCurve.for_rows(knots, survival)


def _between(left: Floats, right: Floats, fraction: Floats) -> Floats:
    line = left + (right - left) * fraction
    # Clipping keeps rounding from making a monotone curve turn back.
    return line.clip(np.minimum(left, right), np.maximum(left, right), out=line)
