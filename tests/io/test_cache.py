import errno
import os
import stat
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from sksurvssl import DeepHitSurvival, TESSLPretrainer
from sksurvssl.io import _cache, _scans, clear_cache
from sksurvssl.io._cache import cached
from sksurvssl.io._scans import Scan
from sksurvssl.model_selection import SurvivalKFold
from tests.samples import make_lesions


@pytest.fixture(params=["default", "folder"])
def store(request, tmp_path, monkeypatch):
    if request.param == "folder":
        monkeypatch.setenv("SKSURVSSL_CACHE_DIR", str(tmp_path))
    clear_cache()
    return _cache._store()


def fetch(number, decoded):
    def decode():
        decoded.append(number)
        return np.full(1000, number, np.float32)

    assert cached(str(number), decode).tolist() == [number] * 1000


def contents(store):
    if isinstance(store, _cache._Ring):
        return [store.file.fileno()]
    return list(store.path.iterdir())


def test_a_search_decodes_each_file_once(cohort, store, monkeypatch):
    reads, read = Counter(), Scan.read
    monkeypatch.setattr(Scan, "read", lambda scan: reads.update([scan.name]) or read(scan))
    model = DeepHitSurvival(TESSLPretrainer(max_epochs=2), max_epochs=2)
    GridSearchCV(model, {"gamma": [0, 1]}, cv=SurvivalKFold(2)).fit(cohort.X, cohort.y)
    assert list(reads.values()) == [1] * len(cohort.X)


def test_streamed_scans_give_the_same_model_as_resident_ones(cohort, store, monkeypatch):
    model = DeepHitSurvival(max_epochs=2, random_state=0)
    resident = model.fit(cohort.X, cohort.y).predict(cohort.X)
    monkeypatch.setattr(_scans, "_RESIDENT_VALUES", 0)
    clear_cache()
    np.testing.assert_array_equal(model.fit(cohort.X, cohort.y).predict(cohort.X), resident)


@pytest.mark.parametrize("name", ["scan.nii", "scan.hdr"])
def test_a_rewritten_file_is_noticed_even_with_its_old_date(name, store, tmp_path):
    X, _, y = make_lesions(20)
    model, path = DeepHitSurvival(max_epochs=3).fit(X, y), tmp_path / name
    for volume in X[:2]:
        nib.save(nib.Nifti1Image(volume, np.eye(4)), path)
        os.utime(path, (0, 0))
        assert model.predict([path]) == pytest.approx(model.predict([volume]))


def test_bounded_private_and_clearable(store, monkeypatch):
    monkeypatch.setenv("SKSURVSSL_CACHE_GB", "2e-5")
    decoded = []
    for number in [*range(12), 11]:
        fetch(number, decoded)
    assert decoded == list(range(12))
    states = [os.stat(entry) for entry in contents(store)]  # noqa: PTH116
    assert sum(state.st_size for state in states) <= 20_000
    assert {stat.S_IMODE(state.st_mode) for state in states} == {0o600}
    clear_cache()
    fetch(11, decoded)
    assert decoded[-2:] == [11, 11]


def test_by_default_no_copy_has_a_name(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    _cache._ring.cache_clear()
    fetch(1, [])
    assert os.fstat(_cache._store().file.fileno()).st_size > 4000
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("length", [0, 2, 100, None])
def test_a_damaged_entry_is_rebuilt(store, length):
    decoded = []
    fetch(1, decoded)
    entry = contents(store)[0]
    with open(entry, "r+b", closefd=not isinstance(entry, int)) as file:
        file.seek(50)
        file.write(b"damage")
        file.truncate(length or (4004 if length is None else 0))
    fetch(1, decoded)
    fetch(1, decoded)
    assert decoded == [1, 1]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_costs_only_time(store, monkeypatch, code):
    def refuse(*args):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(type(store), "write", refuse)
    decoded = []
    fetch(1, decoded)
    fetch(1, decoded)
    assert decoded == [1, 1]


def test_concurrent_readers_and_writers_get_right_values(store, monkeypatch):
    monkeypatch.setenv("SKSURVSSL_CACHE_GB", "3e-5")
    decoded, numbers = [], np.random.default_rng(0).integers(12, size=200).tolist()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: fetch(number, decoded), numbers))
    assert 12 < len(decoded) < 200
