"""How far a person's risk moves when their scan changes, against the spread between people.

The folder is that of `ixi.py`. A model of each true risk is fitted on three quarters of the heads,
and the others are changed in each way. It also gives the peak memory, before any change is made.
"""

import argparse
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from changes import CHANGES
from hippocampus import draw_outcomes
from ixi import read_heads
from joblib import Parallel, delayed
from measure import hardware, peak_gb

from sksurvssl import DeepHitSurvival, TESSLPretrainer

HORIZON = 36  # months


def changed(change, path, seed):
    labels = Path(path).parents[1] / "labels" / Path(path).name
    head, brain = (nib.as_closest_canonical(nib.load(file)) for file in (path, labels))
    image = change(head, brain.get_fdata() > 0, np.random.default_rng(seed))
    return nib.Nifti1Image(image.get_fdata(dtype=np.float32), image.affine)


def risk_of(model, scans):
    return 1 - model.predict_survival_function(scans, times=[HORIZON])[:, 0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draw", type=int, default=0, help="of the outcomes")
    arguments = parser.parse_args()
    paths, _, risks = read_heads(arguments.folder)
    held_out = np.arange(len(paths)) % 4 == 0
    models = {}
    for name, risk in risks.items():
        y = draw_outcomes(risk.to_numpy(), arguments.draw)
        model = DeepHitSurvival(encoder=TESSLPretrainer(), random_state=0)
        models[name] = model.fit(paths[~held_out], y[~held_out])
    before = {name: risk_of(model, paths[held_out]) for name, model in models.items()}
    print(hardware())
    print(f"Peak memory for {len(paths)} heads: {peak_gb():.2f} GB")
    shares = {}
    for change in CHANGES:
        jobs = (delayed(changed)(change, path, seed) for seed, path in enumerate(paths[held_out]))
        scans = Parallel(-1)(jobs)
        shares[change.__name__] = {
            name: np.abs(risk_of(model, scans) - before[name]).mean() / before[name].std()
            for name, model in models.items()
        }
    table = pd.DataFrame(shares).T
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())
