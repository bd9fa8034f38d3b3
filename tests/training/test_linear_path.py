import warnings

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis

from sksurvssl import DeepHitSurvival, TESSLPretrainer
from sksurvssl._training import fit_linear_path
from sksurvssl._training.hazards import HazardRegression
from sksurvssl._validation import Outcome
from sksurvssl.nn import Block
from sksurvssl.nn._networks import log_pmf_of_hazards
from tests.samples import TinyCNN, make_lesions, make_noise_visits, make_table, simulate_outcomes

KNOTS = np.array([0, 1, 2, 4, 7, 10.0])


@pytest.mark.parametrize("cause", [1, 2])
@pytest.mark.parametrize("variance", [0.01, 100])
def test_newtons_method_finds_the_minimum_of_the_plain_loss(cause, variance):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(40, 3))
    event = rng.integers(0, 3, 40)
    time = np.minimum(rng.exponential(3 * np.exp(-2 * z[:, 0])), 10)
    regression = HazardRegression.of(torch.tensor(z), Outcome.exact(event, time), KNOTS, cause)
    marginal, smooth = regression.marginal.numpy(), regression.smooth.numpy()

    def loss(point, rows):
        total = (point[:3] ** 2).sum() / (2 * variance) + (point[3:] ** 2).sum() / 8
        for row in rows:
            hazards = expit(marginal + smooth @ point[3:] + z[row] @ point[:3])
            for hazard, start, end in zip(hazards, KNOTS, KNOTS[1:], strict=False):
                if time[row] > end or (time[row] > start and event[row] > cause):
                    total -= np.log1p(-hazard)
                elif time[row] > start and event[row] == cause:
                    total -= np.log(hazard)
                elif time[row] > start and event[row] == 0:
                    total -= np.log1p(-hazard) * (time[row] - start) / (end - start)
        return total

    counted = torch.tensor(rng.random((2, 40)) < 0.8).double()
    solved = regression.solve(counted, torch.full((2, 3), variance).double())
    for point, rows in zip(solved.numpy(), counted, strict=True):
        best = minimize(loss, np.zeros(7), args=(np.flatnonzero(rows),))
        np.testing.assert_allclose(point, best.x, atol=5e-3)


def test_hazards_become_probabilities_cause_by_cause():
    logits = torch.randn(4, 3, generator=torch.Generator().manual_seed(0))
    expected, spared = torch.empty(3, 4), 1.0
    for step, cause in np.ndindex(4, 3):
        expected[cause, step] = spared * logits[step, cause].sigmoid()
        spared -= expected[cause, step].item()
    pmf = log_pmf_of_hazards(logits).exp()
    torch.testing.assert_close(pmf, torch.cat([expected.flatten(), torch.tensor([spared])]))


def make_faint_signal(seed, n_rows=400):
    """Lesions that vary far less than the heads, of which there are three, half mirrored."""
    rng = np.random.default_rng(seed)
    heads = 1 + 0.3 * rng.normal(size=(3, 7, 8, 6)).repeat(2, 1).repeat(2, 2).repeat(2, 3)
    severity = rng.normal(size=n_rows)
    X = np.array([heads[row % 3, :: 1 - 2 * (row % 2)] for row in range(n_rows)])
    X += 0.02 * rng.normal(size=X.shape)
    X[:, 5:9, 6:10, 4:8] -= 0.03 * severity[:, None, None, None]
    return 400 * X, simulate_outcomes(2 * severity, rng), severity


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("as_table", [False, True])
def test_a_faint_signal_is_found_and_its_curves_are_not_timid(seed, as_table):
    scans, y, severity = make_faint_signal(seed)
    voxels = scans.reshape(len(scans), -1)
    peer = make_pipeline(PCA(60, whiten=True, random_state=0), CoxPHSurvivalAnalysis(alpha=30))
    expected = peer.fit(voxels[:110], y[:110]).score(voxels[110:], y[110:])
    X = voxels if as_table else scans
    model = DeepHitSurvival(random_state=seed).fit(X[:110], y[:110])
    assert model.score(X[110:], y[110:]) > max(expected - 0.02, 0.78)
    survival = model.predict_survival_function(X[110:], times=[24])[:, 0]
    truth = np.exp(-np.exp(2 * severity[110:]))
    assert np.abs(survival - truth).mean() < 0.15
    assert survival.std() == pytest.approx(truth.std(), rel=0.2)


def test_a_network_that_learns_nothing_in_time_leaves_the_linear_model():
    X, _, y = make_lesions(240)
    model = DeepHitSurvival(backbone=TinyCNN, max_epochs=1, random_state=0).fit(X[:160], y[:160])
    assert model.linear_loss_ < model.history_[0]["valid_loss"]
    assert model.score(X[160:], y[160:]) > 0.7


@pytest.mark.parametrize("encoder", [None, TESSLPretrainer(max_epochs=1)])
def test_a_fit_no_better_than_one_curve_warns(encoder):
    model = DeepHitSurvival(encoder, random_state=0)
    with pytest.warns(UserWarning, match="no better than one curve") as caught:
        model.fit(*make_noise_visits(100))
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        model.fit(*make_table(200))


def test_a_constant_table_gets_the_marginal_curve():
    _, y = make_table(300)
    with pytest.warns(UserWarning, match="no better than one curve"):
        model = DeepHitSurvival(random_state=0).fit(np.ones((300, 2)), y)
    survival = model.predict_survival_function(np.ones((1, 2)), times=[5])
    assert survival.item() == pytest.approx((y["time"] > 5).mean(), abs=0.02)


def test_one_measure_in_hundreds_is_singled_out_where_components_miss_it():
    rng = np.random.default_rng(0)
    features = torch.tensor(rng.normal(size=(120, 250)), dtype=torch.float32)
    y = simulate_outcomes(1.5 * features[:, 7].numpy(), rng)
    folds = np.arange(120) % 4 == np.arange(4)[:, None]

    def share_of_the_truth(block):
        weights, _ = fit_linear_path(
            features,
            [block],
            Outcome.exact(y["event"].astype(int), y["time"]),
            np.linspace(0, 60, 7),
            folds=folds,
            held_out=np.zeros((1, 120), bool),
            rows_a_subject=1,
        )
        return weights[0, 7, 0] / weights.norm()

    assert share_of_the_truth(Block(250, torch.ones(250) / 250)) > 0.95
    assert share_of_the_truth(Block(250)) < 0.7
