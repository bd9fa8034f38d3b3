"""A map of values over brain slices."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, maximum_position

from sksurvssl._extras import import_extra
from sksurvssl.io import MNI, Space
from sksurvssl.plotting._base import Display, plain
from sksurvssl.preprocessing import Morphometry, to_mni

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Scan = SpatialImage | str | os.PathLike[str]

_BRIGHTEST = 1.2  # of white matter; a few vessels would darken all the rest
_OPAQUE_FROM = 0.3  # of the largest magnitude; weaker values let the background through


@dataclass(eq=False, repr=False)
class BrainMapDisplay(Display):
    """An attribution or importance map over sagittal, coronal and axial slices of a scan.

    The parameters are those of :meth:`from_image`, with images in place of paths.

    Attributes
    ----------
    slicer_ : nilearn.plotting.displays.OrthoSlicer
        The slices, for adding contours or markers.

    Examples
    --------
    >>> from sksurvssl.datasets import make_cohort
    >>> cohort = make_cohort(1, shape=(16, 16, 16), random_state=0)
    >>> display = BrainMapDisplay.from_image(
    ...     cohort.atrophy_mask, cohort.X["t1"].iloc[0], label="Simulated atrophy"
    ... )
    >>> sorted(display.slicer_.axes)
    ['x', 'y', 'z']
    """

    image: nib.Nifti1Image
    background: nib.Nifti1Image | None = None
    threshold: float | None = None
    cut_coords: tuple[float, float, float] | None = None
    label: str = "Importance (arbitrary units)"

    @classmethod
    def from_image(
        cls,
        image: Scan,
        background: Scan | None = None,
        *,
        threshold: float | None = None,
        cut_coords: tuple[float, float, float] | None = None,
        label: str = "Importance (arbitrary units)",
        ax: "Axes | None" = None,
    ) -> Self:
        """Plot one map.

        Parameters
        ----------
        image : nibabel image or path
            A 3D map. One with negative values gets a colour scale centred on 0.
        background : nibabel image or path, optional
            A scan in the same space, on any grid. For a map in MNI space the default is the
            template, and a raw head is aligned to it first.
        threshold : float, optional
            Magnitudes below this are transparent. By default the strongest tenth of the non-zero
            voxels is shown over a background, and all of them without one. Over a background,
            weak values fade out.
        cut_coords : three floats, optional
            The slices' x, y and z in millimetres. By default they cross at the strongest spot.
        label : str, default="Importance (arbitrary units)"
            The colour bar's label.
        ax : matplotlib Axes, optional
            Where to draw.
        """
        values = _read_volume(image, "image")
        return cls(values, _background(background, values), threshold, cut_coords, label).plot(ax)

    def _new_axes(self) -> "Axes":
        ax = super()._new_axes()
        ax.figure.figure.set_size_inches(9, 3.2)
        return ax

    def _draw(self, ax: "Axes") -> None:
        values = np.asarray(self.image.dataobj)
        shown = np.where(np.abs(values) >= self._threshold(np.abs(values)), values, 0)
        limit = float(np.abs(values).max())
        cmap, low = ("RdBu_r", -limit) if values.min() < 0 else ("viridis", 0)
        # nilearn's own colour bar takes no label.
        scale = import_extra("matplotlib.cm", "plot").ScalarMappable(cmap=cmap)
        scale.set_clim(low, limit)
        ax.figure.colorbar(scale, ax=ax, label=plain(self.label), pad=0.02, fraction=0.04)
        self.slicer_ = import_extra("nilearn.plotting", "plot").plot_stat_map(
            nib.Nifti1Image(shown, self.image.affine),
            bg_img=self.background,
            cut_coords=_peak(shown, self.image) if self.cut_coords is None else self.cut_coords,
            threshold=0,
            axes=ax,
            cmap=cmap,
            vmin=low,
            vmax=limit,
            colorbar=False,
            draw_cross=False,
            resampling_interpolation="nearest",
            **self._fading(shown),
        )
        for cut in self.slicer_.axes.values():
            _pin(cut.ax, ax)
            for text in cut.ax.texts:
                if "=" in text.get_text():
                    text.set_text(f"{text.get_text()} mm")

    def _fading(self, shown: NDArray[Any]) -> dict[str, Any]:
        """Keep weak values, whose colour is nearly white or black, from hiding the anatomy."""
        if self.background is None:
            return {}
        opacity = (np.abs(shown) / (_OPAQUE_FROM * np.abs(shown).max())).clip(max=1)
        return {
            "transparency": nib.Nifti1Image(opacity, self.image.affine),
            "transparency_range": [0, 1],
        }

    def _threshold(self, magnitudes: NDArray[Any]) -> float:
        if self.threshold is None:
            return 0 if self.background is None else np.quantile(magnitudes[magnitudes > 0], 0.9)
        if not 0 <= self.threshold <= magnitudes.max():
            raise ValueError(
                f"threshold must lie between 0 and the map's largest magnitude, "
                f"{magnitudes.max():g}; got {self.threshold!r}."
            )
        return self.threshold


def _background(given: Scan | None, image: nib.Nifti1Image) -> nib.Nifti1Image | None:
    in_mni = Space.of(image) == MNI
    if given is None:
        return import_extra("nilearn.datasets", "plot").load_mni152_template() if in_mni else None
    scan = _read_volume(given, "background")
    is_ours = np.allclose(image.affine, to_mni(image.shape, image.header.get_zooms()[0]))
    if not (in_mni and is_ours) or Space.of(scan) == MNI:
        return scan
    morphometry = Morphometry().fit([scan])
    if not morphometry.schema_.modalities[0].in_mni:
        return scan
    brain = morphometry.to_template(scan)
    return MNI.image(brain.get_fdata().clip(max=_BRIGHTEST), brain.affine)


def _peak(values: NDArray[Any], grid: nib.Nifti1Image) -> list[float]:
    """Find the strongest spot. nilearn's choice, a centre of mass, falls between paired regions."""
    smooth = gaussian_filter(np.abs(values), sigma=1, mode="constant")
    return nib.affines.apply_affine(grid.affine, maximum_position(smooth)).tolist()


def _pin(cut: "Axes", frame: "Axes") -> None:
    """Make a slice follow its frame: nilearn fixes its place before any layout has run."""
    place = cut.get_axes_locator()(cut, None)  # type: ignore[arg-type]
    relative = place.transformed(_to_figure(frame).inverted())
    cut.set_axes_locator(lambda *_: relative.transformed(_to_figure(frame)))


def _to_figure(frame: "Axes") -> Any:
    """Map shares of the axes to shares of its figure, as they are laid out now."""
    return import_extra("matplotlib.transforms", "plot").BboxTransformTo(frame.get_position())


def _read_volume(scan: Any, name: str) -> nib.Nifti1Image:
    if isinstance(scan, str | os.PathLike):
        scan = nib.load(scan)
    if not isinstance(scan, SpatialImage):
        raise TypeError(
            f"{name} must be one nibabel image or its path; got {type(scan).__name__}. From a "
            "list of maps, pick one or average them with nilearn.image.mean_img."
        )
    if len(scan.shape) < 3 or np.prod(scan.shape[3:]) != 1:
        raise ValueError(f"{name} must be a 3D volume; got shape {scan.shape}.")
    values = np.asarray(scan.dataobj, dtype=np.float32).reshape(scan.shape[:3])
    values = np.where(np.isfinite(values), values, 0)
    if not values.any():
        raise ValueError(f"{name} is blank: every voxel is 0 or NaN.")
    return Space(Space.of(scan).code).image(values, scan.affine)
