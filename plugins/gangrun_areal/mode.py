"""Whether a script runs in every rank of a trainer (SPMD), or as the single controller."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from gangrun import read_text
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


def need_for_controller(config: Config, argv: Sequence[str]) -> str | None:
    """What keeps the script from working in the other mode, if anything is known to."""
    if not (has_backend_strings(config) and config.has("rollout")):
        return None
    reasons = {
        "a rollout with no actor": not config.has("actor"),
        "LoRA": config.get("actor.use_lora") or config.get("rollout.use_lora"),
        "a workflow with proxy workers": uses_proxies(config, argv),
        "`_version: v2`": "v2" in (config.get("actor._version"), config.get("rollout._version")),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def is_controller(config: Config, given: Mapping[str, Any], need: str | None) -> bool:
    mode = given.get("areal", {}).get("mode", "auto")
    if mode == "controller" and not has_backend_strings(config):
        remedy = "the single controller is for AReaL v1.0, whose configs have it, as in fsdp:d4"
        raise config.refusal("actor.backend", remedy)
    return mode == "controller" or (mode == "auto" and bool(need))
