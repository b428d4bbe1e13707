"""OPENSSH_HOSTS='a,b' pytest. The hosts must see pytest's temporary folder."""

import os

import pytest

from gangrun.testing import BackendConformance, Site


class TestOpenSsh(BackendConformance):
    @pytest.fixture
    def site(self):
        return Site(["--backend", "openssh", "--hosts", os.environ["OPENSSH_HOSTS"]])
