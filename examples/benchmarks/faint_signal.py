"""Concordance where the signal is faint beside the differences between anatomies.

Each cohort is made of a few real crops from the hippocampus folder, half of them mirrored. Every
copy gets a random warp and a simulated shrinkage, which sets its simulated outcome.
"""

import argparse
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from hippocampus import draw_outcomes, read_cohort
from joblib import Parallel, delayed
from scipy import ndimage
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis

from sksurvssl import DeepHitSurvival, TESSLPretrainer

SIDE = 24
N_TRAINING = 110
N_TEST = 290


def make_scans(paths, n_anatomies, rng):
    crops = [nib.load(path).get_fdata() for path in rng.choice(paths, n_anatomies, replace=False)]
    crops = [ndimage.zoom(c / np.median(c), SIDE / np.array(c.shape), order=1) for c in crops]
    places = np.indices((SIDE,) * 3)
    offsets = places - (SIDE - 1) / 2
    inwards = 0.6 * offsets * np.exp(-(offsets**2).sum(0) / 18)
    stages = rng.uniform(size=N_TRAINING + N_TEST)
    scans = []
    for row, stage in enumerate(stages):
        warp = ndimage.zoom(rng.normal(0, 0.3, (3, 4, 4, 4)), (1, 6, 6, 6), order=1)
        moved = places + stage * inwards + warp
        scan = 400 * ndimage.map_coordinates(
            crops[row % n_anatomies], moved, order=1, mode="nearest"
        )
        scans.append(scan[::-1] if row % 2 else scan)
    return np.array(scans), (stages - stages.mean()) / stages.std()


def score_cohort(paths, n_anatomies, seed):
    scans, risk = make_scans(paths, n_anatomies, np.random.default_rng([n_anatomies, seed]))
    y = draw_outcomes(risk, [n_anatomies, seed, 1])
    voxels = scans.reshape(len(scans), -1)
    cox = make_pipeline(PCA(60, whiten=True, random_state=0), CoxPHSurvivalAnalysis(alpha=30))
    models = {
        "PCA + Cox": (cox, voxels),
        "ours": (DeepHitSurvival(random_state=seed), scans),
        "ours, pretrained": (DeepHitSurvival(TESSLPretrainer(), random_state=seed), scans),
    }
    return {
        name: model.fit(X[:N_TRAINING], y[:N_TRAINING]).score(X[N_TRAINING:], y[N_TRAINING:])
        for name, (model, X) in models.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths, *_ = read_cohort(parser.parse_args().folder)
    runs = [(n_anatomies, seed) for n_anatomies in (1, 2, 3, 5, 9) for seed in range(6)]
    table = pd.DataFrame(Parallel(-1)(delayed(score_cohort)(paths, *run) for run in runs), runs)
    gains = table.sub(table["PCA + Cox"], axis=0)
    print(table.round(3).to_string())
    print(pd.DataFrame({"mean C": table.mean(), "least gain on PCA + Cox": gains.min()}).round(3))
