"""A role's Python function, pickled as it stands when the spec is read."""

import os
import pickle
import sys
from collections.abc import Callable

import attrs

from gangrun.agent.wire import MOST_PICKLED


@attrs.frozen(repr=False, eq=False)
class Pickled:
    """A function as bytes, with the caller's `sys.path`."""

    name: str
    path: list[str]
    data: bytes

    @classmethod
    def of(cls, function: Callable[[], object]) -> "Pickled":
        """Raises `ValueError`."""
        import cloudpickle

        inner = getattr(function, "func", function)
        name = f"the function {getattr(inner, '__qualname__', type(inner).__name__)}"
        try:
            data = cloudpickle.dumps(function)
        except Exception as error:
            remedy = "have it open or make such things itself"
            raise ValueError(f"{name} cannot be sent to a job: {error}; {remedy}") from None
        if len(data) > MOST_PICKLED:
            raise ValueError(f"{name} holds over {MOST_PICKLED >> 20} MB; pass its data in a file")
        return cls(name, [os.path.abspath(folder) for folder in sys.path], data)

    def __call__(self) -> object:
        return pickle.loads(self.data)()

    def __repr__(self) -> str:
        return self.name
