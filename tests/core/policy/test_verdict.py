"""Who waits for whom and who is slow, from records in NCCL's form and in gloo's."""

import functools
import random

import pytest

from gangrun.policy.stalls import stacks, stragglers
from gangrun.policy.stalls.verdict import judge
from gangrun.why import Stall, Why
from support import ranks
from support.ranks import of_entries, process, rank


@pytest.fixture(params=["nccl", "gloo"])
def entry(request):
    return functools.partial(ranks.entry, backend=request.param)


def jobs(*processes):
    return {f"t/{n}": [own] if own else [] for n, own in enumerate(processes)}


def verdict(histories, groups=(), **more):
    size = len(histories)
    return judge(
        jobs(*(of_entries(n, size, own, groups) for n, own in enumerate(histories))), **more
    )


def test_a_rank_that_has_not_come(entry):
    done, waiting = [entry("all_reduce", 40)], [entry("all_reduce", 41, retired=False)]
    found = verdict([done + waiting, done + waiting, done])
    assert found == (
        ["t/2"],
        ["t/0", "t/1"],
        "t/2 has not entered all_reduce 41, in which 2 ranks have waited for 40 s",
        40,
        False,
    )
    assert verdict([done] * 3) is None
    assert verdict([done + waiting] * 3)[:2] == ([], ["t/0", "t/1", "t/2"])


@pytest.mark.parametrize(
    ("odd", "said"),
    [
        ({"name": "broadcast"}, "t/1 called broadcast 9, where 2 ranks called all_reduce 9"),
        ({"name": "broadcast", "retired": True}, "t/1 called broadcast 9, where 2 ranks called"),
        ({"size": 4}, "all_reduce 9 with 4 x BFloat16, where 2 ranks called all_reduce 9 with 8 x"),
    ],
)
def test_a_rank_that_makes_another_call(entry, odd, said):
    usual = {"name": "all_reduce", "number": 9, "retired": False}
    found = verdict([[entry(**usual)], [entry(**usual | odd)], [entry(**usual)]])
    assert (found.culprits, found.is_deadlock) == (["t/1"], True)
    assert said in found.what


def test_sizes_may_differ_in_an_all_to_all(entry):
    found = verdict([[entry("all_to_all", 9, size=n, retired=False)] for n in (1, 2, 2)])
    assert (found.culprits, found.is_deadlock) == ([], False)


def test_groups_in_another_order(entry):
    """A device's calls are all queued at once, so each rank has both."""

    def calls(*order):
        return [entry("all_reduce", 1, g, at=at, retired=False) for at, g in enumerate(order)]

    groups = {"1": [0, 1, 2, 3], "2": [0, 1, 2, 3]}
    found = verdict([calls(*order) for order in ("12", "12", "21", "12")], groups)
    assert (found.culprits, found.is_deadlock) == (["t/2"], True)
    assert "they wait for each other" in found.what


def test_a_chain_across_groups_ends_at_its_first_link(entry):
    groups = {"1": [0, 1], "2": [2, 3], "3": [0, 2], "4": [1, 3]}
    waits = [[entry("all_reduce", 1, group, retired=False)] for group in "342"]
    found = verdict([*waits, []], groups)
    assert (found.culprits, found.waiting) == (["t/3"], ["t/0", "t/1", "t/2"])


def test_a_pipeline_waits_for_the_stage_that_does_not_send():
    def batch(*names, retired=False):
        parts = [ranks.entry(name, 5, retired=False) for name in names]
        return [*parts, ranks.entry("coalesced", 5, retired=retired) | {"is_p2p": True}]

    earlier = batch("send 2->1", retired=True)  # Its parts are never retired.
    found = verdict([batch("recv 0<-1"), batch("send 1->0", "recv 1<-2"), earlier])
    assert (found.culprits, found.is_deadlock) == (["t/2"], False)
    assert "t/1 has waited for 40 s in send for t/2" in found.what
    assert verdict([batch("recv 0<-1"), batch("recv 1<-0")]).is_deadlock
    assert not verdict([batch("recv 0<-1"), batch("send 1->0")]).culprits


def test_a_rank_that_gives_no_answer():
    waiting = [rank(n, 4, "all_reduce") for n in (0, 1)]
    holder, stopped = rank(2, 4, is_silent=True), rank(3, 4, is_silent=True, state="T")
    assert "t/3 is stopped by a signal" in (found := judge(jobs(*waiting, holder, stopped))).what
    assert found.culprits == ["t/3"]
    assert "t/2 holds the GIL" in judge(jobs(*waiting, holder, rank(3, 4, "all_reduce"))).what
    assert judge(jobs(*waiting, process("download"), None)).culprits == ["t/2", "t/3"]


def test_ranks_within_one_job_are_named_by_their_numbers():
    found = judge({"t/0": [process("launch"), rank(0, 2, "barrier"), rank(1, 2)]})
    assert found.culprits == ["t/0"]
    assert found.what.startswith("rank 1 in t/0 has not entered barrier 41")


def test_a_call_too_many_is_the_fault_of_the_rank_that_makes_it():
    assert judge(jobs(rank(0, 3, "barrier"), None, None), {"t/1", "t/2"}).culprits == ["t/0"]
    waiting = [rank(n, 3, "barrier") for n in (0, 1)]
    assert judge(jobs(*waiting, None), {"t/2"}).culprits == ["t/2"]


def test_ten_thousand_ranks_fill_one_screen():
    wait = rank(0, 10_000, "all_reduce")
    all_jobs = jobs(*(wait | {"rank": n} for n in range(10_000))) | {"t/77": [rank(77, 10_000)]}
    found = judge(all_jobs)
    assert (found.culprits, len(found.waiting)) == (["t/77"], 9_999)
    texts = {job: f"python, asleep\n  a.py:{n} in f" for n, job in enumerate(all_jobs)}
    lines = str(Why([Stall("t", *found[:3], texts)])).splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) < 100


def training(slowdowns, buckets=1, pause=0.0, noise=0.0, clock=0.0):
    """Steps of 0.3 s. Buckets are reduced during the last two thirds, and waited for at the end."""
    chance, now, histories = random.Random(0), 0.0, [[] for _ in slowdowns]
    for step in range(60):
        work = [0.3 * (1 + own + chance.uniform(0, noise)) for own in slowdowns]
        work[0] += pause * (step == 40)
        for n, own in enumerate(work):
            for bucket in range(buckets):
                at = now + own * (1 - (buckets - 1 - bucket) / buckets * 2 / 3) + clock * n
                histories[n].append(ranks.entry("all_reduce", step * buckets + bucket, at=at))
        now += max(work)
    size = len(slowdowns)
    own = (of_entries(n, size, h) | {"clock": -clock * n} for n, h in enumerate(histories))
    return stragglers.find(jobs(*own))


@pytest.mark.parametrize("buckets", [1, 20])
def test_a_steadily_slow_rank_is_a_straggler(buckets):
    assert training([0, 0.3, 0, 0], buckets) == {"t/1": pytest.approx(0.3, abs=0.02)}
    assert set(training([0, 0, 0.11], buckets, noise=0.02, clock=1000)) == {"t/2"}
    assert set(training([0, 0, 0.2, 0.2], buckets)) == {"t/2", "t/3"}


@pytest.mark.parametrize("buckets", [1, 20])
@pytest.mark.parametrize("more", [{"pause": 60}, {"noise": 0.5}, {"clock": 0.2}])
def test_a_checkpoint_noise_or_a_wrong_clock_makes_none(buckets, more):
    assert training([0.03, 0, 0, 0], buckets, **more) == {}


def installed(*files):
    return [(f"/env/site-packages/{file}", 1, "f") for file in files]


def test_an_installed_trainers_stack_is_that_of_the_thread_at_work():
    idle, timer = installed("ray/worker.py", "ray/main.py"), installed("tqdm/monitor.py")
    at_work = installed("torch/c10d.py", "torch/logger.py", "verl/save.py", "ray/actor.py")
    assert stacks.text([process(threads=[idle, timer, at_work], rank=0)]).splitlines()[1:] == [
        "  within worker.py:1 in f, from main.py:1 in f",
        "  another thread:",
        "    within c10d.py:1 in f, from save.py:1 in f",
    ]
    assert "thread" not in stacks.text([process(threads=[idle, at_work])])


def test_a_stopped_process_and_the_users_code_come_before_daemons():
    daemon = process(name="daemon", threads=[installed("ray/monitor.py")])
    stopped = process(name="stopped", state="T", threads=[])
    lines = stacks.text([daemon, process("act", name="actor"), stopped]).splitlines()
    names = [line.split(",")[0] for line in lines if not line.startswith(" ")]
    assert names == ["stopped", "actor", "daemon"]
