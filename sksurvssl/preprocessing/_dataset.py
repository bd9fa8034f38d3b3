"""The rows of `X`, prepared for one fitted model."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import joblib
import numpy as np
from numpy.typing import NDArray

from sksurvssl._validation import Floats, Indices
from sksurvssl.io import Inputs, Scan, Volume, in_threads
from sksurvssl.preprocessing._findings import Finding, refuse_failures, warn_of_doubts
from sksurvssl.preprocessing._modality import Modality
from sksurvssl.preprocessing._schema import Schema
from sksurvssl.preprocessing._workers import for_each_scan


class VolumeStack:
    """One modality's prepared scans, indexed like an array and read when asked for."""

    def __init__(self, modality: Modality, scans: Sequence[Scan]) -> None:
        self.modality = modality
        self.scans = scans
        self.shape = modality.shape
        self.recipe = joblib.hash((modality.grid, modality.morphometry))

    @property
    def resident(self) -> bool:
        """Tell whether a scan stays in memory once it is prepared."""
        memo = self.scans[0].memo
        return memo is not None and memo.has_room(math.prod(self.shape))

    def __getitem__(self, rows: Sequence[int] | Indices) -> Volume:
        scans = [self.scans[row] for row in rows]
        # Threads repay their cost on decoding and on registration, not on a look-up.
        ready = len(scans) == 1 or all(scan.remembers(self.recipe) for scan in scans)
        volumes = np.empty((len(scans), *self.shape), dtype=np.float32)
        for place, maps in enumerate((map if ready else in_threads)(self._measure, scans)):
            volumes[place] = maps.reshape(self.shape)
        if self.modality.scaling:
            self.modality.scaling.apply(volumes)
        return volumes

    def inspect(self) -> list[Finding]:
        """Check every scan, which for heads is when they are aligned."""

        def inspect(scan: Scan) -> Finding:
            finding = self.modality.grid.inspect(scan)
            if finding.flag != "failed" and self.resident:
                self._measure(scan)  # while what it needs is at hand
            return finding

        return for_each_scan(inspect, self.scans, f"Preparing {self.modality.name}")

    def _measure(self, scan: Scan) -> Volume:
        # A plain scan is only a crop of the decoded one, which has its own place in the cache.
        costly = self.modality.morphometry is not None or self.modality.in_mni
        return scan.derive(self.recipe, lambda: self.modality.measure(scan).ravel(), costly=costly)


class Dataset:
    """Inputs on the fitted grids and scales. The estimators take it in place of `X`."""

    def __init__(self, schema: Schema, inputs: Inputs) -> None:
        self.schema = schema
        self.inputs = inputs
        pairs = zip(schema.modalities, schema.match(inputs), strict=True)
        self.volumes = [VolumeStack(modality, scans) for modality, scans in pairs]
        self.covariates = schema.covariates.transform(inputs.table)
        #: Which rows have a scan of which modality.
        self.present = np.ones((len(inputs), len(self.volumes)), dtype=bool)

    def __len__(self) -> int:
        return len(self.covariates)

    def screened(self) -> Self:
        """Refuse scans that cannot be used, and warn of those that need a look."""
        for stack in self.volumes:
            findings = stack.inspect()
            refuse_failures(stack.scans, findings)
            warn_of_doubts(stack.scans, findings)
        return self

    @cached_property
    def fingerprints(self) -> Floats:
        """Reduce each row to one number that recognises it but does not give it back.

        Saved models hold these numbers, so the arithmetic here is part of their format.
        """
        total = np.zeros(len(self)) if self.volumes else _project(self.covariates)
        for probe, stack in zip(self.schema.probes, self.volumes, strict=True):
            probed = VolumeStack(probe, stack.scans)
            total += [_project(probed[[row]].reshape(1, -1))[0] for row in range(len(self))]
        # The sine folds the sum over, so that its size tells nothing of the row.
        return np.sin(3 * total)

    def followed_by_covariates(self, features: list[NDArray[np.float32]]) -> NDArray[np.float32]:
        """Join the features of the scans and the covariates in their own units."""
        covariates = self.schema.covariates.encode(self.inputs.table)
        return np.hstack([*features, covariates], dtype=np.float32)


def _project(values: NDArray[np.float32]) -> Floats:
    """Weigh at most 20,000 values of each row by a fixed, irregular sequence."""
    step = 1 + 2 * (values.shape[1] // 20_000)
    sample = values[:, ::step].astype(np.float64)
    weights = np.sin(np.arange(1.0, sample.shape[1] + 1) ** 2)
    return np.einsum("ij,j->i", sample, weights) / math.sqrt(max(len(weights), 1))
