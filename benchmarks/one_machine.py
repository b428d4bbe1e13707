"""gangrun beside torchrun, TorchX and mpirun, on one machine."""

import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import alone, compare, mpirun, output_of, stamps, torchrun, torchx, whole, with_devices

from gangrun.testing.harness import eventually

# Rank 3 dies at a random moment, so that no launcher's polling is in step with it.
DIES_ONCE = """
if [ "${TORCHELASTIC_RESTART_COUNT:-0}" = 1 ]; then
    [ "$RANK" != 3 ] || date "+replaced %s.%N"
elif [ "${RANK:-$OMPI_COMM_WORLD_RANK}" = 3 ]; then
    sleep "$0"; date "+died %s.%N"; exit 1
else
    exec sleep 600
fi
"""
ALL_REDUCE = """
import os, time, torch, torch.distributed as dist
attempt, rank = os.environ["TORCHELASTIC_RESTART_COUNT"], int(os.environ["RANK"])
# torchrun's store outlives an attempt, and would hand the next one the old addresses.
store, _, size = next(dist.rendezvous("env://"))
dist.init_process_group("gloo", store=dist.PrefixStore(attempt, store), rank=rank, world_size=size)
dist.all_reduce(torch.ones(1))
os.write(1, f"reduced{attempt} {time.time()}\\n".encode())
if attempt == "0":
    time.sleep(1 if rank == 3 else 600)
    os.write(1, f"died {time.time()}\\n".encode())
    os._exit(1)
dist.barrier()
os._exit(0)
"""
LINE, LINES = "step %07.0f loss 0.6931 reward 0.5000 lr 1.0e-06 tokens/s 12345.6", 250_000
REST = 30


def _exiting(launch, count, rounds, **others):
    work = ["--nproc-per-node", str(count), "--no-python", "true"]
    contestants = {"gangrun": [launch, *work], "torchrun": [*torchrun(), *work], **others}
    timed = {name: whole(*alone(), *command) for name, command in contestants.items()}
    compare(f"{count} jobs that exit at once, whole command, s", rounds, **timed)


def start(launch):
    _exiting(launch, 8, 11, torchx=[*torchx(), "utils.sh", "--num_replicas", "8", "true"])


def many(launch):
    _exiting(launch, 256, 7, bash=["bash", "-c", "for _ in {1..256}; do /bin/true & done; wait"])


def _dying():
    return ["sh", "-c", DIES_ONCE, f"{random.uniform(1, 2):.3f}"]


def failure(launch):
    def contestant(*command):
        def seconds():
            output = output_of(*alone(), *command, *_dying(), fails=True)
            return time.time() - stamps(output, "died")[0]

        return seconds

    work = ["--nproc-per-node", "8", "--no-python"]
    compare(
        "one of 8 fails, until the command has returned, s",
        rounds=7,
        gangrun=contestant(launch, *work),
        torchrun=contestant(*torchrun(), *work),
        mpirun=contestant(*mpirun(), "-n", "8"),
    )


def restart(launch):
    def contestant(*command):
        def seconds():
            work = ["--nproc-per-node", "8", "--max-restarts", "1", "--no-python", *_dying()]
            output = output_of(*alone(), *command, *work)
            return stamps(output, "replaced")[0] - stamps(output, "died")[0]

        return seconds

    title = "one of 8 dies, until its replacement runs, s"
    ours = {"gangrun": contestant(launch), "devices": contestant(*with_devices(), launch)}
    compare(title, rounds=11, **ours, torchrun=contestant(*torchrun()))


def edit(launch):
    folder = Path(tempfile.mkdtemp())
    (folder / "train.py").write_text("import time; print('first', time.time()); time.sleep(600)")
    log = folder / "run/logs/trainer.0.log"

    def seconds():
        seen, began = len(stamps(log.read_text(), "first")), time.time()
        output_of(launch, "restart", folder / "run", "trainer")
        return eventually(lambda: stamps(log.read_text(), "first")[seen:])[0] - began

    work = ["--run-dir", folder / "run", "--nproc-per-node", "4", folder / "train.py"]
    with _running(launch, *work):
        eventually(lambda: log.exists() and log.read_text())
        compare("from `launch restart` to the first line of 4 new ranks, s", 11, gangrun=seconds)


def preload(launch):
    script = Path(os.environ["TMPDIR"], "all_reduce.py")
    script.write_text(ALL_REDUCE)

    def contestant(*command):
        def seconds():
            work, began = ["--nproc-per-node", "8", "--max-restarts", "1", script], time.time()
            output = output_of(*alone(), *command, *work, env={"GLOO_SOCKET_IFNAME": "lo"})
            first, second = (max(stamps(output, f"reduced{attempt}")) for attempt in (0, 1))
            return first - began, second - stamps(output, "died")[0]

        return seconds

    ours = [launch, f"--set=roles.trainer.python={sys.executable}"]
    compare(
        ["8 torch ranks, until the first all-reduce, s", "a rank dies, until the next one, s"],
        rounds=5,
        preload=contestant(*ours, "--set=roles.trainer.preload=torch"),
        without=contestant(*ours),
        torchrun=contestant(*torchrun()),
    )


def logs(launch):
    expected = {LINE % number for number in range(1, LINES + 1)}

    def contestant(command, pattern):
        def figures():
            with tempfile.TemporaryDirectory() as folder:
                work = ["--nproc-per-node", "4", "--no-python", "seq", "-f", LINE, str(LINES)]
                with open(f"{folder}/console", "w") as console:
                    began = time.perf_counter()
                    argv = [*alone(), *command(f"{folder}/run"), *work]
                    subprocess.run(argv, stdout=console, stderr=subprocess.DEVNULL, check=True)
                    seconds = time.perf_counter() - began
                shown = Path(folder, "console").read_text().splitlines()
                whole_lines = sum(line[line.find("step") :] in expected for line in set(shown))
                stored = sum(path.read_text().count("\n") for path in Path(folder).glob(pattern))
            assert stored == 4 * LINES
            return seconds, 4 * LINES - whole_lines

        return figures

    compare(
        ["a million lines from 4 jobs, to files and the console, s", "console lines lost or torn"],
        rounds=5,
        gangrun=contestant(lambda run: [launch, "--run-dir", run], "run/logs/*"),
        torchrun=contestant(
            lambda run: [*torchrun(), "--tee", "3", "--log-dir", run], "run/**/stdout.log"
        ),
    )


def rest(launch):
    def contestant(*command):
        def figures():
            work = ["--nproc-per-node", "8", "--no-python", "sleep", "600"]
            with _running(*alone(), *command, *work) as family:
                eventually(lambda: len(family("sleep")) == 8)
                time.sleep(5)  # The start's own records and timers are not rest.
                own = set(family("")) - set(family("sleep"))
                before = _nanoseconds(own)
                time.sleep(REST)
                return sum(map(_pss, own)), (_nanoseconds(own) - before) / (REST * 1e7)

        return figures

    compare(
        ["all but the 8 jobs, at rest: PSS, MB", "the same: % of a core"],
        rounds=1,
        gangrun=contestant(*with_devices(), launch),
        torchrun=contestant(*torchrun()),
    )


def volume(launch):
    print("\npeak memory of launcher, agent and keepers, by what 4 jobs print")
    for megabytes in (200, 2000):
        script = f"yes '{LINE}' | head -c {megabytes // 4}M; exec sleep 600"
        with tempfile.TemporaryDirectory() as folder:
            work = ["--run-dir", folder, "--nproc-per-node", "4", "--no-python", "sh", "-c", script]
            with _running(launch, *work) as family:
                eventually(lambda: len(family("sleep")) == 4)
                own = set(family("")) - set(family("sleep"))
                print(f"  {megabytes:5} MB  {sum(map(_peak_megabytes, own)):.1f} MB")


@contextlib.contextmanager
def _running(*command):
    """Gives a function from the start of a name to the command's processes of that name."""

    def family(name):
        top, found = psutil.Process(process.pid), []
        for member in [top, *top.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [member] if member.name().startswith(name) else []
        return found

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield family
        finally:
            process.terminate()


def _peak_megabytes(process):
    """psutil has no peak of the resident memory."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _pss(process):
    return process.memory_full_info().pss / 2**20


def _nanoseconds(processes):
    """psutil's times come in hundredths of a second, which is too coarse for a run at rest."""
    threads = (f"/proc/{p.pid}/task/{t.id}/schedstat" for p in processes for t in p.threads())
    return sum(int(Path(path).read_text().split()[0]) for path in threads)
