"""GRPO on a task with a checkable answer: given a digit, count on from it."""

import argparse
import json
import shutil
import urllib.request
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from policy import VOCABULARY, Policy
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from gangrun import discovery

GROUP, LENGTH = 8, 3
ENTROPY_BONUS = 0.1


def post(server: discovery.Server, path: str, body: dict[str, Any]) -> Any:
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(server.url + path, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=120) as response:
        return json.load(response)


def roll_out(server: discovery.Server, temperature: float = 1.0) -> Tensor:
    """A group of sequences for each digit: the digit, and what the policy made of it."""
    prompts = torch.arange(VOCABULARY).repeat_interleave(GROUP).unsqueeze(1)
    sampling = {"max_new_tokens": LENGTH, "temperature": temperature, "ignore_eos": True}
    answers = post(
        server, "/generate", {"input_ids": prompts.tolist(), "sampling_params": sampling}
    )
    return torch.cat([prompts, torch.tensor([answer["output_ids"] for answer in answers])], dim=1)


def reward(sequences: Tensor) -> Tensor:
    """The share of digits that are one more than the digit before."""
    return ((sequences[:, :-1] + 1) % VOCABULARY == sequences[:, 1:]).float().mean(dim=1)


def loss(logits: Tensor, sequences: Tensor, rewards: Tensor) -> Tensor:
    """A sequence's advantage is its reward beside the others of its group."""
    groups = rewards.view(-1, GROUP)
    advantages = (groups - groups.mean(1, keepdim=True)) / (groups.std(1, keepdim=True) + 1e-6)
    choices = torch.distributions.Categorical(logits=logits)
    gain = advantages.view(-1, 1) * choices.log_prob(sequences[:, 1:])
    return -(gain + ENTROPY_BONUS * choices.entropy()).mean()


def push_weights(policy: Policy, folder: Path) -> None:
    policy.save(folder)
    for server in discovery.servers("rollout"):
        answer = post(server, "/update_weights_from_disk", {"model_path": str(folder)})
        if not answer["success"]:
            raise RuntimeError(f"{server.address} did not take the weights: {answer}")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--weights", type=Path, help="has a folder for each step, from 0")
    parser.add_argument("--steps", type=int, default=60)
    args = parser.parse_args()

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    policy = Policy().load(args.weights / "0")
    model = DistributedDataParallel(policy)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)

    def show_counting() -> None:
        greedy = roll_out(discovery.wait_for("rollout")[0], temperature=0)[::GROUP]
        print("the servers count:", *("".join(map(str, row)) for row in greedy.tolist()))

    if rank == 0:
        show_counting()
    for step in range(1, args.steps + 1):
        servers = discovery.wait_for("rollout")
        sequences = roll_out(servers[rank % len(servers)])
        rewards = reward(sequences)
        optimizer.zero_grad()
        loss(model(sequences[:, :-1]), sequences, rewards).backward()
        optimizer.step()

        if rank == 0:
            push_weights(policy, args.weights / str(step))
            if step > 1:
                shutil.rmtree(args.weights / str(step - 1))
        mean = rewards.mean()
        dist.all_reduce(mean, dist.ReduceOp.AVG)  # Also holds each rank until the weights are in.
        if rank == 0 and (step == 1 or step % 5 == 0):
            print(f"step {step:3}  mean reward {mean:.2f}  {'#' * round(40 * mean.item())}")
    if rank == 0:
        show_counting()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
