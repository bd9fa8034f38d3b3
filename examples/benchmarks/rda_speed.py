"""The rDA's training speed against a plain loop, and a fit of the paper's full size."""

import argparse
from functools import partial

import numpy as np
import torch
from measure import compare, hardware, peak_gb, seconds
from plain import plain_learner

from sksurvssl import RandomizedDAEnsemble
from sksurvssl._training.autoencoders import Curriculum, Labels, parameter_groups, train_learners
from sksurvssl.estimators._rda.learners import draw_hyperparameters, split_into_groups
from sksurvssl.nn._autoencoders import AutoencoderStack

N_SUBJECTS = 223


def against_plain_loop(block_size, n_plain=2):
    """Time one group over all 9 draws, and `n_plain` of its blocks one learner at a time."""
    n_blocks = len(split_into_groups(np.empty((333, block_size)), N_SUBJECTS)[0])
    x = torch.rand(n_blocks, N_SUBJECTS, block_size) - 0.5
    labels = Labels((x[:, :, 0] > 0).float(), torch.ones(n_blocks, N_SUBJECTS), hazard=False)
    draws = draw_hyperparameters(9, 2, 29, np.random.RandomState(0))

    def one_at_a_time():
        # It gets the same cheap corruption masks, and reads only its own block.
        for block in range(n_plain):
            own = Labels(labels.target[[block]], labels.exposure[[block]], hazard=False)
            for draw in draws:
                generator = torch.Generator()
                start = AutoencoderStack(1, [block_size, *draw.widths], generator)
                plan = Curriculum(x[[block]], own, draw, generator)
                batches = (b for epoch in range(plan.n_epochs) for b, _ in plan.epoch(epoch))
                plain_learner(
                    start, 0, batches, partial(parameter_groups, learning_rate=draw.learning_rate)
                )

    def batched():
        return [train_learners(x, labels, draw, 0, []) for draw in draws]

    ours = seconds(batched, repeats=2) / n_blocks
    compare(
        f"9 learners on a block of {block_size}", seconds(one_at_a_time, repeats=2) / n_plain, ours
    )


def full_size(n_anatomical):
    rng = np.random.default_rng(0)
    X, y = rng.random((N_SUBJECTS, 3, 80, 80, 80), dtype=np.float32), np.arange(N_SUBJECTS) % 2
    # Shared light and dark regions in scanner units, which the defaults take for anatomy.
    X[:, :n_anatomical] += 3 + np.sin(np.indices(X.shape[2:]) / 3).sum(axis=0) / 2
    X[:, :n_anatomical] *= 100
    X[y == 0, :, 30:40, 30:40, 30:40] *= 0.8
    model = RandomizedDAEnsemble(random_state=0)
    elapsed, peak = seconds(lambda: model.fit(X, y)), peak_gb()
    covered = len(np.unique(np.concatenate([group.blocks for group in model.groups_], axis=None)))
    print(
        f"Full size: {elapsed:.0f} s, {peak:.1f} GB with the data, "
        f"{covered:,} of {len(model.feature_importances_):,} columns covered"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="1000 x 9 learners on 3 x 80³ voxels")
    parser.add_argument("--anatomical", type=int, default=1, help="how many of the 3 are like T1")
    arguments = parser.parse_args()
    print(hardware())
    if arguments.full:
        full_size(arguments.anatomical)
    else:
        against_plain_loop(128)
        against_plain_loop(1538)
