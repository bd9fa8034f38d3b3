"""The simulated imaging cohort."""

import os
from collections.abc import Iterator
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import nibabel as nib
import numpy as np
import pandas as pd
from sklearn.utils import Bunch, check_scalar

from sksurvssl._validation import SUBJECT, Outcome
from sksurvssl.datasets._bids import write_scan, write_tables
from sksurvssl.datasets._course import MAX_FOLLOW_UP, draw_visits, true_risk, true_survival
from sksurvssl.datasets._head import HeadScanner
from sksurvssl.datasets._phantom import Anatomy, Scanner

_MIN_SIDE = 8
#: For each anatomy, its scanner and default shape.
_SCANNERS = {"phantom": (Scanner, (32, 32, 32)), "mni": (HeadScanner, (72, 88, 88))}


def make_cohort(
    n_subjects: int = 200,
    *,
    anatomy: Literal["phantom", "mni"] = "phantom",
    shape: tuple[int, int, int] | None = None,
    max_visits: int = 3,
    directory: str | os.PathLike[str] | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> Bunch:
    """Simulate T1-weighted scans of people at risk of dementia, with a known true risk.

    As the disease advances the hippocampi shrink and the ventricles widen; in phantoms the temporal
    cortex thins too. The hazard rises with this atrophy and with age. Head size, pose, scanner
    gain, bias field and noise vary and say nothing about the outcome. Subjects are seen yearly
    until their diagnosis, or until they are censored after 18 to 96 months.

    Parameters
    ----------
    n_subjects : int, default=200
        Number of people.
    anatomy : {"phantom", "mni"}, default="phantom"
        "phantom" heads are ellipsoids, nearly aligned, and quick to make and to learn from. "mni"
        heads are the MNI template, deformed, with a skull and a neck, tilted and out of place as
        they come from a scanner; the estimators align them as they do real ones.
    shape : tuple of three ints, optional
        Voxels along each axis, at least 8. A phantom's field of view is 192 mm, by default in
        32³ voxels; a head's is 180 x 220 x 220 mm, by default in voxels of 2.5 mm.
    max_visits : int, default=3
        Largest number of scans of one person. Only visits before the diagnosis are scanned.
    directory : path, optional
        Write the cohort here in the BIDS layout. The ``*_sessions.tsv`` tables give the
        ``diagnosis`` (MCI or AD) at every visit, scanned or not. No file is overwritten: the same
        call can be repeated, and a file with other content raises `FileExistsError`.
    random_state : int, RandomState instance or None, default=None
        Seeds the cohort. One seed gives the same people at any `shape`; different seeds give
        different subject IDs.

    Returns
    -------
    cohort : :class:`~sklearn.utils.Bunch`
        With one row for each scan:

        X : DataFrame of shape (n_rows, 2)
            Indexed by ``subject``. ``t1`` holds nibabel images, or their paths if `directory` is
            given; ``age`` is in years.
        y : structured array of shape (n_rows,)
            ``event``, and ``time`` in whole months from the scan.
        risk : ndarray of shape (n_rows,)
            The true log hazard; higher is earlier.
        times : ndarray of shape (n_times,)
            Months 0 to 96.
        survival : ndarray of shape (n_rows, n_times)
            The true survival curves.
        atrophy_mask : Nifti1Image
            1 in the regions of the average head that the disease changes; for "mni", in MNI space.

    Examples
    --------
    >>> cohort = make_cohort(10, shape=(16, 16, 16), max_visits=1, random_state=0)
    >>> list(cohort.X.columns), cohort.X["t1"].iloc[0].shape
    (['t1', 'age'], (16, 16, 16))
    >>> cohort.y.dtype.names, cohort.survival.shape
    (('event', 'time'), (10, 97))
    """
    check_scalar(n_subjects, "n_subjects", Integral, min_val=1)
    check_scalar(max_visits, "max_visits", Integral, min_val=1)
    if anatomy not in _SCANNERS:
        raise ValueError(f"anatomy must be one of {list(_SCANNERS)}; got {anatomy!r}.")
    kind, usual_shape = _SCANNERS[anatomy]
    scanner: Any = kind(_check_shape(usual_shape if shape is None else shape))
    people = _name_people(n_subjects, random_state)
    visits = pd.DataFrame(
        [
            visit
            for name, random in people.items()
            for visit in draw_visits(name, max_visits, random)
        ]
    )
    rows = visits[visits["scanned"]].set_index(SUBJECT)
    scans: Iterator[Any] = _scan_rows(scanner, rows, people)
    if directory is not None:
        root = Path(directory).expanduser().absolute()
        write_tables(root, visits, scanner.shape)
        scans = (write_scan(root, *v) for v in zip(rows.index, rows["month"], scans, strict=True))
    risk, times = true_risk(rows), np.arange(MAX_FOLLOW_UP + 1.0)
    return Bunch(
        X=rows.assign(t1=np.fromiter(scans, dtype=object))[["t1", "age"]],
        y=Outcome.exact(rows["event"].to_numpy(), rows["time"].to_numpy()).to_records(),
        risk=risk,
        times=times,
        survival=true_survival(risk, times),
        atrophy_mask=scanner.atrophy_mask(),
    )


def _check_shape(shape: Any) -> tuple[int, ...]:
    sides = np.asarray(shape)
    if sides.shape != (3,) or sides.dtype.kind not in "iu" or sides.min() < _MIN_SIDE:
        raise ValueError(f"shape must be three integers of at least {_MIN_SIDE}; got {shape!r}.")
    return tuple(sides.tolist())


def _name_people(n_subjects: int, seed: Any) -> dict[str, np.random.Generator]:
    """Give each subject an ID and a random stream, so that an ID always means one person."""
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31 - 1)
    if seed is not None:
        check_scalar(seed, "random_state", Integral, min_val=0)
    random = np.random.default_rng(seed)
    study = random.bytes(4).hex()
    return {f"sub-{study}n{i:04d}": own for i, own in enumerate(random.spawn(n_subjects), 1)}


def _scan_rows(
    scanner: Scanner | HeadScanner, rows: pd.DataFrame, people: dict[str, np.random.Generator]
) -> Iterator[nib.Nifti1Image]:
    anatomies = {name: Anatomy.draw(random) for name, random in people.items()}
    for name, stage in zip(rows.index, rows["stage"], strict=True):
        yield scanner.scan(anatomies[name], stage, people[name])
