"""Registration of raw heads: overlap, folding and speed, beside ANTsPy's N4 and SyN.

The folder is that of `ixi.py`. ANTs is given the true brain mask, which we have to find.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import ants
import nibabel as nib
import numpy as np
import pandas as pd
from measure import compare, hardware, seconds
from nibabel.processing import resample_to_output
from nilearn.datasets import load_mni152_template

from sksurvssl.io import clear_cache
from sksurvssl.preprocessing import Morphometry

STRUCTURES = {
    "hippocampi": [47, 48],
    "ventricles": [51, 52],
    "thalami": [59, 60],
    "caudates": [36, 37],
    "putamina": [57, 58],
    "brain stem": [35],
    "cortex": range(100, 208),
}


def dice(label_maps):
    """Give each structure's mean overlap between consecutive heads."""
    scores = {}
    for name, labels in STRUCTURES.items():
        masks = [np.isin(label_map, labels) for label_map in label_maps]
        scores[name] = np.mean(
            [2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairwise(masks)]
        )
    return scores | {"mean": np.mean(list(scores.values()))}


def folded(morphometry, path):
    """Give the share of the brain where the warp turns inside out, by warping coordinates."""
    scan = nib.load(path)
    world = nib.affines.apply_affine(scan.affine, np.moveaxis(np.indices(scan.shape), 0, -1))
    images = (nib.Nifti1Image(world[..., axis], scan.affine) for axis in range(3))
    slopes = [np.gradient(morphometry.to_template(path, image).get_fdata()) for image in images]
    brain = morphometry.to_template(path).get_fdata() > 0
    return np.mean(np.linalg.det(np.array(slopes)[:, :, brain].T) <= 0)


def with_ants(template, path, labels_path):
    labels = ants.image_read(str(labels_path))
    mask = labels.threshold_image(1, np.inf)
    brain = ants.n4_bias_field_correction(ants.image_read(str(path)), mask=mask) * mask
    return labels, ants.registration(template, brain, "SyN")["fwdtransforms"]


def finer(paths, folder):
    """Write copies at 1 mm, as a scanner gives them, and their labels."""
    for path in paths:
        copy = folder / f"{path.parent.name}_{path.name}"
        image = resample_to_output(nib.load(path), 1, order=int(path.parent.name != "labels"))
        nib.Nifti1Image(image.get_fdata().astype(np.int16), image.affine).to_filename(copy)
        yield copy


def race(name, template, scans, labels):
    results = []
    theirs = seconds(lambda: results.extend(map(with_ants, [template] * len(scans), scans, labels)))
    clear_cache()
    ours = seconds(lambda: Morphometry().fit_transform(scans))
    compare(f"Seconds a head at {name}", theirs / len(scans), ours / len(scans))
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--heads", type=int, default=12)
    arguments = parser.parse_args()
    table = pd.read_csv(arguments.folder / "subjects.csv")[: arguments.heads]
    scans, labels = ([arguments.folder / path for path in table[c]] for c in ("t1", "labels"))
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        load_mni152_template(2).to_filename(Path(folder, "template.nii"))
        template = ants.image_read(f"{folder}/template.nii")
        morphometry = Morphometry().fit(scans[:1])  # each side has now read its template
        results = race("2 mm", template, scans, labels)
        copies = [list(finer(paths[:4], Path(folder))) for paths in (scans, labels)]
        race("1 mm", template, *copies)
    overlaps = {
        "ANTs": dice(
            [ants.apply_transforms(template, *r, "genericLabel").numpy() for r in results]
        ),
        "ours": dice(
            [
                np.asarray(morphometry.to_template(*p).dataobj)
                for p in zip(scans, labels, strict=True)
            ]
        ),
    }
    print(pd.DataFrame(overlaps).round(3).to_string())
    shares = [folded(morphometry, scan) for scan in scans]
    print(f"Folded: {np.mean(shares):.3%} of the brain, and {np.max(shares):.3%} at worst")
