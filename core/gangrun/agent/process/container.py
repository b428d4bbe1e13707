"""The keeper of a job in a container that a daemon starts, and that so is no descendant.

The container shares the node's table of processes. Its first process is a shell, which says who
the job is, and ends the container as soon as its line to the keeper closes.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import shlex
import signal
import zlib
from collections.abc import Iterable, Iterator, Sequence

from .. import node, procs
from ..loop import read_some
from .keeper import Descriptors, JobSpec, Keeper

_POLL, _TIME_TO_CREATE, TIME_TO_ANSWER = 0.02, 2.0, 30.0
_SIGNALS = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2")
# A pipe that is first opened both ways can be opened for reading with no wait for a writer.
_SHELL = """exec 3<>"$0/line" 4<"$0/line" 3<>"$0/news" 5<>"$0/output" 2>/dev/null {input}
. "$0/env"; trap '' {signals}
echo "up $PPID $$" >&3; read -r _ <&4 || exit
{{ read -r _ <&4; kill -9 $$; }} 3>&- &
echo "guard $!" >&3
(trap - {usual}; exec /bin/sh -c 'echo "started $$" >&3; exec "$@" 3>&-' gangrun "$@" \
    >&5 2>&5 4<&- 5>&-)
echo "exited $?" >&3; wait"""
_OF_THE_NODE = re.compile(r"(CUDA_)?PATH|(CUDA_|PYTHON)HOME|(LD_|CONDA|VIRTUAL_ENV).*|TMPDIR|_")
"""These name files that the image lacks, or has others of."""
_NOT_STARTED = "its container could not be started"
_NO_SHELL = "its container's /bin/sh does not answer; is the image for this kind of machine?"
_UNSEEN = "gangrun cannot see the container's processes; its daemon must run on this node"


class ContainerKeeper(Keeper):
    """It starts the container, signals its processes one by one, and removes it."""

    def __init__(self, spec: JobSpec, fds: Descriptors, pid: int | None) -> None:
        super().__init__(spec, fds, pid)
        self._folder, self._mark = spec.container["folder"], procs.mark_of(os.getpid())
        self._root, self._shells = 0, list[int]()
        self._starter = self._remover = 0
        self._has_exited = False
        image = zlib.crc32(repr(spec.container["shell"]).encode())
        self._image_lock = os.open(f"{self._folder}/../image.{image}", os.O_RDWR | os.O_CREAT)
        os.mkfifo(f"{self._folder}/line")
        os.mkfifo(f"{self._folder}/news")
        self._line = os.open(f"{self._folder}/line", os.O_RDWR)
        self._news = os.open(f"{self._folder}/news", os.O_RDONLY | os.O_NONBLOCK)

    def run(self, has_started: bool) -> None:
        spec, own = self._spec, self._spec.container
        with open(f"{self._folder}/env", "wb") as file:
            file.write(os.fsencode("\n".join(_exports(spec.env, own["changed"]))))
        script = _SHELL.format(
            input="<&5" * spec.terminal,
            signals=" ".join(_SIGNALS),
            usual=" ".join(
                n for n in _SIGNALS if signal.Signals[f"SIG{n}"] not in spec.ignored_signals
            ),
        )
        name = os.path.basename(self._folder)
        self._start([*own["start"], name, *own["shell"], "-c", script, self._folder, *spec.argv])
        self._loop.on_readable(self._news, self._on_news)
        self._await_start(
            own["timeout"], "its container has not started; see cluster.start_timeout"
        )
        super().run(has_started)

    def _start(self, argv: list[str]) -> None:
        """A node's first container of an image starts alone, or each might pull it."""
        if self._job_got_sigterm or self._has_exited:
            self._end(-signal.SIGTERM, "")
        elif os.fstat(self._image_lock).st_size or self._takes_the_pull():
            self._starter = self._spawn(argv, self._fds.job_output)
        else:
            self._loop.later(_POLL, lambda: self._start(argv))

    def _takes_the_pull(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            if self._spec.container["is_shown"]:  # Its output has the progress.
                fcntl.flock(self._image_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
        return False

    def _spawn(self, argv: list[str], errors: int | None = None) -> int:
        files = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
        shown = [(os.POSIX_SPAWN_DUP2, errors, 2)] if errors else []
        # Without the mark, so that a sweep leaves the runtime's helpers to remove the container.
        procs.mark(-1)
        try:  # A group of its own, since conda's and uv's Pythons cannot spawn a session.
            return os.posix_spawnp(
                argv[0], argv, os.environ, file_actions=files + shown, setpgroup=0
            )
        finally:
            procs.mark(self._mark or -1)

    def _await_start(self, seconds: float, problem: str) -> None:
        self._loop.later(seconds, lambda: None if self._root else self._end(126, problem))

    def _on_news(self) -> None:
        news = read_some(self._news, 1 << 10)
        if news == b"":
            self._loop.forget(self._news)
            self._end(-signal.SIGKILL, "its container has ended")
        for kind, *words in map(bytes.split, (news or b"").splitlines()):
            numbers = list(map(int, words))
            if kind == b"up":
                self._on_up(*numbers)
            elif kind == b"guard":
                self._shells += numbers
            elif kind == b"started":
                self._on_started(*numbers)
            else:  # A shell adds 128 to the number of a fatal signal.
                self._pid, code = None, numbers[0]
                self._exit(128 - code if 128 < code < 128 + signal.NSIG else code, "")
                self._stop(self._spec.grace)
                self._remove_once_empty()

    def _on_up(self, root: int, shell: int) -> None:
        if not self._is_ours(shell):
            self._end(126, _UNSEEN)
        elif self._job_got_sigterm:
            self._end(-signal.SIGTERM, "")
        else:
            self._root, self._shells = root, [shell]
            os.unlink(f"{self._folder}/env")
            if self._spec.cores:
                os.sched_setaffinity(shell, self._spec.cores)
            os.write(self._line, b"\n")

    def _on_started(self, pid: int) -> None:
        self._pid = pid
        self._agent.send({"op": "started", "pid": pid, "keeper": os.getpid(), "root": self._root})
        if self._job_got_sigterm:  # That came a moment too early.
            self._signal_all(signal.SIGTERM)

    def _is_ours(self, pid: int) -> bool:
        return procs.mark_of(pid) == self._mark

    def _signal_all(self, *signums: int, but: Iterable[int] = ()) -> list[int]:
        tree = procs.descendants(self._root, but) if self._root and not self._remover else []
        for pid in (own := [p for p in tree if p not in self._shells and self._is_ours(p)]):
            procs.signal_if(pid, self._is_ours, *signums)
        return own

    def _on_sigterm(self) -> None:
        """Whoever has signalled all of our session has not reached the container."""

    def _stop(self, grace: float) -> None:
        if not self._root:  # Half a container would be left, if its start were cut short.
            self._loop.later(_TIME_TO_CREATE, lambda: self._end(-signal.SIGTERM, ""))
        with contextlib.suppress(ProcessLookupError):  # We learn of an exit a moment late.
            super()._stop(grace)

    def _on_grace_over(self) -> None:
        super()._on_grace_over() if self._signal_all() else self._kill()

    def _exit(self, code: int, hint: str) -> None:
        if not self._has_exited:
            self._has_exited = True
            self._agent.send({"op": "exited", "code": code, "hint": hint})

    def _remove_once_empty(self) -> None:
        if self._signal_all():
            self._loop.later(_POLL, self._remove_once_empty)
        else:
            self._end(0, "")

    def _end(self, code: int, hint: str) -> None:
        self._exit(code, hint)
        if self._starter:
            self._loop.later(_TIME_TO_CREATE * bool(self._root), self._kill_starter)
        elif not self._remover:
            self._remover = self._spawn(removal(self._spec))
            self._loop.later(TIME_TO_ANSWER, self._finish)

    def _kill_starter(self) -> None:
        if self._starter:
            os.killpg(self._starter, signal.SIGKILL)

    def _finish(self) -> None:
        """The runtime's own helpers may be our descendants, and end in their own time."""
        if self._remover:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._remover, signal.SIGKILL)
        node.remove(self._folder)
        self._has_children = False

    def _reap(self) -> None:
        codes = procs.reap()[0]
        if self._starter in codes:
            code, self._starter = codes[self._starter], 0
            if not code:
                os.write(self._image_lock, b"pulled")
            fcntl.flock(self._image_lock, fcntl.LOCK_UN)
            if code < 0:  # The daemon may still be creating it.
                self._loop.later(_TIME_TO_CREATE, lambda: self._end(code, _NOT_STARTED))
            elif self._has_exited or code:
                self._end(code, _NOT_STARTED)
            self._await_start(TIME_TO_ANSWER, _NO_SHELL)
        if self._remover in codes:
            self._remover = 0
            self._finish()


def removal(spec: JobSpec) -> list[str]:
    return [*spec.container["remove"], os.path.basename(spec.container["folder"])]


def _is_the_runs(path: str) -> bool:
    """The bootstrap, or the user's own code."""
    return "/gangrun-site." in path or f"{os.path.abspath(path)}/".startswith(f"{os.getcwd()}/")


def _exports(env: dict[str, str], changed: Sequence[str]) -> Iterator[str]:
    """The job's own variables beat the image's, and those beat the node's."""
    yield from (f"unset {name}" for name in changed if name not in env and name.isidentifier())
    for name, value in env.items():
        line = f"export {name}={shlex.quote(value)}"
        if not (name.isascii() and name.isidentifier()) or name in ("PWD", "OLDPWD"):
            continue
        if name == "PYTHONPATH" and name not in changed:
            if own := ":".join(filter(_is_the_runs, value.split(":"))):
                yield f'export {name}={shlex.quote(own)}"${{{name}:+:${name}}}"'
        elif name in changed or name == "HOME":
            yield line
        elif not _OF_THE_NODE.fullmatch(name):
            yield f'[ "${{{name}+set}}" ] || {line}'
