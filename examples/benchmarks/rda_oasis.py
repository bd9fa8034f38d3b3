"""The rDA measure on OASIS-1, against the paper's baseline and two standard markers.

The folder holds slabs.npz and subjects.csv.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVR

from sksurvssl import RandomizedDAEnsemble
from sksurvssl.estimators._rda.modalities import fit_schema
from sksurvssl.io import read_inputs
from sksurvssl.preprocessing import Dataset
from sksurvssl.trials import compare_markers


def rda(modalities, y, train, test):
    X = np.stack(modalities, axis=1)
    return RandomizedDAEnsemble(random_state=0).fit(X[train], y[train]).predict(X[test])


def kernel_svr(modalities, y, train, test, metric="rbf"):
    """Support vector regression on the sum of one kernel for each modality."""
    kernel = 0
    for volumes in modalities:
        voxels = volumes[:, volumes[train].mean(axis=0) > 0.1 * 255] / 255
        # Standardised voxels serve both kernels better than raw ones.
        voxels = (voxels - voxels[train].mean(axis=0)) / voxels[train].std(axis=0)
        part = pairwise_kernels(voxels, voxels[train], metric=metric)
        kernel = kernel + part / part[train].diagonal().mean()
    return SVR(kernel="precomputed").fit(kernel[train], y[train]).predict(kernel[test])


def linear_svr(*arguments):
    return kernel_svr(*arguments, metric="linear")


def grey_matter_svr(modalities, y, train, test):
    """RBF SVR on the rDA's grey matter, to tell the maps' gain from the learners'."""
    X = np.stack(modalities, axis=1)
    schema = fit_schema(read_inputs(X[train]), True, "auto", None)
    stacks = Dataset(schema, read_inputs(X)).volumes
    return kernel_svr([255 * stack[range(len(X))][:, 1] for stack in stacks], y, train, test)


def held_out(model, modalities, y, labelled, seed=0):
    """Predict labelled rows out of fold, and each other row with one of those folds' models."""
    rows, others = np.flatnonzero(labelled), np.flatnonzero(~labelled)
    splits = StratifiedKFold(5, shuffle=True, random_state=seed).split(rows, y[rows])
    folds = [(rows[a], np.append(rows[b], others[k::5])) for k, (a, b) in enumerate(splits)]
    values = Parallel(-1)(delayed(model)(modalities, y, *fold) for fold in folds)
    return np.concatenate(values)[np.concatenate([test for _, test in folds]).argsort()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[0], help="of the folds for the AUC"
    )
    arguments = parser.parse_args()
    folder = arguments.folder
    scans, subjects = [np.load(folder / "slabs.npz")["X"]], pd.read_csv(folder / "subjects.csv")
    healthy = (subjects["CDR"] == 0).to_numpy(float)
    models = {
        "linear SVR": linear_svr,
        "RBF SVR": kernel_svr,
        "RBF SVR on grey matter": grey_matter_svr,
        "rDA": rda,
    }
    for seed in arguments.seeds:
        for name, model in models.items():
            measure = held_out(model, scans, healthy, np.ones(len(healthy), bool), seed)
            print(f"Seed {seed}, {name}: AUC {roc_auc_score(healthy, measure):.3f}", flush=True)
    extremes = (subjects["CDR"] != 0.5).to_numpy()
    markers = pd.DataFrame(
        {name: held_out(m, scans, healthy, extremes) for name, m in models.items()}
    )
    markers = markers.join(subjects[["MMSE", "nWBV"]])
    table = compare_markers(markers, subjects["CDR"], healthy=0, demented=1, reference="RBF SVR")
    print(table.T.round(3).to_string())
