"""
The rDA measure and the size of a trial
=======================================

Train on the healthiest and the most affected of a simulated cohort, score those in between, and
ask how many of them a trial would need.
"""

import numpy as np
import pandas as pd

from sksurvssl import RandomizedDAEnsemble, trials
from sksurvssl.datasets import make_cohort
from sksurvssl.plotting import BrainMapDisplay, SampleSizeDisplay

cohort = make_cohort(120, anatomy="mni", max_visits=1, random_state=0)
scans = cohort.X["t1"]
stage = np.asarray(pd.qcut(cohort.risk, 3, labels=["healthy", "mild", "demented"]))
train = (stage != "mild") & (np.arange(len(stage)) < 70)

model = RandomizedDAEnsemble(n_blocks=100, random_state=0)
model.fit(scans[train], stage[train] == "healthy")
_ = BrainMapDisplay.from_image(model.importance_map())

# %%
# The comparison puts each marker on a scale where held-out healthy subjects average 1 and
# demented ones 0, so a marker gains nothing by hardly varying.
memory = np.random.default_rng(0).normal(25 - cohort.risk, 2)
markers = pd.DataFrame({"rDA": model.predict(scans), "Memory score": memory})[~train]
stage = stage[~train]
trials.compare_markers(markers, stage, healthy="healthy", demented="demented").T.round(2)

# %%
means = markers.groupby(stage).mean()
common = (markers - means.loc["demented"]) / (means.loc["healthy"] - means.loc["demented"])
_ = SampleSizeDisplay.from_markers(common[stage == "mild"])
