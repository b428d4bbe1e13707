"""The report on failures that really happen: in gloo, data loaders, asyncio, C++ and torchrun."""

import json
import sys

import pytest

import gangrun
from support import failing_jobs
from support.example import events_of

pytestmark = pytest.mark.slow

KEY_ERROR, SEGFAULT = "KeyError: 'labels'", "Segmentation fault"


def program(name):
    return ["python", failing_jobs.__file__, name]


def alone(name):
    return {"t": {"command": program(name)}}


def ranks(name, size=2):
    return {"t": {"engine": "torch", "size": size, "command": program(name)}}


def served(name):
    rollout = {"service": True, "ready": {"http": "/"}, "command": program(name)}
    return {"rollout": rollout, **alone("client")}


def torchrun(name):
    nested = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port"
    return {"t": {"command": ["python", *nested.split(), "{port}", *program(name)[1:]]}}


def in_shell(name):
    script = f"{sys.executable} {failing_jobs.__file__} {name} 2>&1 | tee log"
    return {"t": {"command": ["bash", "-o", "pipefail", "-c", script]}}


CASES = [
    # The roles; the job, its exit code and a line to show; what must not be shown.
    (ranks("rank_raises"), "t/1", 1, KEY_ERROR, "peer"),
    (ranks("rank_raises_and_sticks"), "t/1", 1, KEY_ERROR, "Timed out"),
    (ranks("rank_runs_out_of_batches"), "t/1", 1, "exited with code 0", "network"),
    (ranks("rank_never_arrives", 3), "t/1", 1, "step 2 done", "network"),
    (ranks("rank_with_workers_is_killed"), "t/1", 137, "step 2 done", "peer"),
    (ranks("rank_segfaults"), "t/1", 139, "in segfault", "Extension modules"),
    (ranks("rank_handles_an_error_first"), "t/1", 1, KEY_ERROR, "grader"),
    (ranks("loader_raises"), "t/1", 1, KEY_ERROR, "reraise"),
    (ranks("loader_is_killed"), "t/1", 1, "dmesg", "network"),
    (ranks("loader_segfaults"), "t/1", 1, "egmentation fault", "network"),
    (torchrun("rank_raises"), "t/0", 1, KEY_ERROR, "ChildFailedError"),
    (torchrun("rank_with_workers_is_killed"), "t/0", 1, "exitcode: -9", "network"),
    (alone("spawned_child_raises"), "t/0", 1, KEY_ERROR, "ProcessRaisedException"),
    (alone("task_group"), "t/0", 1, KEY_ERROR, "unhandled errors"),
    (alone("forgotten_task"), "t/0", 1, KEY_ERROR, "network"),
    (served("server_fails_requests"), "rollout/0", 1, "CUDA out of memory", "urllib/"),
    (served("server_crashes"), "rollout/0", 139, SEGFAULT, "Remote"),
    (alone("thread_dies"), "t/0", 1, KEY_ERROR, "Empty"),
    (alone("pool_worker_raises"), "t/0", 1, KEY_ERROR, "RemoteTraceback"),
    (alone("errors_at_exit"), "t/0", 1, "advice: a disk is full", "ZeroDivisionError"),
    (alone("cxx_abort"), "t/0", 134, "the tensor is too large", "Fatal Python error"),
    (in_shell("endless_recursion"), "t/0", 1, "RecursionError", "advice"),
    (alone("syntax_error"), "t/0", 1, "SyntaxError", "advice"),
]


def name_of(value):
    return "-".join(r["command"][-1][-30:] for r in value.values()) if type(value) is dict else ""


@pytest.mark.parametrize(("roles", "job", "code", "shown", "hidden"), CASES, ids=name_of)
def test_the_report_names_the_cause(harness, roles, job, code, shown, hidden):
    record = harness.run(roles, "--cpu", env={"GLOO_SOCKET_IFNAME": "lo"}).ends_with(code).record
    report = record["report"].partition("\n  log: ")[0]
    print(report)
    assert (record["cause"]["job"], shown in report, hidden in report) == (job, True, False)
    assert report.count("\n") < 25


def test_the_cause_is_data_everywhere_with_secrets_hidden(harness):
    script = "raise ModuleNotFoundError('No module named ' + os.environ['HF_TOKEN'])"
    role = {"command": harness.python(script), "env": {"HF_TOKEN": "hf_abcdefgh"}}
    launch = harness.run({"t": role}).ends_with(1)
    cause = launch.record["cause"]
    assert cause | {"node": "", "lines": cause["lines"][-1:]} == {
        "job": "t/0",
        "node": "",
        "what": "exited with code 1",
        "exit_code": 1,
        "lines": ["ModuleNotFoundError: No module named ***"],
        "advice": "a module is missing; install it on that node, or set the role's `python`",
        "doubt": None,
    }
    assert json.loads(harness.command("status", "--json", "run0"))["cause"] == cause
    (event,) = events_of(launch, "failure")
    assert event | cause == event

    with gangrun.launch({"roles": {"t": {"command": "sh -c 'echo no data; exit 3'"}}}) as run:
        run.wait()
    cause = run.status().cause
    assert (cause.job, cause.exit_code, cause.lines) == ("t/0", 3, ("no data",))
