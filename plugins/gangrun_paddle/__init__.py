"""The engines `paddle` and `paddle-ps`, and `launch paddle` with the flags of Paddle's launcher."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gangrun import Engine, hookimpl
from gangrun_paddle.engines import Collective, ParameterServer


@hookimpl
def gangrun_engines() -> Mapping[str, Engine]:
    return {"paddle": Collective(), "paddle-ps": ParameterServer()}


@hookimpl
def gangrun_config(
    argv: Sequence[str], given: Mapping[str, Any], say: Callable[[str], None]
) -> Mapping[str, Any] | None:
    if argv[0] != "paddle":
        return None
    from gangrun_paddle import flags

    return flags.run_for(argv[1:], given, say)
