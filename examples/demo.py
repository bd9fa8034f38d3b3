"""Write simulated raw heads as NIfTI files, align, pretrain, fine-tune, score and plot."""

from pathlib import Path

import numpy as np

from sksurvssl import DeepHitSurvival, TESSLPretrainer
from sksurvssl.datasets import make_cohort
from sksurvssl.metrics import concordance_td, integrated_brier_score
from sksurvssl.model_selection import SurvivalKFold
from sksurvssl.plotting import SurvivalCurveDisplay

output = Path("demo_output")
print(f"Writing 160 simulated, unaligned heads to {output / 'heads'}")
cohort = make_cohort(160, anatomy="mni", max_visits=1, directory=output / "heads", random_state=0)
train, test = next(SurvivalKFold(4).split(cohort.X, cohort.y))
X, X_test, y, y_test = cohort.X.iloc[train], cohort.X.iloc[test], cohort.y[train], cohort.y[test]

model = DeepHitSurvival(encoder=TESSLPretrainer(), random_state=0, verbose=1).fit(X, y)

followed = cohort.times <= np.quantile(y_test["time"], 0.9)
times = cohort.times[followed]
predicted = model.predict_survival_function(X_test, times=cohort.times)
print(f"\n{len(test)} held-out scans   C-td    IBS")
for name, curves in [("Model", predicted), ("True risk", cohort.survival[test])]:
    c_td = concordance_td(y_test, curves, cohort.times)
    print(f"{name:<20}{c_td:.3f}  {integrated_brier_score(y_test, curves[:, followed], times):.3f}")

spread = model.predict(X_test).argsort()[np.linspace(0, len(test) - 1, 6).astype(int)]
display = SurvivalCurveDisplay.from_estimator(model, X_test.iloc[spread])
display.figure_.savefig(output / "curves.png", dpi=110)
print(f"\nSaved {output / 'curves.png'}")
