"""Where in a scan a survival model looked."""

from typing import Any

import nibabel as nib
import torch
from torch import Tensor

from sksurvssl._extras import import_extra
from sksurvssl.estimators import DeepHitSurvival
from sksurvssl.estimators._backbones import prediction_chunk_size
from sksurvssl.io._grid import Volume
from sksurvssl.io._morphometry import Morphometry
from sksurvssl.io._schema import VolumeStack

__all__ = ["attribution_maps"]


def attribution_maps(
    model: Any, X: Any, *, modality: str | None = None, n_steps: int = 16
) -> list[nib.Nifti1Image]:
    """Share out each row's predicted risk among its voxels, by integrated gradients.

    The reference is the mean training scan for the compact CNN, and an empty scan for other
    backbones. Other modalities and the covariates stay as they are. This needs captum, and runs
    on the CPU.

    Parameters
    ----------
    model : DeepHitSurvival
        Fitted on scans, or a search over such a model.
    X : sequence of scans, array of volumes or DataFrame
        The rows to explain.
    modality : str, optional
        The image column, if there are several.
    n_steps : int, default=16
        Points on the path from the reference to the scan.

    Returns
    -------
    list of nibabel.Nifti1Image
        One for each row, with its scan's shape and affine. Positive voxels raise the risk. A map
        sums to about the risk's difference from the reference's, in units of time.

    Examples
    --------
    >>> from sksurvssl.datasets import make_cohort
    >>> cohort = make_cohort(20, shape=(12, 12, 12), random_state=0)
    >>> model = DeepHitSurvival(max_epochs=2, random_state=0).fit(cohort.X, cohort.y)
    >>> attribution_maps(model, cohort.X[:1])[0].shape
    (12, 12, 12)
    """
    captum = import_extra("captum.attr", "attribution")
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, DeepHitSurvival):
        raise TypeError(
            f"attribution_maps takes a DeepHitSurvival; got {type(model).__name__}. In place of a "
            "pipeline use DeepHitSurvival(encoder=...), and for the rDA its importance_map."
        )
    data = model._prepare(X)
    place = model.schema_.place_of(modality)
    chunk_size = prediction_chunk_size(model.chunk_size, model._backbone, model.schema_)
    knots = torch.from_numpy(model.unique_times_).float()

    def risk(path: Tensor, *others: Tensor) -> Tensor:
        pmf = model.module_(*others[:place], path, *others[place:]).softmax(-1).mean(0)
        incidence = torch.nn.functional.pad(pmf[:, : len(knots) - 1].cumsum(1), (1, 0))
        return torch.trapezoid(incidence, knots)

    maps = []
    for row in range(len(data.covariates)):
        arrays = [*(stack[[row]] for stack in data.volumes), data.covariates[[row]]]
        inputs = [torch.from_numpy(array) for array in arrays]
        scan = inputs.pop(place)
        shares = captum.IntegratedGradients(risk).attribute(
            scan,
            additional_forward_args=tuple(inputs),
            n_steps=n_steps,
            internal_batch_size=chunk_size,
        )
        maps.append(_to_scan(shares[0].sum(0).detach().float().numpy(), data.volumes[place], row))
    return maps


def _to_scan(shares: Volume, stack: VolumeStack, row: int) -> nib.Nifti1Image:
    scan, grid, morphometry = stack.scans[row], stack.modality.grid, stack.modality.morphometry
    if isinstance(morphometry, Morphometry):
        shares = morphometry.pull_back(shares, grid.load(scan))
    # Shares add up, so each is divided among the voxels that it covers.
    return scan.to_image(grid.unload(shares, scan) / float(grid.sampling(scan)[1].prod()))
