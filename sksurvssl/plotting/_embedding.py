"""Learned features in two dimensions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.manifold import TSNE
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array

from sksurvssl._leakage import audit
from sksurvssl._validation import Data, Seed, check_outcome, check_same_length
from sksurvssl.plotting._base import Display, time_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class EmbeddingDisplay(Display):
    """A t-SNE map of features, with events coloured by their time and other rows in grey.

    Parameters
    ----------
    embedding : ndarray of shape (n_rows, 2)
        The points.
    y : structured array of shape (n_rows,)
        Their outcomes.
    time_unit : str, default="months"
        The unit written on the colour bar.

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> y = Surv.from_arrays([1, 1, 0, 0, 1], [6, 12, 36, 48, 24])
    >>> EmbeddingDisplay.from_features(np.eye(5), y).embedding.shape
    (5, 2)
    """

    embedding: NDArray[np.float64]
    y: NDArray[Any]
    time_unit: str = "months"

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        y: NDArray[Any],
        *,
        groups: ArrayLike | None = None,
        time_unit: str = "months",
        random_state: Seed = 0,
        ax: "Axes | None" = None,
    ) -> Self:
        """Map the output of a fitted transformer, or the features that reach a pipeline's end.

        As in scoring, other visits of training subjects are refused; `groups` names the subjects
        if `X` does not. The other parameters are those of :meth:`from_features`.
        """
        last, features, prepared = audit(estimator, X, groups)
        if hasattr(last, "transform"):
            features = last.transform(prepared)
        elif features is X:
            raise TypeError(
                f"{type(last).__name__} has no transform method. Pass a fitted transformer such as "
                "TESSLPretrainer, or a pipeline that holds one."
            )
        return cls.from_features(
            np.asarray(features), y, time_unit=time_unit, random_state=random_state, ax=ax
        )

    @classmethod
    def from_features(
        cls,
        features: ArrayLike,
        y: NDArray[Any],
        *,
        time_unit: str = "months",
        random_state: Seed = 0,
        ax: "Axes | None" = None,
    ) -> Self:
        """Map features.

        Parameters
        ----------
        features : array-like of shape (n_rows, n_features)
            They are standardised, so that a covariate's unit does not decide the picture.
        y : structured array of shape (n_rows,)
            The outcomes. A NaN time marks a row without one.
        time_unit : str, default="months"
            The unit of the times in `y`.
        random_state : int or RandomState instance, default=0
            Seeds t-SNE.
        ax : matplotlib Axes, optional
            Where to draw.
        """
        table = check_array(
            features, ensure_min_samples=4, ensure_min_features=2, input_name="features"
        )
        check_same_length(len(table), y=check_outcome(y, unlabelled=True).time)
        if (table == table[0]).all():
            raise ValueError("All rows have the same features, so there is nothing to map.")
        tsne = TSNE(perplexity=min(30, (len(table) - 1) / 3), random_state=random_state)
        embedding = np.asarray(tsne.fit_transform(StandardScaler().fit_transform(table)))
        return cls(embedding, y, time_unit).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        outcome = check_outcome(self.y, unlabelled=True)
        event = outcome.event
        time = outcome.time
        others = "Censored or unlabelled" if np.isnan(time).any() else "Censored"
        size = np.clip(8000 / len(time), 6, 36)
        x, y = self.embedding[event == 0].T
        ax.scatter(x, y, s=size, color="0.6", marker="x", linewidths=1, label=others)
        x, y = self.embedding[event == 1].T
        dots = ax.scatter(x, y, s=size, c=time[event == 1], cmap="viridis", label="Event")
        ax.figure.colorbar(dots, ax=ax, label=time_label("Time to event", self.time_unit))
        ax.set(xlabel="t-SNE 1 (arbitrary units)", ylabel="t-SNE 2 (arbitrary units)")
        ax.set(xticks=[], yticks=[])
        # Points can fill every corner, so the legend gets a strip of its own.
        low, high = ax.get_ylim()
        ax.set_ylim(low, high + 0.1 * (high - low))
        ax.legend(loc="upper center", ncols=2, frameon=False)
