"""Running a script within this process, as `python` would.

As a program, it first resumes the inference servers, which the launcher may be unable to reach.
It is then sent as text, since a trainer's Python may lack gangrun.
"""

import os
import runpy
import sys
import urllib.error
import urllib.request

_RESUME_PATHS = ("/continue_generation", "/areal_continue_generation")


def prepare() -> bool:
    """Set `sys.argv` and `sys.path` as the script would find them. True if it is a module."""
    is_module = sys.argv[1] == "-m"
    del sys.argv[: 1 + is_module]
    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(sys.argv[0]))
    return is_module


def run(is_module: bool) -> None:
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")


def _resume(address: str) -> None:
    """A trainer that dies in a weight update leaves its servers paused."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for path in _RESUME_PATHS:
        url, headers = f"http://{address}{path}", {"Content-Type": "application/json"}
        try:
            opener.open(urllib.request.Request(url, b"{}", headers), timeout=30).close()
            return
        except urllib.error.HTTPError:
            continue  # It is the other engine.
        except OSError:
            return  # The trainer finds that out too, and says so.


if __name__ == "__main__":
    for address in filter(None, os.environ.get("AREAL_LLM_SERVER_ADDRS", "").split(",")):
        _resume(address)
    run(prepare())
