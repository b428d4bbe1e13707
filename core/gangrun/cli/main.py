"""The entry point: the only place that handles signals and exits the process."""

import contextlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from gangrun.cli import arguments
from gangrun.errors import Refusal
from gangrun.plan.blueprint import draw
from gangrun.plan.secrets import Secrets
from gangrun.record.console import Console
from gangrun.record.ledger import Ledger
from gangrun.registry import installed
from gangrun.supervisor.driver import Driver
from gangrun.supervisor.machine import Interrupt

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def main(argv: Sequence[str] | None = None) -> NoReturn:
    try:
        code = _launch(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except Refusal as refusal:
        _say(str(refusal))
        code = 2
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python would complain as it exits.
        code = 128 + signal.SIGPIPE
    sys.exit(code)


def _launch(argv: Sequence[str]) -> int:
    _fill_closed_descriptors()
    try:
        os.getcwd()
    except OSError:
        raise Refusal("the current folder has been removed; change to another") from None
    if not argv:
        arguments.parser().print_help(sys.stderr)
        return 2
    options, keys = arguments.parse(argv)
    for warning in installed().warnings:
        _say(warning)
    try:
        blueprint = draw(keys, installed())
    except Refusal as refusal:
        secrets = Secrets()
        secrets.learn(keys)
        raise Refusal(*map(secrets.hide, refusal.problems)) from None
    if options.dry_run:
        from gangrun.cli import dry_run

        dry_run.show(blueprint, as_json=options.json, detached=options.detach)
        return 0
    for hint in installed().review(blueprint.spec):
        _say(hint)
    if options.detach:
        from gangrun.cli import detach

        print(detach.start(blueprint, _say))
        return 0
    return supervise(Driver(blueprint, installed(), Ledger.create(blueprint.spec), Console()))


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


def _fill_closed_descriptors() -> None:
    """If standard output were closed, the console would write to whatever is opened next."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)
    sys.stdout = sys.stdout or open(1, "w")  # noqa: SIM115


def _say(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"gangrun: {text}\n".encode(errors="backslashreplace"))
