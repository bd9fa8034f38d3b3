"""
Quick start
===========

Pretrain and fine-tune on simulated, unaligned heads, then look at held-out subjects.
"""

from sksurvssl import DeepHitSurvival, TESSLPretrainer
from sksurvssl.datasets import make_cohort
from sksurvssl.metrics import evaluate
from sksurvssl.model_selection import survival_train_test_split
from sksurvssl.plotting import HistoryDisplay, RiskGroupDisplay, SurvivalCurveDisplay

cohort = make_cohort(120, anatomy="mni", max_visits=1, random_state=0)
X, X_test, y, y_test = survival_train_test_split(cohort.X, cohort.y, test_size=0.4, random_state=0)
model = DeepHitSurvival(encoder=TESSLPretrainer(), random_state=0).fit(X, y)
evaluate(model, X_test, y_test).round(3)

# %%
# Each scan gets a curve.
_ = SurvivalCurveDisplay.from_estimator(model, X_test[:5])

# %%
# What happened to the thirds of lowest, middle and highest predicted risk:
_ = RiskGroupDisplay.from_estimator(model, X_test, y_test)

# %%
# The model keeps the epoch with the lowest held-out loss.
_ = HistoryDisplay.from_estimator(model)
