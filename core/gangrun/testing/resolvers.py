"""What every `NameResolver` must do."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

from gangrun.protocols import NameResolver
from gangrun.testing.harness import TIMEOUT, eventually

_Connect = Callable[[], NameResolver]


class ResolverConformance:
    """Subclass it with a fixture `connect`: a function that gives new resolvers on one store."""

    @pytest.fixture
    def owner(self, connect: _Connect) -> Iterator[NameResolver]:
        with contextlib.closing(connect()) as resolver:
            yield resolver

    @pytest.fixture
    def reader(self, connect: _Connect) -> Iterator[NameResolver]:
        with contextlib.closing(connect()) as resolver:
            yield resolver

    def test_entries_are_put_replaced_and_deleted(
        self, owner: NameResolver, reader: NameResolver
    ) -> None:
        assert reader.subtree("a") == {}
        owner.put("a/b", "1")
        owner.put("a/b", "2")
        assert reader.subtree("a") == {"a/b": "2"}
        owner.delete("a/b")
        owner.delete("a/b")
        assert reader.subtree("a") == {}

    def test_a_subtree_has_whole_names_only(
        self, owner: NameResolver, reader: NameResolver
    ) -> None:
        for key in ("a/b", "a/b/c", "a/b/c/d", "a/bc", "a/bc/d", "a/b0/e"):
            owner.put(key, key)
        assert reader.subtree("a/b") == {"a/b/c": "a/b/c", "a/b/c/d": "a/b/c/d"}

    def test_keys_and_values_are_any_text(self, owner: NameResolver, reader: NameResolver) -> None:
        entries = {"a/é %2F,*": "日本\r\n", "a/../b": "", "a/.hidden": '{"x": 1}'}
        for key, value in entries.items():
            owner.put(key, value)
        assert reader.subtree("a") == entries

    def test_closing_removes_own_entries_and_no_others(
        self, owner: NameResolver, reader: NameResolver
    ) -> None:
        owner.put("a/mine", "1")
        reader.put("a/yours", "2")
        owner.close()
        eventually(lambda: reader.subtree("a") == {"a/yours": "2"}, 5)

    def test_a_watch_returns_at_once_if_it_has_missed_something(
        self, owner: NameResolver, reader: NameResolver
    ) -> None:
        owner.put("a/b", "1")
        assert reader.watch("a", {}, None) == reader.watch("a", {}, 0) == {"a/b": "1"}

    def test_a_watch_times_out_with_what_it_had_seen(
        self, owner: NameResolver, reader: NameResolver
    ) -> None:
        owner.put("a/b", "1")
        assert reader.watch("a", {"a/b": "1"}, 0.1) == {"a/b": "1"}

    def test_a_watch_wakes_for_each_change_within_its_subtree(
        self, owner: NameResolver, reader: NameResolver
    ) -> None:
        seen: dict[str, str] = {}
        with ThreadPoolExecutor() as pool:
            for value in ("1", "2", None):
                watches = [pool.submit(reader.watch, "a", seen, TIMEOUT) for _ in range(3)]
                owner.put("ab/elsewhere", str(value))
                owner.delete("a/b") if value is None else owner.put("a/b", value)
                seen = {} if value is None else {"a/b": value}
                assert [watch.result() for watch in watches] == [seen] * 3
