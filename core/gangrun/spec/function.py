"""A role's Python function, pickled as it stands when the spec is read."""

import os
import pickle
import sys
from collections.abc import Callable

MOST_BYTES = 32 << 20
"""Of a pickled function, and of its result: in base64, either still fits in a frame."""


class Pickled:
    def __init__(self, function: Callable[[], object]) -> None:
        """Raises `ValueError`."""
        import cloudpickle

        inner = getattr(function, "func", function)
        self._name = getattr(inner, "__qualname__", type(inner).__name__)
        self.path = [os.path.abspath(folder) for folder in sys.path]
        try:
            self.data: bytes = cloudpickle.dumps(function)
        except Exception as error:
            remedy = "have it open or make such things itself"
            raise ValueError(f"{self} cannot be sent to a job: {error}; {remedy}") from None
        if len(self.data) > MOST_BYTES:
            raise ValueError(f"{self} holds over {MOST_BYTES >> 20} MB; pass its data in a file")

    def __call__(self) -> object:
        return pickle.loads(self.data)()

    def __repr__(self) -> str:
        return f"the function {self._name}"
