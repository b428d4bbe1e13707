"""The program of the engine `areal-controller`: it runs a script on gangrun's scheduler."""

import os
import sys
import time
from typing import Any

from gangrun_areal import script

_TIME_TO_REACT = 30.0


def main() -> None:
    is_module = script.prepare()
    from areal.infra import LocalScheduler, RayScheduler, SlurmScheduler

    # AReaL has no registry of schedulers: its trainers and its scripts call one of these.
    for kind in (LocalScheduler, RayScheduler, SlurmScheduler):
        kind.__new__ = staticmethod(_new_scheduler)
    script.run(is_module)


def _new_scheduler(kind: type, *_: Any, exp_config: Any = None, **others: Any) -> Any:
    from gangrun_areal.scheduler import Scheduler

    if exp_config is None or others:
        raise TypeError(f"under launch, write {kind.__name__}(exp_config=config) and nothing more")

    def end_unless_handled(role: str, error: Exception) -> None:
        """AReaL would retry its rollouts for ever, or wait for ranks that are stuck."""
        time.sleep(_TIME_TO_REACT)
        if scheduler.failure(role) is error:
            print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
            os._exit(1)

    scheduler = Scheduler(exp_config, on_failure=end_unless_handled)
    return scheduler


if __name__ == "__main__":
    main()
