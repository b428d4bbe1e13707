import pytest

from gangrun.testing import BackendConformance

pytestmark = pytest.mark.kubernetes


class TestKubernetes(BackendConformance):
    pass
