"""To learn its own address, Ray would open a socket toward a public one. gangrun knows it."""

import importlib.machinery
import os

usual = importlib.machinery.SourceFileLoader.exec_module


def exec_module(self, module):
    usual(self, module)
    if module.__name__ == "ray._common.network_utils":
        module.node_ip_address_from_perspective = lambda address=None: os.environ["GANGRUN_HOST"]


importlib.machinery.SourceFileLoader.exec_module = exec_module
