import pytest

from gangrun.testing.harness import eventually
from support import ROOT, dry_run, flag

RECIPES = ROOT / "examples/recipes"


def address(job):
    return f"{job['env']['GANGRUN_HOST']}:{job['env']['GANGRUN_PORT']}"


def test_trl(harness):
    server, *launchers = dry_run(harness, RECIPES / "trl.yaml").values()
    assert server["argv"][:2] == ["trl", "vllm-serve"]
    assert len({job["node"] for job in (server, *launchers)}) == 3
    for rank, job in enumerate(launchers):
        assert (flag(job, "--machine_rank"), len(job["devices"])) == (str(rank), 8)
        meeting = f"{flag(job, '--main_process_ip')}:{flag(job, '--main_process_port')}"
        assert meeting == address(launchers[0])
        assert job["argv"][-1] == f"http://{address(server)}"


def test_an_orchestrator_and_sandboxes(harness):
    jobs = dry_run(harness, RECIPES / "orchestrator.yaml")
    actor, orchestrator = jobs["actor/0"], jobs["orchestrator/0"]
    assert flag(actor, "--orchestrator") == flag(orchestrator, "--listen")
    assert flag(orchestrator, "--trainer") == f"{actor['node']}:{flag(actor, '--batch-port')}"
    boxes = [job for job in jobs.values() if job["role"] == "sandbox"]
    assert flag(orchestrator, "--sandboxes").split(",") == list(map(address, boxes))
    assert {(job["node"], job["env"]["CUDA_VISIBLE_DEVICES"]) for job in boxes} == {
        ("node0", ""),
        ("node1", ""),
    }


@pytest.mark.parametrize(
    ("path", "answer"), [("/missing", "says 404"), ("/folder", "says 301 and points to /folder/")]
)
def test_a_probe_of_the_wrong_path_is_warned_of_early(harness, path, answer):
    (harness.folder / "folder").mkdir()
    server = {"service": True, "command": "python -m http.server -b {host} {port}"}
    launch = harness.run({"s": server | {"ready": {"http": path}}})
    eventually(lambda: "check roles.s.ready.http" in launch.stderr)
    assert f"s answers, but {path} {answer};" in launch.stderr
