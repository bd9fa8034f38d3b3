import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sksurv.util import Surv

from sksurvssl import DeepHitSurvival, RandomizedDAEnsemble, TESSLPretrainer
from sksurvssl.datasets import make_cohort
from sksurvssl.plotting import QualityDisplay
from sksurvssl.preprocessing import Morphometry, ScanQualityWarning
from tests.heads import AFFINE, SHAPE, image

NOISE = image(np.random.default_rng(0).random(SHAPE))


def blanked(t1, part):
    values = t1.get_fdata().copy()
    values[part] = 0
    return image(values)


def scaled(t1, factor):
    return image(t1.dataobj, AFFINE * [factor, factor, factor, 1])


BAD = {
    "noise": (lambda person, t1: NOISE, "does not align"),
    "upside down": (lambda person, t1: image(t1.dataobj[:, :, ::-1]), "does not align"),
    "T2": (lambda person, t1: image(person.paint(900, 500, 300, 400)), "does not align"),
    "amyloid": (lambda person, t1: person.pet(1.0, 1.9), "is as blurred as PET"),
    "lower half missing": (lambda person, t1: t1.slicer[:, :, 56:], "lacks|does not align"),
    "one side blank": (lambda person, t1: blanked(t1, np.s_[:32]), "lacks|does not align"),
    "a slab": (lambda person, t1: t1.slicer[:, :, 56:64], "does not align"),
    "metres as mm": (lambda person, t1: scaled(t1, 1e-3), "does not align"),
    "microns as mm": (lambda person, t1: scaled(t1, 1e3), "does not align"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_scan_is_named_with_its_reason(morphometry, person, t1, name):
    make, reason = BAD[name]
    scans = [t1, make(person, t1)]
    table = morphometry.quality(scans)
    assert table["flag"].tolist() == [False, True]
    assert table["usable"].tolist() == [True, False]
    with pytest.raises(ValueError, match=f"(?s)1 of 2 scans.*The scan in row 1 ({reason})"):
        morphometry.transform(scans)


def test_a_cut_vertex_is_used_with_a_warning(morphometry, t1):
    with pytest.warns(ScanQualityWarning, match=r"row 0 lacks \d+% of the brain"):
        morphometry.transform([t1.slicer[:, :, :73]])


def test_morphometry_fits_on_bad_scans_so_that_they_can_be_listed_and_shown(t1, tmp_path):
    paths = [tmp_path / name for name in ("good.nii", "noise.nii", "blank.nii")]
    for scan, path in zip((t1, NOISE, image(np.zeros(SHAPE))), paths, strict=True):
        nib.save(scan, path)
    X = pd.DataFrame({"t1": paths}, index=["a", "b", "c"])
    with pytest.warns(ScanQualityWarning, match=r"noise\.nii does not align"):
        morphometry = Morphometry().fit(X[:2])
    table = morphometry.quality(X)
    assert table["scan"].tolist() == list(map(str, paths))
    assert table.loc["c", "reason"].startswith("is blank")
    assert table.loc["a", "brain_ml"] == pytest.approx(1883 * 0.9**3, rel=0.06)
    display = QualityDisplay.from_estimator(morphometry, X)
    assert display.table.index.tolist() == ["c", "b", "a"]
    assert display.tiles.max(axis=(1, 2))[[0, 2]].tolist() == [0, 1]
    assert len({text.get_color() for text in display.ax_.texts}) == 2
    assert len(QualityDisplay.from_estimator(morphometry, X, max_scans=1).tiles) == 1


@pytest.mark.parametrize(
    "model",
    [
        DeepHitSurvival(),
        DeepHitSurvival(TESSLPretrainer()),
        TESSLPretrainer(),
        RandomizedDAEnsemble(),
    ],
    ids=str,
)
def test_no_estimator_trains_on_a_failed_scan(model, t1):
    y = Surv.from_arrays([True] * 8, np.arange(1.0, 9))
    with pytest.raises(ValueError, match="row 7 does not align"):
        model.fit([t1] * 7 + [NOISE], y)


def test_what_is_not_a_t1_of_a_whole_brain_keeps_its_own_template(person, t1):
    columns = {
        "amyloid contrast": 5000 * person.pet(1.0, 1.9).get_fdata(),
        "FDG contrast": person.pet(1.3, 0.4).get_fdata(),
        "grey matter": person.maps["grey"],
        "white matter": person.maps["white"],
    }
    scans = {name: image(values) for name, values in columns.items()}
    scans["upper half"] = t1.slicer[:, :, 50:]
    scans["phantom"] = make_cohort(1, shape=(64, 64, 64), random_state=0).X["t1"].iloc[0]
    for name, scan in scans.items():
        assert not Morphometry().fit([scan]).schema_.modalities[0].in_mni, name


def test_the_name_of_a_column_or_file_tells_a_pet(t1, tmp_path):
    files = {"sub-1_space-T1w_pet.nii": False, "peter.nii": True, "sub-1_space-pet_T1w.nii": True}
    for name, is_t1 in files.items():
        nib.save(t1, tmp_path / name)
        assert Morphometry().fit([tmp_path / name]).schema_.modalities[0].in_mni == is_t1
    assert not Morphometry().fit(pd.DataFrame({"tau_suvr": [t1]})).schema_.modalities[0].in_mni
