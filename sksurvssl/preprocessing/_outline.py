"""A small summary of each scan, from which grids are learned without reading it again."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from sksurvssl.io import Scan, Volume, in_threads
from sksurvssl.preprocessing._background import BackgroundRule
from sksurvssl.preprocessing._intensity import LevelRule
from sksurvssl.preprocessing._resampling import Matrix, about_centres, resize, shifted

Intensity = Literal["auto", "gain", "keep"]
Item = TypeVar("Item")

#: The scans from which a column's frame and scale are learned.
SAMPLED_SCANS = 32
_PREVIEW = 16, 16, 16
# Uptake ratios and tissue probabilities stay below this level, and within this factor of
# each other. Scanner units are far larger, or vary more.
_QUANTITATIVE_LEVEL = 10.0
_QUANTITATIVE_RANGE = 3.0
_KEPT_LEVEL_RANGE = 20.0  # a scan whose level differs more from the training scans' is refused


class Outline(NamedTuple):
    """Where a scan's content lies, how bright it is, and how it looks from afar."""

    corner: NDArray[np.int_]
    shape: NDArray[np.int_]
    level: float
    """In the scan's own units."""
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
            numbers = [level_rule.measure(content), content.max(), standardised]
            preview = resize(content, _PREVIEW, np.divide(content.shape, _PREVIEW))
            corner = [part.start for part in box]
            return np.hstack([corner, content.shape, numbers, preview.ravel()], dtype=np.float32)

        entry = scan.derive(
            f"outline{background}{level_rule}", summarise, costly=bool(scan.version)
        )
        corner, shape, (level, peak, standardised), preview = np.split(entry, [3, 6, 9])
        return cls(
            corner.astype(int),
            shape.astype(int),
            float(level),
            float(peak),
            bool(standardised),
            preview.reshape(_PREVIEW),
        )

    @property
    def to_scan(self) -> Matrix:
        """Map the indices of the preview to those of the scan."""
        return shifted(self.corner) @ about_centres(self.shape, _PREVIEW, self.shape / _PREVIEW)

    def check_units(self, name: str, level: float) -> None:
        """Refuse a scan that is not in the units of a modality that keeps this `level`."""
        if self.standardised:
            found = "is z-scored"
        elif not 1 / _KEPT_LEVEL_RANGE < self.level / level < _KEPT_LEVEL_RANGE:
            found = f"has a level of {self.level:.3g}"
        else:
            return
        raise ValueError(
            f"{name} {found}, but this modality keeps its level, typically {level:.3g}. Bring it "
            "to the same units, or use intensity='gain'."
        )


def outlines(scans: Sequence[Scan]) -> list[Outline]:
    """Summarise scans, by the rules that a new model uses."""
    return list(in_threads(lambda scan: Outline.of(scan, BackgroundRule(), LevelRule()), scans))


def kept_level(sample: Sequence[Outline], intensity: Intensity) -> float | None:
    """Give the level that divides every scan of a column, or None if each has its own."""
    # A z-scored scan has lost its units, so it has none to keep.
    if intensity == "gain" or any(outline.standardised for outline in sample):
        return None
    low, median, high = np.quantile([outline.level for outline in sample], [0.1, 0.5, 0.9])
    quantitative = median < _QUANTITATIVE_LEVEL and high < _QUANTITATIVE_RANGE * low
    return float(median) if intensity == "keep" or quantitative else None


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
