"""
Where the model looked
======================

In the simulated cohort, risk comes from shrinking hippocampi and growing ventricles. The map
of an unaligned head comes back in MNI space, and is shown over the template.
"""

from sksurvssl import DeepHitSurvival
from sksurvssl.datasets import make_cohort
from sksurvssl.inspection import attribution_maps
from sksurvssl.plotting import BrainMapDisplay

cohort = make_cohort(120, anatomy="mni", max_visits=1, random_state=0)
X, X_test = cohort.X[["t1"]][:100], cohort.X[["t1"]][100:]
model = DeepHitSurvival(random_state=0).fit(X, cohort.y[:100])

scan = X_test.iloc[[model.predict(X_test).argmax()]]
(attribution,) = attribution_maps(model, scan)
_ = BrainMapDisplay.from_image(attribution, label="Added risk (months)")
