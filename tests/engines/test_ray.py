"""Real Ray, with every outside contact turned off or replaced."""

import os
import re
import signal

import pytest

from gangrun.testing.harness import eventually
from support import need_program

pytestmark = [pytest.mark.engines, pytest.mark.timeout(600)]

DRIVER = """
import ray
from job_helpers import *

@ray.remote(num_gpus=1, num_cpus=0)
class Worker:
    def where(self):
        return os.uname().nodename, os.environ["CUDA_VISIBLE_DEVICES"]

    def divide(self):
        return 1 / 0

ray.init()
workers = [Worker.remote() for _ in range(int(ray.cluster_resources()["GPU"]))]
mark(sys.argv[1], [os.environ["RAY_AUTH_TOKEN"], sorted(ray.get([w.where.remote() for w in workers]))])
"""  # noqa: E501
SMALL = {"include_dashboard": "False", "object_store_memory": 100_000_000}


@pytest.mark.parametrize("version", ["ray-old", "frameworks"])
def test_actors_run_on_both_hosts_and_ones_exception_is_the_cause(
    on, python_with, quiet_ray, version
):
    harness, frameworks = on("ssh"), python_with(version)
    (harness.folder / "driver.py").write_text(f"{DRIVER}ray.get(workers[-1].divide.remote())")
    calls = "connect,sendto,sendmsg,sendmmsg"
    trace = f"{need_program('strace')} -f --seccomp-bpf -e trace={calls} -s 0 -o trace.$$"
    (traced := harness.folder / "traced").write_text(f'#!/bin/sh\nexec {trace} {frameworks} "$@"')
    traced.chmod(0o755)
    server = {"service": True, "gpus": 1, "nodes": "node2", "command": "sleep 600"}
    roles = {"server": server, "ray": {"engine": "ray", "python": str(traced), "args": SMALL}}
    roles["driver"] = {"python": str(traced), "command": "python driver.py seen"}
    launch = harness.run(roles, "--gpus-per-node", "2", env=quiet_ray).ends_with(1, 500)
    token, places = harness.await_mark("seen")
    assert places == [["node1", "0"], ["node1", "1"], ["node2", "1"]]
    shown = "\n".join(launch.record["cause"]["lines"])
    assert shown.endswith("ZeroDivisionError: division by zero")
    assert shown.startswith("in ray::Worker.divide() (pid=")
    assert "line 11, in divide" in shown
    assert token not in (launch.directory / "run.json").read_text()
    for node in ("node1", "node2"):
        assert (launch.directory / "logs/ray" / node / "raylet.out").stat().st_size
    assert f"ray's own logs: {launch.directory}/logs/ray" in launch.record["report"]
    eventually(lambda: not harness.survivors())
    traces = "".join(path.read_text() for path in harness.folder.glob("trace.*"))
    addresses = {
        a.removeprefix("::ffff:") for a in re.findall(r'(?:inet_addr\(|AF_INET6, )"(.*?)"', traces)
    }
    assert {a for a in addresses if not a.startswith(("10.77.0.", "127.", "::1"))} == set()
    assert len(addresses) >= 2


def test_sigkill_of_launch_leaves_nothing_of_ray(on, frameworks, quiet_ray):
    harness = on("ssh")
    (harness.folder / "driver.py").write_text(f"{DRIVER}forever()")
    roles = {"ray": {"engine": "ray", "python": frameworks, "args": SMALL}}
    roles["driver"] = {"python": frameworks, "command": "python driver.py seen"}
    launch = harness.run(roles, "--gpus-per-node", "1", env=quiet_ray)
    harness.await_mark("seen")
    assert sum("raylet" in command[0] for command in harness.survivors()) == 2
    launch.send(signal.SIGKILL)
    eventually(lambda: not harness.survivors())


def test_two_runs_share_a_host_and_each_has_its_drivers_code(on, frameworks, quiet_ray):
    harness = on("local")
    script = f"{DRIVER}await_mark('a', 'b'); sys.exit(int(sys.argv[2]))"
    (harness.folder / "driver.py").write_text(script)
    env = quiet_ray | {"TMPDIR": os.environ.get("TMPDIR", "/tmp")}
    options = ["--ray", "--gpus-per-node=1", *(f"-e{k}={v}" for k, v in env.items())]
    options += [f"--set=roles.{role}.python={frameworks}" for role in ("ray", "trainer")]
    options += [f"--set=roles.ray.args.{flag}={value}" for flag, value in SMALL.items()]
    (long := harness.folder / ("long" * 20)).mkdir()  # Too long for the path of a socket.
    first = harness.launch(*options, "driver.py", "a", "0", env={"TMPDIR": str(long)})
    second = harness.launch(*options, "--set=roles.ray.ports.workers=50", "driver.py", "b", "7")
    first.ends_with(0, 300)
    second.ends_with(7, 300)
    assert harness.await_mark("a")[0] != harness.await_mark("b")[0]
    assert list(long.glob("*/run-*")) == []


def test_why_sees_an_async_actor_wait_for_a_rank_that_never_comes(on, frameworks, quiet_ray):
    script = """
import os, ray

@ray.remote(num_cpus=0)
class Worker:
    async def join(self):
        import torch.distributed
        address = f"tcp://{os.environ['GANGRUN_HOST']}:{os.environ['STORE']}"
        torch.distributed.init_process_group("gloo", address, rank=0, world_size=2)

worker = Worker.remote()
ray.get(worker.join.remote())
"""
    harness = on("ssh", "node1")
    (harness.folder / "driver.py").write_text(script)
    roles = {"ray": {"engine": "ray", "python": frameworks, "args": SMALL, "ports": ["store"]}}
    roles["ray"]["env"] = {"STORE": "{port.store}"}
    roles["driver"] = {"python": frameworks, "command": "python driver.py"}
    launch = harness.run(roles, env=quiet_ray)
    said = "rank 1 in ray/0 has not entered init_process_group"
    eventually(lambda: said in harness.command("why", launch.directory, code=None))
