"""The survival methods of the estimators that predict curves."""

from typing import Any, ClassVar

from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if

from sksurvssl._curves import HazardCurve, cumulative_hazard, survival_curves
from sksurvssl._validation import Data, Floats
from sksurvssl.preprocessing import Dataset


def _has_curves(estimator: "CurvesMixin") -> bool:
    return estimator._predicts_curves


class CurvesMixin:
    """Survival methods for an estimator whose `_survival` gives curves at `unique_times_`."""

    # Pipeline.score passes sample_weight whenever metadata routing is on.
    __metadata_request__score: ClassVar = {"sample_weight": None, "groups": True}
    unique_times_: Floats

    @available_if(_has_curves)
    def predict_survival_function(
        self, X: Data, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> NDArray[Any]:
        """Predict the probability of being free of any event over time.

        Curves start at 1, are linear between the knots in `unique_times_`, and hold their last
        value after the training follow-up.

        Parameters
        ----------
        X : table, sequence of scans, array of volumes or DataFrame
            As in `fit`.
        return_array : bool, default=False
            Whether to return the values at `unique_times_` rather than functions.
        times : array-like of shape (n_times,), optional
            Return the values at these times instead.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_times)
            A callable :class:`sksurv.functions.StepFunction` for each row, or its values.
        """
        return survival_curves(self.unique_times_, self._survival(X), return_array, times)

    @available_if(_has_curves)
    def predict_cumulative_hazard_function(
        self, X: Data, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> NDArray[Any]:
        """Predict minus the logarithm of :meth:`predict_survival_function`, with its arguments."""
        survival = self.predict_survival_function(X, return_array=True, times=times)
        if return_array or times is not None:
            return cumulative_hazard(survival)
        return HazardCurve.for_rows(self.unique_times_, cumulative_hazard(survival))

    @property
    def _predicts_curves(self) -> bool:
        return True

    def _survival(self, X: Data | Dataset) -> Floats:
        raise NotImplementedError
