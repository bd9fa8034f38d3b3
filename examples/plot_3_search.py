"""
Searching over alpha and beta
=============================

With the pretrainer as ``encoder``, every fold pretrains on its own training subjects only. Each
head is aligned once, for all folds and candidates.
"""

from sklearn.model_selection import GridSearchCV

from sksurvssl import DeepHitSurvival, TESSLPretrainer
from sksurvssl.datasets import make_cohort
from sksurvssl.metrics import make_survival_scorer
from sksurvssl.model_selection import SurvivalKFold
from sksurvssl.plotting import SearchDisplay

cohort = make_cohort(60, anatomy="mni", max_visits=1, random_state=0)
# The default rate is so gentle that alpha and beta would make no visible difference.
encoder = TESSLPretrainer(learning_rate=3e-3, max_epochs=10)
search = GridSearchCV(
    DeepHitSurvival(encoder=encoder, max_epochs=5, random_state=0),
    {"encoder__alpha": [1, 1.3], "encoder__beta": [0.5, 0.9]},
    cv=SurvivalKFold(3),
    scoring=make_survival_scorer("c_td"),
    refit=False,
).fit(cohort.X, cohort.y)
_ = SearchDisplay.from_estimator(search, score_name="C-td")

# %%
# Differences this small are noise: with the compact CNN the two weights matter little.
