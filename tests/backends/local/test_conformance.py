import pytest

from gangrun.testing import BackendConformance, Site


class TestLocal(BackendConformance):
    @pytest.fixture
    def site(self):
        return Site(["--backend", "local"])
