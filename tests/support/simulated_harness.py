"""`launch` and its subcommands in simulated time: all is real down to the streams and the files."""

import contextlib
import io
import itertools
import json
import os
import signal
import time
import types

import pytest

from gangrun.cli import running
from gangrun.cli.parser import say
from gangrun.cli.subcommands import SUBCOMMANDS, subcommand
from gangrun.errors import NameResolveError, Refusal
from gangrun.operate import leftovers, takeover
from gangrun.record.files import Files
from gangrun.registry import installed
from gangrun.testing.harness import Harness, Launch, Site
from support.simulated_hosts import Hosts
from support.simulated_time import Process, Time

_FIRST_PID = 1 << 23
"""No real process has so high a one."""


class Command(Process):
    """As much of `subprocess.Popen` as tests use."""

    def __init__(self, harness, pid, output):
        self._harness, self.pid, self.output = harness, pid, output
        self.handlers, self.pending, self.guardian, self.files = {}, [], None, []

    def poll(self):
        return self.returncode

    def wait(self, timeout=3600):
        assert self._harness.time.until(lambda: self.returncode is not None, timeout), "it hangs"
        return self.returncode

    def send_signal(self, signum):
        if self.returncode is not None:
            return
        if signum in (signal.SIGSTOP, signal.SIGCONT):
            self.is_frozen = signum == signal.SIGSTOP
        elif handler := self.handlers.get(signum):
            self._harness.time.spawn(lambda: handler(signum, None), self)
        else:
            self.exit(-signum)

    def exit(self, code):
        self._harness.time.kill(self, code)
        for stream in (s for machine in self._harness.hosts.values() for s in machine.streams):
            if stream.owner is self:
                stream.down.append(b"")
        if self.guardian and (last := self.guardian.getvalue().splitlines()[-1]):
            self._harness.start(lambda: leftovers.end(json.loads(last), {}, say), self.output)


class _Launch(Launch):
    def send(self, signum):
        self.process.send_signal(signum)


class SimulatedHarness(Harness):
    """A `Harness` whose runs have `hosts`. `time.sleep` and `eventually` move its clock."""

    def __init__(self, folder, seed=0, hosts=3):
        super().__init__(Site(["--backend", "simulated"]), folder)
        backends, self._patch = installed().backends, (patch := pytest.MonkeyPatch())
        self.time = Time(patch, seed)
        self.hosts = Hosts(self.time, hosts)
        self.disk_is_stalled = False
        self._pids, self._commands, self._sockets = itertools.count(_FIRST_PID), {}, {}
        patch.chdir(folder)
        patch.setenv("GANGRUN_HOME", str(folder / "home"))
        patch.setitem(backends, "simulated", self.hosts.backend())
        self._simulate_processes()
        self._simulate_sockets()
        self._simulate_disk()

    def start(self, work, output):
        """Run `work` as a process. `output` has a file for each of the descriptors 1 and 2."""
        pid = next(self._pids)
        self._commands[pid] = command = Command(self, pid, output)

        def main():
            try:
                command.exit(work() or 0)
            except Refusal as refusal:
                say(str(refusal))
                command.exit(2)

        self.time.spawn(main, command)
        return command

    def begin(self, *words):
        """Start a subcommand, and do not wait for it."""
        name = self.folder / f"command{len(self._commands)}"
        return self._start(name, list(map(str, words)), {}, {})

    def command(self, *words, code=0):
        done = self.begin(*words)
        assert code in (done.process.wait(), None), done.stdout + done.stderr
        return done.stdout + done.stderr

    def close(self):
        self.time.close()
        self._patch.undo()
        for files in (files for command in self._commands.values() for files in command.files):
            for fd in files._open.values():
                os.close(fd)
            files._open.clear()

    def _start(self, directory, words, env, popen):
        def work():
            is_subcommand = words[0] in SUBCOMMANDS
            return subcommand(words[0], words[1:]) if is_subcommand else running.launch(words)

        output = {1: directory.with_suffix(".out"), 2: directory.with_suffix(".err")}
        for path in output.values():
            path.touch()
        self._launches.append(_Launch(self.start(work, output), directory))
        return self._launches[-1]

    def _within_commands(self, owner, name, simulated):
        """`simulated` also gets the command that calls, and the real function."""
        real = getattr(owner, name)

        def call(*args, **keywords):
            if isinstance(command := self.time.process, Command):
                return simulated(command, real, *args, **keywords)
            return real(*args, **keywords)

        self._patch.setattr(owner, name, call)

    def _simulate_processes(self):
        def write(command, real, fd, data):
            if fd not in command.output:
                return real(fd, data)
            with command.output[fd].open("ab") as file:
                return file.write(data)

        def start_guardian(*_, **__):
            self.time.process.guardian = pipe = io.BytesIO()
            return types.SimpleNamespace(stdin=pipe, communicate=pipe.write)

        def start_time(pid):
            return 0.0 if self._commands[pid].returncode is None else None

        def track(command, real, files, *args):
            command.files.append(files)
            real(files, *args)

        within = self._within_commands
        within(os, "getpid", lambda command, _: command.pid)
        within(os, "write", write)
        within(signal, "signal", lambda command, _, *pair: command.handlers.update([pair]))
        within(Files, "__init__", track)
        stdout = types.SimpleNamespace(write=lambda data: os.write(1, data), flush=bool)
        stdout.buffer, stdout.isatty = stdout, bool
        self._patch.setattr("gangrun.cli.commands.sys", types.SimpleNamespace(stdout=stdout))
        self._patch.setattr("gangrun.record.console._same_file", lambda *_: False)
        self._patch.setattr("gangrun.record.process.start_time", start_time)
        self._patch.setattr("gangrun.record.origin.git_state", lambda _: None)
        popen = types.SimpleNamespace(Popen=start_guardian, PIPE=None, DEVNULL=None)
        self._patch.setattr("gangrun.runtime.guardian.subprocess", popen)

    def _simulate_sockets(self):
        def listen(answer):
            name = f"socket of {(owner := self.time.process).pid}"
            self._sockets[name] = owner, answer
            return types.SimpleNamespace(name=name, close=lambda: self._sockets.pop(name))

        def connect(name):
            if name not in self._sockets or self._sockets[name][0].returncode is not None:
                raise NameResolveError("this job's run has ended")
            return contextlib.nullcontext(self._sockets[name])

        def request(name, timeout, **fields):
            with connect(name) as (owner, answer):
                answers, asked = [], json.loads(json.dumps(fields))
                self.time.spawn(lambda: answers.append(json.dumps(answer(asked))), owner)
            if not self.time.until(lambda: answers or owner.returncode is not None, timeout):
                raise TimeoutError
            return json.loads(answers[0]) if answers else connect(name)

        self._patch.setattr("gangrun.runtime.driver.ControlSocket", listen)
        self._patch.setattr("gangrun.operate.run_client.AgentSocket", connect)
        self._patch.setattr("gangrun.operate.run_client.request_once", request)

    def _simulate_disk(self):
        utime = os.utime

        def touch(path):
            utime(path, (time.time(), time.time()))

        def replace(_, real, draft, path):
            touch(draft)
            real(draft, path)

        within = self._within_commands
        within(os, "utime", lambda _, __, path: touch(path))
        within(os, "replace", replace)
        within(
            takeover, "private", lambda _, real, path, flags: (real(path, flags), touch(path))[0]
        )
        within(os, "fsync", lambda *_: self.time.until(lambda: not self.disk_is_stalled))
