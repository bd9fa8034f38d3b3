"""Scores with bootstrap intervals, and paired comparisons of models."""

import warnings
from collections.abc import Iterator, Mapping
from itertools import chain, combinations, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import _num_samples

from sksurvssl._bootstrap import draw_counts, percentile_interval
from sksurvssl._leakage import audit
from sksurvssl._validation import (
    Data,
    Floats,
    Records,
    Seed,
    check_outcome,
    check_same_length,
    find_subjects,
    subject_codes,
)
from sksurvssl.metrics._calibration import N_GROUPS, check_horizon, risk_groups
from sksurvssl.metrics._concordance import resampled_concordance_td
from sksurvssl.metrics._inputs import MAX_CELLS, check_cases, scoring_times
from sksurvssl.metrics._ipcw import Samples
from sksurvssl.metrics._predictions import event_times, predict_curves, predict_risk

_METRICS = ["c_td", "ibs", "auc", "calibration_bias", "calibration_error"]
_FEW_EVENTS = 10


def evaluate(
    models: BaseEstimator | Mapping[Any, BaseEstimator],
    X: Data,
    y: Records,
    *,
    groups: ArrayLike | None = None,
    times: ArrayLike | None = None,
    horizon: float | None = None,
    n_resamples: int = 1000,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Score fitted models on held-out rows, with 95% intervals and paired differences.

    The bootstrap draws subjects, each with all of their rows, and estimates censoring afresh in
    each resample. All models meet the same resamples. The intervals describe these fitted models;
    they leave out the variation between training sets. Rows that leak from training raise an error.

    Parameters
    ----------
    models : fitted estimator or dict of them
        Models with ``predict`` and ``predict_survival_function``, ours or scikit-survival's.
    X : table, images or DataFrame
        The held-out rows.
    y : structured array of shape (n_rows,)
        The event indicator, then the time.
    groups : array-like of shape (n_rows,), optional
        Subjects, if `X` names them neither in a ``subject`` index nor in BIDS file names.
    times : array-like of shape (n_times,), optional
        The times that IBS and AUC average over; see :func:`make_survival_scorer`.
    horizon : float, optional
        The time at which calibration is judged. The default is the median of `times`.
    n_resamples : int, default=1000
        Number of bootstrap resamples.
    random_state : int, RandomState instance or None, default=0
        Seeds the resamples.

    Returns
    -------
    DataFrame
        Columns ``estimate``, ``lower`` and ``upper``, indexed by ``model`` and ``metric``. A lone
        model is named ``"model"``, and each pair of models adds a ``"first - second"``. The metrics
        are ``c_td``, ``ibs`` (not negated) and ``auc``, as in the scorers; ``calibration_bias``,
        the mean predicted risk minus the Kaplan-Meier risk; and ``calibration_error``, as in
        :func:`calibration_at`. ``attrs`` holds the ``times`` and ``horizon`` that were used.

    Examples
    --------
    >>> from sksurv.datasets import load_whas500
    >>> from sksurv.linear_model import CoxPHSurvivalAnalysis
    >>> X, y = load_whas500()
    >>> X = X[["age", "hr"]]
    >>> model = CoxPHSurvivalAnalysis().fit(X[:300], y[:300])
    >>> evaluate(model, X[300:], y[300:]).loc["model", "c_td"].round(2).to_dict()
    {'estimate': 0.75, 'lower': 0.7, 'upper': 0.8}
    """
    named = dict(models) if isinstance(models, Mapping) else {"model": models}
    if not named:
        raise ValueError("models is empty.")
    outcome = check_outcome(y)
    check_same_length(_num_samples(X), y=y)
    subjects = subject_codes(find_subjects(X, groups), len(y))
    resamples = draw_counts(subjects, n_resamples, random_state)
    _warn_of_few_events(subjects, outcome.event)
    grid = scoring_times(outcome, times)
    check_cases(outcome, grid)
    horizon = float(np.median(grid)) if horizon is None else horizon
    check_horizon(horizon, outcome)

    knots = np.unique(np.concatenate([event_times(outcome), grid, [horizon]]))
    forecasts = {name: _forecast(model, X, groups, knots) for name, model in named.items()}
    batches: dict[Any, list[Floats]] = {name: [] for name in named}
    for counts in _in_batches(resamples, len(y)):
        samples = Samples(outcome, counts)
        for name, forecast in forecasts.items():
            batches[name].append(_measure(forecast, samples, grid, horizon))
    table = _tabulate({name: np.hstack(parts) for name, parts in batches.items()})
    table.attrs.update(times=grid.tolist(), horizon=horizon)
    return table


class _Forecast(NamedTuple):
    risk: Floats
    curves: Floats
    knots: Floats

    def at(self, times: ArrayLike) -> Floats:
        return self.curves[:, np.searchsorted(self.knots, np.asarray(times))]


def _forecast(model: BaseEstimator, X: Data, groups: ArrayLike | None, knots: Floats) -> _Forecast:
    predictor, _, rows = audit(model, X, groups)
    return _Forecast(predict_risk(predictor, rows), predict_curves(predictor, rows, knots), knots)


def _warn_of_few_events(subjects: NDArray[np.intp], event: NDArray[np.int64]) -> None:
    n_cases = len(np.unique(subjects[event == 1]))
    if n_cases < _FEW_EVENTS:
        warnings.warn(
            f"Only {n_cases} subjects have an event; the intervals are likely to be too narrow.",
            stacklevel=3,
        )


def _in_batches(resamples: Iterator[NDArray[np.intp]], n_rows: int) -> Iterator[Floats]:
    """Yield batches of row counts, a column for each sample. Sample 0 is the data themselves."""
    samples = chain([np.ones(n_rows)], resamples)
    size = max(MAX_CELLS // (4 * n_rows), 1)
    while batch := list(islice(samples, size)):
        yield np.stack(batch, axis=1, dtype=np.float64)


def _measure(forecast: _Forecast, samples: Samples, times: Floats, horizon: float) -> Floats:
    """Return a column for each sample: C-td, IBS, AUC, the bias, then each risk group's gap."""
    outcome, counts = samples.outcome, samples.counts
    risk = 1 - forecast.at(horizon)
    gaps = [
        _gap(Samples(outcome.take(rows), counts[rows]), risk[rows], horizon)
        for rows in risk_groups(risk, N_GROUPS)
    ]
    return np.vstack(
        [
            resampled_concordance_td(outcome, forecast.curves, forecast.knots, counts),
            samples.brier(forecast.at(times), times),
            samples.auc(forecast.risk, times),
            _gap(samples, risk, horizon) / counts.sum(axis=0),
            np.array(gaps) / counts.sum(axis=0),
        ]
    )


def _gap(samples: Samples, risk: Floats, horizon: float) -> Floats:
    """Return the predicted minus the Kaplan-Meier number of events by the horizon."""
    observed = 1 - samples.survival(np.array([horizon]))[0]
    return risk @ samples.counts - observed * samples.counts.sum(axis=0)


def _tabulate(measures: dict[Any, Floats]) -> pd.DataFrame:
    """Make intervals for each model, and for each pair from its paired resamples."""
    bounds = {name: _bounds(values) for name, values in measures.items()}
    for first, second in combinations(measures, 2):
        (low, high), (other_low, other_high) = bounds[first], bounds[second]
        bounds[f"{first} - {second}"] = low - other_high, high - other_low
    parts = {name: _percentiles(*pair) for name, pair in bounds.items()}
    for name in measures:
        parts[name].loc["calibration_error"] = parts[name].loc["calibration_error"].clip(0, 1)
    return pd.concat(parts, names=["model", "metric"])


def _bounds(measures: Floats) -> tuple[Floats, Floats]:
    """Return a low and a high value of each metric in each sample; they differ for the error.

    Noise in the gaps inflates the sum of their absolute values, so plain percentiles would never
    reach 0 for a perfect model. The inflation is at most the noise's own absolute sum and, by
    convexity, at least its signed sum.
    """
    smooth, gaps = np.split(measures, [_METRICS.index("calibration_error")])
    error, noise = np.abs(gaps[:, 0]).sum(), gaps - gaps[:, :1]
    most, least = np.abs(noise).sum(axis=0), np.sign(gaps[:, 0]) @ noise
    return np.vstack([smooth, error - most]), np.vstack([smooth, error - least])


def _percentiles(low: Floats, high: Floats) -> pd.DataFrame:
    # A resample that holds no event has no C-td or AUC.
    lower, _ = percentile_interval(low[:, 1:])
    _, upper = percentile_interval(high[:, 1:])
    return pd.DataFrame({"estimate": low[:, 0], "lower": lower, "upper": upper}, _METRICS)
