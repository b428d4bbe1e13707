"""Becomes the router, beside a child that keeps its workers equal to discovery.

It is sent as text and needs only the standard library, since the router's Python may lack gangrun.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import signal
import socket
import struct
import sys
import time
import traceback
import urllib.request
from typing import Any

_SOON, _LATER, _ASK_AGAIN = 0.2, 2.0, 10.0
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def follow() -> None:
    router, roles = (
        f"http://{os.environ['GANGRUN_ROUTER_ADDRESS']}",
        os.environ["GANGRUN_ROUTER_ROLES"],
    )
    added: dict[str, tuple[int, float]] = {}
    entries: dict[str, str] = {}
    pause, is_ready = 0.0, False
    while True:
        entries = _watch(entries, pause)
        servers = map(json.loads, entries.values())
        wanted = {f"http://{s['address']}": s for s in servers if s["role"] in roles.split(",")}
        pause = _SOON
        with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
            if _reconcile(router, wanted, added):
                if not is_ready:
                    print(f"gangrun: the router has all {len(wanted)} workers", flush=True)
                pause, is_ready = _LATER, True


def _reconcile(router: str, wanted: dict[str, Any], added: dict[str, tuple[int, float]]) -> bool:
    """Ask for what is missing. The router works in the background; True once it is done."""
    workers, present = _call(f"{router}/workers")["workers"], set()
    for worker in workers:
        url = worker["url"].partition("@")[0]  # With --dp-aware, each rank is a worker.
        # The router would leave a restarted server out for minutes, as unhealthy.
        if url in wanted and added.get(url, (None,))[0] == wanted[url]["attempt"]:
            present.add(url)
        else:
            added.pop(url, None)
            _call(f"{router}/workers/{worker['id']}", method="DELETE")
    listed = {worker["url"].partition("@")[0] for worker in workers}
    for url in wanted.keys() - listed:
        attempt, asked_at = added.get(url, (None, 0))
        if attempt != wanted[url]["attempt"] or time.monotonic() > asked_at + _ASK_AGAIN:
            added[url] = wanted[url]["attempt"], time.monotonic()
            with contextlib.suppress(OSError):  # One server must not keep the others out.
                _call(f"{router}/workers", _worker(url, wanted[url]))
    return listed == present == wanted.keys()


def _worker(url: str, server: dict[str, Any]) -> dict[str, Any]:
    worker = {"url": url, "api_key": os.environ.get("GANGRUN_ROUTER_API_KEY")}
    if "--pd-disaggregation" in sys.argv:
        worker["worker_type"] = _call(f"{url}/server_info")["disaggregation_mode"]
        worker["bootstrap_port"] = server["ports"].get("bootstrap")
    return worker


def _call(url: str, body: object = None, method: str | None = None) -> Any:
    key = os.environ.get("GANGRUN_ROUTER_API_KEY")
    headers = {
        "Content-Type": "application/json",
        **({"Authorization": f"Bearer {key}"} if key else {}),
    }
    data = None if body is None else json.dumps(body).encode()
    with _OPENER.open(
        urllib.request.Request(url, data, headers, method=method), timeout=10
    ) as answer:
        return json.load(answer)


def _watch(seen: dict[str, str], timeout: float) -> dict[str, str]:
    """Discovery's entries, as soon as they differ from those `seen`, or after the time-out."""
    root = f"gangrun/v1/{os.environ['GANGRUN_RUN_ID']}/servers"
    asked = (
        {"op": "watch", "root": root, "seen": seen} if timeout else {"op": "subtree", "root": root}
    )
    request = json.dumps(asked).encode()
    with socket.socket(socket.AF_UNIX) as agent, contextlib.suppress(socket.timeout):
        agent.connect(f"\0{os.environ['GANGRUN_SOCKET']}")
        agent.sendall(struct.pack("!II", len(request), 0) + request)
        agent.settimeout(timeout or None)
        with agent.makefile("rb") as answer:
            size, _ = struct.unpack("!II", answer.read(8))
            return dict(json.loads(answer.read(size))["entries"])
    return seen


if __name__ == "__main__":
    if os.fork():
        os.execvp(sys.argv[1], sys.argv[1:])
    try:
        follow()
    except (ConnectionError, struct.error):
        pass  # The run is ending.
    except Exception:
        traceback.print_exc()
        os.kill(os.getppid(), signal.SIGTERM)  # A router with stale workers would hide this.
