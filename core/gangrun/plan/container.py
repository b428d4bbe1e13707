"""Running a job in an image, through Apptainer or Singularity."""

from collections.abc import Sequence

from gangrun.agent.devices.detection import CUDA, HIP, ROCR
from gangrun.engine import Role
from gangrun.jobs import Node

RUNTIMES = ("apptainer", "singularity")
_DEVICE_FLAGS = {ROCR: "--rocm", HIP: "--rocm", CUDA: "--nv"}  # An AMD node has all three.


def wrap(
    role: Role, node: Node, argv: Sequence[str], env: dict[str, str | None], *, devices: bool
) -> Sequence[str]:
    """The command for a role that has an image. It adds to `env` what the runtime reads."""
    if not role.image:
        return argv
    runtime = next(name for name in RUNTIMES if name not in node.missing)
    # With this prefix a value beats the image's own, and stays off the command line.
    env |= {f"{runtime.upper()}ENV_{name}": value for name, value in env.items()}
    flags = (flag for variable, flag in _DEVICE_FLAGS.items() if variable in node.visibility)
    flag = next(flags, None) if devices else None
    binds = (word for mount in (node.cache, *role.mounts) for word in ("--bind", mount))
    # Without --no-eval, the runtime would have a shell expand the variables.
    return [runtime, "exec", "--no-eval", *filter(None, [flag]), *binds, role.image, *argv]
