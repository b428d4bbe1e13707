"""Helpers for the jobs that tests run. This file is copied beside them, and needs only Python.

Jobs and tests share a folder, and signal each other with files in it, called marks.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

ROLE, INDEX = os.environ.get("GANGRUN_ROLE", ""), int(os.environ.get("GANGRUN_INDEX", 0))
ME = f"{ROLE}.{INDEX}"


def mark(name: str, value: object = None) -> None:
    draft = f"{name}.{os.urandom(4).hex()}.draft"
    with open(draft, "w") as file:
        json.dump(value, file)
    os.replace(draft, f"{name}.mark")


def marked(name: str) -> bool:
    return os.path.exists(f"{name}.mark")


def until(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.02)


def await_mark(*names: str) -> None:
    until(lambda: all(map(marked, names)))


def forever() -> None:
    time.sleep(600)  # Long enough for any test, and yet a failed one leaves nothing for good.
    os._exit(99)


def on_sigterm(action: Callable[[], object]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: action())


def be_alive(name: str = "") -> None:
    """Hold a lock until this process ends. Unlike a pid, that shows from any host."""
    name = name or ME
    fcntl.lockf(os.open(f"{name}.alive", os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX)
    mark(f"{name}.up")


def start_family(*, stubborn: bool = False) -> None:
    """Start a child, and a daemon that leaves our session, changes its name and ignores SIGTERM."""
    if stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if not os.fork():
        be_alive(f"{ME}.child")
        forever()
    if not os.fork():
        os.setsid()
        if os.fork():
            os._exit(0)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.environ.clear()
        os.closerange(0, 3)
        with open("/proc/self/comm", "w") as title:
            title.write("innocent")
        be_alive(f"{ME}.daemon")
        forever()
    await_mark(f"{ME}.child.up", f"{ME}.daemon.up")
    be_alive()


def agent_pid() -> int:
    """Our parent is the keeper, and its parent is the agent. With no agent, it is our parent."""
    with open(f"/proc/{os.getppid()}/stat") as stat:
        name, _, rest = stat.read().rpartition(")")
    if name.endswith("(gangrun-keeper"):
        return int(rest.split()[1])
    return next(iter(_of_our_run("gangrun-agent")), os.getppid())  # We may be in a container.


def _of_our_run(name: str) -> list[int]:
    def facts(pid: str) -> tuple[str, str]:
        with open(f"/proc/{pid}/comm") as comm, open(f"/proc/{pid}/limits") as limits:
            return comm.read().strip(), limits.read().partition("file locks")[2].split()[0]

    found, wanted = [], (name, facts("self")[1])
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            found += [int(pid)] * (facts(pid) == wanted)
    return found


def gangruns_pids() -> list[int]:
    """Our keeper and our agent, if the backend has those."""
    if (agent := agent_pid()) == os.getppid():
        return []
    keepers = _of_our_run("gangrun-keeper")
    return [os.getppid() if os.getppid() in keepers else keepers[0], agent]


def children_of(parent: int) -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as stat:
            found += [int(pid)] * (int(stat.read().rpartition(")")[2].split()[1]) == parent)
    return found


def signal_at_once(pids: list[int], signum: int) -> None:
    """Have a child do it, so that it goes on when the first of these takes us along."""
    if not os.fork():
        for sent in (signal.SIGSTOP, signum):
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):  # Or the others would stay stopped.
                    os.kill(pid, sent)
        os._exit(0)


def tcp_ports_of(pid: int) -> list[int]:
    """The ports on which a process listens."""
    files = {os.path.realpath(fd.path).rpartition("/")[2] for fd in os.scandir(f"/proc/{pid}/fd")}
    ports = []
    for table in filter(os.path.exists, (f"/proc/{pid}/net/tcp", f"/proc/{pid}/net/tcp6")):
        with open(table) as rows:
            own = (row for row in map(str.split, rows) if f"socket:[{row[9]}]" in files)
            ports += [int(row[1].rpartition(":")[2], 16) for row in own if row[3] == "0A"]
    return ports


def serve(status: Callable[[str], int] = lambda path: 200) -> None:
    """Answer GET requests on this job's port, in the background, with this job's name."""
    import http.server
    import socketserver  # Unlike HTTPServer, its servers ask no name server who we are.

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(status(self.path))
            self.send_header("Content-Length", str(len(ME)))
            self.end_headers()
            self.wfile.write(ME.encode())

        def log_message(self, *_: object) -> None:
            pass

    socketserver.ThreadingTCPServer.allow_reuse_address = True
    socketserver.ThreadingTCPServer.daemon_threads = True
    address = os.environ["GANGRUN_HOST"], int(os.environ["GANGRUN_PORT"])
    server = socketserver.ThreadingTCPServer(address, Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def fetch(address: str, path: str = "/") -> str:
    import urllib.request

    with urllib.request.urlopen(f"http://{address}{path}", timeout=60) as response:
        return str(response.read().decode())


def quit(code: int = 0) -> None:
    sys.stdout.flush()
    os._exit(code)
