"""Turning covariates into numbers of like scale."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvssl._validation import refuse_rows

_MAX_CATEGORIES = 100
_ROWS_FOR_SCALE = 10_000


@dataclass
class CovariateCoder:
    """One-hot codes for categories, and for numbers a standardisation that tames outliers."""

    columns: list[str]
    categories: dict[str, list[str]]
    centre: NDArray[np.float64]
    spread: NDArray[np.float64]
    mean: NDArray[np.float64]
    scale: NDArray[np.float64]

    @classmethod
    def fit(cls, table: pd.DataFrame) -> "CovariateCoder":
        """Learn the categories and scales."""
        categories = {
            str(name): _categories(column)
            for name, column in table.select_dtypes(exclude=["number", "bool"]).items()
            if not _holds_numbers(column)
        }
        blank = np.empty(0)
        coder = cls([str(name) for name in table], categories, blank, blank, blank, blank)
        values = coder.encode(table)[:: 1 + len(table) // _ROWS_FOR_SCALE].astype(np.float64)
        low, coder.centre, high = np.sort(values, axis=0)[len(values) * np.arange(1, 4) // 4]
        # Values within an interquartile range pass almost unchanged; a long tail turns logarithmic.
        coder.spread = np.where(high > low, high - low, _deviation(values))
        tamed = np.arcsinh((values - coder.centre) / coder.spread)
        coder.mean, coder.scale = tamed.mean(axis=0), _deviation(tamed)
        return coder

    @property
    def names(self) -> list[str]:
        """Name the columns of `encode`: the numbers, then each category."""
        numbers = [name for name in self.columns if name not in self.categories]
        return numbers + [f"{name}_{v}" for name, values in self.categories.items() for v in values]

    def encode(self, table: pd.DataFrame) -> NDArray[Any]:
        """Give the covariates as numbers in their own units."""
        if table.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {table.shape[1]} covariates, but the model was fitted with "
                f"{len(self.columns)}."
            )
        if table.columns.inferred_type == "string":
            self._check_names(table.columns.tolist())
        if not self.categories:
            return _numbers(table)
        table = table.set_axis(self.columns, axis=1)
        codes = [_one_hot(table[name], values) for name, values in self.categories.items()]
        return np.hstack([_numbers(table.drop(columns=list(self.categories))), *codes])

    def transform(self, table: pd.DataFrame) -> NDArray[np.float32]:
        """Give the covariates as the networks see them."""
        values = np.subtract(self.encode(table), self.centre)
        values /= self.spread
        np.arcsinh(values, out=values)
        values -= self.mean
        values /= self.scale
        return values.astype(np.float32, order="C")

    def _check_names(self, names: list[str]) -> None:
        fitted_without_names = all(map(str.isdigit, self.columns))
        if names != self.columns and not fitted_without_names:
            raise ValueError(f"X has the covariates {names}, but the model has {self.columns}.")


def _deviation(values: NDArray[np.float64]) -> NDArray[np.float64]:
    size = np.abs(values).max(axis=0, initial=np.finfo(float).tiny)  # squares must not overflow
    return np.where(np.ptp(values, axis=0) > 0, (values / size).std(axis=0) * size, 1.0)


def _holds_numbers(column: pd.Series) -> bool:
    return column.dtype == object and not any(isinstance(value, str) for value in column)


def _numbers(table: pd.DataFrame) -> NDArray[Any]:
    for name, column in table.select_dtypes(exclude=[np.floating, np.integer, np.bool_]).items():
        bad = column.notna() & pd.to_numeric(column.astype(object), errors="coerce").isna()
        refuse_rows(
            bad.to_numpy() | (column.dtype.kind == "c"), f"Column {name!r} has no real number"
        )
    dtype = np.float32 if (table.dtypes == np.float32).all() else np.float64
    values = table.astype(dtype).to_numpy() if table.size else np.empty(table.shape, dtype)
    if not np.isfinite(values).all():
        place = (~np.isfinite(values)).any(axis=0).argmax()
        problem = f"Column {table.columns[place]!r} of X has a NaN or infinite value"
        refuse_rows(~np.isfinite(values[:, place]), problem)
    return values


def _categories(column: pd.Series) -> list[str]:
    name = column.name
    if column.dtype.kind in "mM":
        raise ValueError(f"Column {name!r} holds dates. Convert it to a number, or drop it.")
    values = column.dropna().astype(str).drop_duplicates()
    numeric = pd.to_numeric(values.str.replace(",", "."), errors="coerce").notna()
    if not isinstance(column.dtype, pd.CategoricalDtype) and numeric.mean() > 0.5:
        raise ValueError(
            f"Column {name!r} holds numbers as text, such as {values.iloc[numeric.argmin()]!r}. "
            "Convert it with pandas.to_numeric, or with astype('category') if they are labels."
        )
    if len(values) > _MAX_CATEGORIES or len(values) == len(column) > 5:
        raise ValueError(
            f"Column {name!r} has {len(values)} distinct texts, such as {values.iloc[0]!r}. They "
            "are neither categories nor the paths of NIfTI, Analyze or MGZ scans; drop the column."
        )
    return sorted(values)


def _one_hot(column: pd.Series, categories: list[str]) -> NDArray[np.bool_]:
    refuse_rows(column.isna().to_numpy(), f"Column {column.name!r} of X has a NaN or missing value")
    # A category too rare to be in the training fold gets all zeros, so that a search survives it.
    codes = column.astype(str).to_numpy(dtype=str)[:, None] == np.array(categories)
    unknown = column[~codes.any(axis=1)].unique().tolist()
    if unknown:
        problem = f"Column {column.name!r} has {unknown[:5]}, not among the fitted {categories}."
        if not codes.any():
            raise ValueError(problem)
        warnings.warn(f"{problem} Those rows get no category.", stacklevel=2)
    return codes
