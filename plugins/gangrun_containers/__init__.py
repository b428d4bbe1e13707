"""The container runtimes `apptainer`, `docker` and `podman`."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence

from gangrun import Contained, Container, ContainerRuntime, Node, Role, hookimpl

_OF_APPTAINER = (".sif", ".simg", ".img", ".sqsh", "/")
_RDMA, _SOCKET = "/dev/infiniband", "/var/run/docker.sock"


@hookimpl
def gangrun_container_runtimes() -> Mapping[str, ContainerRuntime]:
    return {"apptainer": Apptainer(), "docker": Docker(), "podman": Podman()}


class Apptainer(ContainerRuntime):
    programs = "apptainer", "singularity"

    def takes(self, image: str) -> bool:
        return _is_file_or_url(image)

    def wrap(self, program: str, job: Contained) -> Contained:
        # With this prefix a value beats the image's own, and stays off the command line.
        env = {**job.env, **{f"{program.upper()}ENV_{k}": value for k, value in job.env.items()}}
        devices = {"nvidia": ["--nv"], "amd": ["--rocm"]}.get(_vendor(job.node), [])
        devices *= job.has_devices
        run_dir = (path for path in _run_dir(job) if not {*",:"} & {*path})  # Those would split it.
        binds = (
            word
            for mount in (job.node.cache, *run_dir, *job.role.mounts)
            for word in ("--bind", mount)
        )
        # Without --no-eval, the runtime would have a shell expand the variables.
        own = [program, "exec", "--no-eval", *devices, *binds, job.role.image or ""]
        return job._replace(argv=[*own, *job.argv], env=env)


class _Detached(ContainerRuntime):
    """What Docker and Podman have in common."""

    files = _RDMA, _SOCKET
    nvidia: Sequence[str]
    """All, since the job's mask then counts as it does on the node."""
    at_once: Sequence[str] = ()

    def takes(self, image: str) -> bool:
        return not _is_file_or_url(image)

    def problem(self, role: Role, node: Node) -> str:
        env, name = node.env or {}, self.programs[0]
        if "SLURM_JOB_ID" in env:
            return f"{name} would escape this Slurm job's limits; use an image of Apptainer's"
        if node.env is not None and not node.user:
            return f"{name} is for the backends local and ssh; use an image of Apptainer's"
        if node.present and not _vendor(node):
            return f"{name} can be given only NVIDIA's and AMD's devices; start it in `command`"
        if odd := [key for key in role.env if not (key.isascii() and key.isidentifier())]:
            return f"the variable {odd[0]} cannot be passed into {name}; use letters, digits and _"
        if odd := [m for m in role.mounts if m.split(":")[2:] not in ([], ["ro"], ["rw"])]:
            return f"write the mount {odd[0]} as PATH, PATH:PATH or PATH:PATH:ro"
        return ""

    def wrap(self, program: str, job: Contained) -> Contained:
        node = job.node
        start = [program, "run", "--detach", "--rm", "--log-driver=none", "--no-healthcheck"]
        start += ["--network=host", "--ipc=host", "--pid=host", "--security-opt=label=disable"]
        # What a job wrote beside its mounts would be lost, so that fails at once.
        start += ["--read-only", "--pids-limit=-1", f"--ulimit=locks={node.mark}", *self.user(node)]
        if node.present and job.has_devices:
            amd = ["--device=/dev/kfd", "--device=/dev/dri"]
            start += {"nvidia": self.nvidia, "amd": amd}[_vendor(node)]
        start += [f"--device={_RDMA}"] * (_RDMA not in node.missing)
        start += [*_mounts(job), f"--workdir={node.folder or os.getcwd()}", "--name"]
        shell = ["--entrypoint=/bin/sh", "--", (job.role.image or "").removeprefix("docker://")]
        remove = [program, "rm", "--force", "--volumes", *self.at_once]
        # The home folder is mounted, but its packages are for the node's Python.
        env = {"PYTHONNOUSERSITE": "1", **job.env}
        return job._replace(env=env, container=Container(start=start, shell=shell, remove=remove))

    @abstractmethod
    def user(self, node: Node) -> Sequence[str]:
        """The flags with which files belong to the user, and the limits are the user's."""


class Docker(_Detached):
    programs, nvidia = ("docker",), ("--gpus=all",)

    def problem(self, role: Role, node: Node) -> str:
        daemon = (node.env or {}).get("DOCKER_HOST")
        if "/run/user/" in daemon if daemon else _SOCKET in node.missing:
            remedy = "start one, or use Podman: rootless Docker lacks the node's network"
            return f"{node.name} has no Docker daemon of root's; {remedy}"
        return super().problem(role, node)

    def user(self, node: Node) -> Sequence[str]:
        user, group, *more = node.user or ("<user>", "<group>")
        return [f"--user={user}:{group}", *(f"--group-add={g}" for g in more), *_limits(node)]


class Podman(_Detached):
    programs, nvidia, at_once = ("podman",), ("--device=nvidia.com/gpu=all",), ("--time=0",)

    def user(self, node: Node) -> Sequence[str]:
        """Its root is the user, whose own limit on locked memory it cannot exceed."""
        is_root = (node.user or ())[:1] == (0,)
        return ["--user=0:0", *(_limits(node) if is_root else ["--group-add=keep-groups"])]


def _is_file_or_url(image: str) -> bool:
    return image.startswith(("/", ".", "~")) or image.endswith(_OF_APPTAINER) or "://" in image


def _limits(node: Node) -> Iterator[str]:
    return (f"--ulimit={name}={most}:{most}" for name, most in node.limits.items())


def _vendor(node: Node) -> str:
    masks = node.visibility
    if "HIP_VISIBLE_DEVICES" in masks or "ROCR_VISIBLE_DEVICES" in masks:
        return "amd"
    return "nvidia" * ("CUDA_VISIBLE_DEVICES" in masks)


def _run_dir(job: Contained) -> list[str]:
    folder = job.env.get("GANGRUN_RUN_DIR") or ""
    return [folder] * (folder.startswith("/") and folder not in job.node.missing)


def _mounts(job: Contained) -> Iterator[str]:
    """Those that Apptainer makes unasked, and the role's. A path that is missing is not made."""
    node, found = job.node, dict[str, str]()
    folder = node.folder or os.getcwd()
    home = (node.env or {}).get("HOME", "")
    usual = [home, folder, node.cache, "/tmp", "/var/tmp", *_run_dir(job)]
    usual.append("/dev/pts" * job.has_terminal)
    for source, target, *mode in [
        *([path, path] for path in usual if path and path != "/"),
        *((mount if ":" in mount else f"{mount}:{mount}").split(":") for mount in job.role.mounts),
    ]:
        paths = (home + p[1:] if f"{p}/".startswith("~/") else p for p in (source, target))
        source, target = (os.path.normpath(os.path.join(folder, path)) for path in paths)
        fields = (f"source={source}", f"target={target}")  # They are read as a line of CSV.
        quoted = ('"{}"'.format(f.replace('"', '""')) if {*',"'} & {*f} else f for f in fields)
        found[target] = ",".join(["--mount=type=bind", *quoted, *["readonly"] * (mode == ["ro"])])
    yield from found.values()
