"""Federated averaging over an ideal channel, in pfl-research with its PyTorch backend."""

import itertools
import os
from collections.abc import Callable
from typing import Any

import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data import FederatedDataset
from pfl.data.dataset import Dataset
from pfl.hyperparam import NNTrainHyperParams
from pfl.metrics import Metrics, Weighted
from pfl.model.pytorch import PyTorchModel
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks.peers.harness import serve
from benchmarks.peers.torch_models import CLASSIFIERS, accuracy, load_tensors


def run(job: Any, data: dict[str, Tensor], seed: int) -> float:
    torch.manual_seed(seed)
    network: Any = CLASSIFIERS[job.model]()
    if job.channels_last:
        network.to(memory_format=torch.channels_last)
    network.loss = lambda x, label: cross_entropy(network(x), label)
    network.metrics = lambda x, label: {"samples": Weighted.from_unweighted(len(x))}  # no evaluation on devices
    shares = torch.randperm(len(data["label"])).view(job.clients, -1)
    scores = []

    def samples_of(client: int) -> Dataset:
        rows = shares[client][torch.randint(shares.shape[1], (job.local_steps * job.batch_size,))]
        return Dataset((data["x"][rows], data["label"][rows]))

    class Evaluate(TrainingProcessCallback):
        def after_central_iteration(self, metrics: Any, model: Any, *, central_iteration: int) -> tuple[bool, Metrics]:
            if (central_iteration + 1) % job.eval_every == 0 or central_iteration + 1 == job.rounds:
                scores.append(accuracy(network, data["test_x"], data["test_label"]))
            return False, Metrics()

    FederatedAveraging().run(
        NNAlgorithmParams(job.rounds, job.rounds, train_cohort_size=job.clients, val_cohort_size=0),
        SimulatedBackend(FederatedDataset(samples_of, itertools.cycle(range(job.clients)).__next__), None),
        PyTorchModel(network, torch.optim.SGD, torch.optim.SGD(network.parameters(), lr=1.0)),
        NNTrainHyperParams(local_num_epochs=1, local_learning_rate=job.learning_rate, local_batch_size=job.batch_size),
        callbacks=[Evaluate()],
        send_metrics_to_platform=False,
    )
    return scores[-1]


def prepare(job: Any) -> Callable[[list[dict[str, Any]]], list[float]]:
    os.environ["PFL_PYTORCH_DEVICE"] = job.device
    data = load_tensors(job)
    return lambda runs: [run(job, data, **settings) for settings in runs]


if __name__ == "__main__":
    serve(prepare)
