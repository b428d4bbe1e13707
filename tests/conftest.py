import contextlib
import os

import hypothesis
import pytest

from gangrun.agent.devices.detection import VARIABLES
from gangrun.testing.harness import Harness, Site
from support import SERVERS, nvml
from support.etcd import Etcd
from support.simulated_harness import SimulatedHarness
from support.testbed import Testbed

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

os.environ.setdefault("GPU_TEST_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
os.environ["PATH"] += f":{SERVERS}/usr/bin:{SERVERS}/usr/sbin:/usr/sbin:/sbin"
for variable in {name for names in VARIABLES.values() for name in names}:
    os.environ.pop(variable, None)
os.environ.pop("PYTEST_ADDOPTS", None)  # Some tests read what an inner pytest prints.
# With this, `print` writes a line in pieces, and another thread's output can land between them.
# It would also hide a command that does not flush.
os.environ.pop("PYTHONUNBUFFERED", None)
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # The tests must go the same way beside real GPUs.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    lacks_cluster = item.get_closest_marker("kubernetes") and report.when == "setup"
    cannot_apply = "TestSlurm" in item.nodeid and "lacks adoption" in str(report.longrepr)
    cannot_apply |= "TestLocal" in item.nodeid and "lacks joining" in str(report.longrepr)
    if report.skipped and not (lacks_cluster or cannot_apply) and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"CI skips nothing. {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def _private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("GANGRUN_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GANGRUN_LEASE_SCOPE", str(tmp_path))  # Tests run side by side.


@pytest.fixture
def harness(tmp_path):
    with contextlib.closing(Harness(Site(), tmp_path)) as harness:
        yield harness


@pytest.fixture
def sim(tmp_path):
    """A harness in simulated time, with three hosts."""
    with contextlib.closing(SimulatedHarness(tmp_path)) as harness:
        yield harness


@pytest.fixture(scope="session")
def _nvml_library(tmp_path_factory):
    return nvml.build(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def driver(_nvml_library, tmp_path, monkeypatch):
    """Gives this machine two NVIDIA devices, as far as the test's processes can tell."""
    driver = nvml.Driver(_nvml_library, tmp_path / "drivers/here", 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    for name, value in driver.env.items():
        monkeypatch.setenv(name, value)
    return driver


@pytest.fixture
def gpu_hosts(_nvml_library, testbed, tmp_path):
    """A harness on three SSH hosts of two devices each, and each host's driver."""
    drivers = {n: nvml.Driver(_nvml_library, tmp_path / "drivers" / n, 2) for n in testbed.nodes}
    setup = f"export LD_LIBRARY_PATH={_nvml_library} NVML_STAND_IN={tmp_path}/drivers/$HOSTNAME"
    site = testbed.ssh_site("--hosts", "node[1-3]", "--set", f"ssh.setup={setup}")
    with contextlib.closing(Harness(site, tmp_path)) as harness:
        yield harness, drivers


@pytest.fixture
def etcd(tmp_path):
    with Etcd(tmp_path / "etcd") as server:
        yield server


@pytest.fixture(scope="session")
def testbed():
    """Three hosts with sshd. A test that harms a host makes a testbed of its own."""
    with Testbed(3) as bed:
        yield bed


@pytest.fixture(scope="session")
def _slurm_bed():
    with Testbed(3, slurm=True) as bed:
        yield bed


@pytest.fixture
def slurm(_slurm_bed):
    """Three nodes of eight GPUs. A test must leave the queue empty."""
    yield _slurm_bed
    _slurm_bed.assert_empty_queue()
