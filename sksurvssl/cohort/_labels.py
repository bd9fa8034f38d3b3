"""Visits to survival labels."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sksurvssl._validation import SUBJECT, Outcome
from sksurvssl.cohort._cells import refuse_numbers_as_text
from sksurvssl.cohort._columns import MONTHS, check_visits, find_column, refuse_cells
from sksurvssl.cohort._query import evaluate
from sksurvssl.io import SUFFIXES

_GAPS = ("no time", "status unknown", "no scan", "missing covariate")


def make_survival_data(
    visits: pd.DataFrame,
    *,
    event: str,
    covariates: str | Sequence[str] = (),
    images: str | Sequence[str] | None = None,
    baseline_only: bool = False,
    confirm: bool = False,
    death: str | None = None,
    death_months: str | None = None,
    convention: str = "at-risk",
    drop_incomplete: bool = False,
    return_left_out: bool = False,
) -> tuple[Any, ...]:
    """Label each visit with the time to its subject's first event.

    Without an event, time runs to the last visit with a known status. Visits where nobody is
    known to be at risk are left out, as are those without a scan; all of them still count as
    follow-up. See :doc:`/guide/labels`.

    Parameters
    ----------
    visits : DataFrame
        From :func:`read_visits` or :func:`attach_images`.
    event : str
        A pandas query that is true at visits with the event, such as ``"CDR >= 1"``. Where a
        missing value leaves the answer open, the status is unknown.
    covariates : str or list of str, optional
        Columns to put in `X`. Each must have been known at the visit.
    images : str or list of str, optional
        The image columns; by default, every column of image paths.
    baseline_only : bool, default=False
        Keep only each subject's first visit.
    confirm : bool, default=False
        Count an event only if it also holds at the next visit with a known status. With no such
        visit, the status is unknown.
    death : str, optional
        A query that is true in the row that records a death, which becomes a competing event.
    death_months : str, optional
        Instead of `death`, a column with the time of death on the scale of ``months``, missing
        for the living.
    convention : {"at-risk", "te-ssl"}, default="at-risk"
        ``"te-ssl"`` keeps, at time 0, the visits at or after the event and those with no
        follow-up, as the TE-SSL authors do. Scores then partly measure diagnosis, not prognosis.
    drop_incomplete : bool, default=False
        Also leave out visits with a missing covariate, instead of keeping them for an imputer.
    return_left_out : bool, default=False
        Also return the rows left out. Otherwise, rows lost to gaps in the data give a warning.

    Returns
    -------
    X : DataFrame of shape (n_rows, n_columns)
        The images, then the covariates, indexed by ``subject``. ``X.attrs["left_out"]`` counts
        the rows left out for each reason.
    y : structured array of shape (n_rows,)
        ``event``, then ``time`` in months. The event is boolean, or with deaths a code: 0 for
        censoring, 1 for the event and 2 for death.
    left_out : DataFrame
        With `return_left_out`: the ``subject``, ``months`` and ``reason`` of each row left out,
        under its index in `visits`.

    Examples
    --------
    >>> visits = pd.DataFrame(
    ...     {"subject": list("aaabb"), "months": [0, 6, 18, 0, 12], "CDR": [0, 0.5, 1, 0, 0]}
    ... )
    >>> X, y = make_survival_data(visits, event="CDR >= 1", covariates=["CDR"])
    >>> y.tolist()
    [(True, 18.0), (True, 12.0), (False, 12.0)]
    >>> X.attrs["left_out"]
    {'at or after the event': 1, 'no follow-up': 1}
    """
    if convention not in ("at-risk", "te-ssl"):
        raise ValueError(f"convention must be 'at-risk' or 'te-ssl'; got {convention!r}.")
    given = check_visits(visits)
    visits = given.reset_index(drop=True)
    scans = _select(visits, _image_columns(visits) if images is None else images)
    features = _select(given, covariates).reset_index(drop=True)
    for name in features.columns:
        refuse_numbers_as_text(features[name].set_axis(given.index))
    rows = _timeline(visits)
    rows["status"] = _status(rows, evaluate(given, event).set_axis(visits.index), confirm)
    rows["death"] = _death_time(rows, given, death, death_months)
    rows = _follow_up(rows).sort_index()
    rules = _risk_rules(rows, baseline_only, keep_at_zero=convention == "te-ssl")
    rules["no scan"] = scans.isna().any(axis=1)
    rules["missing covariate"] = features.isna().any(axis=1) & drop_incomplete
    reason = np.select(list(rules.values()), list(rules), default="")
    kept = reason == ""
    left_out = given[[SUBJECT, MONTHS]].assign(reason=reason)[~kept]
    counts = {name: int(n) for name in rules if (n := (reason == name).sum())}
    _report(counts, rows["code"][kept], event, warn_of_gaps=not return_left_out)
    X = pd.DataFrame(dict([*scans.items(), *features.items()]), index=visits.index)[kept]
    X.index = pd.Index(visits[SUBJECT][kept])
    X.attrs = {"left_out": counts}
    y = Outcome.exact(rows["code"].to_numpy(), rows["time"].to_numpy()).take(kept).to_records()
    return (X, y, left_out) if return_left_out else (X, y)


def _image_columns(visits: pd.DataFrame) -> list[str]:
    firsts = {str(name): column.dropna().head(1) for name, column in visits.items()}
    return [
        n for n, first in firsts.items() if any(str(v).lower().endswith(SUFFIXES) for v in first)
    ]


def _select(visits: pd.DataFrame, names: str | Sequence[str]) -> pd.DataFrame:
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    return visits[[find_column(visits, name) for name in names]].set_axis(names, axis=1)


def _timeline(visits: pd.DataFrame) -> pd.DataFrame:
    """Sort the visits in time, under their row numbers, with subjects as integers."""
    months = visits[MONTHS].astype(float)
    rows = pd.DataFrame({SUBJECT: pd.factorize(visits[SUBJECT])[0], MONTHS: months})
    refuse_cells(
        visits[SUBJECT],
        rows.duplicated() & months.notna(),
        "an earlier row has this subject at the same time; each visit must have one row",
    )
    return rows.assign(name=visits[SUBJECT]).sort_values(MONTHS)


def _status(rows: pd.DataFrame, met: pd.Series, confirm: bool) -> pd.Series:
    """Return 1 for the event, 0 for its absence and NaN for unknown."""
    status = met.astype(float).reindex(rows.index)
    _refuse_subjects(rows, (status == 1) & rows[MONTHS].isna(), "has the event at an untimed visit")
    status = status.where(rows[MONTHS].notna())
    if confirm:
        following = status.dropna().groupby(rows[SUBJECT]).shift(-1)
        status = status.mask(status == 1, following)
    return status


def _death_time(
    rows: pd.DataFrame, visits: pd.DataFrame, query: str | None, column: str | None
) -> pd.Series:
    if query and column:
        raise ValueError("Pass either death or death_months, not both.")
    if query:
        died = evaluate(visits, query).fillna(False).to_numpy(dtype=bool)[rows.index]
        _refuse_subjects(rows, rows[MONTHS].isna() & died, "dies in a row without a time")
        times = rows[MONTHS].where(died)
    elif column:
        given = visits[find_column(visits, column)]
        if given.dtype.kind not in "iuf":
            raise ValueError(f"{column!r} must hold months as numbers, not {given.dtype}.")
        times = pd.Series(given.astype(float).to_numpy()[rows.index], index=rows.index)
    else:
        return pd.Series(np.nan, index=rows.index)
    first = times.groupby(rows[SUBJECT]).transform("min")
    # A flag that is set in every row of those who die would remove them from the cohort.
    _refuse_subjects(
        rows,
        (rows[MONTHS] > first + 1e-6) | (times > first),
        "has a visit after death, or two times of death. death= must be true only in the row "
        "that records the death; for a time of death given in every row, use death_months=",
    )
    return first


def _refuse_subjects(rows: pd.DataFrame, bad: pd.Series, problem: str) -> None:
    if bad.any():
        raise ValueError(f"Subject {rows['name'][bad].iloc[0]} {problem}.")


def _follow_up(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the time until follow-up ends, and the code of what ends it."""
    months, subjects = rows[MONTHS], rows[SUBJECT]
    onset = months.where(rows["status"] == 1).groupby(subjects).transform("min")
    last_known = months.where(rows["status"].notna()).groupby(subjects).transform("max")
    end = onset.fillna(rows["death"]).fillna(last_known)
    # Rounding removes the noise of unit conversions, so that equal intervals are ties.
    time = (end - months).clip(lower=0).round(9)
    return rows.assign(time=time, code=np.select([onset.notna(), rows["death"].notna()], [1, 2]))


def _risk_rules(
    rows: pd.DataFrame, baseline_only: bool, keep_at_zero: bool
) -> dict[str, pd.Series]:
    """Map reasons to the rows that they leave out. The first that applies is reported."""
    months, code = rows[MONTHS], rows["code"]
    over = rows["time"] == 0
    later = months > months.groupby(rows[SUBJECT]).transform("min")
    return {
        "no time": months.isna(),
        "not baseline": later & baseline_only,
        "at or after the event": over & (code == 1) & (not keep_at_zero),
        "at death": over & (code == 2),
        "status unknown": rows["status"].isna() & ~(over & (code == 1)),
        "no follow-up": over & (not keep_at_zero),
    }


def _report(counts: dict[str, int], codes: pd.Series, event: str, warn_of_gaps: bool) -> None:
    if codes.empty:
        raise ValueError(f"No visit is left for event={event!r}. Left out: {counts}.")
    if not (codes == 1).any():
        warnings.warn(
            f"No visit that was kept is followed by the event {event!r}. The query must be false "
            f"at a subject's visits before the event, and true at the event. Left out: {counts}.",
            stacklevel=3,
        )
    elif warn_of_gaps and counts.keys() & _GAPS:
        warnings.warn(
            f"Gaps in the data cost some visits. Kept {len(codes)} and left out {counts}; "
            "return_left_out=True lists them.",
            stacklevel=3,
        )
