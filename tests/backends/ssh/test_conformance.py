import pytest

from gangrun.testing import BackendConformance


class TestSsh(BackendConformance):
    @pytest.fixture
    def site(self, testbed):
        return testbed.ssh_site("--hosts", "node[1-3]")
