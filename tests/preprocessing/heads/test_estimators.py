"""The three estimators on unaligned heads."""

import nibabel as nib
import numpy as np
import pytest
from nilearn.datasets import load_mni152_brain_mask
from nilearn.image import resample_to_img
from scipy.ndimage import binary_dilation
from scipy.stats import spearmanr

from sksurvssl import DeepHitSurvival, RandomizedDAEnsemble, TESSLPretrainer, load, save
from sksurvssl.backbones import choose_backbone
from sksurvssl.datasets import make_cohort
from sksurvssl.inspection import attribution_maps
from sksurvssl.io import read_inputs
from sksurvssl.plotting import BrainMapDisplay
from sksurvssl.preprocessing import Dataset, HeadAlignment
from tests.heads import RIGHT_HIPPOCAMPUS, atlas
from tests.samples import TinyCNN

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::sksurvssl.preprocessing.ScanQualityWarning"),
]
TRAIN, TEST = np.s_[:48], np.s_[48:]


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    return make_cohort(64, anatomy="mni", max_visits=1, directory=folder, random_state=0)


@pytest.fixture(scope="module")
def model(heads):
    model = DeepHitSurvival(TESSLPretrainer(max_epochs=2), max_epochs=2, random_state=0)
    return model.fit(heads.X[TRAIN], heads.y[TRAIN])


def on(image, other):
    return resample_to_img(other, image, "nearest").get_fdata() > 0


def check_map(image, heads, enrichment):
    """It is in MNI space, inside the brain, and gathered where the disease is."""
    assert image.header.get_sform(coded=True)[1] == 4
    size = np.abs(image.get_fdata())
    brain = on(image, load_mni152_brain_mask())
    assert size[~brain].sum() < 0.002 * size.sum()
    affected = binary_dilation(on(image, heads.atrophy_mask))
    assert size[affected].mean() > enrichment * size[brain & ~affected].mean()


def test_the_default_model_learns_the_risk_and_saves_whole(heads, model, tmp_path):
    risk = model.predict(heads.X[TEST])
    assert spearmanr(risk, heads.risk[TEST]).statistic > 0.75
    save(model, tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(heads.X[TEST]), risk)


def test_attributions_lie_on_the_template_and_sum_to_the_risk(heads, model):
    X = heads.X[TEST].assign(age=70.0)
    risk = model.predict(X)
    rows = [risk.argmin(), risk.argmax()]
    maps = attribution_maps(model, X.iloc[rows])
    for image in maps:
        check_map(image, heads, enrichment=3)
    low, high = (image.get_fdata().sum() for image in maps)
    assert high - low == pytest.approx(np.ptp(risk), rel=0.06)
    for background in (None, X["t1"].iloc[rows[1]]):
        shown = BrainMapDisplay.from_image(maps[1], background).background
        assert on(maps[1], shown)[maps[1].get_fdata() != 0].mean() > 0.99


def test_the_rda_measures_atrophy_without_aligning_again(heads, model, monkeypatch):
    model.predict(heads.X[TEST])
    monkeypatch.delattr(HeadAlignment, "_fill")
    scans, healthy = heads.X["t1"], heads.risk < np.median(heads.risk)
    rda = RandomizedDAEnsemble(n_blocks=40, n_learners=3, random_state=0)
    rda.fit(scans[TRAIN], healthy[TRAIN])
    assert spearmanr(rda.predict(scans[TEST]), heads.risk[TEST]).statistic < -0.7
    check_map(rda.importance_map(), heads, enrichment=2)


def test_an_rda_mask_may_be_in_mni_space_or_on_the_first_scan(heads):
    scans, healthy = heads.X["t1"][:12], np.arange(12) % 2
    first = nib.load(scans.iloc[0])
    right = np.indices(first.shape)[0] > first.shape[0] * 0.65
    in_mni = nib.Nifti1Image(np.uint8(atlas().dataobj == RIGHT_HIPPOCAMPUS), atlas().affine)
    for mask, grey_matter in [(right, "auto"), (in_mni, False)]:
        rda = RandomizedDAEnsemble(n_blocks=4, n_learners=2, mask=mask, grey_matter=grey_matter)
        image = rda.fit(scans, healthy).importance_map()
        x, _, _ = nib.affines.apply_affine(image.affine, np.argwhere(image.get_fdata())).T
        assert x.min() > 0


@pytest.mark.parametrize(
    ("backbone", "shape", "side"), [("paper", (121, 145, 121), 1.5), (TinyCNN, (64, 77, 68), 2.5)]
)
def test_other_backbones_get_the_aligned_brain_with_its_atrophy(heads, backbone, shape, side):
    inputs = read_inputs(heads.X["t1"].iloc[[heads.risk.argmin(), heads.risk.argmax()]])
    schema = choose_backbone(backbone, scans=True).fit_schema(inputs, "auto", None)
    (stack,) = Dataset(schema, inputs).volumes
    assert (stack.shape[1:], stack.modality.grid.side) == (shape, side)
    volumes = stack[[0, 1]][:, 0]
    image = nib.Nifti1Image(volumes[0], stack.modality.affine(stack.scans[0]))
    brain = on(image, load_mni152_brain_mask())
    assert volumes[:, ~binary_dilation(brain, iterations=round(15 / side))].max() == 0
    np.testing.assert_allclose(np.quantile(volumes[:, brain], 0.9, axis=1), 1, atol=0.08)
    around = binary_dilation(on(image, heads.atrophy_mask), iterations=2)
    mild, severe = (volumes[:, around] < 0.4).sum(axis=1)
    assert severe > 1.5 * mild


def test_the_attributions_of_an_own_backbone_are_in_mni_space_too(heads):
    model = DeepHitSurvival(backbone=TinyCNN, max_epochs=1, voxel_size=6, random_state=0)
    model.fit(heads.X[:16], heads.y[:16])
    (image,) = attribution_maps(model, heads.X[:1], n_steps=2)
    check_map(image, heads, enrichment=0)


def test_a_training_head_is_recognised_when_padded(heads, model):
    scan = nib.load(heads.X["t1"].iloc[0])
    padded = nib.Nifti1Image(np.pad(scan.get_fdata(), 4, constant_values=-1), scan.affine)
    X = heads.X.iloc[[0, 60]].assign(t1=[padded, heads.X["t1"].iloc[60]]).reset_index(drop=True)
    assert model.__sksurvssl_evidence__(X, None).trained.tolist() == [True, False]
