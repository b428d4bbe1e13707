"""GRPO on a task with a checkable answer: given a digit, count on from it."""

import argparse
import shutil
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn  # For a clean exit: a later import would hold the process group.
from fleet import Fleet
from policy import VOCABULARY, Policy
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

import gangrun

GROUP, LENGTH = 8, 3
ENTROPY_BONUS = 0.1


def roll_out(fleet: Fleet, weights: Path, temperature: float = 1.0) -> Tensor:
    """A group of sequences for each digit: the digit, and what the policy made of it."""
    prompts = torch.arange(VOCABULARY).repeat_interleave(GROUP).unsqueeze(1)
    sampling = {"max_new_tokens": LENGTH, "temperature": temperature, "ignore_eos": True}
    request = {"input_ids": prompts.tolist(), "sampling_params": sampling}
    answers = fleet.generate(request, weights, turn=dist.get_rank())
    return torch.cat([prompts, torch.tensor(answers)], dim=1)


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


def save(policy: Policy, optimizer: torch.optim.Optimizer, folder: Path) -> None:
    """By a rename, so that a checkpoint is whole or absent, whenever we are killed."""
    draft = folder.with_name("draft")
    policy.save(draft)
    torch.save(optimizer.state_dict(), draft / "optimizer")
    draft.rename(folder)
    if (old := int(folder.name) - 2) > 0:  # Servers start from step 0.
        shutil.rmtree(folder.with_name(str(old)), ignore_errors=True)


def show_counting(fleet: Fleet, weights: Path) -> None:
    greedy = roll_out(fleet, weights, temperature=0)[::GROUP]
    print("the servers count:", *("".join(map(str, row)) for row in greedy.tolist()))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--weights", type=Path, help="has a folder for each step, from 0")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--timeout", type=float, default=60, help="for a request to a server")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    leads, fleet = dist.get_rank() == 0, Fleet(args.timeout)
    done = max(int(folder.name) for folder in args.weights.glob("[0-9]*"))
    weights = args.weights / str(done)
    policy = Policy().load(weights)
    model = DistributedDataParallel(policy)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    if done:
        optimizer.load_state_dict(torch.load(weights / "optimizer"))
    if leads:
        fleet.update(weights)
        show_counting(fleet, weights)
    dist.barrier()

    for step in range(done + 1, args.steps + 1):
        sequences = roll_out(fleet, weights)
        rewards = reward(sequences)
        optimizer.zero_grad()
        loss(model(sequences[:, :-1]), sequences, rewards).backward()
        optimizer.step()

        weights = args.weights / str(step)
        if leads:
            save(policy, optimizer, weights)
            fleet.update(weights)
        mean = rewards.mean()
        dist.all_reduce(mean, dist.ReduceOp.AVG)  # Also holds each rank until the weights are in.
        gangrun.heartbeat()
        if leads and (step == 1 or step % 5 == 0):
            print(f"step {step:3}  mean reward {mean:.2f}  {'#' * round(40 * mean.item())}")
    if leads:
        show_counting(fleet, weights)
    del model  # For a clean exit: the model holds the process group too.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
