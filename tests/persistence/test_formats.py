"""What released versions wrote, against what they predicted."""

import dataclasses
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sksurvssl import load, save
from sksurvssl._files import read_tensors
from sksurvssl.inspection import attribution_maps
from sksurvssl.io import clear_cache
from sksurvssl.persistence._layout import FORMAT, RECORDS
from sksurvssl.preprocessing._stages import Stage
from tests.heads import two_heads
from tests.samples import TinyCNN, output

FIXTURES = Path(__file__).parents[1] / "saved_models"
PATHS = sorted(FIXTURES.rglob("*.safetensors"))
# They define MNI space's grids and are no settings; the stored heads would show a change.
LATTICES = "FINE", "MEDIUM", "COARSE"
fixtures = pytest.mark.parametrize("path", PATHS, ids=lambda p: str(p.relative_to(FIXTURES)))


def stored(path):
    """Give a fixture's inputs, and all that its folder expects."""
    expected = np.load(FIXTURES / path.relative_to(FIXTURES).parts[0] / "expected.npz")
    X = pd.DataFrame({"age": expected["age"], "sex": expected["sex"]})
    if "scans" in path.stem:
        X.insert(0, "t1", list(expected["scans"]))
    if "heads" in path.stem:
        X = two_heads()
    return X, expected


@fixtures
def test_stored_models_still_predict_the_same_and_save_again(path, tmp_path):
    X, expected = stored(path)
    model = load(path, backbone=TinyCNN)
    # Alignment takes many steps, through which processors' rounding grows.
    tolerance = 1e-2 if "heads" in path.stem else 1e-3
    np.testing.assert_allclose(output(model, X), expected[path.stem], rtol=tolerance, atol=1e-3)
    save(model, tmp_path / "again")
    again = load(tmp_path / "again", backbone=TinyCNN)
    np.testing.assert_array_equal(output(again, X), output(model, X))
    assert repr(again) == repr(model)


@fixtures
def test_no_constant_or_default_in_the_code_reaches_a_loaded_model(path, monkeypatch):
    X, _ = stored(path)
    before = output(load(path, backbone=TinyCNN), X)
    clear_cache()
    packages = tuple(f"sksurvssl.{n}." for n in ("backbones", "estimators", "nn", "preprocessing"))
    for module in [m for name, m in sys.modules.items() if name.startswith(packages)]:
        for name, value in vars(module).items():
            if name in LATTICES:
                continue
            if name.isupper() and type(value) in (int, float):
                monkeypatch.setattr(module, name, 2 * value)
            elif isinstance(value, type) and dataclasses.is_dataclass(value):
                defaults = value.__init__.__defaults__ or ()
                doubled = tuple(2 * x if type(x) in (int, float) else x for x in defaults)
                monkeypatch.setattr(value.__init__, "__defaults__", doubled)
    np.testing.assert_allclose(output(load(path, backbone=TinyCNN), X), before, rtol=1e-6)


def test_the_layout_lists_every_field_and_every_stage():
    for kind, attributes in RECORDS.values():
        assert set(attributes.values()) == {field.name for field in dataclasses.fields(kind)}
    assert set(Stage.__subclasses__()) <= {layout.kind for layout in RECORDS.values()}


def skeleton(document):
    if isinstance(document, dict):
        return {key: item if key == "tag" else skeleton(item) for key, item in document.items()}
    return [skeleton(item) for item in document] if isinstance(document, list | tuple) else None


def test_the_layout_has_not_changed_without_a_new_format(tmp_path):
    paths = list(FIXTURES.glob(f"format-{FORMAT}/**/*.safetensors"))
    assert paths
    for path in paths:
        save(load(path, backbone=TinyCNN), tmp_path / "again")
        assert skeleton(read_tensors(tmp_path / "again")) == skeleton(read_tensors(path))


def test_format_2_models_keep_their_maps():
    path = FIXTURES / "format-2-networks" / "competing_scans.safetensors"
    X, expected = stored(path)
    (attribution,) = attribution_maps(load(path), X[:1])
    np.testing.assert_allclose(attribution.get_fdata(), expected["attribution"], atol=1e-5)
    importance = load(path.with_stem("rda_survival_scans")).importance_map()
    np.testing.assert_array_equal(importance.get_fdata(), expected["importance"])


def test_a_format_2_model_recognises_its_training_scans():
    path = FIXTURES / "format-2-networks" / "competing_scans.safetensors"
    assert load(path).__sksurvssl_evidence__(stored(path)[0], None).trained.all()


def test_a_format_1_rda_keeps_its_map_and_its_plain_voxels():
    model = load(FIXTURES / "format-1" / "rda_scans.safetensors")
    assert model.grey_matter is False
    assert model.schema_.modalities[0].morphometry is None
    assert model.importance_map().shape == model.schema_.modalities[0].grid.shape


def test_a_format_1_model_is_matched_on_the_maps_that_it_fingerprinted():
    path = FIXTURES / "format-1" / "deephit_scans.safetensors"
    model = load(path)
    fingerprints = model._prepare(stored(path)[0]).fingerprints
    gaps = np.abs(fingerprints[:, None] - model.record_.fingerprints)
    assert gaps.min(axis=1).max() < 5e-4  # registration differs this much between processors
