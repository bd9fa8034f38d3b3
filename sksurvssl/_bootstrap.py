"""Resampling subjects, each with all of their rows."""

from collections.abc import Iterator
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state, check_scalar

from sksurvssl._validation import Floats, Seed

#: The chance left out on each side of an interval.
TAIL = 0.025
_FEWEST_RESAMPLES = 100  # with fewer, an interval's ends are little more than the extremes


def draw_counts(
    subjects: NDArray[np.intp], n_resamples: int, random_state: Seed
) -> Iterator[NDArray[np.intp]]:
    """Give, for one resample after another, how often each row is drawn."""
    check_scalar(n_resamples, "n_resamples", Integral, min_val=_FEWEST_RESAMPLES)
    n_subjects = subjects.max() + 1
    if n_subjects < 2:
        raise ValueError("All rows belong to one subject, so there is nothing to resample.")
    random = check_random_state(random_state)
    draws = (random.randint(n_subjects, size=n_subjects) for _ in range(n_resamples))
    return (np.bincount(drawn, minlength=n_subjects)[subjects] for drawn in draws)


def percentile_interval(values: ArrayLike, *, interpolate: bool = True) -> tuple[Floats, Floats]:
    """Give the ends of the central 95% along the last axis, leaving out NaN.

    Values that may be infinite cannot be interpolated; the ends are then values that occurred.
    """
    resampled = np.asarray(values, dtype=np.float64)
    lower = np.nanquantile(resampled, TAIL, -1, method="linear" if interpolate else "higher")
    upper = np.nanquantile(resampled, 1 - TAIL, -1, method="linear" if interpolate else "lower")
    return lower, upper
