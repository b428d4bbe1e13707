"""Finding a node's accelerators, from its variables, its driver's list or its device files."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Mapping, Sequence

from .. import wire

CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
VARIABLES = {
    "nvidia": (CUDA,),
    "amd": (ROCR, HIP, CUDA),  # ROCR filters first; the others index into what it leaves.
    "ascend": ("ASCEND_RT_VISIBLE_DEVICES",),
    "xpu": ("XPU_VISIBLE_DEVICES",),
}
TYPE_CHECKING = False
if TYPE_CHECKING:
    _Listed = Sequence[wire.Message] | None


def find(
    env: Mapping[str, str], listed: _Listed = None, root: str = "/"
) -> tuple[list[str], list[str]]:
    """The devices' tokens, and the variables that select them, the one to set first.

    Only NVIDIA's driver, which has `listed` them, knows about MIG and about what a cgroup hides.
    """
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
        count = len(listed) if listed is not None and vendor == "nvidia" else hardware[vendor]
        tokens = [str(index) for index in range(count)]
        if listed and any(device.get("instances") for device in listed):
            tokens = [
                name for one in listed for name in one.get("instances") or [one.get("uuid", "")]
            ]
    return tokens, [chosen, *(name for name in variables if name != chosen)]


def by_token(listed: _Listed, token: str) -> wire.Message | None:
    """The driver's entry for a number, the start of a UUID, or a MIG instance."""
    for index, device in enumerate(listed or ()):
        is_named = len(token) > 4 and device.get("uuid", "").startswith(token)
        if token == str(index) or is_named:
            return device
        if token in device.get("instances", ()):
            return {**device, **device["instances"][token]}
    return None


def count_files() -> int:
    return sum(_hardware("/").values())


def reader(env: Mapping[str, str]) -> Callable[[], wire.Message] | None:
    """A function that asks NVIDIA's driver about its devices, if this node has one.

    Only the function calls the driver, and so may hang.
    """
    from .nvml import DriverError, Nvml

    try:
        library: Nvml | None = Nvml()
    except OSError:
        library = None
    has_tool = any(os.access(f"{folder}/nvidia-smi", os.X_OK) for folder in os.get_exec_path(env))

    def read() -> wire.Message:
        try:
            return {"devices": library.devices() if library else _ask_nvidia_smi(env), "error": ""}
        except (DriverError, OSError) as error:
            return {"devices": [], "error": str(error)}

    return read if library or has_tool else None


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
        names = (name for name in files if re.fullmatch(prefix + r"\d+", name))
        return sum(_may_open(os.path.join(root, "dev", name)) for name in names)

    amd = _count_amd(root) if "kfd" in files else 0
    return {"nvidia": count("nvidia"), "amd": amd, "ascend": count("davinci"), "xpu": count("xpu")}


def _count_amd(root: str) -> int:
    topology = os.path.join(root, "sys/class/kfd/kfd/topology/nodes")
    found = 0
    for name in _listing(topology):
        # CPUs are listed too, and so are the GPUs that a container was not given.
        with contextlib.suppress(OSError), open(f"{topology}/{name}/properties") as file:
            minor = re.search(r"^drm_render_minor (\d+)", file.read(), re.MULTILINE)
            found += bool(minor and _may_open(f"{root}/dev/dri/renderD{minor[1]}"))
    return found


def _ask_nvidia_smi(env: Mapping[str, str]) -> list[wire.Message]:
    """Where the library cannot be loaded, its tool still lists the devices."""
    import subprocess

    answer = subprocess.run(["nvidia-smi", "-L"], env=env, capture_output=True, text=True)
    if answer.returncode:
        raise OSError(" ".join(f"nvidia-smi says: {answer.stdout} {answer.stderr}".split())[:300])
    gpus = re.split(r"^(?=GPU \d+:)", answer.stdout, flags=re.MULTILINE)[1:]
    uuids = [re.findall(r"UUID: ([^)\s]+)", gpu) or [""] for gpu in gpus]
    return [{"uuid": whole, "instances": {name: {} for name in parts}} for whole, *parts in uuids]


def _may_open(path: str) -> bool:
    """A cgroup may deny a device that `/dev` lists."""
    return os.access(path, os.R_OK | os.W_OK)


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
