"""The report on written failures, and the reading of logs that it rests on."""

import copy
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gangrun import KnownError
from gangrun.logscan import known_errors
from gangrun.logscan.log_buffer import LogBuffer
from gangrun.logscan.log_reader import LogReader
from gangrun.policy.cause.failures import first_real_error
from gangrun.policy.cause.root_cause import INVESTIGATION_TIMEOUT
from support import nodes
from support.replay import FAILURES, replay
from support.simulation import Simulation

HARMLESS = [
    "/env/site-packages/torch/x.py:61: FutureWarning: pynvml is deprecated\n  import pynvml\n",
    "[2025-03-01 10:00:00] Ignore import error when loading models.a: No module named 'vllm'\n",
    "WARNING:urllib3:Retrying after connection broken by 'ConnectionResetError(104)'\n",
    "[rank0]:[W301 10:00:00.1 ProcessGroupNCCL.cpp:1496] Warning: the group was not destroyed\n",
    "E0000 00:00:1740.1 12 cuda_dnn.cc:8310] Unable to register cuDNN factory\n",
    'INFO:     127.0.0.1:40112 - "GET /health HTTP/1.1" 200 OK\n',
    "wandb: Find logs at: wandb/run-1/logs\n",
    "n0:31:31 [0] NCCL INFO comm 0x55 rank 0 nranks 2 cudaDev 0 - Abort COMPLETE\n",
    "\x1b[0m\n",
    "Exception ignored in: <function Pool.__del__ at 0x7f00>\nTraceback (most recent call last):\n"
    '  File "pool.py", line 271, in __del__\nOSError: [Errno 9] Bad file descriptor\n',
]
TRACEBACK = (
    'Traceback (most recent call last):\n  File "a.py", line 7, in f\n    f()\nKeyError: 1\n'
)


def errors_in(text):
    log = LogBuffer(known_errors.COMMON)
    log.feed(text.encode(), 5)
    log.finish()
    return log.evidence().errors


def check(case, outcome, report):
    code = case.get("exit_code", outcome.exit_code)
    assert outcome.cause.job == case["cause"]
    assert outcome.exit_code == (code if code > 0 else 128 - code)
    assert case.get("line", "") in report
    assert case.get("advice", "") in (outcome.cause.advice or "")
    assert not [text for text in case.get("not", []) if text in report]


@pytest.mark.parametrize("name", FAILURES)
def test_the_report_names_the_cause(name):
    outcome, report = replay(FAILURES[name])
    print(report)
    check(FAILURES[name], outcome, report)


@settings(max_examples=400)
@given(st.sampled_from(sorted(FAILURES)), st.integers(0, 1 << 32))
def test_harmless_lines_and_the_cuts_between_chunks_change_no_verdict(name, seed):
    case, chance = FAILURES[name], random.Random(seed)

    def pieces(text):
        around = [chance.choices(HARMLESS, k=chance.randrange(3)) for _ in range(2)]
        data = "".join([*around[0], text, *around[1] * text.endswith("\n")]).encode()
        cuts = sorted(chance.choices(range(len(data) + 1), k=chance.randrange(12)))
        return [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]

    def verdict(outcome):
        return str(outcome.cause), outcome.exit_code, outcome.cause.error, outcome.cause.advice

    outcome, report = replay(case, pieces)
    check(case, outcome, report)
    assert verdict(outcome) == verdict(replay(case)[0])


LAYERS = [
    "\x1b[36m(Worker pid=7, ip=10.0.0.2)\x1b[0m ",
    "[default0]:",
    "node-2: ",
    "3: ",
    "\x1b[31m",
]


@settings(max_examples=600)
@given(
    st.sampled_from(sorted(FAILURES)), st.lists(st.sampled_from(LAYERS), max_size=3), st.randoms()
)
def test_prefixes_colours_other_lines_and_the_order_of_exits_change_no_cause(name, layers, chance):
    case, prefix = copy.deepcopy(FAILURES[name]), "".join(layers)
    for entry in case["timeline"]:
        if isinstance(entry["job"], list) and "prints" not in entry:
            chance.shuffle(entry["job"])
    # Exits that come close together, after all output, may come in any order.
    last = max(entry["at"] for entry in case["timeline"] if "prints" in entry)
    late = [e for e in case["timeline"] if "prints" not in e and last < e["at"] < last + 4]
    times = chance.sample([entry["at"] for entry in late], len(late))
    for entry, time in zip(late, times, strict=True):
        entry["at"] = time
    case["timeline"].sort(key=lambda entry: entry["at"])

    def pieces(text):
        for line in text.splitlines(keepends=True):
            yield f"{prefix}{line}".encode()
            if line.endswith("\n") and chance.random() < 0.2:
                yield chance.choice([own for own in HARMLESS if own.count("\n") == 1]).encode()

    outcome, report = replay(case, pieces)
    assert outcome.cause.job == case["cause"]
    assert case.get("line", "") in report


def boxed(rank, code, *message):
    rows = ["/a/long/pa", "th/train.py:7 in step", "", "  6 │   pass", f"❱ 7 │   {code}"]
    box = [f"╭─ Traceback (most recent call last) {'─' * 9}╮", *(f"│ {row:44}│" for row in rows)]
    return "".join(f"[rank{rank}]: {line}\n" for line in [*box, f"╰{'─' * 45}╯", *message])


def test_a_boxed_traceback_is_read_like_any_other():
    [error] = errors_in(boxed(1, "step()", "RuntimeError: ", "Connection", "closed by peer"))
    assert error.lines[:2] == ('  File "/a/long/path/train.py", line 7, in step', "    step()")
    assert (error.fatal, error.means) == (True, "rank_gone")


def test_a_long_message_keeps_its_start_its_trouble_and_its_end():
    rows = [f"  row {n}\n" for n in range(150)]
    rows[90] = "kernel.cu(7): error: no such type\n"
    [error] = errors_in(TRACEBACK + "".join(rows))
    assert {"KeyError: 1", "  row 0", rows[90].strip(), "  row 149"} < set(error.lines)
    assert len(error.lines) < 16


def test_tensors_of_different_sizes_are_no_network_fault():
    said = "RuntimeError: [gloo/transport/tcp/pair.cc:456] op.preamble.length <= op.nbytes. 8 vs 4"
    [error] = errors_in(TRACEBACK.replace("KeyError: 1", said))
    assert (error.means, "differ in size" in error.advice) == ("own", True)


def test_an_earlier_error_outranks_one_in_unknown_words():
    run = Simulation({"t": {"size": 2}})
    run.print("t/1", TRACEBACK.replace("in f", "in <module>"))
    run.wait(1)
    run.print("t/0", "terminate called after throwing an instance of 'E'\n  what():  no luck\n")
    run.exit("t/0", -6)
    run.wait(INVESTIGATION_TIMEOUT)
    assert run.outcome.cause.job == "t/1"


def test_an_error_that_was_got_over_does_not_outrank_a_peers_earlier_crash():
    run = Simulation({"t": {"size": 3}})
    run.raises("t/0", "ValueError: no grade")
    run.wait(1)
    run.raises("t/2", "RuntimeError: Connection closed by peer")
    run.exit("t/2", 1)
    run.exit("t/1", -11)
    run.wait(0.5)
    run.print("t/0", "giving up\n")
    run.exit("t/0", 1)
    run.wait(INVESTIGATION_TIMEOUT)
    assert run.outcome.cause.job == "t/1"


def test_a_complaint_that_names_a_node_points_there():
    run = Simulation({"t": {"nproc_per_node": 1}}, nodes(0, 0, 0, env={}))
    run.raises("t/0", "RuntimeError: Connection closed by peer [10.0.0.2]:4000")
    run.exit("t/0", 1)
    run.wait(INVESTIGATION_TIMEOUT)
    assert (run.outcome.cause.job, run.outcome.cause.node) == ("t/2", "n2")


def test_the_closing_words_tell_of_an_error_after_which_all_exit_with_0():
    run = Simulation({"t": {"size": 2}})
    run.raises("t/0", "RuntimeError: Connection closed by peer")
    run.raises("t/1", "KeyError: 'labels'")
    run.exit("t/0")
    run.exit("t/1")
    assert run.outcome.exit_code == 0
    assert "t/1 printed an error just before it exited with 0, as did 1" in run.outcome.reason


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "[rank3]: ",
        "(EngineCore_DP0 pid=11) ERROR 03-01 10:00:0{n} [core.py:708] ",
        "\x1b[36m(Worker pid=7, ip=10.0.0.2)\x1b[0m ",
        "2025-03-01 10:00:00,12{n} | ERROR | ",
        "node-2: ",
    ],
)
def test_a_traceback_is_read_behind_any_prefix(prefix):
    lines = TRACEBACK.splitlines()
    (error,) = errors_in("".join(f"{prefix.format(n=n)}{x}\r\n" for n, x in enumerate(lines)))
    assert (error.time, error.kind, error.message) == (5, "KeyError", "KeyError: 1")
    assert error.lines == ('  File "a.py", line 7, in f', "    f()", "KeyError: 1")


def test_interleaved_tracebacks_are_told_apart():
    other = TRACEBACK.replace("a.py", "b.py").replace("KeyError", "OSError")
    pairs = zip(TRACEBACK.splitlines(), other.splitlines(), strict=True)
    errors = errors_in("".join(f"[rank0]: {a}\n[rank1]: {b}\n" for a, b in pairs))
    assert [(e.kind, e.lines[0][8:12]) for e in errors] == [
        ("KeyError", "a.py"),
        ("OSError", "b.py"),
    ]


def test_a_deep_traceback_keeps_its_innermost_frames_and_the_users_own():
    frames = "".join(f'  File "/env/site-packages/m.py", line {n}, in g\n' for n in range(50))
    (error,) = errors_in(TRACEBACK.replace("KeyError", f"{frames}KeyError"))
    assert error.lines[:3] == ('  File "a.py", line 7, in f', "    f()", "  [45 more frames]")
    assert error.lines[-2:] == ('  File "/env/site-packages/m.py", line 49, in g', "KeyError: 1")


@pytest.mark.parametrize(
    "flood",
    ["x", "step 1\n", TRACEBACK, "ERROR: no\n", "Traceback (most recent call last):\n", "\r"],
)
def test_little_of_a_flood_is_read_or_kept_and_the_error_after_it_is_found(flood, monkeypatch):
    sizes, read = [], LogReader.read

    def counted(self, lines, now):
        sizes.append(sum(len(line) + 1 for line in lines))
        read(self, lines, now)

    monkeypatch.setattr(LogReader, "read", counted)
    log, chunk = LogBuffer(known_errors.COMMON), (flood * (65536 // len(flood))).encode()
    for n in range(500):
        log.feed(chunk, 1 + n / 1000)
    log.feed(f"\n{TRACEBACK}".replace("KeyError", "OSError").encode(), 2)
    log.finish()
    evidence = log.evidence()
    assert evidence.errors[-1].message == "OSError: 1"
    assert sum(sizes) < 1 << 20
    assert len(repr((evidence.errors, evidence.last_lines, evidence.unread))) < 50_000


@given(st.lists(st.sampled_from([*TRACEBACK.splitlines(), *HARMLESS]) | st.text(), max_size=30))
def test_any_output_gives_a_report(lines):
    run = Simulation({"t": {}})
    run.print("t/0", "\n".join(lines))
    run.exit("t/0", 3)
    run.wait(INVESTIGATION_TIMEOUT)
    assert run.outcome.exit_code == 3
    assert "\x1b" not in "".join(run.outcome.cause.lines)


def test_a_failure_from_which_the_run_has_recovered_is_not_the_cause_of_a_later_one():
    run = Simulation({"s": {"service": True, "restart": {"max": 1, "scope": "gang"}}, "t": {}})
    run.exit("s/0", -11)
    run.wait(8)
    run.print("t/0", "the upload failed: 503 Service Unavailable\n")
    run.exit("t/0", 7)
    run.wait(INVESTIGATION_TIMEOUT)
    assert (run.outcome.cause.job, run.outcome.exit_code) == ("t/0", 7)


@pytest.mark.parametrize("sign", ["readiness", "heartbeat"])
def test_readiness_or_a_heartbeat_shows_that_an_error_was_handled(sign):
    run = Simulation({"s": {"service": True, "ready": {"tcp": True}}, "t": {"after": []}})
    run.raises("s/0", "ImportError: no fast kernels")
    run.wait(3)
    run.ready("s/0") if sign == "readiness" else run.beat("s/0")
    run.raises("t/0", "ConnectionResetError")
    run.exit("t/0", 1)
    run.wait(INVESTIGATION_TIMEOUT)
    assert (run.outcome.cause.job, run.outcome.cause.doubt) == ("t/0", None)


@pytest.mark.parametrize("rank", ["t/0", "t/1"])
def test_a_hang_behind_a_rank_that_raised_shows_that_error(rank):
    run = Simulation({"t": {"size": 2, "hang_timeout": 100}})
    run.raises(rank, "ValueError: no labels")
    run.wait(200)
    assert (run.outcome.cause.job, run.outcome.cause.error) == (rank, "ValueError: no labels")
    assert "hung: no output for 1 min 40 s" in run.outcome.cause.what


def test_a_known_error_with_an_unknown_meaning_is_refused():
    with pytest.raises(ValueError, match="'means' must be in"):
        KnownError("lost", means="victim")


@pytest.mark.parametrize(("job", "shutdown"), [("t/0", 0), ("t/1", 0), ("t/1", 4)])
def test_an_error_that_races_with_the_gangs_readiness_is_shown(job, shutdown):
    run = Simulation({"t": {"size": 2, "ready": {"log": "up"}}})
    run.raises(job, "KeyError: 1")
    run.ready("t/0")
    run.wait(shutdown)
    run.exit(job, 1)
    run.wait(INVESTIGATION_TIMEOUT)
    assert run.outcome.cause.error == "KeyError: 1"


@pytest.mark.parametrize(("delay", "has_gone_on"), [(0.5, False), (3, True)])
def test_the_lines_that_rays_driver_held_back_are_no_sign_that_it_went_on(delay, has_gone_on):
    task = "ray.exceptions.RayTaskError(KeyError): ray::Worker.step() (pid=7, ip=10.0.0.2)"
    frames = TRACEBACK.splitlines()[1:]
    lines = [*TRACEBACK.splitlines()[:-1], task, *frames]
    reader = LogReader(known_errors.COMMON)
    reader.read(map(str.encode, lines), 5)
    reader.read([b"(Worker pid=8) saved the model [repeated 4x across cluster]"], 5 + delay)
    assert reader.went_on == has_gone_on


@pytest.mark.parametrize(("address", "cause"), [("10.0.0.1", "ray/1"), ("10.0.0.0", "driver/0")])
def test_a_dead_ray_worker_is_looked_for_on_its_own_node(address, cause):
    run = Simulation({"ray": {"engine": "ray", "command": []}, "driver": {}}, nodes(1, 1, env={}))
    run.ready("ray/0")
    died = "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task."
    run.raises("driver/0", f"{died}\n\tpid: 177\n\tip: {address}")
    run.exit("driver/0", 1)
    run.wait(INVESTIGATION_TIMEOUT)
    assert (run.outcome.cause.job, run.outcome.exit_code) == (cause, 1)


@pytest.mark.parametrize(
    "task",
    [
        "",
        "ray.exceptions.RayTaskError(KeyError): ray::Worker.f() (pid=5, ip=10.0.0.3)\n"
        '  File "t.py", line 3, in f\n    f()\n',
    ],
)
def test_a_thread_that_fails_as_python_shuts_down_does_not_hide_the_scripts_error(task):
    errors = errors_in(
        'Traceback (most recent call last):\n  File "t.py", line 9, in <module>\n    main()\n'
        f"{task}KeyError: 1\n"
        "Exception in thread print_logs:\nTraceback (most recent call last):\n"
        '  File "threading.py", line 1038, in _bootstrap_inner\n    self.run()\n'
        "RuntimeError: can't register atexit after shutdown\n"
    )
    assert len(errors) == 2
    assert first_real_error(errors).message == "KeyError: 1"


@pytest.mark.parametrize(
    ("introduction", "cause"),
    [
        ("Exception in thread Thread-1 (schedule):\n", "s/0"),
        ("Process SpawnProcess-1:\n", "s/0"),
        ("", "t/0"),
    ],
)
def test_a_server_that_has_lost_a_thread_or_process_is_why_its_client_lost_it(introduction, cause):
    run = Simulation({"s": {"service": True}, "t": {}})
    run.print("s/0", introduction + TRACEBACK)
    run.wait(8)
    run.raises("t/0", "ConnectionResetError: [Errno 104] Connection reset by peer")
    run.exit("t/0", 1)
    run.wait(INVESTIGATION_TIMEOUT)
    assert run.outcome.cause.job == cause


SIDE_ERRORS = [
    f"{line}\n{TRACEBACK}" for line in ("Exception in thread usage:", "Process Process-1:")
]


@pytest.mark.parametrize("side_error", SIDE_ERRORS)
@pytest.mark.parametrize(("line", "delay"), [("Application startup complete.\n", 20), ("", 3600)])
def test_a_server_that_has_lived_on_without_a_helper_is_not_blamed(side_error, line, delay):
    run = Simulation({"s": {"service": True}, "t": {}})
    run.print("s/0", side_error)
    run.wait(5)
    run.print("s/0", line)
    run.wait(delay)
    run.raises("t/0", "ConnectionResetError: [Errno 104] Connection reset by peer")
    run.exit("t/0", 1)
    run.wait(INVESTIGATION_TIMEOUT)
    assert run.outcome.cause.job == "t/0"


@pytest.mark.parametrize("side_error", SIDE_ERRORS)
def test_a_helpers_error_does_not_hide_the_one_with_which_the_script_ends(side_error):
    run = Simulation({"t": {}})
    run.print("t/0", side_error)
    run.wait(3)
    run.raises("t/0", "ValueError: no labels")
    run.exit("t/0", 1)
    run.wait(INVESTIGATION_TIMEOUT)
    assert run.outcome.cause.error == "ValueError: no labels"


@pytest.mark.parametrize("side_error", SIDE_ERRORS)
def test_a_helpers_old_error_is_not_why_ranks_time_out(side_error):
    run = Simulation({"t": {"size": 3}})
    run.print("t/2", side_error)
    run.wait(1800)
    for job in ("t/0", "t/2"):
        run.raises(job, "RuntimeError: Timed out waiting 1800000ms for recv operation to complete")
        run.exit(job, 1)
    run.wait(INVESTIGATION_TIMEOUT)
    assert run.outcome.cause.job == "t/1"
