"""CREWS's Algorithm 1 in PyTorch: a loop that skips absent encoders, and the same under vmap over runs."""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call, grad, stack_module_state, vmap
from torch.nn.functional import cross_entropy, one_hot

from benchmarks.peers.harness import serve
from benchmarks.peers.torch_models import ENCODERS, Aggregator, compiled_if_asked, load_tensors

BATCH, RATE, DECAY = 64, 6e-3, 0.05
MU, ALIGN_EVERY, LAMBDA_0, GAMMA = 0.5, 10, 0.9, 0.1


def rate_at(t: int, rounds: int) -> float:
    return RATE * (1 + math.cos(math.pi * t / rounds)) / 2


def draw_replay(present: Tensor, count: Tensor, age: Tensor) -> tuple[Tensor, Tensor]:
    """R_t and lambda_t of Eq 10-15, over the last axis. `count` and `age` include this round."""
    seen = count > 0
    priority = -(count - present.float() + 1).log() + (seen * (-GAMMA * age).exp()).sqrt()
    chance = (priority - priority.mean(-1, keepdim=True)).sigmoid()
    replayed = ~present & seen & (torch.rand_like(chance) < chance)
    return replayed, LAMBDA_0 ** ((age * replayed).sum(-1) / replayed.sum(-1).clamp(min=1))


def replay_loss(aggregate: Callable, cache: Tensor, pooled: Tensor, class_sizes: Tensor) -> Tensor:
    """Eq 14. Samples of one class replay the same features, so each class is scored once."""
    losses = cross_entropy(aggregate(cache, pooled.float()), torch.arange(len(class_sizes)), reduction="none")
    weights = class_sizes * pooled.any(0)
    return (weights * losses).sum() / weights.sum().clamp(min=1)


def last_of_each_class(label: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Its place in the batch, and the size of the class."""
    members = one_hot(label, classes)
    return (members * torch.arange(BATCH)[:, None]).amax(-2), members.sum(-2)


@torch.no_grad()
def expected_accuracy(z: Tensor, aggregator: Aggregator, label: Tensor, drop_rate: float) -> float:
    """Exact, over the non-empty subsets, from embeddings that are computed once."""
    members = (torch.arange(1, 2 ** len(z))[:, None] >> torch.arange(len(z)) & 1).float()
    size = members.sum(1)
    law = (1 - drop_rate) ** size * drop_rate ** (len(z) - size)
    logits = aggregator.phi(torch.tensordot(members / size[:, None], aggregator.psi(z), 1))
    return (law @ (logits.argmax(-1) == label).float().mean(1) / law.sum()).item()


def new_networks(job: Any, data: dict[str, Tensor], seed: int) -> tuple[list[Any], Aggregator]:
    torch.manual_seed(seed)
    first = ENCODERS[job.encoder](*data["x"].shape[2:])
    return [copy.deepcopy(first) for _ in data["x"]], Aggregator(int(data["label"].max()) + 1)


def _encode(network: Any, x: Tensor) -> Tensor:
    return network(x)


def run(job: Any, data: dict[str, Tensor], seed: int) -> float:
    encoders, aggregator = new_networks(job, data, seed)
    receivers, classes = len(encoders), int(data["label"].max()) + 1
    layers = list(zip(*(network.parameters() for network in encoders), strict=True))
    # A parameter with no gradient is skipped, so an absent encoder keeps its weights and its optimiser state.
    parameters = [*aggregator.parameters(), *(parameter for layer in layers for parameter in layer)]
    optimizer = torch.optim.AdamW(parameters, RATE, weight_decay=DECAY, fused=True)
    count, age = torch.zeros(receivers), torch.zeros(receivers)
    cache, valid = torch.zeros(receivers, classes, 32), torch.zeros(receivers, classes, dtype=torch.bool)
    encode = compiled_if_asked(job, _encode)  # the server's shapes change from round to round

    for t in range(job.rounds):
        present = torch.rand(receivers) >= job.drop_rate
        count, age = count + present, (age + 1) * ~present
        if arrived := present.nonzero()[:, 0].tolist():
            rows = torch.randint(len(data["label"]), (BATCH,))
            label = data["label"][rows]
            z = torch.stack([encode(encoders[k], data["x"][k].index_select(0, rows)) for k in arrived])
            loss = cross_entropy(aggregator(z), label)
            last, class_sizes = last_of_each_class(label, classes)
            cache[arrived] = torch.where(class_sizes[:, None] > 0, z.detach()[:, last], cache[arrived])
            valid |= present[:, None] & (class_sizes > 0)
            replayed, weight = draw_replay(present, count, age)
            if replayed.any():
                loss = loss + weight * replay_loss(aggregator, cache[replayed], valid[replayed], class_sizes)
            optimizer.zero_grad()
            loss.backward()
            optimizer.param_groups[0]["lr"] = rate_at(t, job.rounds)
            optimizer.step()
        with torch.no_grad():
            for layer in layers if (t + 1) % ALIGN_EVERY == 0 else ():
                torch._foreach_lerp_(list(layer), [torch.stack(layer).mean(0)] * receivers, MU)
            if (t + 1) % job.eval_every == 0 or t + 1 == job.rounds:
                z = torch.stack([network(x) for network, x in zip(encoders, data["test_x"], strict=True)])
                score = expected_accuracy(z, aggregator, data["test_label"], job.drop_rate)
    return score


class MaskedAdamW:
    """AdamW on stacked networks, of which only some take each step."""

    def __init__(self, params: dict[str, Tensor]) -> None:
        self.params, self.steps = params, torch.zeros(())
        self.moments = {name: (torch.zeros_like(value), torch.zeros_like(value)) for name, value in params.items()}

    def step(self, gradients: dict[str, Tensor], moving: Tensor, rate: float) -> None:
        self.steps = self.steps + moving
        for name, value in self.params.items():
            shape = (*moving.shape, *[1] * (value.ndim - moving.ndim))
            on, steps = moving.float().view(shape), self.steps.clamp(min=1).view(shape)
            first, second = self.moments[name]
            first.lerp_(gradients[name], 0.1 * on)
            second.lerp_(gradients[name].square(), 0.001 * on)
            direction = first / (second / (1 - 0.999**steps)).sqrt_().add_(1e-8)
            value.mul_(1 - rate * DECAY * on).addcmul_(direction, on / (1 - 0.9**steps), value=-rate)


def run_under_vmap(job: Any, data: dict[str, Tensor], seeds: list[int]) -> list[float]:
    """Every encoder of every run is computed, and the absent ones are masked."""
    all_encoders, aggregators = zip(*(new_networks(job, data, seed) for seed in seeds), strict=True)
    runs, receivers, classes = len(seeds), len(data["x"]), int(data["label"].max()) + 1
    stacked = stack_module_state([network for networks in all_encoders for network in networks])[0]
    theta = {name: value.detach().unflatten(0, (runs, receivers)) for name, value in stacked.items()}
    phi = {name: value.detach() for name, value in stack_module_state(list(aggregators))[0].items()}
    optimizers = MaskedAdamW(theta), MaskedAdamW(phi)
    encode = vmap(lambda params, x: functional_call(all_encoders[0][0], params, x))

    def loss(theta: Any, phi: Any, x: Tensor, label: Tensor, present: Tensor, *replay: Tensor) -> tuple[Tensor, Tensor]:
        def aggregate(z: Tensor, weights: Tensor) -> Tensor:
            return functional_call(aggregators[0], phi, (z, weights))

        z = encode(theta, x)
        nominal = cross_entropy(aggregate(z, present.float()[:, None]), label)
        return nominal + replay[0] * replay_loss(aggregate, *replay[1:]), z

    gradient = vmap(grad(loss, (0, 1), has_aux=True), (0, 0, 1, 0, 0, 0, 0, 0, 0))
    count, age = torch.zeros(runs, receivers), torch.zeros(runs, receivers)
    cache, valid = torch.zeros(runs, receivers, classes, 32), torch.zeros(runs, receivers, classes, dtype=torch.bool)
    for t in range(job.rounds):
        present = torch.rand(runs, receivers) >= job.drop_rate
        count, age = count + present, (age + 1) * ~present
        rows = torch.randint(len(data["label"]), (runs, BATCH))
        label = data["label"][rows]
        last, class_sizes = last_of_each_class(label, classes)
        replayed, weight = draw_replay(present, count, age)
        replay = weight, cache, valid & replayed[..., None], class_sizes
        gradients, z = gradient(theta, phi, data["x"][:, rows], label, present, *replay)
        for optimizer, slopes, moving in zip(optimizers, gradients, (present, present.any(1)), strict=True):
            optimizer.step(slopes, moving, rate_at(t, job.rounds))
        fresh = present[..., None] & (class_sizes[:, None] > 0)
        cache, valid = torch.where(fresh[..., None], z.take_along_dim(last[:, None, :, None], 2), cache), valid | fresh
        for value in theta.values() if (t + 1) % ALIGN_EVERY == 0 else ():
            value.lerp_(value.mean(1, keepdim=True), MU)
        if (t + 1) % job.eval_every == 0 or t + 1 == job.rounds:
            scores = []
            for index, aggregator in enumerate(aggregators):
                aggregator.load_state_dict({name: value[index] for name, value in phi.items()})
                z = encode({name: value[index] for name, value in theta.items()}, data["test_x"])
                scores.append(expected_accuracy(z, aggregator, data["test_label"], job.drop_rate))
    return scores


def prepare(job: Any) -> Callable[[list[dict[str, Any]]], list[float]]:
    data = load_tensors(job)
    if job.device != "cpu":  # the default device costs time in every call
        torch.set_default_device(job.device)
    if job.vmap:
        return lambda runs: run_under_vmap(job, data, [settings["seed"] for settings in runs])
    return lambda runs: [run(job, data, **settings) for settings in runs]


if __name__ == "__main__":
    serve(prepare)
