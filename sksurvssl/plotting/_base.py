"""What all displays share: axes, colours and the treatment of text."""

from typing import TYPE_CHECKING, Any, Self

from sklearn.base import BaseEstimator

from sksurvssl._extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette for colour-blind readers, less its yellow, which is faint on white.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")


class Display:
    """Numbers that can draw themselves."""

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the figure.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, on a new figure.

        Returns
        -------
        self
            The display, with ``ax_`` and ``figure_`` set.
        """
        self.ax_ = self._new_axes() if ax is None else ax
        self.figure_ = self.ax_.figure
        self._draw(self.ax_)
        return self

    def _new_axes(self) -> "Axes":
        return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]

    def _draw(self, ax: "Axes") -> None:
        raise NotImplementedError


def next_style(ax: "Axes") -> dict[str, Any]:
    """Return a line style that no labelled line has yet, so that displays can share axes."""
    taken = len(ax.get_legend_handles_labels()[0])
    dash, colour = divmod(taken, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[dash % len(_DASHES)]}


def plain(text: object) -> str:
    """Stop matplotlib from reading ``$`` as mathematics and hiding labels that start with ``_``."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def time_label(what: str, unit: str) -> str:
    """Name an axis of time."""
    return f"{what} ({plain(unit)})"


def best_model(estimator: BaseEstimator) -> Any:
    """Return the model that a search chose, or else the estimator itself."""
    return getattr(estimator, "best_estimator_", estimator)
