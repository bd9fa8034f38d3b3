"""
Raw heads and their quality
===========================

Scans go in as they come from the scanner. These are simulated: the MNI template, deformed, tilted
and given a skull, a bias field and noise.
"""

import warnings

import matplotlib.pyplot as plt
import nibabel as nib

from sksurvssl.datasets import make_cohort
from sksurvssl.plotting import QualityDisplay
from sksurvssl.preprocessing import Morphometry, ScanQualityWarning

cohort = make_cohort(12, anatomy="mni", max_visits=1, random_state=0)
scans = list(cohort.X["t1"])
_, axes = plt.subplots(1, 4, figsize=(9, 2.4), layout="constrained")
for ax, scan in zip(axes, scans, strict=False):
    ax.imshow(scan.dataobj[30].T, origin="lower", cmap="gray")
    ax.set_axis_off()

# %%
# Two scans are now spoiled: one is stored upside down, and one has lost its top. The estimators
# would name both, and refuse the first.
scans[3] = nib.Nifti1Image(scans[3].dataobj[:, :, ::-1], scans[3].affine)
scans[7] = scans[7].slicer[:, :, :-18]
with warnings.catch_warnings(action="ignore", category=ScanQualityWarning):
    morphometry = Morphometry().fit(scans)
morphometry.quality(scans).query("flag")[["scan", "fit", "coverage", "usable", "reason"]]

# %%
_ = QualityDisplay.from_estimator(morphometry, scans)

# %%
# Any label image in MNI space gives regional volumes.
atlas = {"maps": cohort.atrophy_mask, "labels": {1: "affected_mm3"}}
Morphometry(atlas).fit_transform(cohort.X).round().head()
