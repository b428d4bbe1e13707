"""A helper for users' tests: it runs their functions as a group of worker processes."""

import contextlib
import functools
import importlib
import itertools
import os
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from typing import Any

import gangrun
from gangrun.protocols import NameResolver
from gangrun.record import directory
from gangrun.stores.file import FileStore

_ROLE = "worker"
_STARTED = "gangrun: the workers have started"
_SLOWEST_START = 120.0


class Worker:
    """What a worker function is given."""

    def __init__(self, url: str) -> None:
        self.rank, self.size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self.store: NameResolver = FileStore(url)
        self._barriers = itertools.count()

    def barrier(self) -> None:
        """Wait until all workers have come as far."""
        root = f"gangrun/barrier/{next(self._barriers)}"
        self.store.put(f"{root}/{self.rank}", "")
        seen: dict[str, str] = {}
        while len(seen) < self.size:
            seen = self.store.watch(root, seen, None)


class Workers:
    """Starts `count` processes that each call `function(worker)`, and is a context manager.

    With `gloo`, they form torch's default group first. They fail `timeout` seconds after all have
    started, or after the latest call of `gangrun.heartbeat()`.
    """

    def __init__(
        self,
        function: Callable[[Worker], object],
        count: int,
        *,
        gloo: bool = False,
        timeout: float = 60.0,
    ) -> None:
        self.timeout = timeout
        self.attended = False
        """The test has asked for the results, and so hears of a failure in that way."""
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="gangrun-workers-"))
            self.url = f"file://{folder}/names?ttl=1d"  # Entries outlast the worker that put them.
            self.store: NameResolver = stack.enter_context(contextlib.closing(FileStore(self.url)))
            role = gangrun.RoleSpec(
                engine="torch",
                function=functools.partial(_work, function, self.url, gloo),
                size=count,
                hang_timeout=timeout,
                ready=gangrun.ReadySpec(log=_STARTED, timeout=max(timeout, _SLOWEST_START)),
                grace=1,
            )
            spec = {"roles": {_ROLE: role}, "backend": "local", "cpu": True}
            spec |= {"name_resolve": self.url, "run_dir": f"{folder}/run"}
            with _by_value(function):
                self.run = stack.enter_context(gangrun.launch(spec))
            stack.callback(_unlist, self.run.id)
            self._stack = stack.pop_all()

    def results(self) -> list[Any]:
        """What each has returned. Raises what one has raised, or else `RunError`."""
        self.attended = True
        return self.run.results(_ROLE)

    def __await__(self) -> Generator[Any, None, list[Any]]:
        self.attended = True
        return self.run.aio.results(_ROLE).__await__()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def _unlist(run_id: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(os.path.join(directory.home(), run_id))


@contextlib.contextmanager
def _by_value(function: Callable[..., object]) -> Iterator[None]:
    """A worker can seldom import a test's module, so its functions travel whole."""
    import cloudpickle

    module = sys.modules.get(getattr(getattr(function, "func", function), "__module__", ""))
    if module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _work(function: Callable[[Worker], object], url: str, gloo: bool) -> object:
    if gloo:
        dist = importlib.import_module("torch.distributed")
        importlib.import_module("torch.distributed.nn")  # Imported later, it would hold the group.
        dist.init_process_group("gloo")
    worker = Worker(url)
    worker.barrier()
    gangrun.heartbeat()  # From here on, no output puts the time-out off.
    if worker.rank == 0:
        print(_STARTED, flush=True)
    result = function(worker)
    if gloo and dist.is_initialized():
        dist.destroy_process_group()  # Its threads may abort the exit if they still run.
    return result
