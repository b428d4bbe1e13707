"""The checks that `launch doctor` runs on each node. This file is sent there as text."""

from __future__ import annotations

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

MARKER = "gangrun-checkup:"
_GIGABYTE = 1 << 30
_CONNECT_TIMEOUT = 5.0
# A package may be published under another name for each kind of device.
_ASK_VERSION = """
import importlib.metadata as m, sys
names = [sys.argv[1] + end for end in ("", "-gpu", "-cpu", "-rocm", "-xpu", "-npu")]
print(next(found for name in names for found in m.distributions(name=name)).version)
"""
# Unlike importlib.util.find_spec, this imports no parent package.
_FIND_MODULE = """
import sys
from importlib.machinery import PathFinder
path = None
for part in sys.argv[1].split("."):
    finders = [PathFinder] if path else sys.meta_path
    spec = next(filter(None, (finder.find_spec(part, path) for finder in finders)))
    path = list(spec.submodule_search_locations or ["/nowhere"])
"""


def programs(wanted: list[list[str]]) -> Iterator[tuple[bool, str]]:
    for role, python, package in wanted:
        command = [os.path.expanduser(python), "-c", _ASK_VERSION, package]
        try:
            answer = subprocess.run(command, capture_output=True, text=True)
        except OSError as error:
            yield False, f"cannot run {python} ({error.strerror}); set roles.{role}.python"
            continue
        if answer.returncode:
            yield False, f"{python} has no {package}; install it, or set roles.{role}.python"
        else:
            yield True, f"{role} has {package} {answer.stdout.strip()}"


def modules(wanted: list[list[str]]) -> Iterator[tuple[bool, str]]:
    for role, python, module, path in wanted:
        command = [os.path.expanduser(python), "-c", _FIND_MODULE, module]
        env = {**os.environ, "PYTHONPATH": path}
        try:
            is_found = not subprocess.run(command, env=env, capture_output=True).returncode
        except OSError:
            is_found = False
        if not is_found:
            yield False, f"{python} has no module {module}; install it, or set roles.{role}.python"


def models(wanted: list[list[str]]) -> Iterator[tuple[bool, str]]:
    for role, model in wanted:
        if not os.path.exists(os.path.expanduser(model)):
            yield False, f"there is no model at {model}; copy it there, or set roles.{role}.model"


def folders_and_limits(cache: str, has_devices: bool) -> Iterator[tuple[bool, str]]:
    for folder, remedy in (
        ("/dev/shm", "NCCL and data loaders need more; enlarge it"),
        (cache, "compile caches need more; free some, or set TMPDIR"),
        (os.getcwd(), "free some"),
    ):
        if (free := shutil.disk_usage(folder).free if os.path.isdir(folder) else 0) < _GIGABYTE:
            yield False, f"{folder} has {free >> 20} MB free; {remedy}"
    if not os.access(".", os.W_OK):
        yield False, f"jobs cannot write to {os.getcwd()}; choose another folder, if they must"
    if (files := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) < 4096:
        remedy = "raise it with `ulimit -n 65536`, as in `setup`"
        yield False, f"the open-file limit is {files}; {remedy}"
    locked = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if has_devices and locked != resource.RLIM_INFINITY and locked < _GIGABYTE:
        remedy = "NCCL over InfiniBand needs more; raise `memlock` in /etc/security/limits.conf"
        yield False, f"at most {locked >> 10} KB of memory can be locked; {remedy}"
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
        if os.environ.get(name):
            yield False, f"{name} is set; unset it if a client of the servers ignores no_proxy"


def reach(targets: list[list[Any]]) -> Iterator[tuple[bool, str]]:
    deadline = time.monotonic() + _CONNECT_TIMEOUT  # A peer may not be listening yet.
    for name, host, port, remedy in targets:
        while True:
            try:
                socket.create_connection((host, port), _CONNECT_TIMEOUT).close()
                break
            except OSError as error:
                if time.monotonic() > deadline:
                    where = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
                    yield False, f"cannot reach {name} at {where} ({error}); {remedy}"
                    break
                time.sleep(0.1)


def run_checks(task: dict[str, Any]) -> None:
    family = socket.AF_INET6 if ":" in task["address"] else socket.AF_INET
    with socket.create_server((task["address"], task["port"]), family=family):
        print(MARKER + json.dumps({"time": time.time()}), flush=True)
        findings = [
            *programs(task["programs"]),
            *folders_and_limits(task["cache"], bool(task["devices"])),
        ]
        findings += [*modules(task["modules"]), *models(task["models"])]
        findings += reach(task["targets"])
        print(MARKER + json.dumps({"findings": findings}), flush=True)
        signal.pause()  # Peers may still be connecting.


if __name__ == "__main__":
    run_checks(json.loads(sys.argv[1]))
