"""How far a size could be off, given the pilot sample it came from."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sksurvssl._bootstrap import draw_counts, percentile_interval
from sksurvssl._validation import Seed, find_subjects, subject_codes
from sksurvssl.trials._inputs import Codes, check_aligned
from sksurvssl.trials._markers import sample_size

Design = Callable[..., float]


class SizeInterval(NamedTuple):
    """The result of :func:`sample_size_interval`."""

    estimate: float
    """The size from the whole sample."""
    lower: float
    """The lower end of the 95% interval."""
    upper: float
    """Its upper end, infinite if over 2.5% of the resamples give no size."""


def sample_size_interval(
    marker: ArrayLike,
    *others: ArrayLike,
    design: Design = sample_size,
    groups: ArrayLike | None = None,
    n_resamples: int = 2000,
    random_state: Seed = 0,
) -> SizeInterval:
    """Give a trial's size with a 95% percentile interval, by resampling subjects.

    Parameters
    ----------
    marker : array-like of shape (n_rows,)
        The first argument of `design`.
    *others : array-like of shape (n_rows, ...)
        Its further arguments, such as the prognosis of :func:`adjusted_sample_size`.
    design : callable, default=sample_size
        Maps the data to a size. Change its settings with :func:`functools.partial`.
    groups : array-like of shape (n_rows,), optional
        Subjects, if `marker` has no index level named ``subject``. A subject is drawn with all of
        their rows.
    n_resamples : int, default=2000
        Number of bootstrap resamples.
    random_state : int, RandomState instance or None, default=0
        Seeds the resamples.

    Returns
    -------
    SizeInterval
        ``estimate``, ``lower`` and ``upper``.

    Examples
    --------
    >>> from functools import partial
    >>> marker = [0.67, 1.0, 1.33] * 30
    >>> sample_size_interval(marker, design=partial(sample_size, power=0.9))
    SizeInterval(estimate=174, lower=142, upper=204)
    """
    estimate = design(marker, *others)
    check_aligned(marker=marker, groups=groups, **{f"others[{k}]": v for k, v in enumerate(others)})
    columns = [np.asarray(column) for column in (marker, *others)]
    subjects = subject_codes(find_subjects(marker, groups), len(columns[0]))
    sizes = [
        size_or_infinity(design, *(column[rows] for column in columns))
        for rows in resample(subjects, n_resamples, random_state)
    ]
    return SizeInterval(estimate, *percentiles(sizes))


def resample(subjects: Codes, n_resamples: int, random_state: Seed) -> Iterator[Codes]:
    """Yield the rows of subjects drawn with replacement."""
    for counts in draw_counts(subjects, n_resamples, random_state):
        yield np.repeat(np.arange(len(subjects)), counts)


def size_or_infinity(design: Design, *columns: NDArray[Any]) -> float:
    """Size a resample. One that the design refuses must widen the interval, not drop out of it."""
    try:
        return design(*columns)
    except ValueError:
        return math.inf


def percentiles(values: list[float]) -> tuple[float, float]:
    """Return the ends of the central 95% of sizes or ratios, which may be infinite."""
    lower, upper = percentile_interval(values, interpolate=False)
    # Each end is one of the values, so a size stays a whole number.
    return values[values.index(lower.item())], values[values.index(upper.item())]
