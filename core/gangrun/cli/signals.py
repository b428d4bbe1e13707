"""Turning Ctrl-C and other signals into a stop of the run. The library itself handles none."""

import signal

from gangrun.policy.commands import Interrupt
from gangrun.runtime.driver import Driver

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def supervise(driver: Driver) -> int:
    received: set[int] = set()

    def stop(signum: int, _: object) -> None:
        # Only a person presses Ctrl-C twice. Other signals often arrive twice, through a wrapper.
        again = signum == signal.SIGINT and signum in received
        received.add(signum)
        driver.interrupt(Interrupt(f"got {signal.Signals(signum).name}", 128 + signum, hard=again))

    for signum in _STOPPING:
        if signum != signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN:  # nohup
            signal.signal(signum, stop)
    return driver.run()
