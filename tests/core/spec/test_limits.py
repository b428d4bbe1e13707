"""Input past a limit is refused, by a process whose memory and processor time are capped."""

import contextlib
import random
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gangrun import Refusal, expand_hosts, load
from gangrun.agent import procs, wire
from gangrun.spec import document
from gangrun.testing.harness import Harness, Site
from gangrun_slurm.commands import parse_granted

MEGABYTE = 1 << 20
LAUGHS = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
FILES = {
    "large": ("run.yaml", "#" * 3 * MEGABYTE, "over 2 MB"),
    "deep": ("run.yaml", "a: " + "[" * MEGABYTE, "nested over 50 deep"),
    "wide": ("run.yaml", "a: [" + "b," * 900_000 + "]", "over 100,000 values"),
    "aliases": ("run.yaml", f"a0: &a0 x\n{LAUGHS}", "over 100,000 values"),
    "long aliases": ("run.yaml", f"a0: &a0 {'x' * MEGABYTE}\n{LAUGHS}", "or 16 MB"),
    "own alias": ("run.yaml", "a: &a [*a]", "no finished value has the anchor &a"),
    "blanks": ("run.yaml", "a:" + " " * MEGABYTE + "b", "a: unknown key"),
    "keys": ("run.yaml", "".join(f"k{n}: 1\n" for n in range(40_000)), "100 problems"),
    "roles": ("run.yaml", "roles:\n" + "".join(f" r{n}:\n" for n in range(9000)), "256 roles"),
    "jobs": ("run.yaml", "roles: {a: {command: x, replicas: 9999, size: 9999}}", "100,000 jobs"),
    "allocation": ("run.yaml", "allocation: " + "d1+" * 100_000, "at most 10,000 characters"),
    "nodes": ("run.yaml", "roles: {a: {nodes: [" + '"n[1-9999]",' * 9999 + "]}}", "10,000 hosts"),
    "ranges": ("hosts", "a" + "[1-9999]" * 400, "over 10,000 hosts"),
    "lines": ("hosts", "".join(f"a{n}-[1-9999]\n" for n in range(9999)), "over 10,000 hosts"),
    "repeats": ("hosts", "a[1-9999]\n" * 9999, "over 10,000 hosts"),
    "commas": ("hosts", "a," * 900_000, "over 10,000 hosts"),
    "brackets": ("hosts", "[" * MEGABYTE, "odd bracket"),
    "name": ("hosts", "a" * MEGABYTE + "[1-9999]", "too long for a name"),
    "spaces": ("hosts", "a" + " " * MEGABYTE + "b", "did not expect 'b'"),
}


@pytest.mark.parametrize(("name", "content", "said"), FILES.values(), ids=FILES)
def test_a_file_past_a_limit(tmp_path, name, content, said):
    (tmp_path / name).write_text(content)
    words = [name] if name == "run.yaml" else ["--backend=ssh", f"--hostfile={name}", "-m", "x"]
    capped = Site(prefix=["prlimit", f"--as={500 * MEGABYTE}", "--cpu=30"])
    with contextlib.closing(Harness(capped, tmp_path)) as harness:
        refusal = harness.command("--dry-run", *words, code=2)
    assert said in refusal
    assert len(refusal) < 50_000


def test_a_frame_past_the_limit_is_refused_by_its_header():
    with pytest.raises(wire.WireError):
        wire.Decoder().feed((wire.FRAME_LIMIT + 1).to_bytes(4, "big") + bytes(4))


@pytest.mark.slow
def test_a_line_of_a_gigabyte_and_binary_output_are_stored_whole_in_bounded_memory(harness):
    script = """
        import random
        for _ in range(1024):
            sys.stdout.buffer.write(b"x" * 2**20)
        sys.stdout.buffer.write(random.Random(0).randbytes(2**23))
        sys.stdout.flush()
        mark("written")
        await_mark("measured")
    """
    (harness.folder / "t.py").write_text(harness.python(script)[2]["text"])
    launch = harness.launch("t.py", stdout=subprocess.DEVNULL)
    harness.await_mark("written")
    for pid in (launch.process.pid, *procs.descendants(launch.process.pid)):
        peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        assert int(peak) < 150_000
    harness.mark("measured")
    log = launch.ends_with(0).directory / "logs/trainer.0.log"
    with log.open("rb") as file:
        assert all(file.read(MEGABYTE) == b"x" * MEGABYTE for _ in range(1024))
        assert file.read() == random.Random(0).randbytes(2**23)
    log.unlink()


@given(st.lists(st.binary(max_size=12) | st.sampled_from([b"\0\0\0\2\0\0\0\0", b"{}"])))
def test_any_bytes_are_frames_or_a_wire_error(pieces):
    decoder = wire.Decoder()
    with contextlib.suppress(wire.WireError):
        for piece in pieces:
            assert all(isinstance(message, dict) for message, _ in decoder.feed(piece))


@given(st.text("a1-,[]: ", max_size=20))
def test_any_text_is_host_names_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        assert all(expand_hosts(text))


@given(st.lists(st.sampled_from([*"{}[],'\n", ": ", " ", "&a ", "*a", "<<", "- ", "roles", "env"])))
def test_any_yaml_is_a_spec_or_a_refusal(pieces):
    try:
        keys = document.parse("".join(pieces))
    except ValueError as error:
        assert str(error).startswith("line ")  # noqa: PT017
    else:
        with contextlib.suppress(Refusal):
            assert load(keys if isinstance(keys, dict) else {"roles": keys}).name == "run"


@pytest.mark.parametrize("escape", ["4001f600", "d0001f60"])
def test_an_escape_that_names_no_character(escape):
    with pytest.raises(ValueError, match="line 2, column 7: an escape names no character"):
        document.parse(f'a: b\nc: "\\U{escape}"')


def test_a_garbled_node_list_from_slurm_is_no_answer():
    assert parse_granted("  Nodes=n[3-2] CPU_IDs=0 GRES=gpu:a:4(IDX:0-3)") == ({}, "")
