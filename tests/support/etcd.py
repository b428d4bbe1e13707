"""A real etcd, and etcdctl as a client that shares no code with ours."""

import json
import subprocess

from gangrun.testing.harness import eventually
from support import free_port, need_program


class Etcd:
    def __init__(self, folder, *flags, scheme="http", client_flags=(), host="127.0.0.1", prefix=()):
        self.prefix = prefix
        self.folder, self.flags, self.client_flags = folder, list(flags), list(client_flags)
        self.address, self.peer = f"{host}:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self.endpoint, self.url = f"{scheme}://{self.address}", f"etcd://{self.address}"
        self.members = [self]

    def command(self):
        cluster = ",".join(f"{member.folder.name}={member.peer}" for member in self.members)
        return [
            *(need_program("etcd"), "--name", self.folder.name, "--data-dir", str(self.folder)),
            *("--listen-client-urls", self.endpoint, "--advertise-client-urls", self.endpoint),
            *("--listen-peer-urls", self.peer, "--initial-advertise-peer-urls", self.peer),
            *("--initial-cluster", cluster, "--heartbeat-interval", "50"),
            *("--election-timeout", "500", *self.flags),
        ]

    def start(self):
        with self.folder.with_suffix(".log").open("ab") as log:
            self.process = subprocess.Popen([*self.prefix, *self.command()], stdout=log, stderr=log)

    def await_health(self):
        eventually(lambda: self.ctl("endpoint", "health", check=False).returncode == 0)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ctl(self, *words, check=True):
        command = [need_program("etcdctl"), "--endpoints", self.endpoint, *self.client_flags]
        return subprocess.run(
            [*self.prefix, *command, *words], capture_output=True, text=True, check=check
        )

    def entries(self, prefix=""):
        lines = self.ctl("get", "--prefix", prefix).stdout.splitlines()
        return dict(zip(lines[::2], lines[1::2], strict=True))

    def compact(self):
        header = json.loads(self.ctl("get", "x", "--write-out", "json").stdout)["header"]
        self.ctl("compact", "--physical", str(header["revision"]))

    def __enter__(self):
        self.start()
        self.await_health()
        return self

    def __exit__(self, *_):
        self.kill()
