"""Print the weights that pfl-research reaches with FedAvg, FedProx and SCAFFOLD on a small least-squares problem.

    .venv-pfl/bin/python -m benchmarks.peers.pfl_rules > tests/fl_jax/pfl_rules.json

Every step sees a device's whole data, so nothing is random but the problem, which is printed too.
"""

import contextlib
import importlib.metadata
import itertools
import json
import sys
from typing import Any

import numpy as np
import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, FedProx, FedProxParams, NNAlgorithmParams
from pfl.algorithm.scaffold import SCAFFOLD, SCAFFOLDParams
from pfl.data import FederatedDataset
from pfl.data.dataset import Dataset
from pfl.data.user_state import InMemoryUserStateStorage
from pfl.hyperparam import NNTrainHyperParams
from pfl.metrics import Weighted
from pfl.model.pytorch import PyTorchModel

PROBLEM = {"rounds": 6, "steps": 4, "rate": 0.05, "mu": 0.7}


def train(rule: str, x: np.ndarray, y: np.ndarray, sizes: list[int]) -> list[float]:
    network: Any = torch.nn.Linear(x.shape[1], 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    network.loss = lambda x, y: ((network(x)[:, 0] - y) ** 2).mean() / 2
    network.metrics = lambda x, y: {"samples": Weighted.from_unweighted(len(x))}
    shares = list(zip(*(torch.tensor(array, dtype=torch.float32).split(sizes) for array in (x, y)), strict=True))
    devices = FederatedDataset(
        lambda k: Dataset(shares[k], user_id=str(k)), itertools.cycle(range(len(sizes))).__next__
    )
    shared = (PROBLEM["rounds"], PROBLEM["rounds"], len(sizes), 0)
    algorithm, settings = {
        "sgd": lambda: (FederatedAveraging(), NNAlgorithmParams(*shared)),
        "fedprox": lambda: (FedProx(), FedProxParams(*shared, mu=PROBLEM["mu"])),
        "scaffold": lambda: (
            SCAFFOLD(),
            SCAFFOLDParams(
                *shared,
                population=len(sizes),
                use_gradient_as_control_variate=False,
                user_state_storage=InMemoryUserStateStorage(),
            ),
        ),
    }[rule]()
    algorithm.run(
        settings,
        SimulatedBackend(devices, None, postprocessors=[WeightByDatapoints()]),
        PyTorchModel(network, torch.optim.SGD, torch.optim.SGD(network.parameters(), lr=1.0)),
        NNTrainHyperParams(
            local_num_epochs=PROBLEM["steps"], local_learning_rate=PROBLEM["rate"], local_batch_size=None
        ),
        send_metrics_to_platform=False,
    )
    return network.weight.detach()[0].tolist()


if __name__ == "__main__":
    generator, sizes = np.random.default_rng(0), [2, 4, 6]
    x = (generator.normal(size=(12, 3)) * np.repeat([0.5, 1, 2], sizes)[:, None]).round(2)
    y = generator.normal(size=12).round(2)
    with contextlib.redirect_stdout(sys.stderr):
        weights = {rule: train(rule, x, y, sizes) for rule in ("sgd", "fedprox", "scaffold")}
    problem = PROBLEM | {"x": x.tolist(), "y": y.tolist(), "sizes": sizes}
    print(json.dumps({"pfl": importlib.metadata.version("pfl"), **problem, "weights": weights}))
