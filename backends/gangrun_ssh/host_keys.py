"""Checking a host's key as OpenSSH would. paramiko cannot read markers or wildcards."""

import base64
import contextlib
import fnmatch
import functools
import hashlib
import hmac
import os
import shlex
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence

import attrs
import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from paramiko.pkey import PublicBlob

from gangrun_ssh.config import Settings, Unreachable

_CERTIFIED = "-cert-v01@openssh.com"


@attrs.frozen
class _Entry:
    """One line of a known_hosts file."""

    marker: str
    kind: str
    key: str
    """In base64."""
    where: str


class HostKeys:
    """What the user's known_hosts files and KnownHostsCommand say about one host."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        alias = settings.get("hostkeyalias")
        self._host = (alias or settings.hostname).lower()
        self._name = (
            self._host if alias or settings.port == 22 else f"[{self._host}]:{settings.port}"
        )
        self._user_files = settings.paths("userknownhostsfile")
        self._files = [*self._user_files, *settings.paths("globalknownhostsfile")]

    @functools.cached_property
    def _entries(self) -> list[_Entry]:
        """Read once the host has spoken, since a ProxyCommand such as SSSD's first fetches them."""
        return list(_in_files(self._files, self._name))

    @functools.cached_property
    def _without_port(self) -> list[_Entry]:
        return [] if self._name == self._host else list(_in_files(self._files, self._host))

    @functools.cached_property
    def _expected(self) -> list[_Entry]:
        with contextlib.suppress(Unreachable):  # `check` will say so.
            return [*self._entries, *self._from_command()] or self._without_port
        return []

    def preferred(self, algorithms: Sequence[str]) -> tuple[str, ...]:
        """Sort the algorithms that we can check first, or a known host might show another key."""
        entries = self._expected
        kinds = {entry.kind for entry in entries if not entry.marker}
        has_authority = any(entry.marker == "@cert-authority" for entry in entries)

        def rank(algorithm: str) -> int:
            if algorithm.endswith(_CERTIFIED):
                return 1 if has_authority else 3
            return 0 if ("ssh-rsa" if algorithm.startswith("rsa") else algorithm) in kinds else 2

        return tuple(sorted(algorithms, key=rank))

    def check(self, key: paramiko.PKey) -> None:
        own = [*self._entries, *self._from_command(key)]
        entries = [*own, *self._without_port]
        authority = self._certifier(key)
        shown = {key.get_base64(), authority}
        revoked = [e.where for e in entries if e.marker == "@revoked" and e.key in shown]
        revoked += [p for p in self._settings.paths("revokedhostkeys") if _revokes(p, key, shown)]
        if revoked:
            raise Unreachable(f"its host key is revoked in {revoked[0]}; ask its administrator")
        trusted = {("", key.get_base64()), ("@cert-authority", authority)}
        if any((entry.marker, entry.key) in trusted for entry in entries):
            return
        policy = self._settings.get("stricthostkeychecking")
        if policy in ("false", "no", "off"):
            return
        if others := [entry for entry in own if not entry.marker]:
            raise Unreachable(
                f"its host key has changed: it is now {key.fingerprint}, unlike {others[0].where};"
                f" if that is expected, run ssh-keygen -R '{self._name}' and log in once"
            )
        if policy != "accept-new":
            raise Unreachable(
                f"its host key is unknown ({key.fingerprint}); log in once with ssh to check it,"
                " or set StrictHostKeyChecking accept-new"
            )
        self._remember(key)

    def _from_command(self, key: paramiko.PKey | None = None) -> list[_Entry]:
        """ssh asks twice: for the kinds of key to prefer, and then about the key that it got."""
        if not (command := self._settings.get("knownhostscommand")):
            return []
        tokens = dict.fromkeys("tKf", "NONE") | {"H": self._name, "I": "ORDER"}
        if key:
            tokens.update(I="HOSTNAME", t=key.get_name(), K=key.get_base64(), f=key.fingerprint)
        try:
            argv = [self._settings.expand(w, is_path=True, **tokens) for w in shlex.split(command)]
            answer = subprocess.run(
                argv, input=b"", capture_output=True, timeout=self._settings.timeout
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise Unreachable(f"its KnownHostsCommand failed: {error}") from None
        if answer.returncode:
            said = " ".join(answer.stderr[-300:].decode(errors="replace").split())
            raise Unreachable(f"its KnownHostsCommand failed: {said or 'no reason given'}")
        lines = answer.stdout.decode(errors="replace").splitlines()
        return list(_in_lines(lines, self._name, "KnownHostsCommand"))

    def _certifier(self, key: paramiko.PKey) -> str | None:
        """The key that signed the host's certificate, if that is valid now and for this host."""
        if not key.public_blob:
            return None
        try:
            certificate = serialization.load_ssh_public_identity(_line(key.public_blob))
            assert isinstance(certificate, serialization.SSHCertificate)
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return None
        principals = [name.decode(errors="replace") for name in certificate.valid_principals]
        valid = (
            certificate.type is serialization.SSHCertificateType.HOST
            and certificate.valid_after <= time.time() < certificate.valid_before
            and not certificate.critical_options
            and (not principals or _matches(",".join(principals), self._host))
        )
        return in_base64(certificate.signature_key()) if valid else None

    def _remember(self, key: paramiko.PKey) -> None:
        hashed = self._settings.get("hashknownhosts") == "yes"
        name = paramiko.HostKeys.hash_host(self._name) if hashed else self._name
        for path in self._user_files[:1]:
            with contextlib.suppress(OSError):
                os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
                with open(path, "a+b") as file:
                    file.seek(0)
                    gap = "" if file.read()[-1:] in b"\n" else "\n"
                    file.write(f"{gap}{name} {key.get_name()} {key.get_base64()}\n".encode())


def in_base64(key: serialization.SSHCertPublicKeyTypes) -> str:
    line = key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return line.split()[1].decode()


def _line(blob: PublicBlob) -> bytes:
    return blob.key_type.encode() + b" " + base64.b64encode(blob.key_blob)


def _revokes(path: str, key: paramiko.PKey, shown: set[str | None]) -> bool:
    """Whether a list of keys, or a binary one from `ssh-keygen -k`, has the host's."""
    try:
        with open(path, errors="replace") as file:
            text = file.read()
        if not text.startswith("SSHKRL\n"):
            lines = (line for line in text.splitlines() if not line.lstrip().startswith("#"))
            return any(shown.intersection(line.split()) for line in lines)
        line = _line(key.public_blob or PublicBlob(key.get_name(), key.asbytes()))
        query = ["ssh-keygen", "-Q", "-f", path, "/dev/stdin"]
        return subprocess.run(query, input=line, capture_output=True).returncode != 0
    except OSError as error:
        raise Unreachable(f"cannot read RevokedHostKeys, so no key is trusted: {error}") from None


def _in_files(files: Sequence[str], name: str) -> Iterator[_Entry]:
    for path in files:
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            yield from _in_lines(file, name, path)


def _in_lines(lines: Iterable[str], name: str, source: str) -> Iterator[_Entry]:
    for number, line in enumerate(lines, 1):
        fields = line.split()
        marker = fields.pop(0) if line.lstrip().startswith("@") else ""
        if len(fields) >= 3 and not fields[0].startswith("#") and _matches(fields[0], name):
            yield _Entry(marker, fields[1], fields[2], f"{source}:{number}")


def _matches(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        try:
            salt, digest = map(base64.b64decode, patterns[3:].split("|"))
        except ValueError:
            return False
        return hmac.digest(salt, name.encode(), hashlib.sha1) == digest
    verdicts = {
        not pattern.startswith("!")
        for pattern in patterns.lower().split(",")
        if _is_like(name, pattern.removeprefix("!"))
    }
    return verdicts == {True}


def _is_like(name: str, pattern: str) -> bool:
    if "*" not in pattern and "?" not in pattern:
        return name == pattern
    return fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))
