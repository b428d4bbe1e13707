"""Connections to hosts: direct, through jump hosts, or through a ProxyCommand."""

import contextlib
import logging
import math
import random
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future

import paramiko

from gangrun_ssh import identities
from gangrun_ssh.config import Settings, Unreachable
from gangrun_ssh.host_keys import HostKeys
from gangrun_ssh.hosts import Target

_HANDSHAKES = 32
_PROXIED_HANDSHAKES = 8  # They may all go through one sshd, which drops those beyond ten.
_TRIES = 5
_WINDOW = 4 << 20
_IDLE_POLL = 30.0
_LOG = f"{__name__}.paramiko"
logging.getLogger(_LOG).addHandler(logging.NullHandler())  # Or it would print its tracebacks.

_Route = tuple[Target, ...]
_Socket = socket.socket | paramiko.Channel


class _Dropped(Unreachable):
    """The host hung up during the handshake, which is worth another try."""


class _TunnelTimeout(Unreachable):
    """The jump host gave no answer: either it or the host behind it is silent."""


class _Transport(paramiko.Transport):
    """paramiko's connection, which asks first for the kinds of host key that we can check."""

    host_keys: HostKeys

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        return self.host_keys.preferred(super().preferred_keys)


class Connector:
    """Connects and logs in to hosts, from any thread. A jump host gets one connection for all."""

    def __init__(self, config: str | None) -> None:
        self._config = config
        self._handshakes = threading.Semaphore(_HANDSHAKES)
        self._proxied = threading.Semaphore(_PROXIED_HANDSHAKES)
        self._lock = threading.Lock()
        self._jumps: dict[_Route, Future[paramiko.Transport]] = {}
        self._silent_jumps: set[paramiko.Transport] = set()
        self._latest: dict[Target, paramiko.Transport] = {}
        self._tried: set[Target] = set()
        self._open = contextlib.ExitStack()
        self._closed = threading.Event()

    def connect(self, target: Target, via: _Route = (), behind: _Route = ()) -> paramiko.Transport:
        """`via` replaces the host's own ProxyJump. `behind` are the hosts that it leads to."""
        with self._handshakes:
            settings = Settings.of(target, self._config, via)
        route = settings.jumps
        where = settings.user, settings.hostname, settings.port, [str(hop) for hop in route]
        logging.getLogger("gangrun.ssh").debug("connecting to %s@%s:%d, jump hosts %s", *where)
        jump = self._jump(route, (*behind, target)) if route else None
        try:
            for attempt in range(_TRIES - 1):
                with contextlib.suppress(_Dropped):
                    return self._try(settings, jump)
                self._closed.wait(random.uniform(0.1, 0.2) * 2**attempt)
            return self._try(settings, jump)
        except _TunnelTimeout:
            if jump and _is_silent(jump, settings.timeout):
                self._silent_jumps.add(jump)
            raise

    def reconnect(self, target: Target) -> paramiko.Transport:
        """Connect in place of an earlier connection to this host, which is closed."""
        self.disconnect(target)
        if target in self._tried:
            self._forget_broken_jumps()
        self._tried.add(target)
        connection = self._latest[target] = self.connect(target)
        return connection

    def disconnect(self, target: Target) -> None:
        if earlier := self._latest.pop(target, None):
            _disconnect(earlier, earlier.sock)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        self._open.close()

    def _jump(self, route: _Route, behind: _Route) -> paramiko.Transport:
        if route[-1] in behind:
            raise Unreachable("ProxyJump goes round in a circle; exempt the jump host from it")
        mine: Future[paramiko.Transport] = Future()
        if (future := self._jumps.setdefault(route, mine)) is mine:
            try:
                mine.set_result(self.connect(route[-1], route[:-1], behind))
            except Exception as error:
                mine.set_exception(Unreachable(f"its jump host {route[-1]}: {error}"))
        return future.result()

    def _forget_broken_jumps(self) -> None:
        """A jump host that has hung up, is silent or was out of reach gets a new connection."""
        with self._lock:
            for route, jump in list(self._jumps.items()):
                if jump.done() and (jump.exception() or not self._works(jump.result())):
                    del self._jumps[route]

    def _works(self, jump: paramiko.Transport) -> bool:
        return jump.is_active() and jump not in self._silent_jumps

    def _try(self, settings: Settings, jump: paramiko.Transport | None) -> paramiko.Transport:
        if jump is None and (command := settings.get("proxycommand")):
            with self._proxied, tempfile.TemporaryFile() as errors:
                proxy, pipe = self._proxy(settings, command, errors.fileno())
                try:
                    return self._handshake(pipe, settings)
                except Unreachable as error:
                    proxy.kill()
                    proxy.wait()
                    if not isinstance(error, _Dropped):
                        raise
                    errors.seek(0)
                    said = " ".join(errors.read()[-300:].decode(errors="replace").split())
                    raise _Dropped(f"its ProxyCommand failed: {said or error}") from None
        wire = _tunnel(jump, settings) if jump else _connect_socket(settings)
        with self._handshakes:
            return self._handshake(wire, settings)

    def _handshake(self, wire: _Socket, settings: Settings) -> paramiko.Transport:
        transport = _Transport(wire, default_window_size=_WINDOW)
        self._close_later(lambda: _disconnect(transport, wire))
        transport.host_keys = HostKeys(settings)
        transport.set_log_channel(_LOG)
        transport.banner_timeout = transport.handshake_timeout = settings.timeout + 1
        # A stall during a change of keys is for `node_timeout` to judge.
        transport.clear_to_send_timeout = math.inf
        try:
            _negotiate(transport, settings)
            transport.host_keys.check(transport.get_remote_server_key())
            identities.log_in(transport, settings)
        except BaseException:
            _disconnect(transport, wire)
            raise
        wire.settimeout(_IDLE_POLL)  # paramiko's own would wake its thread ten times a second.
        return transport

    def _proxy(
        self, settings: Settings, command: str, errors: int
    ) -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair()
        with theirs:
            proxy = subprocess.Popen(
                f"exec {settings.expand(command)}",
                shell=True,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=errors,
                start_new_session=True,
            )
        self._close_later(proxy.wait)
        self._close_later(proxy.kill)
        return proxy, ours

    def _close_later(self, release: Callable[[], object]) -> None:
        with self._lock:
            if not self._closed.is_set():
                self._open.callback(release)
                return
        release()
        raise Unreachable("the run was stopped")


def _connect_socket(settings: Settings) -> socket.socket:
    place = f"port {settings.port} of {settings.hostname}"
    try:
        wire = socket.create_connection((settings.hostname, settings.port), settings.timeout)
    except (socket.gaierror, UnicodeError):
        raise Unreachable(f"the name {settings.hostname} is unknown; check its spelling") from None
    except TimeoutError:
        raise Unreachable(f"timed out on {place}; is the host up, and in reach?") from None
    except ConnectionRefusedError:
        raise Unreachable(f"connection refused on {place}; does sshd listen there?") from None
    except OSError as error:
        raise Unreachable(f"cannot reach {place}: {error.strerror}") from None
    wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return wire


def _tunnel(jump: paramiko.Transport, settings: Settings) -> paramiko.Channel:
    target = settings.hostname, settings.port
    try:
        return jump.open_channel("direct-tcpip", target, ("127.0.0.1", 0), timeout=settings.timeout)
    except (paramiko.SSHException, EOFError, OSError) as error:
        problem = f"its jump host cannot reach {Target(target[0], port=target[1])}"
        if "Timeout" in str(error):
            raise _TunnelTimeout(f"{problem} (timed out)") from None
        raise Unreachable(f"{problem} (unknown name, refused or not allowed)") from None


def _is_silent(connection: paramiko.Transport, timeout: float) -> bool:
    try:
        connection.open_session(timeout=timeout).close()
    except (paramiko.SSHException, EOFError, OSError) as error:
        return not isinstance(error, paramiko.ChannelException)  # A refusal is an answer.
    return False


def _negotiate(transport: paramiko.Transport, settings: Settings) -> None:
    done = threading.Event()
    transport.start_client(done)
    if not done.wait(settings.timeout):
        raise Unreachable(f"timed out on the handshake; is it sshd on port {settings.port}?")
    if not transport.is_active():
        error = transport.get_exception()
        if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
            raise Unreachable(str(error))
        raise _Dropped(f"it hung up during the handshake ({error or 'no reason given'})")


def _disconnect(transport: paramiko.Transport, wire: _Socket) -> None:
    with contextlib.suppress(OSError, EOFError):
        wire.shutdown(socket.SHUT_RDWR)  # Unlike `close`, this wakes the thread that reads.
    with contextlib.suppress(OSError, EOFError):
        transport.close()
        wire.close()
