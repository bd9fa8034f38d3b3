"""Checks on predictions, and the times at which they are scored."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from sksurvssl._validation import Floats, Outcome, check_times, refuse_rows

#: Most numbers that one working array should hold: 80 MB.
MAX_CELLS = 10_000_000
_ROUNDING = 1e-6


def check_risk(risk: ArrayLike, n_rows: int) -> Floats:
    """Read one finite risk score for each row."""
    scores = np.asarray(risk, dtype=np.float64)
    if scores.shape != (n_rows,):
        raise ValueError(
            f"risk must have one number for each of y's {n_rows} rows; got shape {scores.shape}."
        )
    refuse_rows(~np.isfinite(scores), "risk is NaN or infinite")
    return scores


def check_curves(survival: ArrayLike, times: ArrayLike, n_rows: int) -> tuple[Floats, Floats]:
    """Read one survival curve for each row, and the times of its columns."""
    grid, curves = check_times(times), np.asarray(survival)
    if (np.diff(grid) <= 0).any():
        raise ValueError("times must be strictly increasing.")
    if curves.shape != (n_rows, len(grid)) or curves.dtype.kind not in "biuf":
        raise ValueError(
            f"survival must be numbers of shape (n_rows, n_times) = {(n_rows, len(grid))}, as from "
            f"predict_survival_function(X, times=times); got {curves.dtype}, shape {curves.shape}."
        )
    curves = curves.astype(np.float64, copy=False)
    valid = (curves.min(axis=1) >= -_ROUNDING) & (curves.max(axis=1) <= 1 + _ROUNDING)
    refuse_rows(~valid, "survival is NaN or outside [0, 1]")
    rise = curves[:, -1] - curves[:, 0]
    if rise.min() >= 0 and rise.max() > _ROUNDING:
        raise ValueError("The curves in survival rise with time. If they are risks, pass 1 - risk.")
    return curves, grid


def scoring_times(outcome: Outcome, times: ArrayLike | None) -> Floats:
    """Keep the times at which someone is still followed, or choose some from the outcomes."""
    last = np.nextafter(outcome.time.max(), 0)
    if times is None:
        # In the last tenth of follow-up few rows are left, and their censoring weights are large.
        events = outcome.time[outcome.event == 1]
        end = max(np.quantile(outcome.time, 0.9), events.min() if len(events) else 0)
        return np.unique(np.linspace(outcome.time.min(), end, 50).clip(max=last))
    grid = np.unique(check_times(times))
    if grid[0] <= last:
        return grid[grid <= last]
    # An error here would turn every candidate's mean score in a search into NaN.
    warnings.warn(
        f"No row is followed past time {grid[0]:g}; scoring at the end of follow-up, {last:g}.",
        stacklevel=3,
    )
    return np.array([last])


def check_cases(outcome: Outcome, times: Floats) -> None:
    """Raise unless, at one of the times, some row has had the event and another is event-free."""
    first, last = outcome.time[outcome.event == 1].min(), outcome.time.max()
    if not ((first <= times) & (times < last)).any():
        raise ValueError(
            f"The AUC needs a time from the first event ({first:g}) to before the end of follow-up "
            f"({last:g}), but the times end at {times[-1]:g}."
        )
