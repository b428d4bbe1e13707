"""The harness for frameworks' tests."""

import asyncio
import atexit
import weakref

import pytest

from support import python


def meet(worker):
    worker.store.put(f"here/{worker.rank}", "")
    worker.barrier()
    present = len(worker.store.subtree("here"))
    worker.store.put(f"ready/{worker.rank}", "")
    return present, worker.store.watch("order", {}, None)["order/1"]


def test_the_test_is_the_master(gangrun_workers):
    workers, strangers = gangrun_workers(meet, 3), gangrun_workers(meet, 1)
    workers.store.watch("ready", {}, None)
    workers.store.put("order/1", "go")
    assert workers.results() == [(3, "go")] * 3
    assert strangers.store.subtree("order") == {}


def test_an_async_master_and_a_gloo_group(gangrun_workers):
    def add_up(worker):
        import torch

        total = torch.tensor(worker.rank + 1)
        torch.distributed.all_reduce(total)
        return int(total)

    async def master():
        return await gangrun_workers(add_up, 2, gloo=True)

    assert asyncio.run(master()) == [3, 3]


def test_the_gloo_group_ends_before_python_does(gangrun_workers, tmp_path):
    def work(worker):
        import torch.distributed.nn  # An optimizer imports it, too.

        group = weakref.ref(torch.distributed.group.WORLD)
        atexit.register(lambda: (tmp_path / "group").write_text(str(group())))

    gangrun_workers(work, 1, gloo=True).results()
    assert (tmp_path / "group").read_text() == "None"


def test_a_failure_may_be_expected(gangrun_workers):
    with pytest.raises(ZeroDivisionError):
        gangrun_workers(lambda worker: 1 / worker.rank, 2).results()


FAILING = """
import asyncio, threading, time

def asserting(worker):
    assert worker.rank != 1, "not me"
    time.sleep(600)

def stuck_here(worker):
    while worker.rank == 2:
        print("chatter is no progress")
        time.sleep(0.1)
    worker.barrier()

def test_blocked(gangrun_workers):
    gangrun_workers(asserting, 2)
    threading.Event().wait()

def test_blocked_in_a_loop(gangrun_workers):
    gangrun_workers(asserting, 2)
    asyncio.run(asyncio.sleep(600))

def test_in_vain(gangrun_workers):
    gangrun_workers(lambda worker: 0, 1, timeout=3).store.watch("typo", {}, None)

def test_too_slow(gangrun_workers):
    gangrun_workers(stuck_here, 3, timeout=1)
    time.sleep(600)
"""


@pytest.mark.parametrize(
    ("test", "evidence"),
    [
        ("test_blocked", ["worker/1 on localhost", "in asserting", "not me", "assert 1 != 1"]),
        ("test_blocked_in_a_loop", ["in asserting", "not me"]),
        ("test_in_vain", ["the workers have ended"]),
        ("test_too_slow", ["unlike the rest: worker/2", "in stuck_here"]),
    ],
)
def test_a_workers_trouble_fails_the_test_wherever_that_waits(tmp_path, test, evidence):
    (tmp_path / "test_it.py").write_text(FAILING)
    said = python(tmp_path, "-m", "pytest", "--show-capture=no", f"test_it.py::{test}", code=1)
    assert "= 1 failed in" in said
    assert [text for text in evidence if text not in said] == []
