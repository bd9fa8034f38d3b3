"""The one reader of outcomes, evaluation times and subjects."""

import os
import re
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

#: Any `X`: a table, a sequence of scans, an array of volumes, or a frame that mixes them.
Data: TypeAlias = pd.DataFrame | pd.Series | NDArray[Any] | Sequence[object]
#: scikit-survival's structured array of events and times.
Records: TypeAlias = NDArray[np.void]
#: Each row's subject, or None if nothing names them.
Subjects: TypeAlias = NDArray[np.str_] | None
Seed: TypeAlias = int | np.random.RandomState | None
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]

SUBJECT = "subject"
MAX_CAUSES = 20
_MOST_LISTED = 10
_BIDS_SUBJECT = re.compile(r"(?:^|_)(sub-[A-Za-z0-9]+)")


@dataclass(frozen=True, eq=False)
class Outcome:
    """Checked survival labels: what ended each row's follow-up, and between which times."""

    event: NDArray[np.int64]
    """0 is censoring; 1 to K are causes."""
    earliest: Floats
    latest: Floats
    """Equal to `earliest` where the time is known exactly. NaN marks a row without an outcome."""

    @classmethod
    def exact(cls, event: NDArray[np.int64], time: Floats) -> Self:
        """Make outcomes whose times are known."""
        return cls(event, time, time)

    @cached_property
    def time(self) -> Floats:
        """Give the middle of each interval."""
        return self.earliest + (self.latest - self.earliest) / 2

    def take(self, rows: Indices | Mask) -> "Outcome":
        """Select rows."""
        return Outcome(self.event[rows], self.earliest[rows], self.latest[rows])

    def first_cause(self) -> "Outcome":
        """Keep cause 1. Those whom another cause took stay free of it to the end."""
        end = self.latest.max()
        competed = self.event > 1
        return Outcome(
            np.where(competed, 0, self.event),
            np.where(competed, end, self.earliest),
            np.where(competed, end, self.latest),
        )

    def to_records(self) -> Records:
        """Return a structured array, with a boolean event unless there are competing risks."""
        kind = bool if self.event.max() <= 1 else np.int64
        y = np.empty(len(self.time), dtype=[("event", kind), ("time", np.float64)])
        y["event"] = self.event
        y["time"] = self.time
        return y


def is_survival(y: object) -> bool:
    """Tell scikit-survival's structured array from other targets."""
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def check_outcome(
    y: Any, *, competing: bool = False, unlabelled: bool = False, need_event: bool = True
) -> Outcome:
    """Read scikit-survival's structured array.

    Parameters
    ----------
    y : structured array of shape (n_rows,)
        The event indicator or code, then the time.
    competing : bool
        Whether event codes above 1 are accepted.
    unlabelled : bool
        Whether a NaN time is accepted, as the mark of a row without an outcome.
    need_event : bool
        Whether at least one row must have an event.
    """
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if not is_survival(y) or len(y.dtype.names) != 2 or y.ndim != 1:
        raise ValueError(
            "y must be a structured array with two fields, the event and then the time. "
            "Build it with sksurv.util.Surv.from_arrays(event, time)."
        )
    if not len(y):
        raise ValueError("y is empty.")
    event_name, time_name = y.dtype.names
    if y[event_name].dtype.kind not in "biuf" or y[time_name].dtype.kind not in "iuf":
        raise ValueError(
            f"y must hold the event (boolean or a code), then the time (a number); got {y.dtype}."
        )
    event, time = y[event_name].astype(np.float64), y[time_name].astype(np.float64)
    if unlabelled:
        event[np.isnan(time)] = 0
    else:
        refuse_rows(np.isnan(time), "y has a NaN time")
    refuse_rows(time < 0, "y has a negative time")
    refuse_rows(np.isinf(time), "y has an infinite time")
    refuse_rows(
        ~np.isin(event, np.arange(MAX_CAUSES + 1)),
        f"The first field of y, {event_name!r}, must be the event, coded 0 to {MAX_CAUSES}, "
        "but has another value",
    )
    if not competing and event.max() > 1:
        raise ValueError(
            f"y has event code {event.max():.0f} (row {event.argmax()}), which marks a competing "
            "risk, but this handles a single kind of event. Recode the events as 0 and 1, or use "
            "DeepHitSurvival and its predict_cumulative_incidence."
        )
    if need_event and not event.any():
        raise ValueError("y has no events: all samples are censored.")
    return Outcome.exact(event.astype(np.int64), time)


def refuse_rows(bad: Mask, problem: str) -> None:
    """Raise, naming the first bad row, if there is one."""
    if bad.any():
        others = f" and {bad.sum() - 1} more" if bad.sum() > 1 else ""
        raise ValueError(f"{problem} in row {bad.argmax()}{others}.")


def check_same_length(n_rows: int, **others: Sized | None) -> None:
    """Raise unless each named sequence has as many rows as `X`."""
    for name, values in others.items():
        if values is not None and len(values) != n_rows:
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: X has {n_rows} rows and "
                f"{name} has {len(values)}."
            )


def check_times(times: ArrayLike) -> Floats:
    """Read the times at which curves are evaluated."""
    grid = np.atleast_1d(np.asarray(times, dtype=np.float64))
    if grid.ndim != 1 or not grid.size or not (grid >= 0).all():
        raise ValueError(f"times must be one or more numbers from 0 on; got {times!r}.")
    return grid


def find_subjects(X: Any, groups: ArrayLike | None = None) -> Subjects:
    """Name each row's subject, or return None if nothing does.

    The sources are `groups`, else an index level named ``subject``, else the BIDS ``sub-<label>``
    in the file names.
    """
    labelled = isinstance(X, pd.DataFrame | pd.Series)
    if groups is None and labelled and SUBJECT in X.index.names:
        groups = X.index.get_level_values(SUBJECT)
    if groups is None:
        return _bids_subjects(X)
    labels = np.asarray(groups)
    if labels.ndim != 1:
        raise ValueError(f"groups must name one subject for each row; got shape {labels.shape}.")
    check_same_length(X.shape[0] if hasattr(X, "shape") else len(X), groups=labels)
    refuse_rows(pd.isna(labels), "The subject is missing")
    # A merge turns integer IDs into floats; 7.0 is still subject 7.
    if labels.dtype.kind == "f" and (labels % 1 == 0).all():
        labels = labels.astype(np.int64)
    return labels.astype(str)


def subject_codes(subjects: Subjects, n_rows: int) -> Indices:
    """Give subjects numbers from 0. Rows of unknown subjects count as one subject each."""
    return np.arange(n_rows) if subjects is None else pd.factorize(subjects)[0]


def _bids_subjects(X: object) -> Subjects:
    columns: list[Any]
    if isinstance(X, pd.DataFrame):
        columns = [column.to_numpy() for _, column in X.select_dtypes(exclude="number").items()]
    elif isinstance(X, np.ndarray) and X.ndim in (1, 2) and X.dtype.kind in "OU":
        columns = list(np.atleast_2d(X.T))
    else:
        columns = [X] if isinstance(X, list | tuple | pd.Series) else []
    for column in columns:
        labels = [_bids_label(scan) for scan in column]
        if any(labels):
            # A file without a label stands for a subject of its own.
            names = (label or _file_name(scan) for label, scan in zip(labels, column, strict=True))
            return np.array([name or f"row {row}" for row, name in enumerate(names)])
    return None


def _file_name(scan: Any) -> str:
    if hasattr(scan, "get_filename"):
        scan = scan.get_filename()
    return os.fspath(scan) if isinstance(scan, str | os.PathLike) else ""


def _bids_label(scan: Any) -> str | None:
    match = _BIDS_SUBJECT.search(_file_name(scan).rpartition(os.sep)[2])
    return match[1] if match else None


def list_some(lines: Sequence[str]) -> str:
    """Join the first lines of a message about many things, and count the others."""
    n_more = len(lines) - _MOST_LISTED
    rest = [f"And {n_more} more."] if n_more > 0 else []
    return "\n".join([*lines[:_MOST_LISTED], *rest])
