"""What the benchmarks share: an installed wheel, the peers, and fair turns."""

import contextlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
JOBS = ROOT / "benchmarks/jobs"
sys.path.insert(0, str(ROOT / "tests"))

from support import CACHE, SERVERS, isolated, nvml  # noqa: E402

os.environ["PATH"] += f":{SERVERS}/usr/bin:{SERVERS}/usr/sbin:/usr/sbin:/sbin"


def install_wheel(folder):
    """The path of `launch`, installed as users have it: an editable install starts differently."""
    subprocess.run([ROOT / "scripts/make-venv", folder / "venv"], check=True)
    install = [folder / "venv/bin/pip", "install", "--quiet", ROOT]
    subprocess.run(install, check=True, stderr=subprocess.DEVNULL)
    os.environ["GANGRUN_HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    return str(folder / "venv/bin/launch")


def alone():
    """Peers look up their own address, so all run where there is only loopback."""
    overlay = f"mount -t overlay overlay -o lowerdir={CACHE}/peers/mpi/usr:/usr /usr"
    return isolated(overlay)


def with_devices():
    """A prefix under which a command finds eight devices, in the stand-in for NVIDIA's driver."""
    folder = Path(tempfile.mkdtemp())
    driver = nvml.Driver(nvml.build(folder), folder / "driver", 8)
    return ["env", *map("=".join, driver.env.items())]


def torchrun(python=sys.executable):
    return [Path(python).with_name("torchrun"), "--master-addr", "127.0.0.1"]


def ft_launcher(python=sys.executable):
    """It looks at its ranks as often as torchrun does. By default that is every 5 s."""
    module = "nvidia_resiliency_ext.fault_tolerance.launcher"
    options = "--standalone --local-addr 127.0.0.1 --monitor-interval 0.1 --ft-log-level WARNING"
    return ["env", f"PYTHONPATH={CACHE}/peers/nvrx", python, "-m", module, *options.split()]


def floor(python=sys.executable):
    return [python, JOBS / "bare_launcher.py"]


def torchx():
    return [CACHE / "peers/torchx/bin/torchx", "run", "--scheduler", "local_cwd", "--wait"]


def mpirun():
    return ["/usr/bin/orterun", "--allow-run-as-root", "--oversubscribe"]


def output_of(*command, env=None, fails=False, cwd=None):
    """It goes to files, since a pipe would stay open in the processes that a peer leaves."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        env = os.environ | (env or {})
        code = subprocess.call(command, stdout=output, stderr=errors, env=env, cwd=cwd)
        output.seek(0)
        errors.seek(0)
        if bool(code) != fails:
            raise SystemExit(f"{command} gave {code}:\n{output.read()[-3000:]}{errors.read()}")
        return output.read()


def random_pause():
    """The seconds before a rank dies, so that no launcher's polling is in step with it."""
    return f"{random.uniform(1, 2):.3f}"


def stamps(output, label):
    """The times in lines that end in `label SECONDS`."""
    lines = (line.split() for line in output.splitlines())
    return [float(words[-1]) for words in lines if words[-2:-1] == [label]]


def whole(*command, env=None):
    """A contestant that is timed from its start to its exit."""

    def seconds():
        began = time.perf_counter()
        output_of(*command, env=env)
        return time.perf_counter() - began

    return seconds


def compare(titles, rounds, **contestants):
    """Each takes its turn in every round. The first is ours. Over three rounds get a warm-up.

    With several titles, a contestant gives a figure for each.
    """
    played = range(rounds + (rounds > 3))
    turns = [{name: run() for name, run in contestants.items()} for _ in played][-rounds:]
    for at, title in enumerate([titles] if isinstance(titles, str) else titles):
        figures = {
            name: [turn[name] if title is titles else turn[name][at] for turn in turns]
            for name in contestants
        }
        show(f"{title} (median of {rounds})", figures)


def show(title, figures):
    ours = statistics.median(next(iter(figures.values())))
    print(f"\n{title}", flush=True)
    for place, (name, values) in enumerate(figures.items()):
        median = statistics.median(values)
        ratio = f"ratio {ours / median:.3f}" if place and median else ""
        spread = f"({min(values):.3f} to {max(values):.3f})"
        print(f"  {name:12} {median:8.3f} {spread:22} {ratio}", flush=True)


@contextlib.contextmanager
def running(*command):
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
