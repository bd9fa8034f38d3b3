"""Losses during training."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sksurvssl.plotting._base import Display, best_model, next_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOSSES = {"train_loss": "Training", "valid_loss": "Held-out subjects"}


@dataclass(eq=False, repr=False)
class HistoryDisplay(Display):
    """The loss in each epoch, with the lowest held-out loss marked.

    Parameters
    ----------
    history : list of dict
        An estimator's ``history_``: ``epoch``, ``train_loss`` and perhaps ``valid_loss``.

    Examples
    --------
    >>> history = [{"epoch": 1, "train_loss": 2.0}, {"epoch": 2, "train_loss": 1.5}]
    >>> HistoryDisplay(history).plot().ax_.get_xlabel()
    'Epoch'
    """

    history: list[dict[str, Any]]

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator, *, ax: "Axes | None" = None) -> Self:
        """Plot the training of a fitted estimator.

        Parameters
        ----------
        estimator : estimator
            Of a search, its best model is shown; of a pipeline, its last step. Epoch 0 of a
            :class:`~sksurvssl.DeepHitSurvival` is its linear model.
        ax : matplotlib Axes, optional
            Where to draw.
        """
        model = best_model(estimator)
        if isinstance(model, Pipeline | FrozenEstimator):
            inner = model[-1] if isinstance(model, Pipeline) else model.estimator
            return cls.from_estimator(inner, ax=ax)
        check_is_fitted(model)
        if not getattr(model, "history_", None):
            raise ValueError(f"{type(model).__name__} has no epochs in a history_ to plot.")
        history = model.history_
        if getattr(model, "linear_loss_", None) is not None:
            history = [{"epoch": 0, "valid_loss": model.linear_loss_}, *history]
        return cls(history).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        table = pd.DataFrame(self.history).set_index("epoch")
        losses = table.reindex(columns=list(_LOSSES)).astype(float).dropna(axis=1, how="all")
        for key in losses:
            marker = "." if len(losses) <= 50 else ""
            ax.plot(losses[key], marker=marker, label=_LOSSES[str(key)], **next_style(ax))
        if "valid_loss" in losses:
            best = losses["valid_loss"].nsmallest(1)
            label = f"Lowest held-out loss (epoch {best.index[0]})"
            ax.plot(best, "ko", fillstyle="none", markersize=9, label=label)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.set(xlabel="Epoch", ylabel="Loss")
        ax.legend()
