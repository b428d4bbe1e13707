import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gangrun import Allocation, AllocationMode
from gangrun.spec.allocation import AllocationError, Component
from support import ROOT, dry_run, install_plugin, nodes, plan

INFERENCE = ("sglang", "vllm")
CASES = [json.loads(line) for line in (ROOT / "tests/data/allocations.jsonl").open()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["text"])
def test_sizes_and_refusals_are_those_of_areal(case):
    if case.get("refuse"):
        with pytest.raises(ValueError, match=r"\^$"):
            Allocation.from_str(case["text"])
        return
    allocation = Allocation.from_str(case["text"])
    assert allocation.world_size == case["world_size"]
    for part, expected in zip(allocation.components, case["components"], strict=True):
        assert {key: getattr(part, key) for key in expected} == expected


@pytest.mark.parametrize(
    ("text", "rest", "remedy"),
    [
        ("", "", "sglang:d4"),
        ("sglnag:d4", "sglnag:d4", "did you mean 'sglang'"),
        ("sglang:d4 + fsdp:d4 p2", "p2", "use megatron"),
        ("sglang:d4d2", "d2", "given twice"),
        ("sglang:t4m2", "m2", "given twice"),
        ("sglang:d0", "0", "from 1"),
        ("sglang:d4c2", "c2", "takes only d, t, p"),
        ("sglang:d4x2", "x2", "one of d, t, p"),
        ("sglang:d", "d", "and a number"),
        ("sglangd4", "sglangd4", "did you mean 'sglang'"),
        ("sglang", "", "expected ':'"),
        ("sglang:d4+", "", "expected a part"),
        ("sglang:d4,fsdp:d4", ",fsdp:d4", "join parts"),
        ("sglang[a-b]:d4", "-b]:d4", "letters, digits"),
        ("sglang:d4|fsdp:d2", "fsdp:d2", "equal sizes, not 4 and 2"),
        ("sglang[a]:d1+fsdp[a]:d1", "a]:d1", "used twice"),
        ("sglang[a]:d1+fsdp:d1+fsdp[c]:d1", "fsdp:d1+fsdp[c]:d1", "needs a name"),
        ("fsdp:d4+cpu", "cpu", "follows an inference part"),
        ("megatron:d3e2", "e2", "must divide"),
        ("megatron:(attn:d4p2|ffn:p4)", "p4)", "write p2"),
        ("megatron:(attn:d8|ffn:d1e4)", "d1e4)", "write d2"),
        ("megatron:(attn:d8)", ")", "the form is"),
    ],
)
def test_an_error_points_at_the_character_and_says_what_to_write(text, rest, remedy):
    with pytest.raises(AllocationError) as caught:
        Allocation.from_str(text)
    message, shown, caret = str(caught.value).split("\n")
    assert remedy in message
    assert shown[caret.index("^") :] == rest


def test_the_parts_that_callers_ask_for():
    apart, shared, alone = map(
        Allocation.from_str, ("sglang.d2+d2p2", "vllm:d2|d2", "sglang:d2+eval")
    )
    assert isinstance(apart, AllocationMode)
    assert (apart.gen.engine, apart.train.engine) == ("sglang", "megatron")
    assert (apart.decoupled, apart.colocated) == (True, False)
    assert (shared.decoupled, shared.colocated, shared.world_size) == (False, True, 2)
    assert (alone.train, alone.decoupled, alone.world_size) == (None, False, 2)


@st.composite
def allocations(draw):
    names = iter(draw(st.lists(st.from_regex(r"[a-z_]\w{0,4}", fullmatch=True, alphabet="adt_09"),
        min_size=6, max_size=6, unique=True)))  # fmt: skip
    sizes = st.sampled_from([1, 2, 3, 8])
    groups = []
    for _ in range(draw(st.integers(1, 3))):
        engine = draw(st.sampled_from([*INFERENCE, "fsdp", "megatron", "archon"]))
        dims = {"dp": draw(sizes), "tp": draw(sizes)}
        dims |= {} if engine == "fsdp" else {"pp": draw(sizes)}
        dims |= {} if engine in INFERENCE else {"cp": draw(sizes)}
        if engine in ("megatron", "archon"):
            dims |= {"ep": dims["dp"], "expert_tp": draw(st.sampled_from([None, 1, dims["tp"]]))}
        group = [Component(engine=engine, name=next(names), **dims)]
        if draw(st.booleans()):
            group.append(Component(engine="fsdp", name=next(names), dp=group[0].world_size))
        groups.append(tuple(group))
    return Allocation(tuple(groups))


@given(allocations(), st.randoms(use_true_random=False))
def test_an_allocation_survives_printing_and_any_spacing(allocation, random):
    spaced = "".join(char + random.choice(["", "", " ", "\t"]) for char in str(allocation))
    assert Allocation.from_str(spaced) == allocation


@given(allocations(), st.data())
def test_a_damaged_string_is_parsed_or_refused_but_never_a_crash(allocation, data):
    text = str(allocation)
    at = data.draw(st.integers(0, len(text)))
    text = text[:at] + data.draw(st.text("dtpcem0129+|:.[]() é²", max_size=3)) + text[at + 1 :]
    try:
        parsed = Allocation.from_str(text)
    except AllocationError as error:
        position = error.position
    else:
        assume(str(parsed) != text)
        assert Allocation.from_str(str(parsed)) == parsed
        return
    assert 0 <= position <= len(text)


def test_engines_name_themselves(harness):
    source = """
        class Mine(gangrun.Engine):
            server = True

        @gangrun.hookimpl
        def gangrun_engines():
            return {"my-engine2": Mine()}
    """
    install_plugin(harness.folder, source)
    words = [
        "--gpus-per-node=8",
        "--allocation=my-engine2:d2t2+jax:d2",
        "--set=roles.rollout.command=sh",
    ]
    jobs = dry_run(harness, *words, "--no-python", "true", env={"PYTHONPATH": str(harness.folder)})
    assert [len(job["devices"]) for job in jobs.values()] == [2, 2, 1, 1]
    assert any(name.startswith("JAX_") for name in jobs["trainer/1"]["env"])


@pytest.mark.parametrize("trainer", ["fsdp:d1", "megatron:d1", "d1", "cpu"])
def test_a_trainer_of_the_usual_kinds_has_the_engine_torch(trainer):
    keys = {
        "allocation": f"sglang:d1+{trainer}",
        "model": "m",
        "roles": {"trainer": {"command": "x"}},
    }
    assert plan(keys, nodes(2))[0].roles["trainer"].engine_name == "torch"
