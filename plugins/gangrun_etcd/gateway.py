"""Requests to an etcd cluster, with what etcd3gw leaves out: failover, tokens and a sound watch."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

import requests
from etcd3gw.client import Etcd3Client
from etcd3gw.exceptions import (
    ConnectionFailedError,
    ConnectionTimeoutError,
    Etcd3Exception,
    InternalServerError,
)

from gangrun import NameResolveError
from gangrun_etcd.address import PASSWORD_VARIABLE, Address

_TIMEOUT = 3.0
_UNAVAILABLE = (ConnectionFailedError, ConnectionTimeoutError, InternalServerError, OSError)
_STALE_TOKEN = re.compile(r"invalid auth token|revision of auth store is old")


class Rejected(NameResolveError):
    """etcd answered, and said no."""


class Gateway:
    """The JSON gateways of an etcd cluster's members."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._clients = [_client(address, *endpoint) for endpoint in address.endpoints]

    def call(self, path: str, body: Mapping[str, Any]) -> Any:
        """Ask the member that answered last, and then each of the others."""
        reasons = []
        for client in (clients := self._clients):
            try:
                answer = self._call(client, path, body)
            except _UNAVAILABLE as error:
                client.session.headers.pop("Authorization", None)  # Some hang up on an old token.
                reasons.append(f"{client.host}:{client.port} ({_reason(error)})")
            except Etcd3Exception as error:
                # In a newer etcd, a member that is still catching up blames the request.
                if "not supported for learner" not in (error.detail_text or ""):
                    raise self._rejected(error) from None
                reasons.append(f"{client.host}:{client.port} (it is a learner)")
            else:
                self._clients = [client, *(other for other in clients if other is not client)]
                return answer
        raise NameResolveError(f"cannot reach etcd at {', '.join(reasons)}")

    def await_event(self, watch: Mapping[str, Any], timeout: float) -> bool:
        """Return when the watch has news, ends or times out. False if it could not be set up."""
        client = self._clients[0]
        created = False
        with (
            contextlib.suppress(OSError, ValueError),
            client.session.post(
                client.get_url("watch"),
                json={"create_request": watch},
                # A member that is cut off from its leader would never send an event.
                headers={"Grpc-Metadata-Hasleader": "true"},
                stream=True,
                timeout=(_TIMEOUT, timeout),
            ) as response,
        ):
            for line in filter(None, response.iter_lines(chunk_size=None)):
                result = json.loads(line).get("result", {})
                if not result.get("created") or result.get("canceled"):
                    break
                created = True
        return created

    def close(self) -> None:
        for client in self._clients:
            client.session.close()

    def _call(self, client: Etcd3Client, path: str, body: Mapping[str, Any]) -> Any:
        if self._address.user and "Authorization" not in client.session.headers:
            self._log_in(client)
        try:
            return client.post(client.get_url(path), json=body)
        except Etcd3Exception as error:
            if not _STALE_TOKEN.search(error.detail_text or ""):
                raise
        self._log_in(client)
        return client.post(client.get_url(path), json=body)

    def _log_in(self, client: Etcd3Client) -> None:
        login = {"name": self._address.user, "password": self._address.password}
        url = client.get_url("auth/authenticate")
        token = client.post(url, json=login, headers={"Authorization": None})["token"]
        client.session.headers["Authorization"] = token

    def _rejected(self, error: Etcd3Exception) -> Rejected:
        said = (error.detail_text or "").strip()[:200]
        with contextlib.suppress(ValueError, KeyError, TypeError):
            said = json.loads(error.detail_text or "")["message"]
        if re.search("user name|authentication failed", said):
            said += f"; write etcd://USER@host, and put the password in {PASSWORD_VARIABLE}"
        elif "page not found" in said:
            said += "; start it with enable-grpc-gateway: true"
        return Rejected(f"etcd at {self._address} refused: {said}")


def _client(address: Address, host: str, port: int) -> Etcd3Client:
    client = Etcd3Client(
        host,
        port,
        protocol="https" if address.tls else "http",
        ca_cert=address.cacert,
        cert_cert=address.cert,
        cert_key=address.key,
        timeout=_TIMEOUT,
        api_path="/v3/",
    )
    client.session.trust_env = False  # No proxy is meant for traffic within the cluster.
    return client


def _reason(error: Exception) -> str:
    if isinstance(error, requests.JSONDecodeError):
        return "it does not answer as etcd does"
    if isinstance(error, ConnectionTimeoutError):
        return f"no answer in {_TIMEOUT:g} s"
    text = getattr(error, "detail_text", None) or str(error)
    if "Connection aborted" in text:
        return "it hung up; if it speaks TLS, write etcds://"
    plain = re.search(r"\[(?:Errno -?\d+|SSL[^\]]*)\] ([^'\"(]+)", text)
    return plain[1].strip().lower() if plain else text[:200]
