"""Python's handle on `testbed.sh`."""

import contextlib
import os
import subprocess
from pathlib import Path

import psutil

from gangrun.testing import Site
from gangrun.testing.harness import eventually
from support import SERVERS, need_program, need_root
from support.etcd import Etcd


class Testbed:
    __test__ = False

    def __init__(self, n_nodes, *, slurm=False, nodes="", partitions="", gres=""):
        self._layout = [f"NODES={nodes}", f"PARTITIONS={partitions}", f"GRES={gres}"]
        need_root()
        for program in ("ip", "sshd", "ssh-keygen", *(["slurmctld", "munged"] if slurm else [])):
            need_program(program)
        # Not under /tmp, which a test may hide from a host; and short, since it holds sockets.
        self.folder = Path(f"/var/tmp/gangrun-testbed-{os.urandom(4).hex()}")
        self.nodes = [f"node{number}" for number in range(1, n_nodes + 1)]
        self.env = {"SLURM_CONF": f"{self.folder}/slurm.conf", "HOME": f"{self.folder}/home/root"}
        self._up = [str(n_nodes), *(["--slurm"] if slurm else [])]

    def __enter__(self):
        self._process = subprocess.Popen(
            self._command("up", *self._up),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdout.readline() == b"ready\n"
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def do(self, verb, node):
        """cut, heal, crash or boot."""
        subprocess.run(self._command(verb, node), check=True)

    def prefix(self, host="login", *, with_pids=False):
        """Runs a command on a host, in the current folder. Only entering a node's pids forks."""
        pid = (self.folder / f"run/{host}.pid").read_text().strip()
        spaces = "--net --uts --mount" + f" --pid=/proc/{pid}/ns/pid_for_children" * with_pids
        enter = f'exec nsenter --target {pid} {spaces} env --chdir="$PWD" "$@"'
        return ["sh", "-c", enter, "sh"]

    def sh(self, host, script, check=True):
        command = [*self.prefix(host), "sh", "-ec", script]
        env = os.environ | self.env
        done = subprocess.run(command, env=env, cwd="/", capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def site(self, *options, host="login"):
        holds = self.queue if "slurm" in options else list
        prefix = self.prefix(host, with_pids=host in self.nodes)
        return Site(options, prefix=prefix, env=self.env, holds_nodes=holds)

    def ssh_site(self, *options, host="login"):
        config = f"ssh.config={self.folder}/ssh_config"
        return self.site("--backend", "ssh", "--set", config, *options, host=host)

    def kill(self, node, pid, signum):
        """A process of ours, by the id that it has on that node."""
        holder = (self.folder / f"run/{node}.pid").read_text().strip()
        enter = ["nsenter", f"--pid=/proc/{holder}/ns/pid_for_children"]
        subprocess.run([*enter, "sh", "-c", f"kill -{int(signum)} {pid}"], check=True)

    def hang_up(self, node):
        """End the node's SSH sessions, as a firewall's reset would."""
        _kill(self._processes(node, "sshd")[1:])

    @contextlib.contextmanager
    def frozen_sessions(self, node):
        """The node's SSH sessions fall silent, as when a firewall has forgotten them."""
        sessions = self._processes(node, "sshd")[1:]
        with contextlib.ExitStack() as stack:
            for process in sessions:
                process.suspend()
                stack.callback(process.kill)
            yield

    @contextlib.contextmanager
    def without_sshd(self, node):
        # The listener goes first, or a new session could take the place of one that has ended.
        while processes := self._processes(node, "sshd"):
            _kill(processes)
        try:
            yield
        finally:
            holder = (self.folder / f"run/{node}.pid").read_text().strip()
            pids = f"--pid=/proc/{holder}/ns/pid_for_children"
            enter = ["nsenter", "--target", holder, "--net", "--uts", "--mount", pids]
            sshd = ["/usr/sbin/sshd", "-f", f"{self.folder}/sshd_config", "-o", "PidFile=none"]
            subprocess.run([*enter, *sshd], check=True, env={"PATH": "/usr/bin"})

    @contextlib.contextmanager
    def frozen_slurmd(self, node):
        """The node is slow to answer the controller. Its steps go on."""
        slurmd = self._processes(node, "slurmd")[0]
        slurmd.suspend()
        try:
            yield
        finally:
            slurmd.resume()

    def _processes(self, node, name):
        """Those on a node whose name begins so, the oldest first."""
        holder = (self.folder / f"run/{node}.pid").read_text().strip()
        network, found = os.readlink(f"/proc/{holder}/ns/net"), []
        for process in psutil.process_iter(["name", "create_time"]):
            with contextlib.suppress(OSError):
                is_here = os.readlink(f"/proc/{process.pid}/ns/net") == network
                found += [process] * (is_here and process.info["name"].startswith(name))
        return sorted(found, key=lambda process: process.info["create_time"])

    def queue(self):
        return self.sh("login", "squeue --noheader --format='%i %T'").splitlines()

    def assert_empty_queue(self):
        try:
            eventually(lambda: not self.queue(), 60)
        finally:
            self.sh("login", "scancel --user=root")

    def etcd(self, folder):
        return Etcd(folder / "etcd", host="10.77.0.1", prefix=self.prefix())

    def _command(self, verb, *words):
        script = Path(__file__).with_suffix(".sh")
        return ["env", f"SERVERS={SERVERS}", *self._layout, script, verb, self.folder, *words]


def _kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
