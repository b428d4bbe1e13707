import contextlib
import os

import pytest

from gangrun.testing.harness import Harness
from support import kubebed


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    if "GANGRUN_TEST_KUBECONFIG" in os.environ:
        yield kubebed.named_cluster()
        return
    with kubebed.own_cluster(tmp_path_factory.getbasetemp()) as cluster:
        yield cluster


@pytest.fixture
def namespace(cluster, tmp_path):
    """A test must leave it empty."""
    with contextlib.closing(kubebed.Namespace(cluster, tmp_path)) as namespace:
        yield namespace


@pytest.fixture
def site(namespace):
    return namespace.site()


@pytest.fixture
def harness(site, tmp_path):
    with contextlib.closing(Harness(site, tmp_path)) as harness:
        yield harness
