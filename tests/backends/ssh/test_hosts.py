import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gangrun import expand_hosts
from gangrun_ssh import hosts
from support import dry_run

CLEAN = "gpu1 slots=8\ngpu2 slots=4\n"


def from_file(tmp_path, content):
    (tmp_path / "hosts").write_bytes(content if isinstance(content, bytes) else content.encode())
    return hosts.read((), str(tmp_path / "hosts"))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a,b c, d", ["a", "b", "c", "d"]),
        ("gpu[08-10,3]", ["gpu08", "gpu09", "gpu10", "gpu3"]),
        ("r[1-2]n[1-2].corp", ["r1n1.corp", "r1n2.corp", "r2n1.corp", "r2n2.corp"]),
        ("me@[::1]:22,10.0.0.[1-2]", ["me@[::1]:22", "10.0.0.1", "10.0.0.2"]),
    ],
)
def test_ranges(text, names):
    assert expand_hosts(text) == names


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("gpu1", ("gpu1", None, None)),
        ("me@corp@gpu1:2222", ("gpu1", "me@corp", 2222)),
        ("fd00::1", ("fd00::1", None, None)),
        ("me@[fd00::1]:2222", ("fd00::1", "me", 2222)),
    ],
)
def test_one_host(text, parts):
    (target,), mistakes = hosts.read([text], None)
    assert ((target.host, target.user, target.port), str(target), mistakes) == (parts, text, [])


def test_hosts_that_differ_only_in_their_port_keep_it_in_their_name():
    targets, _ = hosts.read(["me@a:2201,a:2202,me@b:2201"], None)
    assert [target.name for target in targets] == ["me@a:2201", "a:2202", "b"]


@pytest.mark.parametrize(
    "content",
    [
        "# rack one\r\n\r\n  gpu1\tslots = 8  # the big one\r\ngpu2 slots=4 max_slots=8",
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"# caf\xe9\n{CLEAN}".encode("latin-1"),
        "gpu1\n" * 8 + "gpu2\n" * 4,
    ],
)
def test_hostfiles_as_people_save_them(tmp_path, content):
    assert from_file(tmp_path, content) == from_file(tmp_path, CLEAN)
    assert [target.slots for target in from_file(tmp_path, content)[0]] == [8, 4]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("gpu3 slot=8", "did not expect 'slot=8'"),
        ("gpu3 8", "did not expect '8'"),
        ("gpu3:8", "write slots=8"),
        ("slots=8", "the host is missing"),
        ("gpu1 slots=2", "named twice"),
        ("-oProxyCommand", "is not a host"),
        ("gpu;reboot", "is not a host"),
        ("gpu[4-1]", "is not a range"),
        ("gpu[1-4", "odd bracket"),
        ("gpu[1-999999999]", "over 10,000 hosts"),
    ],
)
def test_a_mistake_is_reported_with_its_line(tmp_path, line, said):
    (mistake,) = from_file(tmp_path, CLEAN + line)[1]
    assert "hosts, line 3: " in mistake
    assert said in mistake


@given(st.text("ab019[]-,:@= \t#é", max_size=20))
def test_any_text_gives_hosts_or_mistakes(text):
    targets, mistakes = hosts.read([text], None)
    assert targets or mistakes
    assert not [target for target in targets if target.host.startswith("-")]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--hostfile", "none"], "ssh.hostfile: cannot read none: No such file"),
        (["--hostfile", "/dev/null"], "names no host"),
        ([], "give either --hosts"),
        (["--hostfile", "hosts", "--nnodes", "3"], "the hosts are only 2"),
        (["--hostfile", "hosts", "--allocation", "d16"], "but has 12 (8 on gpu1, 4 on gpu2)"),
    ],
)
def test_there_is_never_a_silent_smaller_run(harness, words, said):
    (harness.folder / "hosts").write_text(CLEAN)
    launch = harness.launch("--dry-run", "--backend", "ssh", *words, "--no-python", "true")
    assert said in launch.ends_with(2).stderr


def test_a_dry_run_of_a_declared_shape_contacts_nothing(harness):
    words = [
        "--backend",
        "ssh",
        "--hosts",
        "gpu[1-3].invalid",
        "--nnodes",
        "2",
        "--gpus-per-node",
        "2",
    ]
    launch = harness.launch("--dry-run", "--json", *words, "--allocation", "d4", "train.py")
    jobs = json.loads(launch.ends_with(0).stdout)["jobs"]
    assert [job["node"] for job in jobs] == ["gpu1.invalid"] * 2 + ["gpu2.invalid"] * 2


@pytest.mark.parametrize("slots", ["slots=2", "max_slots=2", "slots=2 max-slots=4"])
def test_slots_limit_the_devices_and_unused_ones_are_pointed_out(harness, slots):
    (harness.folder / "hosts").write_text(f"a {slots}\nb {slots}")
    words = ["--dry-run", "--backend", "ssh", "--hostfile", "hosts", "-m", "train"]
    launch = harness.launch(*words).ends_with(0)
    assert "has 2 ranks for 4 devices" in launch.stdout + launch.stderr
    launch = harness.launch("--nproc-per-node", "gpu", *words).ends_with(0)
    assert "4 jobs" in launch.stdout
    assert "unused" not in launch.stdout + launch.stderr


def test_a_host_with_no_slots_gets_no_device_in_a_dry_run(harness):
    (harness.folder / "hosts").write_text("a slots=0\nb")
    words = ["--backend", "ssh", "--hostfile", "hosts", "--gpus-per-node", "2"]
    jobs = dry_run(harness, *words, "--allocation", "d2", "train.py")
    assert {job["node"] for job in jobs.values()} == {"b"}
