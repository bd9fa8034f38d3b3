"""Concordance: how often the row with the earlier event was predicted to fare worse."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import gen_batches

from sksurvssl._validation import Floats, Outcome, Records, check_outcome
from sksurvssl.metrics._inputs import MAX_CELLS, check_curves, check_risk

Indices = NDArray[np.intp]

#: Risks this close are tied, as in scikit-survival.
TIED_RISK = 1e-8


def concordance_index(y: Records, risk: ArrayLike) -> float:
    r"""Compute Harrell's concordance index in :math:`O(n \log n)`.

    Rows :math:`(i, j)` are comparable if :math:`i` has the event and :math:`j` outlasts it, which
    includes being censored at the same time. Over those pairs,

    .. math:: C = P(r_i > r_j) + \tfrac12 P(r_i = r_j).

    The result equals that of :func:`sksurv.metrics.concordance_index_censored`.

    Parameters
    ----------
    y : structured array of shape (n_rows,)
        The event indicator, then the time.
    risk : array-like of shape (n_rows,)
        Higher means an earlier event. Risks within 1e-8 of each other are tied.

    Returns
    -------
    float
        1 for a perfect order, 0.5 for chance.

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> y = Surv.from_arrays([1, 1, 0, 0], [6, 12, 18, 24])
    >>> concordance_index(y, [0.9, 0.4, 0.5, 0.1])
    0.8
    """
    outcome = check_outcome(y)
    return weighted_concordance(outcome, check_risk(risk, len(y)), np.ones(len(y)))


def concordance_td(y: Records, survival: ArrayLike, times: ArrayLike) -> float:
    r"""Compute Antolini's time-dependent concordance.

    Each comparable pair (see :func:`concordance_index`) is judged at the time of its first event:

    .. math:: C^{td} = P(S_i(T_i) < S_j(T_i)) + \tfrac12 P(S_i(T_i) = S_j(T_i)).

    The cost is one sort of the rows for each column of `survival`.

    Parameters
    ----------
    y : structured array of shape (n_rows,)
        The event indicator, then the time.
    survival : array-like of shape (n_rows, n_times)
        Survival curves, read as steps: 1 before ``times[0]``, then the latest column reached.
    times : array-like of shape (n_times,)
        Increasing times of the columns.

    Returns
    -------
    float
        1 for a perfect order, 0.5 for chance or identical curves.

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> y = Surv.from_arrays([1, 1, 0], [6, 12, 18])
    >>> concordance_td(y, [[0.5, 0.4], [0.9, 0.3], [0.8, 0.7]], times=[6, 12])
    1.0
    """
    outcome = check_outcome(y)
    curves, grid = check_curves(survival, times, len(y))
    order, events, starts = pairs = find_pairs(outcome)
    columns = np.searchsorted(grid, outcome.time[order[events]], side="right") - 1
    concordant = pairs.counts[columns < 0].sum() / 2
    for column in np.unique(columns[columns >= 0]):
        step = slice(*np.searchsorted(columns, [column, column + 1]))
        first = events[step][0]
        risk = -curves[order[first:], column]
        concordant += _outranked(risk, events[step] - first, starts[step] - first, 0).sum()
    return float(concordant / pairs.counts.sum())


class Pairs(NamedTuple):
    """The comparable pairs: the event at place ``events[k]`` against all from ``starts[k]`` on."""

    order: Indices
    """The rows by time, with events ahead of rows censored at the same time."""
    events: Indices
    starts: Indices

    @property
    def counts(self) -> Indices:
        """The number of pairs of each event."""
        return len(self.order) - self.starts


def find_pairs(outcome: Outcome) -> Pairs:
    """Describe the comparable pairs without listing them."""
    key = 2 * np.unique(outcome.time, return_inverse=True)[1] + 1 - outcome.event
    order = np.argsort(key)
    events = np.flatnonzero(outcome.event[order])
    pairs = Pairs(order, events, np.searchsorted(key[order], key[order[events]], side="right"))
    if not pairs.counts.any():
        raise ValueError("y has no comparable pairs: no row outlasts another row's event.")
    return pairs


def weighted_concordance(outcome: Outcome, risk: Floats, weights: Floats) -> float:
    """Compute concordance with each pair weighted as the row that has the earlier event."""
    order, events, starts = pairs = find_pairs(outcome)
    weights = weights[order[events]]
    total = weights @ pairs.counts
    if not total:
        raise ValueError("y has no event before the end of follow-up or the last of `times`.")
    return float(weights @ _outranked(risk[order], events, starts, TIED_RISK) / total)


def resampled_concordance_td(
    outcome: Outcome, curves: Floats, grid: Floats, counts: Floats
) -> Floats:
    """Compute C-td for each column of row `counts`; NaN for a column without a comparable pair.

    The grid must start by the first event. Judging every pair once and weighting the verdicts in a
    matrix product is quadratic, but at the size of a test set far quicker than a sort per sample.
    """
    order, events, starts = find_pairs(outcome)
    columns = np.searchsorted(grid, outcome.time[order[events]], side="right") - 1
    # Sums of counts are exact in float32.
    levels, drawn = curves.T[:, order], counts[order].astype(np.float32)
    own, weights = levels[columns, events, None], counts[order[events]]
    lead = np.zeros(counts.shape[1])
    for block in gen_batches(len(events), max(MAX_CELLS // (10 * len(order)), 64)):
        first = starts[block][0]
        others = levels[columns[block], first:]
        verdicts = np.subtract(others > own[block], others < own[block], dtype=np.float32)
        verdicts *= np.arange(first, len(order)) >= starts[block, None]
        lead += (weights[block] * (verdicts @ drawn[first:])).sum(axis=0)
    n_pairs = (weights * (drawn.sum(axis=0) - drawn.cumsum(axis=0)[starts - 1])).sum(axis=0)
    return 0.5 + lead / np.where(n_pairs > 0, 2 * n_pairs, np.nan)


def _outranked(risk: Floats, events: Indices, starts: Indices, tolerance: float) -> Floats:
    """Count the lower risks from each event's start on, and half of the tied ones."""
    own = risk[events]
    # Rows past the last start are compared with every event, so their order does not matter.
    near, far = risk[starts[0] : starts[-1]], np.sort(risk[starts[-1] :])
    twice = np.add(*tie_range(far, own, tolerance))
    if len(near):
        levels, ranks = np.unique(near, return_inverse=True)
        limits = np.stack(tie_range(levels, own, tolerance))
        twice += _count_below(ranks, starts - starts[0], limits).sum(axis=0)
    return twice / 2


def tie_range(ordered: Floats, values: Floats, tolerance: float) -> tuple[Indices, Indices]:
    """Find where the entries of `ordered` that tie with each value begin and end."""
    return (
        np.searchsorted(ordered, values - tolerance),
        np.searchsorted(ordered, values + tolerance, side="right"),
    )


def _count_below(ranks: Indices, starts: Indices, limits: Indices) -> Indices:
    """Count ``ranks[start:] < limit`` for all queries at once, with a wavelet matrix.

    Each pass moves the ranks whose next bit is 0 to the front, and narrows a query's range to the
    ranks that still agree with its limit. Those that drop out on the low side are counted.
    """
    count = np.zeros_like(limits)
    low, high = count + starts, count + len(ranks)
    for bit in reversed(range(int(ranks.max() + 1).bit_length())):
        is_zero, above = (ranks >> bit) & 1 == 0, (limits >> bit) & 1 == 1
        zeros = np.concatenate([[0], is_zero.cumsum()])
        zeros_low, zeros_high = zeros[low], zeros[high]
        count += above * (zeros_high - zeros_low)
        low = np.where(above, zeros[-1] + low - zeros_low, zeros_low)
        high = np.where(above, zeros[-1] + high - zeros_high, zeros_high)
        ranks = np.concatenate([ranks[is_zero], ranks[~is_zero]])
    return count
