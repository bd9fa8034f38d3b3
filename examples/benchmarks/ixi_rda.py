"""The rDA measure on raw heads, beside the paper's baseline, with simulated diagnoses.

The folder is that of `ixi.py`. Someone is healthy if their true risk, plus noise, is below 0.
"""

import argparse
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from ixi import read_heads
from measure import hardware
from rda_oasis import kernel_svr
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from sksurvssl import RandomizedDAEnsemble
from sksurvssl.preprocessing import Morphometry

NOISE = 0.5  # the risk's own deviation is 1


def raw_voxels(paths):
    """Halve each scan to 4 mm, with its bright tissue near 255."""
    volumes = [nib.load(path).get_fdata(dtype=np.float32) for path in paths]
    halved = [v.reshape(*np.ravel([[n // 2, 2] for n in v.shape])).mean((1, 3, 5)) for v in volumes]
    return np.stack([255 * volume / np.quantile(volume, 0.99) for volume in halved])


def score_fold(paths, tables, healthy, train, test):
    start = time.perf_counter()
    model = RandomizedDAEnsemble(random_state=0).fit(paths[train], healthy[train])
    elapsed = time.perf_counter() - start
    measures = {name: kernel_svr([table], healthy, train, test) for name, table in tables.items()}
    measures["rDA"] = model.predict(paths[test])
    scores = {name: roc_auc_score(healthy[test], values) for name, values in measures.items()}
    return scores | {"seconds a fit": elapsed}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draw", type=int, default=0, help="of the diagnoses")
    arguments = parser.parse_args()
    paths, _, risks = read_heads(arguments.folder)
    maps = Morphometry(voxel_size=4).fit_transform(paths)
    tables = {
        "SVR, raw voxels": raw_voxels(paths),
        "SVR, our tissue maps": 255 * maps / maps.mean(axis=1, keepdims=True) * maps.mean(),
    }
    scores = {}
    for name, risk in risks.items():
        noise = np.random.default_rng(arguments.draw).normal(0, NOISE, len(risk))
        healthy = (risk + noise < 0).to_numpy(float)
        folds = StratifiedKFold(4, shuffle=True, random_state=arguments.draw).split(paths, healthy)
        runs = [score_fold(paths, tables, healthy, *fold) for fold in folds]
        scores[name] = pd.DataFrame(runs).mean()
    table = pd.DataFrame(scores).T
    print(hardware())
    print(pd.concat([table, table.agg(["mean"])]).round(3).to_string())
