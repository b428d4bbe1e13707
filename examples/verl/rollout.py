"""Stands in for vLLM: each worker samples from a copy of the model, with transformers."""

from types import SimpleNamespace

import torch
from transformers import AutoModelForCausalLM
from verl.workers.rollout.base import BaseRollout
from verl.workers.rollout.replica import RolloutReplica, TokenOutput


class Rollout(BaseRollout):
    """The part in a worker, to which verl gives the new weights after each step."""

    here = None

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.model = AutoModelForCausalLM.from_pretrained(self.model_config.local_path)
        Rollout.here = self

    async def update_weights(self, weights, global_steps, **_):
        self.model.load_state_dict(dict(weights))
        self.step = global_steps

    async def resume(self, tags):
        pass

    async def release(self):
        pass

    @torch.no_grad()
    def sample(self, prompt_ids, sampling_params, **_):
        tokens, log_probs = [], []
        temperature = max(sampling_params["temperature"], 1e-6)
        end = self.model.config.eos_token_id
        while len(tokens) < self.config.response_length and end not in tokens:
            logits = self.model(torch.tensor([prompt_ids + tokens])).logits[0, -1]
            choices = torch.distributions.Categorical(logits=logits / temperature)
            tokens.append(int(choices.sample()))
            log_probs.append(float(choices.logits[tokens[-1]]))
        step = {"global_steps": self.step}
        return TokenOutput(token_ids=tokens, log_probs=log_probs, extra_fields=step)


class Replica(RolloutReplica):
    """It starts no server, but passes each request on to its worker."""

    async def launch_servers(self):
        (worker,) = self.workers

        def remote(**request):
            return worker.__ray_call__.remote(lambda _: Rollout.here.sample(**request))

        self._server_address = f"worker-{self.replica_rank}"
        self._server_handle = SimpleNamespace(generate=SimpleNamespace(remote=remote))
