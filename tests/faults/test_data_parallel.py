import os
import socket
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch

from sksurvssl import DeepHitSurvival, TESSLPretrainer
from tests.samples import TinyCNN, make_lesions, make_table
from tests.training.test_gradients import FirstGradient


def train():
    (scans, _, y), table, gradients = make_lesions(21), make_table(65), {}
    common = {"device": "cpu", "precision": "float32", "random_state": 0}
    encoder = TESSLPretrainer(
        TinyCNN, batch_size=7, chunk_size=2, callbacks=[FirstGradient(gradients)]
    )
    on_scans = DeepHitSurvival(encoder.set_params(max_epochs=2), gamma=0.5, max_epochs=2, **common)
    # Batches of 2 end with one of a single row, which leaves a process without work.
    on_table = DeepHitSurvival(batch_size=2, patience=2, **common).fit(*table)
    losses = [
        [epoch["valid_loss"] for epoch in m.history_] for m in (on_scans.fit(scans, y), on_table)
    ]
    return gradients, losses, on_scans.predict(scans)


@pytest.mark.slow
def test_two_processes_train_the_model_of_one(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, *launch.split(), "-m", __name__, tmp_path]
    subprocess.run(command, env=environment, check=True, timeout=200)
    gradients, losses, risk = train()
    assert len(losses[1]) < 100
    for rank in "01":
        shared = torch.load(tmp_path / rank, weights_only=False)
        torch.testing.assert_close(shared[0], gradients, rtol=1e-3, atol=1e-5)
        torch.testing.assert_close(shared[1], losses, rtol=1e-3, atol=0)
        np.testing.assert_allclose(shared[2], risk, rtol=1e-3)


if __name__ == "__main__":
    torch.save(train(), f"{sys.argv[1]}/{os.environ['RANK']}")
    with pytest.raises(ValueError, match="same parameters, X and y"):
        DeepHitSurvival().fit(*make_table(30, seed=int(os.environ["RANK"])))
    # Whatever still holds the group keeps its threads running, which can abort the exit.
    group = weakref.ref(torch.distributed.group.WORLD)
    torch.distributed.destroy_process_group()
    assert group() is None
