"""The one allocation that a config's several keys, and the command line, must agree on."""

import attrs

from gangrun import Allocation, Component, Refusal
from gangrun_areal.config import Config

SERVER, TRAINER = "llm_server", "trainer"
_PARTS = ("rollout", "actor")


def has_backend_strings(config: Config) -> bool:
    """From v1.0 on. Before that, `actor.backend` was a bare `fsdp`."""
    return any(":" in str(config.get(f"{part}.backend", "")) for part in _PARTS)


def allocation_of(config: Config, option: str | None) -> Allocation:
    """At most a server and a trainer, since critics and references live in the trainer's ranks."""
    key = "allocation_mode"
    stated = _parsed(config, key, config.get(key)) if config.get(key) else None
    if has_backend_strings(config):
        texts = (config.get(f"{part}.backend") for part in _PARTS)
        key = "rollout.backend and actor.backend"
        parts = [*map(str, filter(None, texts)), *["eval"] * (not config.has("actor"))]
        chosen = _parsed(config, key, ("|" if _is_colocated(config) else "+").join(parts))
        if stated and any(part not in _shape(stated) for part in _shape(chosen)):
            raise config.refusal("allocation_mode", f"it differs from {key}, {chosen}; remove it")
        chosen = chosen if _is_colocated(config) else stated or chosen
    elif stated is None:
        raise config.refusal(key, "say how to divide the devices, as in sglang:d4+fsdp:d4")
    else:
        chosen = stated
    names = {True: SERVER, False: TRAINER}
    if option:  # It replaces ours, so the roles must have its names.
        asked = Allocation.from_str(option)
        if _shape(asked) != _shape(chosen) or len(asked.components) > 2:
            raise Refusal(f"--allocation differs from what the script reads, {chosen}; set {key}")
        usual = {True: "rollout", False: TRAINER}
        names |= {part.inference: part.name or usual[part.inference] for part in asked.components}
    kept = _essentials(chosen)[: 1 if config.get("server_only") and chosen.gen else 2]
    groups = (
        tuple(attrs.evolve(part, name=names[part.inference]) for part in group if part in kept)
        for group in chosen.groups
    )
    return Allocation(tuple(filter(None, groups)))


def _is_colocated(config: Config) -> bool:
    strategies = {part: config.section(f"{part}.scheduling_strategy") for part in _PARTS}
    return any(
        own.get("type") == "colocation" and {part, own.get("target")} == set(_PARTS)
        for part, own in strategies.items()
    )


def _parsed(config: Config, key: str, text: object) -> Allocation:
    try:
        return Allocation.from_str(str(text))
    except ValueError as error:
        raise config.refusal(key, str(error)) from None


def _essentials(allocation: Allocation) -> list[Component]:
    others = [part for part in allocation.components if not part.inference]
    actor = [part for part in others if part.name == "actor"] or others
    return [*filter(None, [allocation.gen]), *actor[:1]]


def _shape(allocation: Allocation) -> list[Component]:
    return [attrs.evolve(part, name=None) for part in _essentials(allocation)]
