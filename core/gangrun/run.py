"""Starting a run from Python."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gangrun.plan.blueprint import draw
from gangrun.record.console import Console
from gangrun.record.ledger import Ledger
from gangrun.record.status import RunStatus
from gangrun.registry import installed
from gangrun.spec import document
from gangrun.spec.model import RunSpec
from gangrun.supervisor.driver import Driver
from gangrun.supervisor.machine import Interrupt


class Run:
    """A run, supervised by a thread of this process. It ends when the process does."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._thread = threading.Thread(target=driver.run, name="gangrun-supervisor", daemon=True)
        self._thread.start()

    @property
    def id(self) -> str:
        return self._driver.ledger.id

    @property
    def directory(self) -> Path:
        return Path(self._driver.ledger.path)

    def status(self) -> RunStatus:
        return self._driver.status()

    def wait(self, timeout: float | None = None) -> RunStatus:
        """The final status, once nothing of the run is left. Raises `TimeoutError`."""
        self._thread.join(timeout)
        if self._thread.is_alive():
            raise TimeoutError(f"the run {self.id} has not ended after {timeout:g} s")
        return self.status()

    def stop(self, *, kill: bool = False) -> RunStatus:
        """End the run, and wait for that. `kill` skips the jobs' grace."""
        self._driver.interrupt(Interrupt.asked(kill=kill))
        return self.wait()

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def launch(spec: RunSpec | Mapping[str, Any], *, console: bool = True) -> Run:
    """Start a run, given its spec or the keys of a run file. Mistakes raise `SpecError`.

    With `console`, jobs' output and gangrun's messages go where the command sends them.
    """
    blueprint = draw(spec, installed())
    hints = installed().review(blueprint.spec)
    ledger, screen = (
        Ledger.create(blueprint.spec),
        Console(blueprint.spec.show) if console else None,
    )
    if screen and hints:
        screen.say("\n".join(hints))
    return Run(Driver(blueprint, installed(), ledger, screen))


def load(path: str | os.PathLike[str], *overrides: str) -> RunSpec:
    """The spec in a run file, after overrides of the form `key=value`."""
    keys = document.load(path)
    for assignment in overrides:
        document.override(keys, assignment)
    return draw(keys, installed()).spec
