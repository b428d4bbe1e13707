"""Threads that take turns in a seeded order, on a clock that jumps whenever all of them wait.

Each is a greenlet. Python's events, conditions and futures all stand on the lock that is replaced.
"""

import collections
import contextlib
import math
import queue
import random
import threading
import time

import greenlet

EPOCH = 1e9
_TURN = 1e-5
"""What a turn costs, so that a thread which polls cannot stop the clock."""
_PREEMPTED = 0.05
_LOOK = 0.25
"""A test that polls looks no more often than this."""


class Process:
    """Threads that are frozen and killed together."""

    returncode = None
    is_frozen = False


class _Thread(greenlet.greenlet):
    def __init__(self, work, process):
        super().__init__(work)
        self.process, self.condition, self.deadline = process, bool, 0.0


class Time:
    """The test itself is the scheduler: the threads run while it sleeps or waits."""

    def __init__(self, monkeypatch, seed):
        self.now, self.rng = 0.0, random.Random(seed)
        self._threads, self._killed, self._is_over = [], [], False
        self._ident, started = threading.get_ident(), {}

        def start(thread):
            started[thread] = self.spawn(thread.run, self.process)

        def replace(owner, name, simulated):
            real = getattr(owner, name)
            monkeypatch.setattr(
                owner, name, lambda *a, **k: (simulated if self._is_ours() else real)(*a, **k)
            )

        replace(time, "monotonic", lambda: self.now)
        replace(time, "time", lambda: EPOCH + self.now)
        replace(time, "sleep", self.sleep)
        replace(threading, "_time", lambda: self.now)
        replace(threading, "_allocate_lock", lambda: _Lock(self))
        replace(threading, "Lock", lambda: _Lock(self))
        replace(threading, "RLock", lambda: _RLock(self))
        replace(threading.Thread, "start", start)
        replace(threading.Thread, "join", lambda t, s=None: self.until(lambda: started[t].dead, s))
        monkeypatch.setattr(queue, "SimpleQueue", type("Queue", (_Queue,), {"time": self}))

    @property
    def process(self):
        """That of the thread which asks. The test has none."""
        return getattr(greenlet.getcurrent(), "process", None)

    def spawn(self, work, process):
        self._threads.append(thread := _Thread(work, process))
        while isinstance(thread.parent, _Thread):
            thread.parent = thread.parent.parent
        return thread

    def sleep(self, seconds):
        self.until(bool, seconds if self.process else max(seconds, _LOOK))

    def until(self, condition, timeout=None):
        """Wait for a cheap condition, and say whether it holds."""
        deadline = self.now + (math.inf if timeout is None else timeout)
        if not isinstance(me := greenlet.getcurrent(), _Thread):
            while not condition() and self.now < deadline:
                self._take_turn(deadline)
        elif self._is_over:
            raise greenlet.GreenletExit
        else:
            me.condition, me.deadline = condition, deadline
            me.parent.switch()
        return bool(condition())

    def preempt(self):
        if self.process and not self._is_over and self.rng.random() < _PREEMPTED:
            self.sleep(0)

    def kill(self, process, code):
        """Its threads are kept, since a greenlet that is dropped runs its `finally` blocks."""
        process.returncode = code
        self._killed += [thread for thread in self._threads if thread.process is process]
        self._threads = [thread for thread in self._threads if thread.process is not process]

    def close(self):
        self._is_over = True
        for thread in (*self._threads, *self._killed):
            with contextlib.suppress(Exception):
                thread.throw()
        self._ident = None  # A module that was imported meanwhile may keep what we have replaced.

    def _is_ours(self):
        return threading.get_ident() == self._ident

    def _take_turn(self, latest):
        awake = [thread for thread in self._threads if not thread.process.is_frozen]
        if ready := [t for t in awake if t.deadline <= self.now or t.condition()]:
            (thread := self.rng.choice(ready)).switch()
            self.now += _TURN
            if thread.dead and thread in self._threads:
                self._threads.remove(thread)
        else:
            self.now = min([latest, *(thread.deadline for thread in awake)])
            assert self.now < math.inf, "every thread waits for ever"


class _Lock:
    def __init__(self, time):
        self._time, self._owner = time, None

    def acquire(self, blocking=True, timeout=-1):
        if blocking:
            self._time.preempt()
        if self._owner is not None and blocking:
            self._time.until(lambda: self._owner is None, None if timeout < 0 else timeout)
        if is_free := self._owner is None:
            self._owner = greenlet.getcurrent()
        return is_free

    def release(self):
        self._owner = None

    def __enter__(self):
        return self.acquire()

    def __exit__(self, *_):
        self.release()


class _RLock(_Lock):
    _depth = 0

    def acquire(self, blocking=True, timeout=-1):
        is_held = self._is_owned() or super().acquire(blocking, timeout)
        self._depth += is_held
        return is_held

    def release(self):
        self._depth -= 1
        if not self._depth:
            super().release()

    def _is_owned(self):
        return self._owner is greenlet.getcurrent()


class _Queue(collections.deque):
    time: Time
    qsize = collections.deque.__len__

    def __bool__(self):
        return True

    def put(self, item):
        self.append(item)
        self.time.preempt()

    def get(self, timeout=None):
        if not (self.qsize() or self.time.until(self.qsize, timeout)):
            raise queue.Empty
        return self.popleft()
