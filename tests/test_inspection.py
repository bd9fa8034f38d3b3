import copy
import sys

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from sksurvssl import DeepHitSurvival
from sksurvssl.inspection import attribution_maps
from tests.samples import make_lesions, peaks_in_lesion

PSR = np.array([[0, 0, 2, -9], [-2, 0, 0, 14], [0, 2, 0, 3], [0, 0, 0, 1.0]])


@pytest.fixture(scope="module")
def fitted():
    volumes, severity, y = make_lesions(150)
    scans = [nib.Nifti1Image(volume, PSR) for volume in volumes]
    worst = [scans[row] for row in severity.argsort()[-8:]]
    return DeepHitSurvival(max_epochs=10, random_state=0).fit(scans, y), worst


def test_maps_peak_in_the_lesion_in_the_scans_own_space(fitted):
    model, scans = fitted
    for image in attribution_maps(model, scans):
        assert image.shape == scans[0].shape
        np.testing.assert_array_equal(image.affine, PSR)
        assert peaks_in_lesion(gaussian_filter(image.get_fdata(), 0.5))


def test_maps_sum_to_differences_in_risk(fitted):
    model, scans = fitted
    totals = [image.get_fdata().sum() for image in attribution_maps(model, scans)]
    references = model.predict(scans) - totals
    assert np.ptp(references) < 0.05 * np.mean(totals)


def test_maps_of_random_weights_miss_the_lesion(fitted):
    model, scans = copy.deepcopy(fitted[0]), fitted[1]
    generator, hits = torch.Generator().manual_seed(0), []
    for scan in scans:
        for name, weight in model.module_.state_dict().items():
            if name not in ("scale", "shapes", "hazard_baseline"):
                weight.normal_(0, weight.std(), generator=generator)
        hits.append(peaks_in_lesion(attribution_maps(model, [scan])[0].get_fdata()))
    assert np.mean(hits) < 0.5


def test_a_missing_extra_is_named(fitted, monkeypatch):
    monkeypatch.setitem(sys.modules, "captum.attr", None)
    with pytest.raises(ImportError, match="pip install captum"):
        attribution_maps(*fitted)
