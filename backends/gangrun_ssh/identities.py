"""Logging in with the keys that OpenSSH would offer: the agent's, files, and certificates."""

import contextlib
import copy
import functools
import os
import socket
from collections.abc import Iterator

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from paramiko.agent import AgentSSH
from paramiko.pkey import PublicBlob

from gangrun_ssh.config import Settings, Unreachable
from gangrun_ssh.host_keys import in_base64


class _AgentKey(paramiko.AgentKey):
    """A key or a certificate that ssh-agent holds."""

    def asbytes(self) -> bytes:
        return self.blob  # paramiko would strip a certificate down to its key.


def log_in(transport: paramiko.Transport, settings: Settings) -> None:
    problems: list[str] = []
    with _agent_keys(settings) as held:
        keys = _offers(settings, held, problems)
        for key in keys:
            try:
                further = transport.auth_publickey(settings.user, key)
            except paramiko.BadAuthenticationType as error:
                raise Unreachable(
                    f"it takes no key, only {', '.join(error.allowed_types)}"
                ) from None
            except paramiko.SSHException:
                if not transport.is_active():
                    problems.append("it hung up; with many keys, set IdentitiesOnly")
                    break
                continue
            if not further:
                return
            problems.append(f"it also wants {', '.join(further)}")
    what = f"it accepted no key for {settings.user}" if keys else "there is no key to offer"
    raise Unreachable("; ".join([what, *(problems or [f"try ssh-copy-id {settings.target.host}"])]))


def _offers(
    settings: Settings, held: list[paramiko.PKey], problems: list[str]
) -> list[paramiko.PKey]:
    files = settings.paths("identityfile")
    in_agent = {key.get_base64(): key for key in held}
    named: dict[str, paramiko.PKey] = {}
    for path in files:
        public = _public_in(f"{path}.pub") or _public_in(path)
        try:
            key = (
                in_agent[public]
                if public in in_agent
                else _private_key(path, os.stat(path).st_mtime)
            )
            named[key.get_base64()] = key
        except FileNotFoundError:
            pass
        except (TypeError, paramiko.PasswordRequiredException):
            problems.append(f"{path} has a passphrase, so load it with ssh-add")
        except Exception as error:  # Each kind of key and of damage has an exception of its own.
            problems.append(f"{path} cannot be used ({error})")
    offers = []
    for path in [*settings.paths("certificatefile"), *(f"{file}-cert.pub" for file in files)]:
        if signer := (in_agent | named).get(_public_in(path)):
            offers.append(_with_certificate(signer, PublicBlob.from_file(path)))
    others = [] if settings.get("identitiesonly") == "yes" else held
    return [*offers, *named.values(), *(key for key in others if key.get_base64() not in named)]


@functools.lru_cache(maxsize=16)
def _private_key(path: str, version: float) -> paramiko.PKey:
    return _with_certificate(paramiko.PKey.from_path(path), None)


def _with_certificate(key: paramiko.PKey, certificate: PublicBlob | None) -> paramiko.PKey:
    twin = _AgentKey(key.agent, key.blob) if isinstance(key, _AgentKey) else copy.copy(key)
    twin.public_blob = certificate
    return twin


def _public_in(path: str) -> str:
    """The key in a public key's or a certificate's file."""
    with contextlib.suppress(OSError, ValueError, UnsupportedAlgorithm), open(path, "rb") as file:
        line = file.readline()
        found = serialization.load_ssh_public_identity(line)
        if isinstance(found, serialization.SSHCertificate):
            return in_base64(found.public_key())
        return line.split()[1].decode()
    return ""


@contextlib.contextmanager
def _agent_keys(settings: Settings) -> Iterator[list[paramiko.PKey]]:
    """The keys of ssh-agent, over a new connection: paramiko's cannot be shared by threads."""
    named = next(iter(settings.paths("identityagent")), "SSH_AUTH_SOCK")
    agent = AgentSSH()
    with socket.socket(socket.AF_UNIX) as connection:
        with contextlib.suppress(OSError, paramiko.SSHException):
            connection.connect(os.environ.get(named, named))
            agent._connect(connection)  # type: ignore[attr-defined]
        yield [_AgentKey(agent, key.blob) for key in agent.get_keys()]
