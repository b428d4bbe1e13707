import math
from collections import Counter

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gangrun import Allocation, Refusal
from gangrun.plan.roles import role_names
from support import nodes, plan


def placed(on, allocation=None, cpu=False, **roles):
    groups = role_names(Allocation.from_str(allocation)) if allocation else []
    names = [*(name for group in groups for name, _ in group), *roles]
    roles = {name: {"command": "x", **roles.get(name, {})} for name in names}
    return plan({"allocation": allocation, "roles": roles, "cpu": cpu}, on)[1]


def picture(placement):
    """Each role's jobs, as `node:devices`."""
    roles = {}
    for slot in (slot for gang in placement.gangs for slot in gang.slots):
        roles.setdefault(slot.role, []).append(f"{slot.node[1:]}:{''.join(slot.devices)}")
    return {role: " ".join(jobs) for role, jobs in roles.items()}


@pytest.mark.parametrize(
    ("sizes", "allocation", "expected"),
    [
        ([8], "sglang:d2t2+fsdp:d4", ["0:01 0:23", "0:4 0:5 0:6 0:7"]),
        ([4, 4, 4], "sglang:d1t2+fsdp:d2", ["0:01", "0:2 0:3"]),
        ([4, 4], "sglang:d2+fsdp:d4", ["0:0 0:1", "1:0 1:1 1:2 1:3"]),
        ([4, 4], "sglang:d2t3", ["0:012 1:012"]),
        ([4, 4], "sglang:t8", ["0:0123 1:0123"]),
        ([4, 4], "sglang:t6", ["0:012 1:012"]),
        ([4, 4, 4], "sglang:t3p3", ["0:012 1:012 2:012"]),
        ([4, 4, 4], "fsdp:d1+sglang:t8", ["0:0", "1:0123 2:0123"]),
        ([4, 4], "sglang:d1+fsdp:d2t3", ["0:0", "0:1 0:2 0:3 1:0 1:1 1:2"]),
        ([2, 4], "sglang:d2+fsdp:t4", ["0:0 0:1", "1:0 1:1 1:2 1:3"]),
        ([4], "sglang:d2t2|fsdp:d4", ["0:01 0:23", "0:0 0:1 0:2 0:3"]),
        ([2, 2], "sglang:t4|fsdp:d4", ["0:01 1:01", "0:0 0:1 1:0 1:1"]),
        ([2], "sglang:d2+cpu", ["0:0 0:1", "0:"]),
    ],
)
def test_where_an_allocation_goes(sizes, allocation, expected):
    assert list(picture(placed(nodes(*sizes), allocation)).values()) == expected


def test_an_order_is_found_where_the_largest_first_would_not_fit():
    placement = placed(nodes(8, 8), "sglang[a]:t4+sglang[b]:d2t3+sglang[c]:d3t2")
    assert all(len(gang.slots) == 1 for gang in placement.gangs)


@pytest.mark.parametrize(
    ("sizes", "allocation", "said"),
    [
        ([4, 4], "sglang:d4+fsdp:d8", r"12 devices \(rollout 4 \+ trainer 8\), but has 8"),
        ([0], "sglang:d1", "--cpu"),
        ([4, 4], "sglang:d2t3+fsdp:t2", "each 2 on one node, but free are 1 on n0, 1 on n1"),
    ],
)
def test_refusals(sizes, allocation, said):
    with pytest.raises(Refusal, match=said):
        placed(nodes(*sizes), allocation)


def test_jobs_without_devices_are_spread_out():
    placement = placed(nodes(1, 1, 1), a={"replicas": 2}, b={"size": 4})
    assert picture(placement) == {"a": "0: 1:", "b": "0: 1: 2: 2:"}


def test_cpu_assigns_no_device_and_needs_none():
    placement = placed(nodes(0, 8), "sglang:d2t4+fsdp:d2", cpu=True)
    assert picture(placement) == {"rollout": "0: 1:", "trainer": "0: 1:"}


def test_nodes_and_beside_limit_a_role():
    roles = {"a": {"beside": "b", "size": 2}, "b": {"nodes": ["n2"], "gpus": 1}, "c": {"gpus": 2}}
    assert picture(placed(nodes(2, 2, 2), **roles)) == {"a": "2: 2:", "b": "2:0", "c": "0:01"}
    with pytest.raises(Refusal, match="did you mean 'n0'"):
        placed(nodes(1), a={"nodes": ["n00"]})


@pytest.mark.parametrize(
    ("per_node", "expected"),
    [(None, "0:0123 1:01"), (2, "0:02 0:13 1:0 1:1"), ("gpu", "0:0 0:1 0:2 0:3 1:0 1:1")],
)
def test_a_script_gets_all_devices_of_its_nodes(per_node, expected):
    script = {"engine": "torch", "nproc_per_node": per_node}
    assert picture(placed(nodes(4, 2), t=script)) == {"t": expected}


def test_nproc_per_node_caps_a_trainer_of_the_allocation():
    placement = placed(nodes(4, 4), "d4", trainer={"nproc_per_node": 2})
    assert picture(placement) == {"trainer": "0:0 0:1 1:0 1:1"}
    assert placement.notes == ["4 of 8 devices will stay idle"]


def test_cores_and_memory_are_respected_where_they_can_be():
    machines = nodes(4, 4, cpus=tuple(range(8)), memory=16 << 30)
    assert picture(placed(machines, a={"replicas": 2, "gpus": 1, "cpus": 6})) == {"a": "0:0 1:0"}
    assert "more `mem` than there is" in placed(machines, a={"mem": "32G"}).notes[-1]


@st.composite
def allocation_texts(draw):
    small = st.sampled_from([1, 1, 2, 3, 4, 8])
    parts = []
    for n in range(draw(st.integers(1, 3))):
        d, t, p = draw(small), draw(small), draw(st.sampled_from([1, 1, 2]))
        part = f"{draw(st.sampled_from(['sglang', 'megatron']))}[r{n}]:d{d}t{t}p{p}"
        parts.append(part + draw(st.sampled_from(["", f"|fsdp[s{n}]:d{d * t * p}"])))
    return "+".join(parts)


def check_invariants(allocation, machines, placement):
    largest = max(len(node.devices) for node in machines)
    known = {(node.name, device) for node in machines for device in node.devices}
    owners = Counter()
    for group in allocation.groups:
        shares = []
        for part in group:
            gangs = [gang for gang in placement.gangs if gang.role == part.name]
            slots = [slot for gang in gangs for slot in gang.slots]
            assert [slot.index for slot in slots] == list(range(len(slots)))
            shares.append(sorted((slot.node, device) for slot in slots for device in slot.devices))
            assert len(shares[-1]) == part.world_size
            assert len(gangs if part.inference else slots) == (
                part.dp if part.inference else part.world_size
            )
            for gang in gangs:
                homes = [slot.node for slot in gang.slots for _ in slot.devices]
                assert len({len(slot.devices) for slot in gang.slots}) == 1
                if part.inference and len(homes) <= largest:
                    assert len(gang.slots) == 1
                if part.tp <= largest:
                    assert all(homes[i] == homes[i - i % part.tp] for i in range(len(homes)))
        assert all(share == shares[0] for share in shares)
        owners.update(shares[0])
    assert set(owners) <= known
    assert set(owners.values()) == {1}


@given(allocation_texts(), st.sampled_from([2, 4, 8]))
def test_with_nodes_to_spare_every_rank_is_placed_and_no_device_twice(text, size):
    allocation = Allocation.from_str(text)
    machines = nodes(*[size] * allocation.world_size)
    placement = placed(machines, text)
    check_invariants(allocation, machines, placement)
    if "3" not in text:  # Powers of two leave no gaps.
        used = {slot.node for gang in placement.gangs for slot in gang.slots}
        assert len(used) == math.ceil(allocation.world_size / size)


@given(allocation_texts(), st.lists(st.integers(0, 8), min_size=1, max_size=24))
def test_on_uneven_nodes_a_plan_is_sound_or_refused(text, sizes):
    allocation, machines = Allocation.from_str(text), nodes(*sizes)
    try:
        placement = placed(machines, text)
    except Refusal:
        uncut = all(part.tp * part.pp == 1 for part in allocation.components)
        assert allocation.world_size > sum(sizes) or not uncut
    else:
        check_invariants(allocation, machines, placement)


def test_a_spare_must_have_the_programs_of_the_roles_that_may_move_to_it():
    on = nodes(0, 0, env={})
    on[1] = attrs.evolve(on[1], missing=frozenset({"./t.py"}))
    keys = {"roles": {"t": {"command": "python t.py"}}, "cluster": {"spare_nodes": 1}}
    with pytest.raises(Refusal, match=r"roles.t: there is no ./t.py on n1"):
        plan(keys, on)
    keys["roles"]["t"]["nodes"] = ["n0"]
    assert plan(keys, on)[1].spares


def test_a_rank_for_each_gpu_counts_each_nodes_own():
    keys = {"allocation": "d10", "roles": {"trainer": {"command": "x", "nproc_per_node": "gpu"}}}
    [gang] = plan(keys, nodes(2, 8))[1].gangs
    assert [slot.node for slot in gang.slots] == ["n0"] * 2 + ["n1"] * 8
