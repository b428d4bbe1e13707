"""How soon a run goes on after a rank has died, beside torchrun and NVIDIA's ft_launcher."""

import contextlib
import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from harness import (
    CACHE,
    JOBS,
    ROOT,
    alone,
    compare,
    floor,
    ft_launcher,
    output_of,
    random_pause,
    running,
    stamps,
    torchrun,
    with_devices,
)

from gangrun.testing.harness import Harness, eventually
from support.testbed import Testbed

DIES_ONCE = """
if [ "$TORCHELASTIC_RESTART_COUNT" = 1 ]; then
    [ "$RANK" != 3 ] || date "+replaced %s.%N"
elif [ "$RANK" = 3 ]; then
    sleep "$0"; date "+died %s.%N"; exit 1
else
    exec sleep 600
fi
"""
EDITED = """
import os, time, torch, torch.distributed as dist
attempt = os.environ["GANGRUN_ATTEMPT"]
print("agent", open(f"/proc/{os.getppid()}/stat").read().split()[3])
dist.init_process_group("gloo")
dist.all_reduce(torch.ones(1))
print(f"first", time.time())
time.sleep(600)
"""
TINY_LLAMA = """
from transformers import LlamaConfig, LlamaForCausalLM
sizes = {"hidden_size": 128, "intermediate_size": 128, "max_position_embeddings": 64}
config = LlamaConfig(vocab_size=128, num_hidden_layers=2, num_attention_heads=2, **sizes)
LlamaForCausalLM(config).save_pretrained(".")
"""
TRAINING, COLD = 30, "--set=roles.trainer.warm=false"
OFFLINE = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def restart(launch):
    def contestant(*command):
        def seconds():
            work = ["--nproc-per-node", "8", "--max-restarts", "1", "--no-python"]
            output = output_of(*alone(), *command, *work, "sh", "-c", DIES_ONCE, random_pause())
            return stamps(output, "replaced")[0] - stamps(output, "died")[0]

        return seconds

    compare(
        "one of 8 dies, until its replacement runs, s",
        rounds=7,
        gangrun=contestant(launch),
        devices=contestant(*with_devices(), launch),
        torchrun=contestant(*torchrun()),
        ft_launcher=contestant(*ft_launcher()),
        floor=contestant(*floor()),
    )


def edit(launch):
    def contestant(*options):
        def seconds():
            folder = Path(tempfile.mkdtemp())
            (script := folder / "train.py").write_text(EDITED)
            work = ["--nproc-per-node=4", f"--set=roles.trainer.python={sys.executable}"]
            with _running(launch, folder, *work, *options, script) as run:
                _await_steps(run, "first", 4)
                time.sleep(TRAINING)
                script.write_text(EDITED.replace("first", "second"))
                inside = ["nsenter", f"--net=/proc/{_events(run, 'started')[0]['pid']}/ns/net"]
                began, _ = time.time(), output_of(*inside, launch, "restart", run, "trainer")
                return _await_steps(run, "second", 4) - began

        return seconds

    compare(
        "from `launch restart` after an edit, until 4 ranks have all-reduced, s",
        3,
        gangrun=contestant("--max-restarts=1"),
        cold=contestant("--max-restarts=1", COLD),
    )


def spare(launch):
    def contestant(*options):
        def seconds():
            folder = Path(tempfile.mkdtemp())
            (folder / "train.py").write_text(EDITED.replace("first", "first{attempt}"))
            with Testbed(3) as bed, contextlib.closing(Harness(bed.ssh_site(), folder)) as harness:
                hosts = ["--hosts=node[1-3]", "--set=cluster.spare_nodes=1", "--nproc-per-node=2"]
                run = harness.launch(*hosts, "--max-restarts=1", *options, "train.py")
                _await_steps(run.directory, "first0", 4)
                time.sleep(TRAINING)
                agent = int(stamps(run.log("trainer/0").decode(), "agent")[0])
                began, _ = time.time(), bed.kill("node1", agent, signal.SIGTERM)
                return _await_steps(run.directory, "first1", 4) - began

        return seconds

    title = "a node shuts down, until 4 ranks have all-reduced with the spare, s"
    compare(title, 3, gangrun=contestant(), cold=contestant(COLD))


def sglang(launch):
    folder, python = Path(tempfile.mkdtemp()), CACHE / "sglang/bin/python"
    output_of(*alone(), python, "-c", TINY_LLAMA, cwd=folder, env=OFFLINE)
    (packages := folder / "site-packages/vllm").mkdir(parents=True)
    (packages / "_custom_ops.py").write_text("rotary_embedding = None")  # Unused on a CPU.
    keys = [f"python={python}", "args.skip_tokenizer_init=true", "env.TORCH_COMPILE_DISABLE=1"]
    keys += [f"env.PYTHONPATH={packages.parent}", "env.OMP_NUM_THREADS=1", "restart.max=1"]
    (folder / "run.yaml").write_text(f"{{allocation: 'sglang:d1', cpu: true, model: {folder}}}")

    def contestant(*more):
        def seconds():
            words = [folder / "run.yaml", *(f"roles.rollout.{key}" for key in (*keys, *more))]
            with _running(launch, Path(tempfile.mkdtemp()), *words) as run:
                eventually(lambda: any(e["phase"] == "UP" for e in _events(run, "gang")), 600)
                time.sleep(TRAINING)
                began, _ = time.time(), os.kill(_events(run, "started")[0]["pid"], signal.SIGKILL)
                return eventually(lambda: _events(run, "recovered"), 600)[0]["time"] - began

        return seconds

    title = "SGLang is killed, until it is ready again, s"
    compare(title, 3, gangrun=contestant(), cold=contestant("warm=false"))


def loaders(launch):
    _training(launch, "4 ranks with loader workers", "with_loader.py", 4, sys.executable)


def trl(launch):
    python = CACHE / "frameworks/bin/python"
    make_model = [python, ROOT / "tests/engines/areal/make_data.py"]
    output_of(*alone(), *make_model, env=OFFLINE, cwd=os.environ["TMPDIR"])
    _training(launch, "2 ranks of TRL", "grpo.py", 2, python)


def _training(launch, title, script, ranks, python):
    def contestant(after, *command):
        def seconds():
            pause = str(after + float(random_pause()))
            work = [f"--nproc-per-node={ranks}", "--max-restarts=1", JOBS / script, pause]
            output = output_of(*alone(), *command, *work, env=OFFLINE, cwd=tempfile.mkdtemp())
            return max(stamps(output, "step1")) - stamps(output, "died")[0]

        return seconds

    ours = [launch, f"--set=roles.trainer.python={python}"]
    compare(
        f"{title}: one is killed after {TRAINING} s, or `early`, until the next step, s",
        3,
        gangrun=contestant(TRAINING, *ours),
        # The peers do nothing meanwhile, so they need not train for as long.
        torchrun=contestant(0, *torchrun(python)),
        ft_launcher=contestant(0, *ft_launcher(python)),
        early=contestant(0, *ours),
        early_cold=contestant(0, *ours, COLD),
    )


@contextlib.contextmanager
def _running(launch, folder, *words):
    with running(
        *alone(), "env", "GLOO_SOCKET_IFNAME=lo", launch, "--run-dir", folder / "run", *words
    ):
        yield folder / "run"


def _events(run, kind):
    lines = (run / "events.jsonl").read_text() if (run / "events.jsonl").exists() else ""
    return [event for event in map(json.loads, lines.split("\n")[:-1]) if event["event"] == kind]


def _await_steps(run, label, ranks):
    def times():
        found = stamps("".join(log.read_text() for log in run.glob("logs/*.log")), label)
        return len(found) == ranks and max(found)

    return eventually(times)
