"""A transformer's output, which tells the next step whose rows it holds.

`Pipeline.score` shows its last step only the transformed rows, so they have to carry what the
transformer knew.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvssl._leakage.record import Hashes, TrainingRecord, hash_subjects
from sksurvssl._validation import SUBJECT, Data, Floats, Mask, Subjects, find_subjects


class SupervisedFeatures(pd.DataFrame):
    """Features that were learned from the outcomes of the subjects in `outcomes_seen`."""

    _metadata: ClassVar = ["outcomes_seen"]
    outcomes_seen: Hashes = np.empty(0, np.uint64)

    @property
    def _constructor(self) -> Callable[..., "SupervisedFeatures"]:
        # pandas makes every derived frame through this, but passes `_metadata` on to only some.
        def derive(*args: Any, **kwargs: Any) -> SupervisedFeatures:
            frame = SupervisedFeatures(*args, **kwargs)
            frame.outcomes_seen = self.outcomes_seen
            return frame

        return derive


def label_features(
    features: NDArray[np.float32],
    X: Data,
    columns: Callable[[], NDArray[np.object_]],
    supervision: tuple[TrainingRecord, Callable[[], Floats]] | None = None,
) -> NDArray[np.float32] | pd.DataFrame:
    """Index the features of `X` by subject, if it names them.

    A transformer that saw outcomes passes as `supervision` its record, and a function for the
    fingerprints of `X`.
    """
    subjects = find_subjects(X)
    if subjects is None:
        return features
    if isinstance(X, pd.DataFrame | pd.Series) and SUBJECT in X.index.names:
        index = X.index
    else:
        index = pd.Index(subjects, name=SUBJECT)
    if supervision is None:
        return pd.DataFrame(features, index, columns())
    record, fingerprints = supervision
    seen = record.knows_subject(subjects, fingerprints())
    frame = SupervisedFeatures(features, index, columns())
    frame.outcomes_seen = np.unique(hash_subjects(subjects[seen]))
    return frame


def pretrained_rows(X: Data, subjects: Subjects) -> Mask | bool:
    """Tell which rows of `X` are features learned from their own subject's outcome."""
    if subjects is None or not isinstance(X, SupervisedFeatures):
        return False
    return np.isin(hash_subjects(subjects), X.outcomes_seen)
