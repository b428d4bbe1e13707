"""Real Paddle, on test hosts that have no route out."""

import contextlib
import re

import pytest

from gangrun.testing.harness import Harness

pytestmark = [pytest.mark.engines, pytest.mark.timeout(600)]

COLLECTIVE = """
import paddle, paddle.distributed as dist
dist.init_parallel_env()
paddle.seed(dist.get_rank())
model = paddle.DataParallel(paddle.nn.Linear(4, 1))
sgd = paddle.optimizer.SGD(0.1, parameters=model.parameters())
for _ in range(60):
    x = paddle.randn([32, 4])
    loss = ((model(x) - x.sum(1, keepdim=True)) ** 2).mean()
    loss.backward()
    sgd.step()
    sgd.clear_grad()
    print("loss", float(loss))
print("weights", dist.get_world_size(), model.parameters()[0].tolist())
"""
PARAMETER_SERVER = """
import numpy, paddle
from paddle.distributed import fleet
paddle.enable_static()
fleet.init(is_collective=False)
ids = paddle.static.data("ids", [-1, 1], "int64")
goal = paddle.static.data("goal", [-1, 1], "float32")
features = paddle.static.nn.sparse_embedding(ids, [100, 8]).reshape([-1, 8])
loss = paddle.mean((paddle.static.nn.fc(features, 1) - goal) ** 2)
strategy = fleet.DistributedStrategy()
strategy.a_sync = True
fleet.distributed_optimizer(paddle.optimizer.SGD(0.05), strategy).minimize(loss)
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    feed = {"ids": numpy.arange(16).reshape(-1, 1), "goal": numpy.full((16, 1), 3, "float32")}
    for _ in range(5000):  # Updates are asynchronous, so no number of steps is sure to do.
        latest = float(executor.run(feed=feed, fetch_list=[loss])[0])
        print("loss", latest)
        if latest < 0.1:
            break
    print("workers", fleet.util.all_gather(fleet.worker_index(), "worker"))
    fleet.stop_worker()
"""


def train(testbed, folder, python, script, line):
    (folder / "train.py").write_text(script)
    site = testbed.site(
        f"--set=ssh.config={testbed.folder}/ssh_config", f"--set=ssh.python={python}"
    )
    with contextlib.closing(Harness(site, folder)) as harness:
        launch = harness.launch("-e", "OMP_NUM_THREADS=1", *line.split(), "train.py")
        launch.ends_with(0, 500)
    logs = [(folder / f"log/workerlog.{rank}").read_text() for rank in range(2)]
    curves = [list(map(float, re.findall(r"^loss (.*)", log, re.MULTILINE))) for log in logs]
    assert max(curve[-1] for curve in curves) < max(curve[0] for curve in curves) / 10
    return logs, [job["node"] for job in launch.record["jobs"]]


def test_collective_mode_across_two_hosts(python_with, testbed, tmp_path):
    line = "paddle --ips node1,node2 --backend gloo --nproc_per_node 1"
    logs, where = train(testbed, tmp_path, python_with("paddle"), COLLECTIVE, line)
    assert where == ["node1", "node2"]
    (weights,) = {re.search(r"weights (.*)", log)[1] for log in logs}
    assert weights.startswith("2 ")


def test_parameter_servers_across_three_hosts(python_with, testbed, tmp_path):
    line = "paddle --servers node1,node2 --workers node3,node1"
    logs, where = train(testbed, tmp_path, python_with("paddle-ps"), PARAMETER_SERVER, line)
    assert where == ["node1", "node2", "node3", "node1"]
    assert all("workers [0, 1]" in log for log in logs)


@pytest.mark.parametrize("workers", [1, 2])
def test_parameter_servers_on_one_machine(python_with, testbed, tmp_path, workers):
    (tmp_path / "train.py").write_text(PARAMETER_SERVER)
    options = [f"--set=roles.{r}.python={python_with('paddle-ps')}" for r in ("server", "worker")]
    line = f"-e OMP_NUM_THREADS=1 paddle --server_num 1 --worker_num {workers} train.py"
    with contextlib.closing(Harness(testbed.site(), tmp_path)) as harness:
        launch = harness.launch(*options, *line.split()).ends_with(0, 200)
    assert f"workers {list(range(workers))}" in launch.stdout
