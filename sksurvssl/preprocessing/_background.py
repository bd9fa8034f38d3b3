"""Where a scan's content lies in its array, and which value means no signal."""

import math
from dataclasses import dataclass

import numpy as np

from sksurvssl.io import Volume

Box = tuple[slice, ...]


@dataclass(frozen=True)
class BackgroundRule:
    """How the zero of a scan is found again after z-scoring, padding or masking.

    Margins and a stripped background hold one repeated value, the fill.
    """

    least_fill: float = 0.1
    """The share of the content's outer faces that a fill covers."""
    floor: float = 0.001
    """Without a fill below the signal, this quantile of the signal is its zero."""
    widest_gap: float = 2.0
    """A negative fill this many times the signal's range below it only marks missing data."""
    tolerance: float = 0.002
    """Of a z-scored scan's mean and deviation. Noise of unit variance seldom comes so near."""
    max_voxels: int = 2**21
    """A larger scan is sampled at regular steps."""

    def is_standardised(self, content: Volume) -> bool:
        """Tell whether a scan has been z-scored, as a whole or inside a mask."""
        if content.min() >= 0:
            return False
        total = content.sum(dtype=np.float64)
        squares = np.square(content).sum(dtype=np.float64)
        return any(
            max(abs(total / count), abs(math.sqrt(squares / count) - 1)) < self.tolerance
            for count in (content.size, np.count_nonzero(content))
        )

    def clean(self, volume: Volume, *, shift: bool) -> tuple[Volume, Box]:
        """Give the content of a scan with a background of 0, and its box in the array.

        Without `shift`, the signal keeps its values.
        """
        box = content_box(volume)
        content = volume[box]
        fill, share = _commonest_on_faces(content)
        sample = self._thinned(content)
        signal = sample[sample != fill]
        if not signal.size:  # one even block, which is all signal
            return content - (_commonest_on_faces(volume)[0] if shift else 0), box
        if share < self.least_fill:
            return (content - self._range(sample)[0] if shift else content), box
        low, high = self._range(signal)
        standardised = fill < 0 and self.is_standardised(volume)
        far_below = low - fill > self.widest_gap * (high - low)
        marks_missing = fill < 0 and not standardised and (low >= 0 or far_below)
        if not shift:
            zero = np.float32(0)
        elif marks_missing:
            zero = min(low, np.float32(0))
        else:
            zero = min(low, fill)
        if fill == zero:
            return (content - zero if zero else content), box
        if not (shift or marks_missing):
            return content, box
        return np.where(content == fill, np.float32(0), content - zero), box

    def _range(self, values: Volume) -> Volume:
        ends = np.quantile(values, [self.floor, 1 - self.floor], method="inverted_cdf")
        return ends.astype(np.float32)

    def _thinned(self, volume: Volume) -> Volume:
        step = math.ceil((volume.size / self.max_voxels) ** (1 / 3))
        return volume[::step, ::step, ::step].ravel(order="K")


def content_box(volume: Volume) -> Box:
    """Find the box that is left when margins of one constant value are cut off."""
    differs = volume != _commonest_on_faces(volume)[0]
    across = differs.any(axis=2)
    profiles = across.any(axis=1), across.any(axis=0), differs.any(axis=(0, 1))
    ends = [np.flatnonzero(profile) for profile in profiles]
    return tuple(slice(int(found[0]), int(found[-1]) + 1) for found in ends)


def faces(volume: Volume) -> list[Volume]:
    """Give the first and the last plane along each axis."""
    return [np.moveaxis(volume, axis, 0)[end] for axis in range(3) for end in (0, -1)]


def _commonest_on_faces(volume: Volume) -> tuple[np.float32, float]:
    """Give the commonest value on the six faces, and its share of them."""
    outer = np.concatenate([face.ravel() for face in faces(volume)])
    values, counts = np.unique(outer, return_counts=True)
    return values[counts.argmax()], counts.max() / len(outer)
