import signal
import sys
from pathlib import Path

import pytest

from gangrun import JobException, JobState, Refusal, SchedulerClient
from gangrun.events import NodeLeaving
from gangrun.testing import FakeLauncher
from gangrun.testing.harness import eventually
from support import python


@pytest.fixture
def client():
    with SchedulerClient("local", gpus_per_node=4, name="exp") as client:
        yield client


def log(client, name):
    return Path(client.log_path_of(name)).read_text()


def states(client, pattern=".*"):
    return {info.name: info.state.name for info in client.find_all(pattern)}


def test_jobs_count_on_and_share_a_log_of_whole_lines(client):
    env = {"WORD": "it's $x", "N": 1}
    client.submit("a", 'printf "$WORD"; printf " $N $CUDA_VISIBLE_DEVICES\\n"', gpu=2, env_vars=env)
    client.wait()
    client.submit_array("a", ["echo one", ["echo", "$two"]], count=2)
    client.wait()
    assert env == {"WORD": "it's $x", "N": 1}
    assert states(client) == dict.fromkeys(["a/0", "a/1", "a/2"], "COMPLETED")
    assert sorted(log(client, "a").splitlines()) == ["$two", "it's $x 1 0,1", "one"]
    info = client.find("a/0")
    assert (info.host, info.exit_code) == ("localhost", 0)
    assert info.submit_time <= info.start_time
    client.wait(update=True)
    client.submit("a", "true")
    assert (client.find("a/0").state, client.find("a").name) == (JobState.NOT_FOUND, "a/3")


def test_a_failed_job_is_failed(client):
    client.submit("calm", "sleep 600")
    client.submit("bad", "exit 3")
    with pytest.raises(JobException) as raised:
        client.wait()
    error = raised.value
    facts = error.run_name, error.worker_type, error.host, error.reason
    assert facts == ("exp", "bad", "localhost", JobState.FAILED)
    assert client.find("bad/0").exit_code == 3
    with pytest.raises(TimeoutError, match="calm/0 ran on"):
        client.wait(0.01, check_status=())
    client.stop_all()
    client.wait()
    assert states(client) == {"calm/0": "CANCELLED", "bad/0": "FAILED"}


def test_stop_takes_whole_names_and_frees_devices(client):
    client.submit_array("a", "sleep 600", count=2, gpu=1)
    client.submit("ab", "sleep 600", gpu=1)
    with pytest.raises(Refusal, match="needs 2 x 1 = 2 devices, but free are 1 on localhost"):
        client.submit_array("c", "true", count=2, gpu=1)
    client.stop("a")
    assert states(client, "a") == {}
    assert states(client, "a/.") == {"a/0": "CANCELLED", "a/1": "CANCELLED"}
    assert client.find("ab/0").state.active
    client.submit("c", "echo $CUDA_VISIBLE_DEVICES", gpu=3)
    client.stop("ab/0", "KILL")
    client.wait()
    assert (log(client, "c"), client.find("ab/0").exit_code) == ("0,1,3\n", 137)


@pytest.mark.parametrize("given", ["SIGUSR1", "usr1", int(signal.SIGUSR1)])
def test_a_signal_is_a_name_or_a_number(client, given):
    script = (
        "from signal import *; signal(10, lambda *_: exit('caught')); print(1, flush=1); pause()"
    )
    client.submit("a", [sys.executable, "-c", script])
    eventually(lambda: log(client, "a"))
    with pytest.raises(Refusal, match="no signal"):
        client.stop_all("SIGNAL")
    client.stop_all(given)
    assert (log(client, "a"), states(client)) == ("1\ncaught\n", {"a/0": "CANCELLED"})


def test_mistakes_start_nothing(client):
    for mistake in ({"cmd": ["a", "b"], "count": 3}, {"cmd": "a\0"}, {"cmd": "a", "count": 0}):
        with pytest.raises(Refusal):
            client.submit_array("a", **mistake)
    assert client.find_all() == []
    with pytest.raises(Refusal, match="did you mean 'hosts'"):
        SchedulerClient("ssh", host="a")
    assert Path(client.log_path_of("../x")).parent == Path(client.log_path_of("a")).parent


def test_a_lost_node_fails_the_wait_and_gets_no_more_jobs():
    fake = FakeLauncher(nodes=2)
    with SchedulerClient(fake) as client:
        client.submit_array("a", "x", count=2)
        fake.lose("node0")
        with pytest.raises(JobException, match="LOST on node0"):
            client.wait()
        client.submit_array("b", "x", count=2)
        assert {info.host for info in client.find_all("b/.")} == {"node1"}
    assert states(client, "b/.") == {"b/0": "CANCELLED", "b/1": "CANCELLED"}
    with pytest.raises(Refusal, match="holds no node"):
        client.submit("c", "x")


@pytest.mark.parametrize("backend", ["ssh", "slurm"])
def test_it_spans_the_nodes_of_a_cluster(backend, request, tmp_path):
    bed = request.getfixturevalue("testbed" if backend == "ssh" else "slurm")
    options = (
        {"hosts": "node[1-3]", "config": f"{bed.folder}/ssh_config"} if backend == "ssh" else {}
    )
    script = f"""if True:
        from gangrun import SchedulerClient
        with SchedulerClient({backend!r}, n_nodes=2, gpus_per_node=2, **{options}) as client:
            client.submit_array("w", "echo $HOSTNAME $CUDA_VISIBLE_DEVICES", count=4, gpu=1)
            client.wait()
            hosts = {{info.host for info in client.find_all()}}
            print(len(set(open(client.log_path_of("w")))), len(hosts))
    """
    assert python(tmp_path, "-c", script, prefix=bed.prefix(), env=bed.env) == "4 2\n"


def test_a_job_on_a_node_that_is_leaving_runs_until_it_has_ended():
    with SchedulerClient(fake := FakeLauncher()) as client:
        client.submit("a", "x")
        fake._events.put(NodeLeaving("node0", "it is drained"))
        fake.exit("a/0", output="its last line")
        client.wait(update=True)
        assert Path(client.log_path_of("a")).read_text() == "its last line"
        with pytest.raises(Refusal, match="holds no node"):
            client.submit("b", "x")


def test_jobs_get_the_cluster_files_variables(tmp_path, monkeypatch):
    (tmp_path / "site.yaml").write_text(f"{{cluster_name: c, fileroot: {tmp_path}, env: {{A: b}}}}")
    monkeypatch.setenv("CLUSTER_SPEC_PATH", str(tmp_path / "site.yaml"))
    with SchedulerClient(fake := FakeLauncher()) as client:
        client.submit("a", "x")
        assert fake.jobs["a/0"].env["A"] == "b"
