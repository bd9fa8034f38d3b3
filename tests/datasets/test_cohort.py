import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator

from sksurvssl._validation import find_subjects
from sksurvssl.datasets import make_cohort

TINY = (8, 8, 8)


@pytest.fixture(scope="module")
def cohort():
    return make_cohort(250, shape=(16, 16, 16), random_state=0)


def voxels(cohort):
    return np.stack([np.asarray(scan.dataobj, dtype=float).ravel() for scan in cohort.X["t1"]])


def without_gain(values):
    return values / np.percentile(values, 99, axis=1, keepdims=True)


def concordance(cohort, risk):
    return concordance_index_censored(cohort.y["event"], cohort.y["time"], risk)[0]


def snapshot(root):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in root.rglob("*") if p.is_file()}


def test_true_risk_ranks_the_outcomes(cohort):
    assert concordance(cohort, cohort.risk) == pytest.approx(0.85, abs=0.03)
    assert 0.3 < cohort.y["event"].mean() < 0.6


def test_mean_intensity_does_not_solve_it_but_regional_atrophy_does(cohort):
    raw = voxels(cohort)
    scaled = without_gain(raw)
    for values in raw, scaled:
        assert concordance(cohort, values.mean(axis=1)) == pytest.approx(0.5, abs=0.1)
    affected = cohort.atrophy_mask.get_fdata().ravel() == 1
    assert affected.mean() < 0.1
    assert concordance(cohort, -scaled[:, affected].mean(axis=1)) > 0.75


def test_true_curves_match_kaplan_meier_at_first_and_later_visits():
    cohort = make_cohort(1500, shape=TINY, max_visits=2, random_state=1)
    later, high = cohort.X.index.duplicated(), cohort.risk > np.median(cohort.risk)
    for rows in later & high, later & ~high, ~later & high, ~later & ~high:
        times, observed = kaplan_meier_estimator(cohort.y["event"][rows], cohort.y["time"][rows])
        expected = np.interp(times, cohort.times, cohort.survival[rows].mean(axis=0))
        np.testing.assert_allclose(observed[times <= 60], expected[times <= 60], atol=0.05)


def test_curves_cover_the_follow_up_and_follow_the_risk(cohort):
    assert cohort.times[0] == 0 < cohort.y["time"].min()
    assert cohort.y["time"].max() <= cohort.times[-1]
    assert (cohort.survival[:, 0] == 1).all()
    assert (np.diff(cohort.survival) <= 0).all()
    assert spearmanr(cohort.risk, cohort.survival[:, 12]).statistic == pytest.approx(-1)


def test_visits_are_a_year_apart_and_share_one_outcome(cohort):
    rows = cohort.X[["age"]].assign(time=cohort.y["time"], event=cohort.y["event"] * 1)
    steps = rows.assign(risk=cohort.risk).groupby("subject").diff().dropna()
    np.testing.assert_allclose(steps[["age", "time", "event"]], [[1, -12, 0]] * len(steps))
    assert (steps["risk"] > 0).all()
    assert set(rows.index.value_counts()) == {1, 2, 3}
    assert rows.index.nunique() == 250


@pytest.mark.parametrize("shape", [TINY, (9, 20, 13)])
def test_scans_and_mask_share_a_grid_in_ras(shape):
    cohort = make_cohort(1, shape=shape, random_state=0)
    for image in cohort.X["t1"].iloc[0], cohort.atrophy_mask:
        assert image.shape == shape
        assert nib.aff2axcodes(image.affine) == ("R", "A", "S")
        np.testing.assert_allclose(np.multiply(image.header.get_zooms(), shape), 192, rtol=1e-6)
        assert image.get_fdata().any()


def test_a_seed_fixes_the_people_and_other_seeds_give_other_ids():
    first, again, other = (make_cohort(4, shape=TINY, random_state=s) for s in (0, 0, 1))
    np.testing.assert_array_equal(voxels(first), voxels(again))
    assert not set(first.X.index) & set(other.X.index)
    larger = make_cohort(6, shape=(9, 9, 9), random_state=0)
    shared = larger.X.index.isin(first.X.index)
    np.testing.assert_array_equal(larger.y[shared], first.y)


@pytest.mark.parametrize("seed", [None, 0, np.random.RandomState(0)])
def test_global_rng_is_untouched(seed):
    before = np.random.get_state()  # noqa: NPY002
    make_cohort(2, shape=TINY, random_state=seed)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_bids_folder_holds_the_same_scans_and_outcomes(tmp_path):
    memory = make_cohort(12, shape=TINY, random_state=0)
    disk = make_cohort(12, shape=TINY, directory=tmp_path / "new" / "bids", random_state=0)
    root = tmp_path / "new" / "bids"
    participants = pd.read_csv(root / "participants.tsv", sep="\t")
    assert list(participants["participant_id"]) == list(disk.X.index.unique())
    assert list(find_subjects(list(disk.X["t1"]))) == list(memory.X.index)
    for (subject, path), image, label in zip(
        disk.X["t1"].items(), memory.X["t1"], memory.y, strict=True
    ):
        np.testing.assert_array_equal(nib.load(path).dataobj, image.dataobj)
        table = pd.read_csv(root / subject / f"{subject}_sessions.tsv", sep="\t")
        *earlier, last = table["diagnosis"]
        months = int(table["session_id"].iloc[-1][-3:]) - int(path.split("ses-M")[-1][:3])
        assert set(earlier) == {"MCI"}
        assert (last == "AD", months) == tuple(label)


@pytest.mark.parametrize("change", [{"random_state": 1}, {"shape": (9, 9, 9)}, {"n_subjects": 3}])
def test_a_call_can_be_repeated_but_not_replaced_by_another(tmp_path, change):
    arguments = {"n_subjects": 2, "shape": TINY, "directory": tmp_path, "random_state": 0}
    make_cohort(**arguments)
    before = snapshot(tmp_path)
    make_cohort(**arguments)
    with pytest.raises(FileExistsError, match="will not be overwritten"):
        make_cohort(**arguments | change)
    assert snapshot(tmp_path) == before


def test_a_users_study_is_left_alone(tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    before = snapshot(tmp_path)
    with pytest.raises(FileExistsError, match=r"dataset_description\.json"):
        make_cohort(2, shape=TINY, directory=tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_subjects", 0),
        ("n_subjects", 2.5),
        ("max_visits", 0),
        ("shape", 32),
        ("shape", (32, 32)),
        ("shape", (8, 8, 7)),
        ("shape", (8.0, 8, 8)),
        ("random_state", -1),
        ("random_state", "seed"),
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        make_cohort(**{name: value})


def test_mni_heads_are_seeded_unaligned_and_the_same_people():
    settings = {"shape": (18, 22, 22), "max_visits": 1, "random_state": 0}
    first, again = (make_cohort(3, anatomy="mni", **settings) for _ in range(2))
    np.testing.assert_array_equal(first.X["t1"].iloc[2].dataobj, again.X["t1"].iloc[2].dataobj)
    np.testing.assert_array_equal(first.y, make_cohort(3, **settings).y)
    assert len({scan.affine.tobytes() for scan in first.X["t1"]}) == 3
    assert first.atrophy_mask.header.get_sform(coded=True)[1] == 4
    with pytest.raises(ValueError, match="anatomy must be one of"):
        make_cohort(3, anatomy="real")
