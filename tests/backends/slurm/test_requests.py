"""What is asked of Slurm, and how its answers are read. None of this needs a Slurm."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gangrun import JobState, Refusal, SpecError
from gangrun.plan.request import request_for
from gangrun.plan.validation import validate
from gangrun.registry import installed
from gangrun_slurm import commands, environment
from gangrun_slurm.commands import Report

TRAINER = {"trainer": {"command": "x"}}


def request(allocation=None, roles=None, slurm=None, **keys):
    roles = (TRAINER if "fsdp" in (allocation or "") else {}) | (roles or {})
    model = "m" if "sglang" in (allocation or "") else None
    keys |= {"allocation": allocation, "roles": roles, "model": model, "slurm": slurm or {}}
    blueprint = validate({"backend": "slurm", **keys}, installed())
    salloc, srun, *_ = blueprint.backend.preview(request_for(blueprint, "id")).text.split("\n")
    return dict(
        word.removeprefix("--").partition("=")[::2] for word in shlex.split(salloc)[1:]
    ), srun


@pytest.mark.parametrize(
    ("allocation", "keys", "nodes", "gres", "cpus"),
    [
        ("sglang:d4t2+fsdp:d8", {}, "2", "gpu:8", "32"),
        ("sglang:d1+fsdp:d2", {}, "1", "gpu:3", "12"),
        ("fsdp:d12", {}, "2", "gpu:6", "24"),
        ("sglang:t8+fsdp:d1", {}, "2", "gpu:8", "32"),
        ("sglang:d3t5", {}, "3", "gpu:5", "20"),
        ("sglang:d2|fsdp:d2", {}, "1", "gpu:2", "8"),
        ("fsdp:d8", {"cluster": {"n_nodes": 4, "gpu_type": "h100"}}, "4", "gpu:h100:2", "8"),
        ("fsdp:d8", {"cluster": {"n_gpus_per_node": 4}}, "2", "gpu:4", "16"),
        ("sglang:d2+fsdp:d2", {"cpu": True}, "1", None, "4"),
        (None, {"roles": {"t": {"command": "x", "engine": "torch"}}}, "1", "gpu:8", "32"),
        (
            None,
            {"roles": {"t": {"command": "x", "engine": "torch", "nproc_per_node": 2}}},
            "1",
            "gpu:2",
            "8",
        ),
        (None, {"roles": {"t": {"command": "x", "size": 6, "nproc_per_node": 2}}}, "3", None, "2"),
    ],
)
def test_resources_follow_from_the_plan(allocation, keys, nodes, gres, cpus):
    flags, _ = request(allocation, **keys)
    assert (flags["nodes"], flags.get("gres"), flags["cpus-per-task"]) == (nodes, gres, cpus)


def test_cores_and_memory_come_from_roles_or_else_per_gpu():
    roles = {"judge": {"command": "x", "cpus": 3, "mem": "1G", "nodes": "big7"}}
    flags, _ = request("fsdp:d2", roles, {"cpus_per_gpu": 10, "mem_per_gpu": "32G"})
    assert (flags["cpus-per-task"], flags["mem"], flags["nodelist"]) == ("23", "66560M", "big7")


def test_any_flag_can_be_added_replaced_or_dropped():
    section = {
        "partition": "p",
        "time": "12:00:00",
        "exclude": ["a", "b[1-2]"],
        "mem_per_gpu": "1G",
    }
    section["args"] = {"gres": "false", "exclusive": "true", "mem_per_cpu": "2G", "J": "it's; mine"}
    section["srun_args"] = ["--container-image", "a#b", "--mpi=pmix"]
    flags, srun = request("fsdp:d2", slurm=section)
    assert not {"gres", "mem"} & flags.keys()
    expected = {"partition": "p", "time": "12:00:00", "exclude": "a,b[1-2]", "exclusive": ""}
    assert flags.items() >= {**expected, "mem-per-cpu": "2G", "job-name": "it's; mine"}.items()
    assert {"--container-image=a#b", "--mpi=pmix"} <= set(shlex.split(srun))
    assert "--mpi=none" not in srun


def test_mistakes_in_the_section():
    assert request("fsdp:d1", slurm={"time": "36h"})[0]["time"] == "2160"
    with pytest.raises(SpecError, match=r"(?s)slurm.time: .*slurm.signal: .*slurm.args: "):
        request("fsdp:d1", slurm={"time": "soon", "signal": "USR9@1", "args": "stray"})
    with pytest.raises(Refusal, match="needs 3 nodes, but the cluster has 2"):
        request("fsdp:d24", cluster={"max_nodes": 2})


def test_a_dry_run_shows_the_batch_script_and_needs_no_slurm(harness):
    words = ["--dry-run", "--json", "--detach", "--backend", "slurm", "--allocation", "d16", "t.py"]
    plan = json.loads(harness.launch(*words, env={"PATH": "/none"}).ends_with(0).stdout)
    assert plan["request"].startswith("sbatch --parsable --job-name=t --nodes=2")
    assert "#!/bin/sh" in plan["request"]
    assert len(plan["jobs"]) == 16


@pytest.mark.parametrize(
    ("version", "failed", "killed"), [("22.05", "1792", "9"), ("24.11", "7:0", "0:9")]
)
def test_exit_codes_in_each_spelling(version, failed, killed):
    line = "FAILED|NonZeroExitCode|1700000000|NONE|N/A|2|node[1-2]|{}|"
    assert Report.parse(line.format(killed)).exit_code == 137
    report = Report.parse(line.format(failed))
    assert (report.exit_code, report.start, report.end, report.restarts) == (7, 1.7e9, None, 2)


@pytest.mark.parametrize(
    ("gres", "count"),
    [
        *(("gpu:8", 8), ("gpu:a100:4(S:0-1),shard:32", 4), ("gpu:h100:2(IDX:0,3),gpu:l4:1", 3)),
        *(("gpu(CNT:2)", 2), ("gpu:a100(CNT:2)", 2), ("gpu:(null):2(IDX:0-1)", 2), ("(null)", 0)),
    ],
)
def test_gpus_in_each_spelling(gres, count):
    assert commands.count_gpus(gres) == count


def test_every_state_in_squeues_manual_maps_to_a_job_state():
    words = """BOOT_FAIL CANCELLED COMPLETED CONFIGURING COMPLETING DEADLINE FAILED NODE_FAIL
        OUT_OF_MEMORY PENDING PREEMPTED RUNNING RESV_DEL_HOLD REQUEUE_FED REQUEUE_HOLD REQUEUED
        RESIZING REVOKED SIGNALING SPECIAL_EXIT STAGE_OUT STOPPED SUSPENDED TIMEOUT"""
    assert all(isinstance(Report(word).state, JobState) for word in words.split())
    assert Report("SOMETHING_NEW").state is None


@given(st.lists(st.text("0179:-|()gpu,N/A ²", max_size=8), min_size=7, max_size=9))
def test_no_answer_can_crash_the_readers(fields):
    line = "|".join(fields)
    assert isinstance(Report.parse(line), Report | None)
    assert commands.count_gpus(line) >= 0


def test_salloc_waits_for_nodes_to_boot_and_an_array_is_refused():
    assert request("fsdp:d1")[0]["wait-all-nodes"] == "1"
    with pytest.raises(SpecError, match="call launch from your array's script"):
        request("fsdp:d1", slurm={"args": "--array=0-3"})


def test_an_abandoned_allocation_is_held_for_the_graces_of_all_roles_in_turn():
    roles = {name: {"command": "x", "grace": 100, "service": name == "s"} for name in "abs"}
    asked = request_for(validate({"roles": roles}, installed()), "id")
    assert (asked.grace, asked.total_grace) == (100, 200)


def test_a_variable_that_asks_for_gpus_replaces_our_gres(monkeypatch):
    monkeypatch.setenv("SALLOC_GPUS", "2")
    assert "gres" not in request("fsdp:d2")[0]


def test_slurms_commands_keep_the_socket_by_which_they_authenticate():
    given = {"SLURM_SACK_SOCKET": "/run/a/sack.socket", "SLURM_LABELIO": "1"}
    assert environment.for_commands(given).keys() == {"SLURM_SACK_SOCKET"}


def test_a_job_that_runs_out_of_memory_does_not_end_its_nodes_step(monkeypatch):
    monkeypatch.setenv("SLURM_OOM_KILL_STEP", "1")
    assert environment.for_srun()["SLURM_OOM_KILL_STEP"] == "0"
