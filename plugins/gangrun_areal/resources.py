"""What a role asks of its nodes, under `launcher` or, in newer configs, `scheduling_spec`."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from gangrun_areal.config import Config

FOR_ALL = {"TOKENIZERS_PARALLELISM": "true", "CUDA_DEVICE_MAX_CONNECTIONS": "1"}
_THREADS = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS"),
)
# A step here runs an agent and not a rank, and is told nothing by a shell.
_NOT_FOR_AGENTS = re.compile(
    r"(?<!\S)(--(mpi|chdir)[= ]\S+|-K\S*|--kill-on-bad-exit\S*|--label|-l|--unbuffered)(?!\S)"
)
_OTHER_FOLDER = re.compile(r"""--chdir[= ](?!["']?\$\{?PWD\}?["']?(\s|$))""")


@attrs.frozen(kw_only=True)
class Resources:
    """`cpus` and `megabytes` are for each device."""

    cpus: int
    megabytes: int
    env: Mapping[str, object]
    site: Mapping[str, Any]

    @classmethod
    def at(cls, config: Config, key: str, cpus: int = 8, gigabytes: int = 32) -> "Resources":
        """Those of one `SchedulingSpec`."""
        _check(config, key, site := config.section(key))
        cpus, memory = config.count(f"{key}.cpu", cpus), config.count(f"{key}.mem", gigabytes) << 10
        return cls(cpus=cpus, megabytes=memory, env=config.section(f"{key}.env_vars"), site=site)

    @classmethod
    def of(cls, config: Config, *, server: bool) -> "Resources":
        if config.section(key := f"{'rollout' if server else 'actor'}.scheduling_spec.0"):
            return cls.at(config, key)
        who = "inference_server" if server else "trainer"
        site = config.section("launcher.slurm")
        _check(config, "launcher.slurm", site)
        settings = str(config.get(f"launcher.{who}_env_vars", "")).rstrip(", ")
        # A comma separates only where a name follows, so that a value may be a list.
        pairs = [pair.partition("=") for pair in re.split(r",(?= *\w+=)", settings) if pair]
        if not all(equals for _, equals, _ in pairs):
            raise config.refusal(f"launcher.{who}_env_vars", "expected the form A=1,B=2")
        return cls(
            cpus=config.count(f"launcher.{who}_cpus_per_gpu", 8),
            megabytes=config.count(f"launcher.{who}_mem_per_gpu", 32 << 10),
            env={name.strip(): value for name, _, value in pairs},
            site={**site, "image": site.get(f"{who}_image")},
        )

    @property
    def image(self) -> str | None:
        return None if self.site.get("container_type") == "none" else self.site.get("image")

    def variables(self) -> dict[str, object]:
        return {k: {"text": v} for k, v in {**thread_variables(self.cpus), **self.env}.items()}

    def on_a_cluster(self, devices: int) -> dict[str, Any]:
        """The keys of a role with that many devices in each job."""
        keys: dict[str, Any] = {"cpus": self.cpus * devices, "mem": f"{self.megabytes * devices}M"}
        if self.site.get("container_type") == "none":
            keys["image"] = "none"
        elif self.image:
            keys |= {"image": self.image, "mounts": _items(self.site.get("mount")) or None}
        return keys


def thread_variables(cpus: int) -> dict[str, object]:
    return {name: os.environ.get(name, cpus) for name in _THREADS}


def slurm_section(config: Config, roles: Sequence[Resources]) -> dict[str, Any]:
    """All roles share one allocation, and one step on each node."""
    sites = [role.site for role in roles if any(role.site.values())]

    def agreed(key: str, ours: str, tidy: Callable[[Any], Any]) -> Any:
        first, *others = [tidy(site.get(key) or "") for site in sites] or [None]
        if any(other != first for other in others):
            remedy = f"make it the same for all, or move it to --set slurm.{ours}=..."
            raise config.refusal(key, f"the roles differ, but share one allocation; {remedy}")
        return first

    section = {
        "nodelist": agreed("nodelist", "nodelist", lambda text: [text] if text else []),
        "exclude": list(dict.fromkeys(site["exclude"] for site in sites if site.get("exclude"))),
        "setup": agreed("additional_bash_cmds", "setup", list),
        "srun_args": agreed("srun_additional_args", "srun_args", _for_agents),
    }
    if section["setup"] and any(role.image for role in roles):
        raise config.refusal(
            "additional_bash_cmds",
            "launch cannot run these within the image; move variables to env_vars, and lines that"
            " may run outside it to --set slurm.setup=...",
        )
    if any(_OTHER_FOLDER.search(site.get("srun_additional_args") or "") for site in sites):
        remedy = "jobs run in the folder of `launch`; start it there, and remove --chdir"
        raise config.refusal("srun_additional_args", remedy)
    return {key: value for key, value in section.items() if value}


def _for_agents(args: str) -> str:
    return _NOT_FOR_AGENTS.sub("", args).strip()


def _check(config: Config, key: str, site: Mapping[str, Any]) -> None:
    for name, kind, form in (
        ("additional_bash_cmds", list, "a list of lines"),
        *((name, str, "one string") for name in ("srun_additional_args", "nodelist", "exclude")),
    ):
        if site.get(name) and not isinstance(site[name], kind):
            raise config.refusal(f"{key}.{name}", f"expected {form}")


def _items(text: object) -> list[str]:
    return [item.strip() for item in str(text or "").split(",") if item.strip()]
