"""Scores that weight rows by the inverse probability of being uncensored."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sksurvssl._validation import Floats, Outcome, Records, check_outcome
from sksurvssl.metrics._concordance import TIED_RISK, tie_range
from sksurvssl.metrics._inputs import check_curves


def integrated_brier_score(y: Records, survival: ArrayLike, times: ArrayLike) -> float:
    r"""Compute the squared error of survival curves, averaged over time.

    .. math::

        BS(t) = \frac1n \sum_i \frac{S_i(t)^2 \, 1(T_i \le t, \delta_i = 1)}{G(T_i)}
                             + \frac{(1 - S_i(t))^2 \, 1(T_i > t)}{G(t)}

    is averaged with the trapezoid rule. :math:`G` is the Kaplan-Meier curve of censoring in `y`
    itself, so the result equals ``sksurv.metrics.integrated_brier_score(y, y, survival, times)``.

    Parameters
    ----------
    y : structured array of shape (n_rows,)
        The event indicator, then the time.
    survival : array-like of shape (n_rows, n_times)
        Survival probabilities.
    times : array-like of shape (n_times,)
        Increasing times of the columns. Those from the end of follow-up on are left out, since no
        row is known to be event-free then. A single time gives the Brier score at that time.

    Returns
    -------
    float
        0 is perfect; predicting 0.5 throughout gives about 0.25.

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> y = Surv.from_arrays([1, 1, 0], [6, 12, 18])
    >>> round(integrated_brier_score(y, [[0.5, 0.4], [0.9, 0.3], [0.8, 0.7]], [6, 12]), 3)
    0.107
    """
    outcome = check_outcome(y, need_event=False)
    curves, grid = check_curves(survival, times, len(y))
    followed = np.searchsorted(grid, outcome.time.max())
    if not followed:
        raise ValueError(f"times must start before the end of follow-up, {outcome.time.max():g}.")
    return float(Samples(outcome).brier(curves[:, :followed], grid[:followed])[0])


class Samples:
    """Samples drawn from the same rows, each with its own estimate of censoring.

    scikit-survival's estimators take one sample at a time. Here a sample is a column of counts, so
    that a whole bootstrap is a few matrix operations. Every result has one entry for each sample.

    Parameters
    ----------
    outcome : Outcome
        The rows.
    counts : array of shape (n_rows, n_samples), optional
        How often each row was drawn. By default there is one sample: the rows themselves.
    """

    def __init__(self, outcome: Outcome, counts: Floats | None = None) -> None:
        self.outcome = outcome
        self.counts = np.ones((len(outcome.time), 1)) if counts is None else counts

    def survival(self, times: Floats) -> Floats:
        """Return Kaplan-Meier survival, of shape (n_times, n_samples)."""
        knots, events, _, at_risk = self._life_table
        return _product_limit(knots, _divide(events, at_risk), times)

    def uncensored(self, times: Floats) -> Floats:
        """Return the Kaplan-Meier curve of censoring, in which events at a tied time come first."""
        knots, events, censored, at_risk = self._life_table
        return _product_limit(knots, _divide(censored, at_risk - events), times)

    @cached_property
    def case_weights(self) -> Floats:
        """Each event's count over its chance of being observed; 0 for censored rows."""
        return _divide(
            self.counts * self.outcome.event[:, None], self.uncensored(self.outcome.time)
        )

    def brier(self, survival: Floats, times: Floats) -> Floats:
        """Return the integrated Brier score."""
        shares = _trapezoid_shares(times)
        past = self.outcome.time[:, None] <= times
        cases = (np.square(survival) * past) @ shares @ self.case_weights
        controls = (np.square(1 - survival) * ~past).T @ self.counts
        return (cases + shares @ _divide(controls, self.uncensored(times))) / self.counts.sum(
            axis=0
        )

    def auc(self, risk: Floats, times: Floats) -> Floats:
        """Return the cumulative/dynamic AUC, averaged over the Kaplan-Meier event distribution.

        It is NaN for a sample that never has both a case and a control.
        """
        order = np.argsort(risk)
        shares = -np.diff(self.survival(times), axis=0, prepend=1)
        areas = np.zeros_like(shares)
        for k in np.flatnonzero(shares.any(axis=1)):
            areas[k], n_pairs = self._area(risk, order, times[k])
            shares[k] *= n_pairs > 0
        return _divide((shares * areas).sum(axis=0), shares.sum(axis=0), np.nan)

    def _area(self, risk: Floats, order: NDArray[np.intp], time: float) -> tuple[Floats, Floats]:
        later = self.outcome.time[order] > time
        cases, controls = order[~later & (self.outcome.event[order] == 1)], order[later]
        below = _cumulate(self.counts[controls])
        low, high = tie_range(risk[controls], risk[cases], TIED_RISK)
        weights = self.case_weights[cases]
        n_pairs = weights.sum(axis=0) * below[-1]
        concordant = np.einsum("ij,ij->j", weights, below[low] + below[high]) / 2
        return _divide(concordant, n_pairs), n_pairs

    @cached_property
    def _life_table(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The distinct times, with the events, censorings and number at risk at each."""
        order = np.argsort(self.outcome.time)
        knots, first = np.unique(self.outcome.time[order], return_index=True)
        counts = self.counts[order]
        leaving = np.add.reduceat(counts, first)
        events = np.add.reduceat(counts * self.outcome.event[order, None], first)
        return knots, events, leaving - events, leaving[::-1].cumsum(axis=0)[::-1]


def _divide(top: Floats, bottom: Floats, otherwise: float = 0) -> Floats:
    """Divide where `bottom` is positive."""
    return np.divide(top, bottom, out=np.full(top.shape, float(otherwise)), where=bottom > 0)


def _cumulate(counts: Floats) -> Floats:
    """Return the sums of the first 0, 1, ..., n rows."""
    sums = np.zeros((len(counts) + 1, counts.shape[1]))
    np.cumsum(counts, axis=0, out=sums[1:])
    return sums


def _product_limit(knots: Floats, hazard: Floats, times: Floats) -> Floats:
    curve = np.vstack([np.ones(hazard.shape[1]), np.cumprod(1 - hazard, axis=0)])
    return curve[np.searchsorted(knots, times, side="right")]


def _trapezoid_shares(times: Floats) -> Floats:
    if len(times) == 1:
        return np.ones(1)
    edges = np.concatenate([times[:1], (times[1:] + times[:-1]) / 2, times[-1:]])
    return np.diff(edges) / (times[-1] - times[0])
