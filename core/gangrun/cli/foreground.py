"""Supervising a run in this process, with the console, and with input for an attached job."""

import contextlib
import os
import time

from gangrun.cli.signals import supervise
from gangrun.plan.blueprint import Blueprint
from gangrun.record import saved_state
from gangrun.record.console import Console
from gangrun.record.writer import RunWriter
from gangrun.runtime.driver import Driver
from gangrun.spec.changes import RunFile
from gangrun.threads import start_thread

_CTRL_D, _CTRL_D_INTERVAL = b"\x04", 0.5


def run(blueprint: Blueprint, writer: RunWriter, run_file: RunFile | None) -> int:
    """If the run's directory has an earlier supervisor's state, its jobs are adopted."""
    spec, saved = (
        blueprint.spec,
        saved_state.read(writer.path) if writer.supervisor_number else None,
    )
    driver = Driver(blueprint, writer, Console(spec.show, spec.attach), None, run_file, saved)
    if spec.attach:
        start_thread("input", _relay_input, driver)
    return supervise(driver)


def _relay_input(driver: Driver) -> None:
    with contextlib.suppress(OSError):
        while (data := os.read(0, 1024)) or os.isatty(0):
            driver.write_input(data or _CTRL_D)
    while True:  # On a terminal it ends only one read, and is lost if the job changes the mode.
        driver.write_input(_CTRL_D)
        time.sleep(_CTRL_D_INTERVAL)
