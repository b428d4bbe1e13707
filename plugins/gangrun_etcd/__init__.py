"""`etcd://` and `etcds://`: name resolution in etcd, through its JSON gateway."""

from collections.abc import Callable, Mapping

from gangrun import NameResolver, hookimpl


@hookimpl
def gangrun_name_resolvers() -> Mapping[str, Callable[[str], NameResolver]]:
    return {"etcd": _open, "etcds": _open}


def _open(url: str) -> NameResolver:
    from gangrun_etcd.address import Address
    from gangrun_etcd.store import EtcdStore

    return EtcdStore(Address.parse(url))
