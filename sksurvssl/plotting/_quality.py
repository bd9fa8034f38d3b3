"""A contact sheet of scans in their common space."""

import math
from dataclasses import dataclass
from numbers import Integral
from pathlib import PurePath
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_scalar

from sksurvssl._validation import Data
from sksurvssl.plotting._base import COLOURS, Display, plain
from sksurvssl.preprocessing import Morphometry, pictures_on_template

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Through the hippocampus and the ventricles of a brain in MNI space, as shares of each axis.
_CUTS = 0.66, 0.5, 0.54
_TILE = 64  # pixels, for each of the three slices
_CAPTION = 14  # pixels above a row of tiles
_INCHES_A_PIXEL = 0.012
_BRIGHTEST = 0.995  # this quantile of a scan is white
_LONGEST_NAME = 30  # characters
_DOUBTFUL = COLOURS[1]
_FAILED = COLOURS[3]


@dataclass(eq=False, repr=False)
class QualityDisplay(Display):
    """Three slices of each scan after alignment, worst first.

    Aligned scans all look like the template. Of a head only the brain is shown. The caption gives
    the scan and its fit, in orange if it needs a look and in red if it cannot be used.

    Parameters
    ----------
    table : DataFrame
        Rows of :meth:`Morphometry.quality <sksurvssl.preprocessing.Morphometry.quality>`.
    tiles : ndarray of shape (n_scans, height, width)
        Their pictures, from 0 to 1.

    Examples
    --------
    >>> from sksurvssl.datasets import make_cohort
    >>> scans = make_cohort(6, shape=(16, 16, 16), max_visits=1, random_state=0).X["t1"]
    >>> display = QualityDisplay.from_estimator(Morphometry().fit(scans), scans)
    >>> display.table["fit"].is_monotonic_increasing
    True
    """

    table: pd.DataFrame
    tiles: NDArray[np.float32]

    @classmethod
    def from_estimator(
        cls, morphometry: Morphometry, X: Data, *, max_scans: int = 200, ax: "Axes | None" = None
    ) -> Self:
        """Check scans, and plot them.

        Parameters
        ----------
        morphometry : Morphometry
            Fitted.
        X : sequence of scans, array of volumes or DataFrame
            The scans.
        max_scans : int, default=200
            Only this many of the worst are shown.
        ax : matplotlib Axes, optional
            Where to draw.
        """
        if not isinstance(morphometry, Morphometry):
            raise TypeError(
                f"QualityDisplay takes a fitted Morphometry; got {type(morphometry).__name__}."
            )
        check_scalar(max_scans, "max_scans", Integral, min_val=1)
        table = morphometry.quality(X)
        keys = table["fit"].fillna(-1), ~table["flag"], table["usable"]
        worst = np.lexsort(keys)[:max_scans]
        tiles = [_tile(volume) for volume in pictures_on_template(morphometry, X, worst)]
        return cls(table.iloc[worst], np.stack(tiles)).plot(ax)

    @property
    def _layout(self) -> tuple[int, int, int, int]:
        """Give the rows and columns of a roughly square sheet, and the size of each cell."""
        n_tiles, height, width = self.tiles.shape
        height += _CAPTION
        n_columns = math.ceil(math.sqrt(n_tiles * height / width))
        return math.ceil(n_tiles / n_columns), n_columns, height, width

    def _new_axes(self) -> "Axes":
        ax = super()._new_axes()
        n_rows, n_columns, height, width = self._layout
        size = _INCHES_A_PIXEL * n_columns * width, _INCHES_A_PIXEL * n_rows * height
        ax.figure.figure.set_size_inches(*size)
        return ax

    def _draw(self, ax: "Axes") -> None:
        n_rows, n_columns, height, width = self._layout
        sheet = np.zeros((n_rows * height, n_columns * width), np.float32)
        rows = self.table.to_dict("records")
        for place, (tile, row) in enumerate(zip(self.tiles, rows, strict=True)):
            top, left = np.multiply(divmod(place, n_columns), (height, width))
            sheet[top + _CAPTION : top + height, left : left + width] = tile
            colour = "white" if not row["flag"] else _DOUBTFUL if row["usable"] else _FAILED
            name = PurePath(row["scan"]).name[:_LONGEST_NAME]
            caption = plain(f"{name}  {row['fit']:.2f}")
            ax.text(left + 1, top + _CAPTION, caption, color=colour, fontsize=7, va="bottom")
        # Squaring spreads grey and white matter apart.
        ax.imshow(sheet**2, cmap="gray", vmin=0, vmax=1)
        ax.set_axis_off()


def _tile(volume: NDArray[np.float32] | None) -> NDArray[np.float32]:
    """Put a sagittal, a coronal and an axial slice side by side. An unreadable scan is black."""
    if volume is None:
        return np.zeros((_TILE, len(_CUTS) * _TILE), np.float32)
    steps = np.linspace(-0.5, 0.5, _TILE) * max(volume.shape)
    squares = []
    for axis, share in enumerate(_CUTS):
        plane = np.pad(volume.take(int(share * volume.shape[axis]), axis), 1)
        across, up = ((steps + size / 2).astype(int).clip(0, size - 1) for size in plane.shape)
        squares.append(plane[np.ix_(across, up)].T[::-1])
    tile = np.hstack(squares)
    return (tile / (np.quantile(tile, _BRIGHTEST) or 1)).clip(0, 1).astype(np.float32)
