"""
From a BIDS folder to curves
============================

Three calls turn a study's tables and scans into ``X`` and ``y``. The folder here is simulated.
"""

import tempfile

from sksurvssl import DeepHitSurvival
from sksurvssl.cohort import attach_images, make_survival_data, read_visits
from sksurvssl.datasets import make_cohort
from sksurvssl.model_selection import survival_train_test_split
from sksurvssl.plotting import SurvivalCurveDisplay

folder = tempfile.TemporaryDirectory()
make_cohort(40, anatomy="mni", max_visits=2, directory=folder.name, random_state=0)

visits = attach_images(read_visits(folder.name), folder.name, name="t1")
X, y, left_out = make_survival_data(visits, event="diagnosis == 'AD'", return_left_out=True)

# %%
# Every visit that was left out is accounted for.
left_out.head()

# %%
X, X_test, y, y_test = survival_train_test_split(X, y, random_state=0)
model = DeepHitSurvival(random_state=0).fit(X, y)
print(f"Held-out concordance: {model.score(X_test, y_test):.3f}")
_ = SurvivalCurveDisplay.from_estimator(model, X_test.groupby("subject").head(1)[:5])
folder.cleanup()
