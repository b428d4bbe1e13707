import attrs
import pytest

from gangrun.testing import BackendConformance


class TestSsh(BackendConformance):
    @pytest.fixture
    def site(self, testbed):
        return attrs.evolve(testbed.ssh_site("--hosts", "node[1-3]"), joins="root@node2")
