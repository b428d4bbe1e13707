"""bare_ssh.py CONFIG COMMAND HOST...: the floor over SSH, which is paramiko with no agent."""

import sys
from concurrent.futures import ThreadPoolExecutor

from gangrun_ssh.connector import Connector
from gangrun_ssh.hosts import Target

_, config, command, *hosts = sys.argv
connector = Connector(config)


def run(host):
    channel = connector.connect(Target(host)).open_session()
    channel.exec_command(command)
    return channel.recv_exit_status()


with ThreadPoolExecutor(len(hosts)) as pool:
    sys.exit(any(pool.map(run, hosts)))
