"""What a plugin's author gets from the base classes, and is told if something is missing."""

import types

import pytest

import gangrun
from gangrun import Launcher, RunState, Transport
from gangrun.testing import FakeLauncher
from gangrun.testing.harness import eventually


def run_on(launcher, role=None, **cluster):
    keys = {"roles": {"t": {"command": "x", **(role or {})}}, "cluster": cluster}
    return gangrun.launch(keys, launcher=launcher, console=False).wait()


class Bare(FakeLauncher):
    lease = Launcher.lease


def test_a_launcher_with_no_lease_runs_no_job_on_a_device_unless_sharing_is_allowed():
    refused = run_on(bare := Bare(exits={"*": [0]}), {"gpus": 1})
    assert (refused.state, bare.jobs) == (RunState.REFUSED, {})
    assert "has no `lease`" in refused.report
    assert run_on(Bare(exits={"*": [0]}), {"gpus": 1}, share_devices=True).exit_code == 0
    assert run_on(Bare(gpus_per_node=0, exits={"*": [0]})).exit_code == 0


def test_a_launcher_with_no_checks_refuses_them():
    assert "cannot run checks" in run_on(FakeLauncher(), checks=["true"]).report


def test_a_dump_is_not_called_unless_the_launcher_says_that_it_is_harmless(harness):
    class Aborts(FakeLauncher):
        def dump(self, job):
            self.exit(job, 134)

    with gangrun.launch({"roles": {"t": {"command": "x"}}}, launcher=Aborts()) as run:
        eventually(lambda: "could not be seen" in harness.command("why", run.directory))
        assert run.status().state is RunState.RUNNING


def test_an_event_with_no_start_id_is_named():
    class Untagged(FakeLauncher):
        def _report(self, job, kind, *fields):
            self._events.put(kind(job, *fields))

    assert "`start_id`" in run_on(Untagged()).report


def test_what_only_looks_like_a_transport_is_told_its_base_class():
    alike = types.SimpleNamespace(**dict.fromkeys(Transport.__abstractmethods__))
    with pytest.raises(
        gangrun.Refusal, match=r"subclass of gangrun.Transport, .* explain, .*release"
    ):
        gangrun.AgentLauncher(alike)
