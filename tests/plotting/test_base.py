"""What every display promises."""

import io
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis

from sksurvssl import plotting
from sksurvssl._leakage import Evidence
from sksurvssl.datasets import make_cohort

TEXT = r"_cost $\nonsense$"


@pytest.fixture(params=sorted(set(plotting.__all__) - {"HistoryDisplay"}))
def display(request, table, cox):
    """Each display that takes a user's text, given TEXT."""
    X, y = table
    kind = getattr(plotting, request.param)
    mask = make_cohort(1, shape=(8, 8, 8), random_state=0).atrophy_mask
    return {
        "BrainMapDisplay": lambda: kind.from_image(mask, label=TEXT),
        "CalibrationDisplay": lambda: kind.from_estimator(cox, X, y, 9, name=TEXT, time_unit=TEXT),
        "EmbeddingDisplay": lambda: kind(X.to_numpy(), y, TEXT),
        "QualityDisplay": lambda: kind(
            pd.DataFrame({"scan": [TEXT], "fit": 0.5, "flag": True, "usable": True}),
            np.ones((1, 4, 12)),
        ),
        "RiskGroupDisplay": lambda: kind({TEXT: y}, TEXT),
        "SampleSizeDisplay": lambda: kind(pd.DataFrame({TEXT: [10, 20]}, index=[0.8, 0.9])),
        "SearchDisplay": lambda: kind(pd.DataFrame({TEXT: [1]}).rename_axis(TEXT), TEXT),
        "SurvivalCurveDisplay": lambda: kind.from_predictions([0.5], [1], names=[TEXT]),
    }[request.param]()


def test_users_text_is_drawn_as_typed(display, ax):
    assert display.plot(ax) is display
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    picture = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture, format="svg")
    assert TEXT in picture.getvalue()


class KnowsEverySubject(CoxPHSurvivalAnalysis):
    def __sksurvssl_evidence__(self, X, subjects):
        no = np.zeros(len(X), dtype=bool)
        return Evidence(X, trained=no, related=~no)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (plotting.CalibrationDisplay, [12]),
        (plotting.EmbeddingDisplay, []),
        (plotting.RiskGroupDisplay, []),
    ],
)
def test_leaked_rows_are_refused(table, kind, arguments):
    with pytest.raises(ValueError, match=r"leakage.*'named'"):
        kind.from_estimator(KnowsEverySubject(), *table, *arguments, groups=["named"] * 60)


def test_without_matplotlib_the_import_works_and_a_plot_names_the_extra():
    script = (
        "import sys; sys.modules['matplotlib'] = sys.modules['nilearn'] = None\n"
        "from sksurvssl.plotting import SurvivalCurveDisplay\n"
        "SurvivalCurveDisplay.from_predictions([0.5], [1])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "'plot' extra" in result.stderr
