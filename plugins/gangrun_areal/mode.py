"""Whether a script runs in every rank of a trainer (SPMD), or as the single controller."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from gangrun import Refusal, read_text
from gangrun_areal.allocation import has_backend_strings
from gangrun_areal.config import Config

_AGENT_WORKFLOW = re.compile(
    r"^[^#\n]*\bareal\.workflow\.(openai|anthropic|langchain)", re.MULTILINE
)


def uses_proxies(config: Config, argv: Sequence[str]) -> bool:
    """Agent workflows need proxy workers. AReaL's own are often named only in the script."""
    with contextlib.suppress(ValueError):
        if config.has("rollout") and _AGENT_WORKFLOW.search(read_text(argv[0])):
            return True
    return any(map(config.get, ("rollout.openai", "rollout.agent")))


def why_controller(config: Config, argv: Sequence[str], given: Mapping[str, Any]) -> str | None:
    """What the single controller is chosen for, or None if the script runs in every rank."""
    mode = given.get("areal", {}).get("mode", "auto")
    if not has_backend_strings(config):
        if mode == "controller":
            remedy = "the single controller is for AReaL v1.0, whose configs have it, as in fsdp:d4"
            raise config.refusal("actor.backend", remedy)
        return None
    need = _need(config, argv)
    if mode == "spmd" and need:
        raise Refusal(f"AReaL runs {need} only as the single controller; drop areal.mode=spmd")
    wishes = {
        "areal.mode": mode == "controller",
        "a rollout with no actor": mode == "auto" and not config.has("actor"),
        "scheduler.type": mode == "auto" and config.get("scheduler.type"),
    }
    return need or _first(wishes)


def _need(config: Config, argv: Sequence[str]) -> str | None:
    """What keeps the script from working in every rank, if anything is known to."""
    reasons = {
        "LoRA": config.get("actor.use_lora") or config.get("rollout.use_lora"),
        "a workflow with proxy workers": uses_proxies(config, argv),
        "awex": config.get("actor.weight_update_mode") == "awex",
        "`_version: v2`": "v2" in (config.get("actor._version"), config.get("rollout._version")),
    }
    return _first(reasons) if config.has("rollout") else None


def _first(reasons: Mapping[str, object]) -> str | None:
    return next((reason for reason, holds in reasons.items() if holds), None)
