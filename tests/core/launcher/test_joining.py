"""A plugin's hosts that are taken away, and others that join, with no cluster."""

import os
import signal

import pytest

from support import install_plugin
from support.example import events_of

BACKEND = """
    import os, sys
    from gangrun import events

    class Pool(gangrun.Transport):
        def obtain(self, request, notify):
            self.notify = notify
            return [gangrun.Host("first", local=True)]

        def open(self, host, python_args):
            return gangrun.ProcessStream([sys.executable, *python_args])

        def explain(self, host):
            if host.name == "first":
                for name in ("first", "second", "second") * os.path.exists("more.mark"):
                    self.notify(events.HostAdded(gangrun.Host(name, local=True)))
                wait = 600 if os.path.exists("more.mark") else 0.1
                return events.NodeLeaving("first", "it was reclaimed", replaced_within=wait)

        def close(self):
            pass

    @attrs.frozen
    class Backend(gangrun.Backend):
        def launcher(self):
            return gangrun.AgentLauncher(Pool())

    @gangrun.hookimpl
    def gangrun_backends():
        return {"pool": Backend}
"""
JOB = """
    on_sigterm(lambda: (print("saved"), quit(1)))
    if not marked("agent"):
        mark("agent", agent_pid())
        forever()
"""


def reclaimed(harness, reconnect):
    install_plugin(harness.folder, BACKEND)
    roles = {"t": {"command": harness.python(JOB)}}
    launch = harness.run(roles, backend="pool", cluster={"reconnect": reconnect})
    os.kill(harness.await_mark("agent"), signal.SIGTERM)
    return launch


@pytest.mark.parametrize("reconnect", [0, "10m"])
def test_a_host_that_is_added_takes_over(harness, reconnect):
    harness.mark("more")
    launch = reclaimed(harness, reconnect).ends_with(0)
    assert [event["node"] for event in events_of(launch, "started")] == ["first", "second"]
    assert [event["node"] for event in events_of(launch, "node_joined")] == ["second"]
    assert launch.log("t/0") == b"saved\n"
    assert harness.survivors() == []


def test_the_run_fails_if_none_is_added(harness):
    report = reclaimed(harness, 0).ends_with(1).record["report"]
    assert "no node took its place" in report
    assert "first was lost: it was reclaimed" in report
