"""What the engines `ray` and `jax` render. `tests/engines` runs them."""

import pytest

from gangrun import Refusal
from support import dry_run, nodes, rendered

RAY = {"ray": {"engine": "ray"}, "driver": {"command": "python train.py"}}
TWO = nodes(4, 4, env={}, cpus=tuple(range(6)))


def test_ray_takes_every_node_and_its_driver_is_on_the_head():
    head, other, driver = rendered({"roles": RAY}, TWO).values()
    assert (head.node, other.node, driver.node) == ("n0", "n1", "n0")
    assert {"--head", "--num-gpus=4", "--port=1000"} <= set(head.argv)
    assert not [word for word in head.argv if word.startswith("--num-cpus")]
    assert {"--address=10.0.0.0:1000", "--node-ip-address=10.0.0.1"} <= set(other.argv)
    assert driver.env["RAY_ADDRESS"] == "10.0.0.0:1000"
    assert driver.env["CUDA_VISIBLE_DEVICES"] == "0,1,2,3"
    assert len({job.env["RAY_AUTH_TOKEN"] for job in (head, other, driver)}) == 1


def test_ray_gets_the_devices_that_our_servers_leave():
    keys = {"allocation": "sglang[rollout]:d2", "model": "m", "roles": RAY}
    jobs = rendered(keys, nodes(8, env={}))
    served = {jobs[f"rollout/{n}"].env["CUDA_VISIBLE_DEVICES"] for n in range(2)}
    of_ray = set(jobs["ray/0"].env["CUDA_VISIBLE_DEVICES"].split(","))
    assert (len(of_ray), of_ray & served) == (6, set())
    assert jobs["driver/0"].env["GANGRUN_ROLLOUT_ADDRS"]


@pytest.mark.parametrize(
    ("env", "expected"), [({}, ("0", "off")), ({"RAY_USAGE_STATS_ENABLED": "1"}, ("1", None))]
)
def test_rays_statistics_are_off_unless_turned_on(env, expected):
    own = rendered({"roles": RAY, "env": env})["ray/0"].env
    assert (own["RAY_USAGE_STATS_ENABLED"], own.get("RAY_USAGE_STATS_REPORT_URL")) == expected


def test_the_short_form_masks_the_token(harness):
    (harness.folder / "t.py").touch()
    jobs = dry_run(harness, "--ray", "t.py", "--lr", "1")
    assert sorted(jobs) == ["ray/0", "trainer/0"]
    assert jobs["trainer/0"]["argv"][-2:] == ["--lr", "1"]
    assert "RANK" not in jobs["trainer/0"]["env"]
    assert set(jobs["trainer/0"]["env"]["RAY_AUTH_TOKEN"]) == {"*"}


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"command": "python train.py"}, "give the driver a role of its own"),
        ({"replicas": 2}, "one job on each node"),
        ({"args": {"port": 6379}}, "remove --port"),
        ({"args": ["--min-worker-port=10002"]}, "ports: {workers"),
    ],
)
def test_mistakes_in_a_ray_role(keys, remedy):
    with pytest.raises(Refusal, match=remedy):
        rendered({"roles": RAY | {"ray": {"engine": "ray", **keys}}})


def test_a_role_is_colocated_with_one_job():
    roles = {"t": {"engine": "torch", "command": "t"}, "e": {"command": "e", "replicas": 2}}
    roles["e"]["colocate"] = "t/1"
    jobs = rendered({"roles": roles}, TWO)
    assert {jobs["e/0"].node, jobs["e/1"].node} == {"n1"}
    roles["e"]["colocate"] = "t/2"
    with pytest.raises(Refusal, match="there is no job t/2"):
        rendered({"roles": roles}, TWO)


@pytest.mark.parametrize(
    ("shape", "devices"), [({}, ["0,1,2,3"] * 2), ({"nproc_per_node": 2}, ["0,1", "2,3"] * 2)]
)
def test_jax_processes_divide_their_nodes_devices(shape, devices):
    jobs = rendered({"roles": {"j": {"engine": "jax", "command": "j", **shape}}}, TWO).values()
    assert [job.env["JAX_LOCAL_DEVICE_IDS"] for job in jobs] == devices
    assert [int(job.env["OMPI_COMM_WORLD_RANK"]) for job in jobs] == list(range(len(devices)))
    assert len({job.env["JAX_COORDINATOR_ADDRESS"] for job in jobs}) == 1
