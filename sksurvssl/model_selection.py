"""Splits that keep a subject's visits together and balance events."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import _safe_indexing, check_random_state, check_scalar
from sklearn.utils.validation import _num_samples

from sksurvssl._validation import (
    Data,
    Seed,
    check_outcome,
    check_same_length,
    find_subjects,
    is_survival,
    subject_codes,
)

__all__ = ["SurvivalKFold", "survival_train_test_split"]


class SurvivalKFold(BaseCrossValidator):
    """K-fold cross-validation over subjects, with events spread evenly.

    Subjects come from ``groups``, else an index level of ``X`` named ``subject``, else the BIDS
    ``sub-<label>`` in the file names. Failing those, each row is a subject. With numeric ``y``
    the folds balance its values.

    Parameters
    ----------
    n_splits : int, default=5
        Number of folds.
    random_state : int, RandomState instance or None, default=None
        Seeds the shuffle. None gives the same folds at every call, as 0 does, so that models
        scored one after another can be compared.

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> y = Surv.from_arrays([1, 1, 0, 1, 0, 0], [9, 3, 24, 6, 18, 12])
    >>> folds = SurvivalKFold(2).split([[0]] * 6, y, groups=list("aabcdd"))
    >>> [sorted({"aabcdd"[row] for row in test}) for _, test in folds]
    [[..., ...], [..., ...]]
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, random_state: Seed = None) -> None:
        self.n_splits = check_scalar(n_splits, "n_splits", Integral, min_val=2)
        self.random_state = random_state

    def get_n_splits(
        self, X: Data | None = None, y: Any = None, groups: ArrayLike | None = None
    ) -> int:
        """Return the number of folds."""
        return self.n_splits

    def _iter_test_masks(
        self, X: Data, y: Any = None, groups: ArrayLike | None = None
    ) -> Iterator[NDArray[np.bool_]]:
        seed = 0 if self.random_state is None else self.random_state
        rank = _rank_subjects(X, y, groups, seed)
        if rank.max() + 1 < self.n_splits:
            raise ValueError(f"Cannot make n_splits={self.n_splits} of {rank.max() + 1} subjects.")
        for fold in range(self.n_splits):
            yield rank % self.n_splits == fold


def survival_train_test_split(
    X: Data,
    y: Any,
    *,
    groups: ArrayLike | None = None,
    test_size: float = 0.25,
    random_state: Seed = None,
) -> tuple[Any, Any, Any, Any]:
    """Split subjects into a training and a test set with the same share of events.

    Parameters
    ----------
    X : table, images or DataFrame
        The rows to split.
    y : structured array or array of shape (n_rows,)
        Their outcomes.
    groups : array-like of shape (n_rows,), optional
        Subjects, if `X` does not name them; see :class:`SurvivalKFold`.
    test_size : float, default=0.25
        Share of the subjects to hold out.
    random_state : int, RandomState instance or None, default=None
        Seeds the shuffle.

    Returns
    -------
    X_train, X_test, y_train, y_test
        The two parts of each input.

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> y = Surv.from_arrays([1, 0] * 4, range(1, 9))
    >>> *_, y_test = survival_train_test_split([[0]] * 8, y, random_state=0)
    >>> len(y_test), int(y_test["event"].sum())
    (2, 1)
    """
    check_scalar(test_size, "test_size", Real, min_val=0, max_val=1, include_boundaries="neither")
    seed = np.random.RandomState() if random_state is None else random_state
    test = _evenly_spaced(_rank_subjects(X, y, groups, seed), test_size)
    if test.all() or not test.any():
        raise ValueError(f"There are too few subjects to hold out test_size={test_size} of them.")
    parts = np.flatnonzero(~test), np.flatnonzero(test)
    X_train, X_test, y_train, y_test = (_safe_indexing(a, rows) for a in (X, y) for rows in parts)
    return X_train, X_test, y_train, y_test


def _rank_subjects(X: Data, y: Any, groups: ArrayLike | None, seed: Seed) -> NDArray[np.intp]:
    n_rows = _num_samples(X)
    check_same_length(n_rows, y=y)
    if is_survival(y):
        strata: Any = check_outcome(y, competing=True, unlabelled=True, need_event=False).event
    else:
        strata = np.zeros(n_rows) if y is None else np.asarray(y)
    codes = subject_codes(find_subjects(X, groups), n_rows)
    return stratified_ranks(codes, strata, check_random_state(seed))


def stratified_ranks(
    codes: NDArray[np.intp], strata: NDArray[Any], random: np.random.RandomState
) -> NDArray[np.intp]:
    """Order subjects by stratum, then visit count, then at random; return each row's place.

    Dealing subjects out in this order balances any split in linear time, where scikit-learn's
    `StratifiedGroupKFold` takes seconds for a few thousand subjects.
    """
    if strata.ndim != 1:
        raise ValueError(f"y must have one value for each row; got shape {strata.shape}.")
    visits = np.bincount(codes)
    stratum = np.zeros(len(visits), dtype=np.intp)
    np.maximum.at(stratum, codes, np.unique(strata, return_inverse=True)[1])
    order = np.lexsort((random.permutation(len(visits)), visits, stratum))
    return np.argsort(order)[codes]


def _evenly_spaced(rank: NDArray[np.intp], share: float) -> NDArray[np.bool_]:
    """Pick `share` of the ranks, at regular intervals."""
    return np.floor((rank + 1) * share + 0.5) > np.floor(rank * share + 0.5)
