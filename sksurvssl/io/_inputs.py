"""Sorting any accepted `X` into scans and covariates, without reading a voxel."""

import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import joblib
import numpy as np
import pandas as pd
from sklearn.utils import check_array

from sksurvssl._validation import SUBJECT, Data, Floats, Indices, list_some
from sksurvssl.io._scans import Memo, Scan, is_scan, open_scan


@dataclass
class Inputs:
    """The parts of `X`."""

    scans: dict[str, list[Scan]]
    """Each modality's scans, by column name; unnamed modalities are "0", "1" and so on."""
    table: pd.DataFrame
    """The covariates; perhaps no columns."""
    layout: pd.DataFrame | Floats
    """Stands for `X` when scikit-learn checks the number and names of its columns."""
    source: Data = ()
    """`X` itself, whose index and file names tell the subjects."""

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Indices) -> "Inputs":
        """Select rows. What either part computes from a scan serves the other too."""
        scans = {name: [column[row] for row in rows] for name, column in self.scans.items()}
        return Inputs(scans, self.table.iloc[rows], self.layout)

    def digest(self) -> str:
        """Identify the content: files by their version, everything else by value."""
        scans = {name: [scan.identity for scan in column] for name, column in self.scans.items()}
        numbers = np.ascontiguousarray(self.table.select_dtypes("number"), dtype=np.float64)
        others = self.table.select_dtypes(exclude="number")
        texts = [str(column.tolist()) for _, column in others.items()]
        return joblib.hash((scans, list(self.table), numbers, texts))


def read_inputs(X: Data | Inputs) -> Inputs:
    """Read a table, a sequence of scans, an array of volumes or a DataFrame that mixes them."""
    return X if isinstance(X, Inputs) else replace(_sort_columns(X), source=X)


def _sort_columns(X: Data) -> Inputs:
    if isinstance(X, pd.DataFrame):
        return _from_frame(X)
    if is_scan(X) and getattr(X, "ndim", 3) == 3:
        raise ValueError("X is a single scan or folder. Pass a list of scans, such as [X].")
    if getattr(X, "ndim", 0) in (4, 5) and not hasattr(X, "affine"):
        volumes = np.asarray(X)
        stacked = volumes.ndim == 5 and volumes.shape[-1] > 1
        return _from_columns(list(volumes.swapaxes(0, 1)) if stacked else [volumes])
    if isinstance(X, list | tuple | pd.Series | np.ndarray) and _holds_scans(X):
        return _from_columns([X])
    if isinstance(X, np.ndarray) and X.ndim == 2 and _holds_scans(X.ravel()):
        return _from_frame(pd.DataFrame(X).infer_objects())
    table = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False, input_name="X")
    return Inputs({}, pd.DataFrame(table, copy=False), table)


def _from_columns(columns: list[Collection[object]]) -> Inputs:
    n_rows = len(columns[0])
    _check_not_empty((n_rows, len(columns)))
    scans = {str(number): _open_all(column, "") for number, column in enumerate(columns)}
    return Inputs(scans, pd.DataFrame(index=range(n_rows)), np.empty((n_rows, len(columns))))


def _from_frame(X: pd.DataFrame) -> Inputs:
    _check_not_empty(X.shape)
    if X.columns.has_duplicates:
        raise ValueError(f"X has the column {X.columns[X.columns.duplicated()][0]!r} twice.")
    if SUBJECT in X.columns:
        raise ValueError(f"X has {SUBJECT!r} as a column. Use X.set_index({SUBJECT!r}).")
    text = X.select_dtypes(exclude="number")
    images = [name for name, column in text.items() if _holds_scans(column)]
    scans = {str(name): _open_all(X[name], f" of column {name!r}") for name in images}
    return Inputs(scans, X.drop(columns=images) if images else X, X)


def _holds_scans(values: Iterable[object]) -> bool:
    return getattr(getattr(values, "dtype", None), "kind", "O") in "OU" and any(
        map(is_scan, values)
    )


def _open_all(sources: Collection[object], column: str) -> list[Scan]:
    memo = Memo(len(sources))
    scans = [open_scan(source, f"row {row}{column}") for row, source in enumerate(sources)]
    if doubts := [f"{scan.name} {scan.doubt}." for scan in scans if scan.doubt]:
        advice = "Left and right may be swapped; convert such scans again from their DICOM files."
        warnings.warn(f"{list_some(doubts)}\n{advice}", stacklevel=2)
    return [replace(scan, memo=memo) for scan in scans]


def _check_not_empty(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise ValueError(f"X is empty: it has {shape[0]} samples and {shape[1]} columns.")
