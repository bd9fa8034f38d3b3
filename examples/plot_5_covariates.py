"""
Images with covariates
======================

Image columns and ordinary columns share one DataFrame. A simulated memory score, which reflects
the true risk with noise, joins the scans.
"""

import numpy as np

from sksurvssl import DeepHitSurvival
from sksurvssl.datasets import make_cohort
from sksurvssl.metrics import evaluate
from sksurvssl.model_selection import survival_train_test_split
from sksurvssl.plotting import CalibrationDisplay

cohort = make_cohort(120, anatomy="mni", max_visits=1, random_state=0)
table = cohort.X.assign(memory=np.random.default_rng(0).normal(25 - cohort.risk, 2))
X, X_test, y, y_test = survival_train_test_split(table, cohort.y, test_size=0.5, random_state=0)

for columns in (["t1"], ["age", "memory"], ["t1", "age", "memory"]):
    model = DeepHitSurvival(random_state=0).fit(X[columns], y)
    c_td = evaluate(model, X_test[columns], y_test).xs("c_td", level=1).iloc[0]
    print(f"{columns}: C-td {c_td.estimate:.3f} ({c_td.lower:.3f} to {c_td.upper:.3f})")

# %%
_ = CalibrationDisplay.from_estimator(model, X_test, y_test, horizon=36, n_groups=3)
