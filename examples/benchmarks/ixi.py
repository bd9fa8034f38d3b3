"""Concordance on raw whole-head T1 scans, with simulated outcomes.

The folder holds `subjects.csv` (subject, t1, labels, age), the scans, and their DLMUSE
segmentations. The segmentations only set the true risks; no model but the named one reads them.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import peers
from hippocampus import draw_outcomes
from joblib import Parallel, delayed
from measure import hardware

from sksurvssl import DeepHitSurvival, TESSLPretrainer
from sksurvssl.metrics import concordance_index, integrated_brier_score
from sksurvssl.model_selection import SurvivalKFold
from sksurvssl.preprocessing import Morphometry

TEMPORAL = [47, 48, 31, 32, 116, 117]  # hippocampi, amygdalae and entorhinal cortices
VENTRICLES = [51, 52]
TIMES = np.linspace(6, 48, 15)


def read_heads(folder):
    """Give the scans' paths, each label's share of the labelled voxels, and the three risks."""
    table = pd.read_csv(folder / "subjects.csv")
    counts = [
        pd.Series(np.asarray(nib.load(folder / path).dataobj, int).ravel()).value_counts()
        for path in table["labels"]
    ]
    volumes = pd.DataFrame(counts, table.index).fillna(0).drop(columns=0)
    shares = volumes.div(volumes.sum(axis=1), axis=0)
    risks = pd.DataFrame(
        {
            "temporal": -shares[TEMPORAL].sum(axis=1),
            "ventricles": np.log(shares[VENTRICLES].sum(axis=1)),
            "age": table["age"],
        }
    )
    paths = np.array([str(folder / path) for path in table["t1"]])
    return paths, shares.to_numpy(), (risks - risks.mean()) / risks.std(ddof=0)


def score_fold(paths, shares, risk, draw, fold):
    y = draw_outcomes(risk, draw)
    train, test = list(SurvivalKFold(4, random_state=draw).split(paths, y))[fold]
    start = time.perf_counter()
    model = DeepHitSurvival(encoder=TESSLPretrainer(), random_state=draw)
    model.fit(paths[train], y[train])
    elapsed = time.perf_counter() - start
    curves = model.predict_survival_function(paths[test], times=TIMES)
    from_volumes = peers.ridge_cox(shares[train], y[train], shares[test], TIMES)
    return {
        "true risk": concordance_index(y[test], risk[test]),
        "ridge Cox on the segmentation": concordance_index(y[test], -from_volumes.sum(axis=1)),
        "ours": model.score(paths[test], y[test]),
        "our IBS": integrated_brier_score(y[test], curves, TIMES),
        "seconds a fit": elapsed,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, nargs="+", default=range(4), help="of the outcomes")
    arguments = parser.parse_args()
    paths, shares, risks = read_heads(arguments.folder)
    # The workers share their alignments through a folder.
    cache = tempfile.TemporaryDirectory()
    os.environ.setdefault("SKSURVSSL_CACHE_DIR", cache.name)
    quality = Morphometry().fit(paths).quality(paths)
    print(f"{quality['flag'].sum()} heads flagged; the lowest fit is {quality['fit'].min():.2f}")
    runs = [(name, draw, fold) for name in risks for draw in arguments.draws for fold in range(4)]
    scores = Parallel(-1)(
        delayed(score_fold)(paths, shares, risks[name].to_numpy(), *run) for name, *run in runs
    )
    table = (
        pd.DataFrame(scores, pd.MultiIndex.from_tuples(runs)).groupby(level=0, sort=False).mean()
    )
    print(hardware())
    print(pd.concat([table, table.agg(["mean"])]).round(3).to_string())
