"""`etcd[s]://[user[:password]@]host[:port],...[/prefix][?option=value&...]`."""

import os
from urllib.parse import parse_qsl, unquote, urlsplit

import attrs

PASSWORD_VARIABLE = "GANGRUN_ETCD_PASSWORD"
_FILES = ("cacert", "cert", "key")


@attrs.frozen(kw_only=True)
class Address:
    """A parsed etcd URL."""

    endpoints: tuple[tuple[str, int], ...]
    tls: bool
    prefix: str
    user: str
    password: str = attrs.field(repr=False)
    ttl: int
    cacert: str | None = None
    cert: str | None = None
    key: str | None = None

    @classmethod
    def parse(cls, url: str) -> "Address":
        scheme, _, rest = url.partition("://")
        rest, _, query = rest.partition("?")
        authority, _, prefix = rest.partition("/")
        credentials, _, hosts = authority.rpartition("@")
        user, _, password = map(unquote, credentials.partition(":"))
        if "@" in prefix + query:
            raise ValueError("in a password, write '/' as %2F and '?' as %3F")
        options = dict(parse_qsl(query, keep_blank_values=True))
        ttl = options.pop("ttl", "15")
        if not ttl.isdecimal() or int(ttl) < 2:
            raise ValueError("ttl is a whole number of seconds, 2 or more")
        _check_files(options)
        return cls(
            endpoints=tuple(map(_endpoint, hosts.split(","))),
            tls=scheme == "etcds" or bool(options),
            prefix=prefix.strip("/") and f"{unquote(prefix).strip('/')}/",
            user=user,
            password=password or os.environ.get(PASSWORD_VARIABLE, ""),
            ttl=int(ttl),
            **options,
        )

    def __str__(self) -> str:
        return ",".join(
            f"[{h}]:{port}" if ":" in h else f"{h}:{port}" for h, port in self.endpoints
        )


def _endpoint(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text.strip()}")
        if parts.hostname:
            return parts.hostname, parts.port or 2379
    except ValueError:
        pass
    raise ValueError(f"'{text}' is not an endpoint; write etcd://host:2379,other:2379")


def _check_files(options: dict[str, str]) -> None:
    for name, path in options.items():
        if name not in _FILES:
            raise ValueError(f"unknown option '{name}'; choose from {', '.join(_FILES)}, ttl")
        if not os.access(path, os.R_OK):
            raise ValueError(f"cannot read {name} '{path}'; give the path of a PEM file")
    if ("cert" in options) != ("key" in options):
        raise ValueError("a client certificate needs both cert and key")
