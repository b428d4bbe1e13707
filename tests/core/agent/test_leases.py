"""The leases that one agent holds."""

import contextlib
import os

from gangrun.agent.devices.leases import Leases


@contextlib.contextmanager
def fork_with_our_descriptors():
    """As a keeper is, from its fork until it first gets a core."""
    until_closed, closed_at_end = os.pipe()
    if not (pid := os.fork()):
        os.close(closed_at_end)
        os.read(until_closed, 1)
        os._exit(0)
    try:
        yield
    finally:
        os.close(closed_at_end)
        os.close(until_closed)
        os.waitpid(pid, 0)


def test_a_fork_of_the_agent_does_not_keep_a_lease_that_was_given_up(tmp_path):
    devices = ["0", "1"]
    with (
        contextlib.closing(Leases("ours", 1, str(tmp_path))) as ours,
        contextlib.closing(Leases("theirs", 2, str(tmp_path))) as theirs,
    ):
        assert ours.hold(devices, devices) == {}
        with fork_with_our_descriptors():
            assert ours.hold(["0"], devices) == {}
            assert theirs.hold(devices, devices) == {"0": "another run"}
            assert theirs.hold([], devices) == {"0": "another run"}
            assert ours.hold(devices, devices) == {}
        assert ours.hold([], devices) == {}
