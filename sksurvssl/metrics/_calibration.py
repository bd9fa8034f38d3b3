"""Whether predicted probabilities can be taken at face value."""

from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats
from sklearn.utils import check_scalar
from sksurv.nonparametric import kaplan_meier_estimator

from sksurvssl._bootstrap import TAIL
from sksurvssl._curves import interpolate_each
from sksurvssl._validation import Floats, Outcome, Records, check_outcome
from sksurvssl.metrics._inputs import check_curves

N_GROUPS = 5


class DCalibration(NamedTuple):
    """The result of :func:`d_calibration`."""

    statistic: float
    """Pearson's chi-squared distance of the histogram from a flat one."""
    pvalue: float
    """Small values reject calibration."""
    histogram: Floats
    """The share of rows in each bin of predicted survival, from 0 up to 1."""


class HorizonCalibration(NamedTuple):
    """The result of :func:`calibration_at`. Arrays run from the lowest-risk group up."""

    predicted: Floats
    """Each group's mean predicted risk."""
    observed: Floats
    """Each group's Kaplan-Meier risk."""
    lower: Floats
    """The lower end of the 95% interval of the observed risk."""
    upper: Floats
    """Its upper end."""
    size: NDArray[np.int64]
    """The number of rows in each group."""
    error: float
    """The mean over rows of their group's absolute gap between predicted and observed risk."""


def d_calibration(
    y: Records, survival: ArrayLike, times: ArrayLike, *, n_bins: int = 10
) -> DCalibration:
    """Test whether whole survival curves are calibrated (D-calibration).

    If they are, :math:`S_i(T_i)` at the event is uniform on [0, 1]. A row censored at :math:`C_i`
    is spread evenly over :math:`[0, S_i(C_i)]`, and Pearson's test compares the histogram with a
    flat one. The test assumes one row for each subject and finely recorded times. Censoring makes
    it conservative, and one Kaplan-Meier curve for everybody passes it.

    Parameters
    ----------
    y : structured array of shape (n_rows,)
        The event indicator, then the time.
    survival : array-like of shape (n_rows, n_times)
        Survival curves, interpolated linearly from 1 at time 0.
    times : array-like of shape (n_times,)
        Increasing times of the columns. Rows followed past the last one count as censored there.
    n_bins : int, default=10
        Number of bins.

    Returns
    -------
    DCalibration
        ``statistic``, ``pvalue`` and ``histogram``.

    Examples
    --------
    >>> import numpy as np
    >>> from sksurv.util import Surv
    >>> y = Surv.from_arrays([True] * 200, -np.log(np.linspace(0.01, 0.99, 200)))
    >>> times = np.linspace(0, 5, 50)
    >>> curves = np.tile(np.exp(-times), (200, 1))
    >>> d_calibration(y, curves, times).pvalue > 0.05
    True
    >>> d_calibration(y, curves**2, times).pvalue > 0.05
    False
    """
    check_scalar(n_bins, "n_bins", Integral, min_val=2)
    outcome = check_outcome(y)
    curves, grid = check_curves(survival, times, len(y))
    seen = (outcome.event == 1) & (outcome.time <= grid[-1])
    if not seen.any():
        raise ValueError(f"y has no event by the last of times, {grid[-1]:g}.")
    level = _interpolate(curves, grid, np.minimum(outcome.time, grid[-1]))
    edges = np.linspace(0, 1, n_bins + 1)
    reach = np.maximum(level[~seen, None], np.finfo(float).eps)
    spread = np.diff(np.minimum(edges / reach, 1).sum(axis=0))
    counts = np.histogram(level[seen], edges)[0] + spread
    statistic, pvalue = stats.chisquare(counts)
    return DCalibration(float(statistic), float(pvalue), counts / len(y))


def calibration_at(
    y: Records, survival: ArrayLike, times: ArrayLike, horizon: float, *, n_groups: int = N_GROUPS
) -> HorizonCalibration:
    r"""Compare the predicted and the observed risk of an event by a horizon.

    Rows are grouped by quantiles of their predicted risk :math:`1 - S_i(h)`. With :math:`p_g` a
    group's mean prediction and :math:`o_g` its Kaplan-Meier risk, the error is

    .. math:: \sum_g \frac{n_g}{n} \, |p_g - o_g|.

    The intervals are log-log ones, and assume one row for each subject. A group whose last row is
    censored before the horizon keeps its risk at that time, with an interval that reaches 1.

    Parameters
    ----------
    y : structured array of shape (n_rows,)
        The event indicator, then the time.
    survival : array-like of shape (n_rows, n_times)
        Survival curves, interpolated linearly from 1 at time 0.
    times : array-like of shape (n_times,)
        Increasing times of the columns.
    horizon : float
        A time within both `times` and the follow-up of `y`.
    n_groups : int, default=5
        Number of groups. Equal predictions stay together, which can leave fewer.

    Returns
    -------
    HorizonCalibration
        ``predicted``, ``observed``, ``lower``, ``upper`` and ``size`` by group, and ``error``.

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> y = Surv.from_arrays([0, 0, 1, 1, 1, 0], [30, 36, 40, 6, 12, 30])
    >>> result = calibration_at(y, [[0.9]] * 3 + [[0.4]] * 3, [24], horizon=24, n_groups=2)
    >>> result.predicted, result.observed.round(2), round(result.error, 2)
    (array([0.1, 0.6]), array([0.  , 0.67]), 0.08)
    """
    check_scalar(n_groups, "n_groups", Integral, min_val=1)
    outcome = check_outcome(y, need_event=False)
    curves, grid = check_curves(survival, times, len(y))
    check_horizon(horizon, outcome)
    if horizon > grid[-1]:
        raise ValueError(f"horizon={horizon:g} is past the last of times, {grid[-1]:g}.")
    risk = 1 - _interpolate(curves, grid, np.full(len(y), horizon))
    groups = risk_groups(risk, n_groups)
    predicted = np.array([risk[rows].mean() for rows in groups])
    size = np.array([len(rows) for rows in groups])
    observed, lower, upper = np.array([_observe(outcome.take(rows), horizon) for rows in groups]).T
    error = float(np.average(np.abs(predicted - observed), weights=size))
    return HorizonCalibration(predicted, observed, lower, upper, size, error)


def check_horizon(horizon: float, outcome: Outcome) -> None:
    """Raise unless the risk by `horizon` can be observed."""
    if not 0 < check_scalar(horizon, "horizon", Real) <= outcome.time.max():
        raise ValueError(
            f"horizon must be above 0 and within follow-up, which ends at {outcome.time.max():g}; "
            f"got {horizon:g}."
        )


def risk_groups(risk: Floats, n_groups: int) -> list[NDArray[np.intp]]:
    """Split the rows into groups of about equal size and rising risk, keeping ties together."""
    labels = ((stats.rankdata(risk) - 0.5) * n_groups / len(risk)).astype(int)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def _observe(outcome: Outcome, horizon: float) -> tuple[float, float, float]:
    """Return the Kaplan-Meier risk by the horizon, and its interval."""
    seen = (outcome.event == 1) & (outcome.time <= horizon)
    n_followed = (outcome.time >= horizon).sum()
    # The log-log interval has no width at a risk of 0 or 1; the exact binomial one stands in.
    if not seen.any():
        return 0, 0, 1 - TAIL ** (1 / n_followed) if n_followed else 1
    _, curve, band = kaplan_meier_estimator(
        seen, outcome.time, conf_level=1 - 2 * TAIL, conf_type="log-log"
    )
    if not curve[-1]:
        return 1, TAIL ** (1 / seen.sum()), 1
    return 1 - curve[-1], 1 - band[1, -1], 1 - band[0, -1] if n_followed else 1


def _interpolate(curves: Floats, grid: Floats, at: Floats) -> Floats:
    """Read each row's curve at that row's own time."""
    # Survival is 1 at time 0, unless the curves give a value there themselves.
    origin = 0 if grid[0] > 0 else -1
    knots = np.insert(grid, 0, origin)
    return interpolate_each(knots, np.insert(curves, 0, 1, axis=1), at).clip(0, 1)
