import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from sksurvssl import DeepHitSurvival, RandomizedDAEnsemble, TESSLPretrainer, load, save
from sksurvssl._files import read_tensors, write_tensors
from sksurvssl.nn import CompactCNN
from sksurvssl.persistence._layout import FORMAT
from tests.samples import TinyCNN, output

QUICK = {"max_epochs": 1, "random_state": 0}


@pytest.fixture(params=["pretrainer", "scratch", "fine-tuned", "frozen", "rda"])
def model(request, cohort):
    pretrainer = TESSLPretrainer(beta=0.5, **QUICK).fit(cohort.X, cohort.y)
    return {
        "pretrainer": pretrainer,
        "scratch": DeepHitSurvival(hidden_layer_sizes=(8,), **QUICK),
        "fine-tuned": DeepHitSurvival(clone(pretrainer), **QUICK),
        "frozen": DeepHitSurvival(FrozenEstimator(pretrainer), **QUICK),
        "rda": RandomizedDAEnsemble(n_blocks=4, n_learners=3, sampler="entropy", **QUICK),
    }[request.param]


@pytest.fixture
def saved(table, tmp_path):
    save(DeepHitSurvival(**QUICK).fit(*table), tmp_path / "model")
    return tmp_path / "model"


def test_round_trip_without_patient_data(model, cohort, tmp_path):
    X = cohort.X.assign(sex=np.resize(["F", "M"], len(cohort.X)))
    save(model.fit(X, cohort.y), tmp_path / "model")
    loaded = load(tmp_path / "model")
    np.testing.assert_array_equal(output(loaded, X), output(model, X))
    assert repr(loaded) == repr(model)
    assert vars(loaded).keys() == vars(model).keys() - {"net_"}
    np.testing.assert_array_equal(output(loaded.fit(X, cohort.y), X), output(model, X))
    ages = X["age"].to_numpy()[:3]
    secrets = [X.index[0].encode(), b".nii", b"exp_avg", ages.tobytes(), ages.astype("f").tobytes()]
    for content in ((tmp_path / "model").read_bytes(), pickle.dumps(model)):
        assert not [secret for secret in secrets if secret in content]


@pytest.mark.parametrize("estimator", [TESSLPretrainer, DeepHitSurvival])
def test_a_pickle_holds_no_table_rows(estimator, table):
    model = estimator(**QUICK).fit(*table)
    row = model._prepare(table[0]).covariates[0]
    assert row.tobytes() not in pickle.dumps(model)
    assert table[0][0].tobytes() not in pickle.dumps(model)


def test_a_users_backbone_is_passed_in(cohort, tmp_path):
    model = DeepHitSurvival(TESSLPretrainer(TinyCNN, **QUICK), **QUICK).fit(cohort.X, cohort.y)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model", backbone=TinyCNN)
    np.testing.assert_array_equal(loaded.predict(cohort.X), model.predict(cohort.X))
    with pytest.raises(ValueError, match=r"TinyCNN.*backbone="):
        load(tmp_path / "model")
    with pytest.raises(ValueError, match="does not match this backbone"):
        load(tmp_path / "model", backbone=torch.nn.Flatten)


def test_random_damage_never_gives_a_wrong_model(saved, table):
    rng, content, expected = (
        np.random.default_rng(0),
        saved.read_bytes(),
        load(saved).predict(table[0]),
    )
    for trial in range(90):
        damaged, place = bytearray(content), rng.integers([5000, len(content)][trial % 2])
        damaged[place] ^= 1 << rng.integers(8)
        saved.write_bytes(damaged[:place] if trial % 3 == 0 else damaged)
        try:
            np.testing.assert_array_equal(load(saved).predict(table[0]), expected)
        except ValueError as error:
            assert str(saved) in str(error)  # noqa: PT017


def test_foreign_and_newer_files(saved):
    content = read_tensors(saved)
    write_tensors(saved, {**content, "format": FORMAT + 1})
    with pytest.raises(ValueError, match=rf"format {FORMAT + 1}.*upgrade"):
        load(saved)
    write_tensors(saved, {**content, "model": {"tag": "Popen"}})
    with pytest.raises(ValueError, match="not a valid model"):
        load(saved)
    saved.write_bytes(pickle.dumps(DeepHitSurvival()))
    with pytest.raises(ValueError, match="not a sksurvssl file"):
        load(saved)
    safetensors.torch.save_file({"weight": torch.ones(1)}, saved)
    with pytest.raises(ValueError, match="not one of sksurvssl's"):
        load(saved)


def test_a_refused_save_keeps_the_earlier_file(saved):
    before = saved.read_bytes()
    with pytest.raises(NotFittedError):
        save(DeepHitSurvival(), saved)
    with pytest.raises(TypeError, match="joblib"):
        save(make_pipeline(load(saved)), saved)
    assert saved.read_bytes() == before


def test_changed_parameters_do_not_change_what_was_fitted(table, tmp_path):
    model = DeepHitSurvival(**QUICK).fit(*table)
    risk = model.predict(table[0])
    save(model.set_params(n_members=3, hidden_layer_sizes=(5,), backbone="paper"), tmp_path / "m")
    np.testing.assert_array_equal(load(tmp_path / "m").predict(table[0]), risk)


def test_a_class_of_ours_need_not_be_passed_in(cohort, tmp_path):
    model = DeepHitSurvival(backbone=CompactCNN, **QUICK).fit(cohort.X, cohort.y)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.backbone is CompactCNN
    np.testing.assert_array_equal(loaded.predict(cohort.X), model.predict(cohort.X))
