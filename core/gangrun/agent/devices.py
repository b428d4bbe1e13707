"""Finding a node's accelerators, without loading any of their libraries."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping

CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
VARIABLES = {
    "nvidia": (CUDA,),
    "amd": (ROCR, HIP, CUDA),  # ROCR filters first; the others index into what it leaves.
    "ascend": ("ASCEND_RT_VISIBLE_DEVICES",),
    "xpu": ("XPU_VISIBLE_DEVICES",),
}


def find(env: Mapping[str, str], root: str = "/") -> tuple[list[str], list[str]]:
    """The devices' tokens, and the variables that select them, the one to set first."""
    hardware = _hardware(root)
    vendor = next((vendor for vendor, count in hardware.items() if count), None) or _guess(env)
    variables = VARIABLES[vendor]
    inherited = [name for name in variables if name in env]
    if inherited:
        chosen, tokens = inherited[0], _tokens(env[inherited[0]])
        if chosen == ROCR and len(inherited) > 1:
            tokens = _narrow(tokens, _tokens(env[inherited[1]]))
    else:
        chosen = HIP if vendor == "amd" else variables[0]
        listed = _ask_nvidia_smi(env) if vendor == "nvidia" else None
        tokens = [str(index) for index in range(hardware[vendor])] if listed is None else listed
    return tokens, [chosen, *(name for name in variables if name != chosen)]


def _guess(env: Mapping[str, str]) -> str:
    if HIP in env:
        return "amd"
    return next((vendor for vendor, names in VARIABLES.items() if env.get(names[0])), "nvidia")


def _tokens(mask: str) -> list[str]:
    tokens = []
    for token in map(str.strip, mask.split(",")):
        if token in ("", "NoDevFiles", "none", "void") or token.startswith("-"):
            break  # As in CUDA, an invalid token hides all that follow.
        tokens.append(token)
    return list(dict.fromkeys(tokens))


def _narrow(outer: list[str], inner: list[str]) -> list[str]:
    if inner == outer:  # Slurm writes the same numbers into each vendor's variable.
        return outer
    return [outer[int(index)] for index in inner if index.isdecimal() and int(index) < len(outer)]


def _hardware(root: str) -> dict[str, int]:
    files = _listing(os.path.join(root, "dev"))

    def count(prefix: str) -> int:
        return sum(bool(re.fullmatch(prefix + r"\d+", name)) for name in files)

    amd = _count_amd(root) if "kfd" in files else 0
    return {"nvidia": count("nvidia"), "amd": amd, "ascend": count("davinci"), "xpu": count("xpu")}


def _count_amd(root: str) -> int:
    topology = os.path.join(root, "sys/class/kfd/kfd/topology/nodes")
    found = 0
    for name in _listing(topology):
        # CPUs are listed too, and so are the GPUs that a container was not given.
        with contextlib.suppress(OSError), open(f"{topology}/{name}/properties") as file:
            minor = re.search(r"^drm_render_minor (\d+)", file.read(), re.MULTILINE)
            found += bool(minor and os.path.exists(f"{root}/dev/dri/renderD{minor[1]}"))
    return found


def _ask_nvidia_smi(env: Mapping[str, str]) -> list[str] | None:
    """Only the driver knows about MIG, and about devices that a cgroup hides."""
    folders = env.get("PATH", os.defpath).split(":")
    if not any(os.access(f"{folder}/nvidia-smi", os.X_OK) for folder in folders):
        return None
    import subprocess

    try:
        answer = subprocess.run(
            ["nvidia-smi", "-L"], env=env, capture_output=True, text=True, timeout=30, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    gpus = re.split(r"^(?=GPU \d+:)", answer.stdout, flags=re.MULTILINE)[1:]
    if "UUID: MIG-" not in answer.stdout:
        return [str(index) for index in range(len(gpus))]
    uuids = [re.findall(r"UUID: ([^)\s]+)", gpu) for gpu in gpus]
    return [uuid for whole, *slices in uuids for uuid in slices or [whole]]


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
