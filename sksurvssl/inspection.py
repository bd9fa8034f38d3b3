"""Where in a scan a survival model looked."""

import nibabel as nib
import torch
from sklearn.base import BaseEstimator
from torch import Tensor

from sksurvssl._extras import import_extra
from sksurvssl._training import mean_pmf, risk_of
from sksurvssl._validation import Data
from sksurvssl.estimators import DeepHitSurvival
from sksurvssl.nn import Batch

__all__ = ["attribution_maps"]


def attribution_maps(
    model: BaseEstimator, X: Data, *, modality: str | None = None, n_steps: int = 16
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
        One for each row: in MNI space for whole heads, and else with its scan's shape and affine.
        Positive voxels raise the risk. A map sums to about the risk's difference from the
        reference's, in units of time.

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
    chunk_size = model.backbone_.prediction_chunk_size(model.chunk_size, model.schema_)

    # captum repeats each further argument for every point on the path.
    def risk(path: Tensor, present: Tensor, covariates: Tensor, *others: Tensor) -> Tensor:
        batch = Batch([*others[:place], path, *others[place:]], present, covariates)
        return risk_of(mean_pmf(model.module_, batch), model.unique_times_)

    maps = []
    explained = data.volumes[place]
    for row, scan in enumerate(explained.scans):
        volumes = [torch.from_numpy(stack[[row]]) for stack in data.volumes]
        volume = volumes.pop(place)
        present = torch.from_numpy(data.present[[row]])
        covariates = torch.from_numpy(data.covariates[[row]])
        shares = captum.IntegratedGradients(risk).attribute(
            volume,
            additional_forward_args=(present, covariates, *volumes),
            n_steps=n_steps,
            internal_batch_size=chunk_size,
        )
        amounts = shares[0].sum(0).detach().float().numpy()
        maps.append(explained.modality.show(amounts, scan))
    return maps
