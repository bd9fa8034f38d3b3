"""What a fitted model remembers of its training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvssl._validation import Floats, Mask, Subjects

Hashes = NDArray[np.uint64]

# Features from an earlier pipeline step differ in their last digits with the batch size.
_SAME_VISIT = 1e-4
# Without a name to confirm it, a match must be this close, and this unlikely by chance.
_SAME_CONTENT = 1e-6
_CHANCE_OF_MATCH = 1e-3
# A few rows can still match by chance; a leak matches more than this share.
_CHANCE_MATCHES = 0.1
# In a table with fewer distinct rows, equal content says nothing about who a row is.
_DISTINCT_SHARE = 0.95


@dataclass
class TrainingRecord:
    """The hashed subject and a one-number fingerprint of each training row."""

    subjects: Hashes | None
    fingerprints: Floats

    @classmethod
    def of(cls, subjects: Subjects, fingerprints: Floats, rows: Mask | None = None) -> Self:
        """Remember all rows, or the chosen ones."""
        chosen = slice(None) if rows is None else rows
        hashes = None if subjects is None else hash_subjects(subjects[chosen])
        return cls(hashes, fingerprints[chosen])

    def anonymous(self, *, of_scans: bool) -> "TrainingRecord":
        """Keep what a file may hold.

        Hashed IDs and the rows of a table could be guessed. The fingerprint of a scan says nothing
        without that scan.
        """
        return TrainingRecord(None, np.sort(self.fingerprints) if of_scans else np.empty(0))

    def trained_on(self, subjects: Subjects, fingerprints: Floats) -> Mask:
        """Tell which rows were training rows."""
        trained = self._same_content(fingerprints)
        if subjects is None or self.subjects is None:
            return trained
        rows = pd.DataFrame({"subject": hash_subjects(subjects), "fingerprint": fingerprints})
        rows = rows.sort_values("fingerprint")
        seen = pd.DataFrame({"subject": self.subjects, "fingerprint": self.fingerprints})
        matches = pd.merge_asof(
            rows,
            seen.assign(found=1).sort_values("fingerprint"),
            on="fingerprint",
            by="subject",
            tolerance=_SAME_VISIT,  # type: ignore[arg-type]  # the stubs omit float keys
            direction="nearest",
        )
        trained[rows.index[matches["found"].notna()]] = True
        return trained

    def knows_subject(self, subjects: Subjects, fingerprints: Floats) -> Mask:
        """Tell which rows belong to a subject of the training set."""
        known = self._same_content(fingerprints)
        if subjects is None or self.subjects is None:
            return known
        return known | np.isin(hash_subjects(subjects), self.subjects)

    def _same_content(self, fingerprints: Floats) -> Mask:
        seen = np.unique(self.fingerprints)
        if len(seen) <= _DISTINCT_SHARE * len(self.fingerprints):
            return np.zeros(len(fingerprints), dtype=bool)
        tolerance = min(_SAME_CONTENT, _CHANCE_OF_MATCH / len(seen))
        first = np.searchsorted(seen, fingerprints - tolerance)
        last = np.searchsorted(seen, fingerprints + tolerance)
        same = first < last
        return same & (same.mean() > _CHANCE_MATCHES)


def hash_subjects(subjects: NDArray[np.str_]) -> Hashes:
    """Replace names by numbers that are equal across processes."""
    # A table's "01" is the "sub-01" of a file name.
    labels = [subject.removeprefix("sub-") for subject in subjects]
    return pd.util.hash_array(np.array(labels, dtype=object))
