"""A small summary of each scan, from which grids are learned without reading it again."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from sksurvssl.io import Scan, Volume, in_threads
from sksurvssl.preprocessing._background import BackgroundRule
from sksurvssl.preprocessing._intensity import FOREGROUND, LevelRule
from sksurvssl.preprocessing._resampling import Matrix, about_centres, resize, shifted

Intensity = Literal["auto", "gain", "keep"]
#: A scan's zero is "found" from its content; or "given", so that z-scores are refused; or "any".
Zero = Literal["found", "given", "any"]
Item = TypeVar("Item")

#: The scans from which a column's frame and scale are learned.
SAMPLED_SCANS = 32
_PREVIEW = 16, 16, 16
# Uptake ratios and tissue probabilities stay below this level, and within this factor of
# each other. Scanner units are far larger, or vary more.
_QUANTITATIVE_LEVEL = 10.0
_QUANTITATIVE_RANGE = 3.0
# Shares of the bright level, for a scan's darkest value.
_NEARLY_BLACK = 0.25
_CLEARLY_NEGATIVE = -0.5
_LEAST_AIR = 0.1  # of the content
_KEPT_LEVEL_RANGE = 20.0  # a scan whose level differs more from the training scans' is refused


class Outline(NamedTuple):
    """Where a scan's content lies, how bright it is, and how it looks from afar."""

    corner: NDArray[np.int_]
    shape: NDArray[np.int_]
    level: float
    """In the scan's own units."""
    trough: float
    peak: float
    standardised: bool
    preview: Volume
    """The content, stretched over a few voxels."""

    @classmethod
    def of(cls, scan: Scan, background: BackgroundRule, level_rule: LevelRule) -> Self:
        """Summarise a scan, or find that in the cache."""

        def summarise() -> Volume:
            volume = read_once(scan)
            content, box = background.clean(volume, shift=False)
            standardised = background.is_standardised(content) or background.is_standardised(volume)
            numbers = [level_rule.measure(content), content.min(), content.max(), standardised]
            preview = resize(content, _PREVIEW, np.divide(content.shape, _PREVIEW))
            corner = [part.start for part in box]
            return np.hstack([corner, content.shape, numbers, preview.ravel()], dtype=np.float32)

        entry = scan.derive(
            f"outline{background}{level_rule}", summarise, costly=bool(scan.version)
        )
        corner, shape, (level, trough, peak, standardised), preview = np.split(entry, [3, 6, 10])
        return cls(
            corner.astype(int),
            shape.astype(int),
            float(level),
            float(trough),
            float(peak),
            bool(standardised),
            preview.reshape(_PREVIEW),
        )

    @property
    def to_scan(self) -> Matrix:
        """Map the indices of the preview to those of the scan."""
        return shifted(self.corner) @ about_centres(self.shape, _PREVIEW, self.shape / _PREVIEW)

    def check_zero(self, name: str) -> None:
        """Refuse a scan that has lost its zero, for a modality that cannot find it again."""
        if self.standardised:
            raise ValueError(
                f"{name} is z-scored, but the training scans were not, and its zero "
                "cannot be found again. Pass it in its original units."
            )

    def check_level(self, name: str, level: float) -> None:
        """Refuse a scan that is not in the units of a modality that keeps this `level`."""
        if not 1 / _KEPT_LEVEL_RANGE < self.level / level < _KEPT_LEVEL_RANGE:
            raise ValueError(
                f"{name} has a level of {self.level:.3g}, but this modality keeps its level, "
                f"typically {level:.3g}. Bring it to the same units, or use intensity='gain'."
            )


def outlines(scans: Sequence[Scan]) -> list[Outline]:
    """Summarise scans, by the rules that a new model uses."""
    return list(in_threads(lambda scan: Outline.of(scan, BackgroundRule(), LevelRule()), scans))


def kept_level(sample: Sequence[Outline], intensity: Intensity) -> float | None:
    """Give the level that divides every scan of a column, or None if each has its own."""
    low, median, high = np.quantile([outline.level for outline in sample], [0.1, 0.5, 0.9])
    steady = median < _QUANTITATIVE_LEVEL and high < _QUANTITATIVE_RANGE * low
    # A z-scored scan has lost its units, so it has none to keep.
    quantitative = steady and not _are_standardised(sample)
    return float(median) if intensity == "keep" or (intensity == "auto" and quantitative) else None


def zero_of(sample: Sequence[Outline], level: float | None) -> Zero:
    """Decide how a column with this `kept_level` treats the zero of its scans."""
    trough = float(np.median([outline.trough / outline.level for outline in sample]))
    if level:
        return "any" if trough < _CLEARLY_NEGATIVE else "given"
    # Unless it is air or nearly black, the darkest value is anatomy or disease, and no reference.
    previews = (outline.preview - outline.preview.min() for outline in sample)
    dark = np.median([np.mean(preview <= FOREGROUND * preview.max()) for preview in previews])
    has_reference = abs(trough) < _NEARLY_BLACK or (trough < 0 and dark > _LEAST_AIR)
    return "found" if has_reference or _are_standardised(sample) else "given"


def _are_standardised(sample: Sequence[Outline]) -> bool:
    return 2 * sum(outline.standardised for outline in sample) > len(sample)


def read_once(scan: Scan) -> Volume:
    """Decode a scan, unless that has just been done."""
    stored = np.argsort(scan.orientation[:, 0]).tolist()
    # In the file's own order, which spares a transposed copy.
    order = np.argsort(stored)[::-1]
    flat = scan.derive("voxels", lambda: scan.read().transpose(order).ravel(), costly=False)
    return flat.reshape(np.take(scan.shape, order)).transpose(np.argsort(order))


def spread_evenly(items: Sequence[Item], count: int) -> list[Item]:
    """Pick at most `count` items at even intervals."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[place] for place in places.round().astype(int)]
