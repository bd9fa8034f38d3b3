"""What quality control says of a scan, and how users hear of it."""

import math
import warnings
from collections.abc import Sequence
from typing import Literal, NamedTuple

from sksurvssl._validation import list_some
from sksurvssl.io import Scan

_ADVICE = "Morphometry.quality lists every scan, and QualityDisplay shows them."


class ScanQualityWarning(UserWarning):
    """A scan was used, but should be looked at."""


class Finding(NamedTuple):
    """One row of `Morphometry.quality`."""

    fit: float
    coverage: float
    brain_ml: float = math.nan
    flag: Literal["ok", "doubtful", "failed"] = "ok"
    reason: str = ""

    def failed(self, reason: str) -> "Finding":
        """Say that no result from this scan would mean anything."""
        return self._replace(flag="failed", reason=reason)

    def doubtful(self, reason: str) -> "Finding":
        """Say that someone should look at this scan."""
        return self._replace(flag="doubtful", reason=reason)


def refuse_failures(scans: Sequence[Scan], findings: Sequence[Finding]) -> None:
    """Raise an error that names the scans that cannot be used."""
    pairs = zip(scans, findings, strict=True)
    if lines := [f"{scan.name} {one.reason}." for scan, one in pairs if one.flag == "failed"]:
        raise ValueError(
            f"{len(lines)} of {len(scans)} scans cannot be used; mend them or leave them out. "
            f"{_ADVICE}\n{list_some(lines)}"
        )


def warn_of_doubts(scans: Sequence[Scan], findings: Sequence[Finding]) -> None:
    """Name every flagged scan in one warning."""
    pairs = zip(scans, findings, strict=True)
    if lines := [f"{scan.name} {one.reason}." for scan, one in pairs if one.flag != "ok"]:
        message = f"{len(lines)} of {len(scans)} scans need a look. {_ADVICE}\n{list_some(lines)}"
        warnings.warn(message, ScanQualityWarning, stacklevel=2)
