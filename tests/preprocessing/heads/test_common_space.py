"""Atlases, label maps and PET."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils import Bunch

from sksurvssl.preprocessing import Morphometry
from tests.heads import (
    AFFINE,
    GREY,
    LEFT_HIPPOCAMPUS,
    RIGHT_HIPPOCAMPUS,
    WHITE,
    Person,
    atlas,
    image,
)

pytestmark = pytest.mark.filterwarnings("error::sksurvssl.preprocessing.ScanQualityWarning")
NAMES = ["grey", "white", "right", "left", "ventricles"]


def test_labels_keep_their_values_and_their_side(morphometry, person, t1):
    warped = morphometry.to_template(t1, person.labels())
    labels = np.asarray(warped.dataobj)
    np.testing.assert_array_equal(np.unique(labels), np.unique(atlas().dataobj))
    centre = np.argwhere(labels == LEFT_HIPPOCAMPUS).mean(0)
    assert nib.affines.apply_affine(warped.affine, centre) == pytest.approx(
        [-27, -18, -17], abs=1.5
    )
    from_array = morphometry.to_template(t1, person.maps["labels"])
    np.testing.assert_array_equal(from_array.dataobj, labels)
    with pytest.raises(ValueError, match="but the scan has shape"):
        morphometry.to_template(t1, person.maps["labels"][1:])


def test_whole_numbers_that_are_not_labels_are_interpolated(morphometry, t1):
    assert (morphometry.to_template(t1, t1).get_fdata() % 1).any()


def test_regional_volumes_are_true_and_tell_left_from_right(person, t1):
    shrunk = Person(turn=(12, -5, 6), shift=(3, -6, 8), shrinking=0.3)
    X = pd.DataFrame({"t1": [t1, shrunk.t1()], "age": [70, 80]})
    model = Morphometry(Bunch(maps=atlas(), labels=["Background", *NAMES]))
    table = clone(model).set_output(transform="pandas").fit_transform(X)
    assert list(table) == [f"t1_{name}" for name in NAMES] + ["age"]
    for name, label in [("grey", GREY), ("white", WHITE), ("right", RIGHT_HIPPOCAMPUS)]:
        tissue = (person.maps["grey"] + person.maps["white"])[person.maps["labels"] == label]
        truth = tissue.sum() * np.linalg.det(AFFINE)
        assert table[f"t1_{name}"][0] == pytest.approx(truth, rel=0.15)
    left, right = (table[name][1] / table[name][0] for name in ("t1_left", "t1_right"))
    sizes = [(one.maps["labels"] == LEFT_HIPPOCAMPUS).sum() for one in (person, shrunk)]
    assert left == pytest.approx(sizes[1] / sizes[0], abs=0.1)
    assert right == pytest.approx(1, abs=0.03)


def test_the_names_of_regions(t1):
    lut = pd.DataFrame({"index": [0, 1, 2, 47], "name": ["Background", "a", "a", "b"]})
    names = Morphometry({"maps": atlas(), "lut": lut}).fit([t1]).get_feature_names_out()
    assert names.tolist() == ["0_a_1", "0_a_2", "0_b", "0_region48", "0_region51"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda a: image(a.dataobj / 3, a.affine), "whole-number labels"),
        (lambda a: image(a.dataobj, np.diag([2, 2, 2, 1])), "outside the MNI template"),
        (lambda a: {"maps": a, "labels": ["one"]}, "5 regions but 1 names"),
    ],
)
def test_a_wrong_atlas_is_refused(t1, make, message):
    with pytest.raises(ValueError, match=message):
        Morphometry(make(atlas())).fit([t1])


@pytest.fixture(scope="module")
def study(t1):
    """One head, whose PET scans come from another scanner, in another pose."""
    moved = Person(turn=(-8, 6, -10), shift=(-5, 9, -4))
    elsewhere = nib.affines.from_matvec(np.eye(3), [80, -200, 300]) @ AFFINE
    scans = [image(moved.pet(grey, 1.8).dataobj, elsewhere) for grey in (1.0, 2.2)]
    return pd.DataFrame({"second": scans, "first": [t1, t1]})


def test_pet_follows_its_t1_and_keeps_its_ratios(study, person):
    morphometry = Morphometry(atlas()).fit(study).set_output(transform="pandas")
    assert [modality.in_mni for modality in morphometry.schema_.modalities] == [True, True]
    table = morphometry.transform(study)
    for row, grey in enumerate((1.0, 2.2)):
        in_place = person.pet(grey, 1.8)
        truths = [in_place.get_fdata()[person.maps["labels"] == k].mean() for k in (GREY, WHITE)]
        found = table.loc[row, ["second_region1", "second_region2"]]
        np.testing.assert_allclose(found, truths, rtol=0.08)
        warped = morphometry.to_template(study[row : row + 1], modality="second").get_fdata()
        expected = morphometry.to_template(study["first"][0], in_place).get_fdata()
        assert np.abs(warped - expected)[warped > 0].mean() < 0.03
    maps = Morphometry().fit_transform(study)[:, : 20 * 24 * 21]
    assert maps[1].max() == pytest.approx(2.0, abs=0.2)
    with pytest.raises(ValueError, match="needs the row"):
        morphometry.to_template(study["second"][0], modality="second")


def test_swapped_columns_and_a_pet_of_noise_are_refused(study):
    morphometry = Morphometry().fit(study)
    swapped = study.rename(columns={"first": "second", "second": "first"})[["second", "first"]]
    assert not morphometry.quality(swapped).query("modality == 'first'")["usable"].any()
    noise = image(np.random.default_rng(0).uniform(1, 2, (76, 92, 92)))
    with pytest.raises(ValueError, match="does not align with the T1 scan of its row"):
        morphometry.transform(study.assign(second=[noise, noise]))


def test_a_pet_in_mni_space_is_not_aligned_again(t1):
    standard = Person(size=1, ripple=0).pet(1.3, 0.5)
    schema = Morphometry().fit(pd.DataFrame({"t1": [t1], "pet": [standard]})).schema_
    assert [modality.in_mni for modality in schema.modalities] == [True, False]
