"""Passing one request to a supervisor on this node, for a command that runs on another."""

import socket
import sys


def main() -> None:
    name, request, timeout = sys.argv[-3:]
    with socket.socket(socket.AF_UNIX) as supervisor:
        supervisor.connect(f"\0{name}")
        supervisor.settimeout(float(timeout))
        supervisor.sendall(bytes.fromhex(request))
        print("\0" + supervisor.makefile("rb").read().hex())
