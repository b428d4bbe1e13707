"""A Python that was started with a job's command, and imports ahead until it is to be that job.

The agent's orders come on its standard input, and its answers go back the same way.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from . import children
from .ahead import Ahead
from .guard import Unsafe
from .hidden import Hidden
from .orders import Orders
from .priority import Priority
from .watcher import Watcher


def wait(link: str, first_modules: set[str], *, is_child: bool) -> tuple[str, Hidden]:
    """It returns only to run the program, with the job's link and the modules that it has."""
    if is_child:
        children.reserve_descriptors()
    orders = Orders(os.dup(0))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    ahead, priority, done, limit = Ahead(Watcher(link), first_modules), Priority(), 0, ""
    spawned = children.Children(dict(os.environ), priority.score)
    while (order := orders.receive())["op"] == "import":
        priority.score = order.get("score", priority.score)
        with priority.idle(not order.get("is_urgent")):
            ahead.set_by_program.update(order.get("changes", ()))
            ahead.code.add(order.get("script", ""))
            for stage in order["stages"][done:]:
                try:
                    if not limit and (reason := ahead.make(stage)):
                        limit = f"the import of {stage['name']} {reason}"
                        if not done:  # It would only take memory.
                            raise Unsafe(reason)
                except Unsafe as problem:
                    orders.send(
                        "unsafe", stage=done, why=f"the import of {stage['name']} {problem}"
                    )
                    raise
                done += 1
        why = spawned.make(own := order.get("children", ()))
        orders.send("ready", size=done + len(own), why=limit or why)
    env = ahead.with_changes(order["changes"])
    if why := _staleness(ahead, env, order):
        orders.send("stale", why=why)
        raise SystemExit
    priority.restore_score()
    spawned.offer()
    hidden = ahead.hide(env)
    if is_child:
        children.put_in_place(order["fds"], order["places"])
    with orders.socket:
        orders.send("started")
    return order["link"], hidden


def _staleness(ahead: Ahead, env: dict[str, str], order: dict[str, Any]) -> str:
    """A child is told its arguments only once it runs."""
    words = order.get("arguments")
    has_new = not words or words != _command()[-len(words) :]
    return ahead.staleness(env, has_new) or (_set_arguments(words) if words and has_new else "")


def _command() -> list[str]:
    with open("/proc/self/cmdline", "rb") as file:
        return [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]


def _set_arguments(words: list[str]) -> str:
    """Change the command that `ps` shows, in place. Returns the problem, if there is one."""
    old = _command()
    new, own = [*old[: -len(words)], *words], len(old) + 1 - len(sys.argv)
    data = [b"".join(os.fsencode(word) + b"\0" for word in argv) for argv in (old, new)]
    if len(data[0]) != len(data[1]) or old[:own] != new[:own]:
        return "its command has changed"
    with open("/proc/self/stat", "rb") as stat, open("/proc/self/mem", "r+b", 0) as memory:
        memory.seek(int(stat.read().rpartition(b")")[2].split()[45]))
        memory.write(data[1])
    sys.argv[1:], getattr(sys, "orig_argv", [])[:] = new[own:], new
    return ""
