"""One scan: its checked header, and its voxels in RAS order."""

import math
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import joblib
import nibabel as nib
import numpy as np
from nibabel import orientations
from nibabel.spatialimages import SpatialImage
from numpy.typing import NDArray

from sksurvssl.io._cache import cached
from sksurvssl.io._headers import Space, doubt_about

Volume = NDArray[np.float32]

#: The most voxels a scan may have: twice a 0.5 mm whole head of 512³.
MAX_VOXELS = 2**28
SUFFIXES = (".nii", ".nii.gz", ".img", ".img.gz", ".hdr", ".hdr.gz", ".mgz", ".mgh")
_RESIDENT_VALUES = 2**24  # a result this small, over all scans of a column, stays in memory
_RECENT_RESULTS = 8  # of the larger ones, so that each thread finds the one it has just made

Key = tuple[str, str]


@dataclass
class Memo:
    """What has been computed from the scans of one column, for as long as `X` is in use."""

    n_scans: int
    results: dict[Key, Volume] = field(default_factory=dict)
    recent: deque[tuple[Key, Volume]] = field(default_factory=lambda: deque(maxlen=_RECENT_RESULTS))

    def has_room(self, size: int) -> bool:
        """Tell whether a result with this many values is kept for every scan."""
        return self.n_scans * size <= _RESIDENT_VALUES

    def find(self, key: Key) -> Volume | None:
        """Give a result, if it is still here."""
        return self.results[key] if key in self.results else dict(self.recent.copy()).get(key)

    def keep(self, key: Key, result: Volume) -> None:
        """Hold a result for good if there is room, and else for a moment."""
        if self.has_room(result.size):
            self.results[key] = result
        elif result.size <= _RESIDENT_VALUES:
            self.recent.append((key, result))


@dataclass(frozen=True)
class Scan:
    """A volume that has not been read yet."""

    name: str
    """How errors refer to it."""
    voxels: Any
    """An array or nibabel's proxy for one, in the stored order."""
    affine: NDArray[np.float64]
    """Maps stored voxel indices to millimetres."""
    orientation: NDArray[np.float64]
    shape: tuple[int, ...]
    """In RAS order, like `voxel_size`."""
    voxel_size: tuple[float, ...] | None
    """None for a bare array."""
    version: str | None
    """Changes whenever the file does; None for a scan held in memory."""
    space: Space = field(default_factory=Space)
    doubt: str | None = None
    """Why its orientation cannot be trusted."""
    memo: Memo | None = None
    anatomy: "Scan | None" = None
    """The T1 scan of the same row, if this one is aligned through it."""

    @cached_property
    def identity(self) -> str:
        """Identify the content: a file by its version, anything else by value."""
        if self.version:
            return self.version
        content = np.ascontiguousarray(self.voxels), self.affine, self.voxel_size
        return joblib.hash(content, hash_name="sha1")

    @property
    def label(self) -> str:
        """Give its path, or else its row."""
        return re.sub(r"^The (scan|volume) (in )?", "", self.name)

    def remembers(self, recipe: str) -> bool:
        """Tell whether `derive` would find the result in memory."""
        return self.memo is not None and (self.name, recipe) in self.memo.results

    def derive(self, recipe: str, compute: Callable[[], Volume], *, costly: bool = True) -> Volume:
        """Give the flat result of `compute`, which `recipe` names, without computing it twice.

        Only a `costly` result is worth a place in the cache on disk.
        """
        key = self.name, recipe
        if self.memo and (found := self.memo.find(key)) is not None:
            return found
        if costly:
            partner = self.anatomy.identity if self.anatomy else ""
            result = cached(recipe + self.identity + partner, compute)
        else:
            result = compute()
        if self.memo:
            self.memo.keep(key, result)
        return result

    def read(self, *, blank: bool = False) -> Volume:
        """Decode the voxels into RAS order, with NaN as 0. `blank` allows them all to be equal."""
        with _reading(self.name):
            # `get_fdata` would leave a float64 copy on the caller's image.
            volume = np.asarray(self.voxels, dtype=np.float32)
        volume = volume.reshape(volume.shape[:3])
        low, high = volume.min(), volume.max()
        if np.isnan(low):
            volume = np.where(np.isnan(volume), np.float32(0), volume)
            low, high = volume.min(), volume.max()
        if np.isinf([low, high]).any():
            raise ValueError(f"{self.name} has infinite voxels.")
        if low == high and not blank:
            raise ValueError(f"{self.name} is blank: every voxel is {low:g} or NaN.")
        return orientations.apply_orientation(volume, self.orientation)

    def ras_affine(self) -> NDArray[np.float64]:
        """Map the indices of `read` to millimetres."""
        return self.affine @ orientations.inv_ornt_aff(self.orientation, self.voxels.shape[:3])

    def to_image(self, volume: Volume) -> nib.Nifti1Image:
        """Put a volume in RAS order back into this scan's own space."""
        back = orientations.ornt_transform(orientations.axcodes2ornt("RAS"), self.orientation)
        return self.space.image(orientations.apply_orientation(volume, back), self.affine)


def is_scan(value: object) -> bool:
    """Tell a path, image or volume from a covariate's value."""
    if isinstance(value, str):
        return value.lower().endswith(SUFFIXES)
    return isinstance(value, os.PathLike | SpatialImage) or getattr(value, "ndim", 0) >= 3


def open_scan(source: object, place: str) -> Scan:
    """Check the header of a path, image or array, which stands at `place` in the input."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser().absolute()
        if not path.is_file():
            raise FileNotFoundError(f"The scan in {place} does not exist: {os.fspath(source)}")
        return _open_file(path, _version(path))
    if isinstance(source, SpatialImage):
        return _open_image(source, f"The scan in {place}", version=None)
    if getattr(source, "ndim", 0) >= 3:
        return _describe(np.asarray(source), None, f"The volume in {place}", version=None)
    raise ValueError(f"The scan in {place} is missing: expected a path or image, got {source!r}.")


@lru_cache(maxsize=20_000)
def _open_file(path: Path, version: str) -> Scan:
    name = f"The scan {path}"
    with _reading(name):
        image = nib.load(path)
    if not isinstance(image, SpatialImage):
        raise ValueError(f"{name} is not a volume: it holds a {type(image).__name__}.")
    return _open_image(image, name, version)


def _version(path: Path) -> str:
    files = [path]
    stem, suffix, compression = nib.filename_parser.splitext_addext(path)
    if suffix.lower() in (".img", ".hdr"):
        parts = (".img", ".hdr", ".mat", ".IMG", ".HDR", ".MAT")
        files = [file for part in parts if (file := Path(stem + part + compression)).exists()]
    states = [file.stat() for file in files]
    return repr((path, [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in states]))


def _open_image(image: SpatialImage, name: str, version: str | None) -> Scan:
    affine = image.header.get_best_affine() if image.affine is None else image.affine
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise ValueError(f"{name} has no valid orientation and voxel size: its affine is singular.")
    if version is None and nib.is_proxy(image.dataobj) and (file := image.get_filename()):
        name = f"{name} ({file})"
        if Path(file).is_file():
            version = _version(Path(file).absolute()) + repr(affine.tolist())
    space = Space.of(image)
    scan = _describe(image.dataobj, space.in_millimetres(affine), name, version)
    return replace(scan, space=space, doubt=doubt_about(image))


def _describe(voxels: Any, affine: NDArray[Any] | None, name: str, version: str | None) -> Scan:
    shape = tuple(int(size) for size in voxels.shape)
    if len(shape) < 3 or min(shape[:3]) < 2:
        raise ValueError(f"{name} is not a 3D volume: its shape is {shape}.")
    if math.prod(shape[3:]) != 1:
        raise ValueError(
            f"{name} is a {len(shape)}D series of shape {shape}. Pass one 3D volume, such as its "
            "mean."
        )
    if math.prod(shape) > MAX_VOXELS:
        raise ValueError(f"{name} has shape {shape}, past the limit of {MAX_VOXELS:,} voxels.")
    dtype = getattr(voxels, "dtype", np.dtype(float))  # MINC's proxy does not say
    if dtype.kind not in "biuf":
        raise ValueError(f"{name} must have one real number a voxel; its type is {dtype}.")
    matrix = np.eye(4) if affine is None else affine
    orientation = orientations.io_orientation(matrix)
    order = orientation[:, 0].argsort()
    sizes = tuple(nib.affines.voxel_sizes(matrix)[order].round(4).tolist())
    in_order = tuple(shape[axis] for axis in order)
    return Scan(
        name, voxels, matrix, orientation, in_order, None if affine is None else sizes, version
    )


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # nibabel, gzip and zlib have a dozen kinds of error between them
        raise ValueError(
            f"{name} cannot be read: it is truncated, damaged or not NIfTI, Analyze or MGZ "
            f"({error})."
        ) from error
