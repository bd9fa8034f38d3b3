"""Figures, as scikit-learn style Display objects. They need the ``plot`` extra.

Make a display with one of its ``from_*`` methods. It keeps the numbers it shows, so ``plot`` can
draw them again on other axes. Restyle a figure through ``ax_`` and save it through ``figure_``.
"""

from sksurvssl.plotting._brain_map import BrainMapDisplay
from sksurvssl.plotting._calibration import CalibrationDisplay
from sksurvssl.plotting._curves import SurvivalCurveDisplay
from sksurvssl.plotting._embedding import EmbeddingDisplay
from sksurvssl.plotting._history import HistoryDisplay
from sksurvssl.plotting._quality import QualityDisplay
from sksurvssl.plotting._risk_groups import RiskGroupDisplay
from sksurvssl.plotting._sample_size import SampleSizeDisplay
from sksurvssl.plotting._search import SearchDisplay

__all__ = [
    "BrainMapDisplay",
    "CalibrationDisplay",
    "EmbeddingDisplay",
    "HistoryDisplay",
    "QualityDisplay",
    "RiskGroupDisplay",
    "SampleSizeDisplay",
    "SearchDisplay",
    "SurvivalCurveDisplay",
]
