"""Turning Ctrl-C and other signals into a stop or a warning. The library itself handles none."""

import signal

from gangrun.events import Warned
from gangrun.policy.commands import Interrupt
from gangrun.runtime.driver import Driver

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGXCPU)


def supervise(driver: Driver) -> int:
    received: set[int] = set()

    def stop(signum: int, _: object) -> None:
        # Only a person presses Ctrl-C twice. Other signals often arrive twice, through a wrapper.
        again = signum == signal.SIGINT and signum in received
        received.add(signum)
        driver.interrupt(Interrupt(f"got {signal.Signals(signum).name}", signum, hard=again))

    def pass_on(signum: int, _: object) -> None:
        driver.warn(Warned(f"got {signal.Signals(signum).name}", signum))

    for signum in STOPPING:
        if signum != signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN:  # nohup
            signal.signal(signum, stop)
    for signum in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(signum, pass_on)
    return driver.run()
