import pytest

from gangrun.testing import BackendConformance


class TestSlurm(BackendConformance):
    @pytest.fixture
    def site(self, slurm):
        return slurm.site("--backend", "slurm", "--nnodes", "2")
