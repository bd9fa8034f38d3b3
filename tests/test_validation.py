import numpy as np

from sksurvssl._validation import Outcome


def test_an_interval_shows_its_middle_and_survives_indexing():
    outcome = Outcome(np.array([1, 0, 2]), np.array([6.0, 30, 9]), np.array([18.0, 30, 9]))
    assert outcome.to_records().tolist() == [(1, 12), (0, 30), (2, 9)]
    assert outcome.first_cause().to_records().tolist() == [(True, 12), (False, 30), (False, 30)]
    first = outcome.take(np.array([0]))
    assert (first.earliest, first.latest) == (6, 18)
