"""Every option of four launchers, from their own parsers: the same ranks, or advice that holds."""

import json
import os
import re

import pytest

from support import isolated, python

pytestmark = pytest.mark.engines

# Each launcher is run up to where it would start processes. It then says its nodes' ranks.
PEERS = """
import argparse, base64, contextlib, io, json, subprocess, sys
import accelerate.commands.launch, deepspeed.launcher.runner, torch
import torch.distributed.launch, torch.distributed.run as run

class Reached(BaseException): pass

def reach(*found): raise Reached(*found)

def elastic(config, _): reach([config.nproc_per_node] * config.max_nodes)

def popen(command, **_):
    words = " ".join(command)
    if "t.py" not in words: raise FileNotFoundError(words)
    if "--world_info=" not in words: reach([1])
    info = json.loads(base64.urlsafe_b64decode(words.split("--world_info=")[1].split()[0]))
    reach([len(slots) for slots in info.values()], {h: [*map(str, s)] for h, s in info.items()})

run.elastic_launch = lambda config, entrypoint: elastic(config, entrypoint)
subprocess.Popen = popen
deepspeed.launcher.runner.PDSHRunner.backend_exists = lambda _: True
type(deepspeed.get_accelerator()).device_count = lambda _: 4
launch = accelerate.commands.launch
MAINS = {
    "torchrun": run.main,
    "torch.distributed.launch": torch.distributed.launch.main,
    "accelerate launch": lambda a: launch.launch_command(launch.launch_command_parser().parse_args(a)),
    "deepspeed": deepspeed.launcher.runner.main,
}

def outcome(peer, words):
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            MAINS[peer](words)
        except Reached as reached:
            return reached.args
        except (Exception, SystemExit) as error:
            return repr(error)

usual, found = argparse.ArgumentParser.parse_args, {}
argparse.ArgumentParser.parse_args = lambda parser, *_, **__: reach(*parser._actions)
options = {peer: outcome(peer, []) for peer in MAINS}
argparse.ArgumentParser.parse_args = usual
bases, values, more = json.loads(sys.argv[1])
for peer, actions in options.items():
    lines = [*more.get(peer, ())]
    for action in (a for a in actions if a.option_strings and a.dest != "help"):
        value = values.get(action.dest, [*(action.choices or ["1"])][-1])
        own = [f"{flag} {value}" if action.nargs != 0 else flag for flag in action.option_strings]
        lines += [f"{'' if action.dest in ('include', 'exclude') else bases[peer]} {o}" for o in own]
    found[peer] = {line: outcome(peer, [*line.split(), "./t.py"]) for line in lines}
print(json.dumps(found))
"""  # noqa: E501
OURS = """
import contextlib, io, json, os, sys
from gangrun.cli.main import main

def answer(line):
    words = line.split()
    if "=" in words[0] and words[0][0] != "-":
        os.environ.update([words.pop(0).split("=")])
    os.dup2((err := open("said", "w+")).fileno(), 2)
    with contextlib.redirect_stdout(out := io.TextIOWrapper(io.BytesIO())), err:
        try:
            main(["--dry-run", "--json", *words])
        except SystemExit as end:
            os.environ["CUDA_VISIBLE_DEVICES"] = "0,1,2,3"
            return open("said").read() if end.code else json.loads(out.buffer.getvalue())["jobs"]

print(json.dumps({line: answer(line) for line in json.loads(sys.argv[1])}))
"""
BASES = {
    "torchrun": "--nproc_per_node 2",
    "torch.distributed.launch": "--nproc_per_node 2 --use_env",
    "accelerate launch": "--multi_gpu --num_processes 2",
    "deepspeed": "--no_ssh_check --master_addr 127.0.0.1 --num_gpus 2",
}
VALUES = {
    **dict.fromkeys(("nproc_per_node", "num_processes", "num_gpus"), "3"),
    **dict.fromkeys(("master_addr", "main_process_ip", "local_addr"), "127.0.0.1"),
    **dict.fromkeys(("node_rank", "machine_rank"), "0"),
    "hostfile": "hostfile",
    "include": "localhost:1,3",
    "exclude": "localhost:0",
    "rdzv_backend": "static",
    "rdzv_endpoint": "localhost:0",
    "rdzv_conf": "timeout=9",
    "config_file": "config.yaml",
    "gpu_ids": "1,2",
    "launcher": "openmpi",
    "event_log_handler": "null",
    "logs_specs": "default",
    "signals_to_handle": "SIGTERM",
    "mixed_precision": "bf16",
    "dynamo_backend": "eager",
}
HOSTS = "--no_ssh_check --master_addr a -H hostfile"
CHOICES = (
    "",
    "--num_nodes 1",
    "--num_gpus -1",
    "-i b",
    "-i b:1@a:0,1",
    "-e a",
    "--exclude a:0@b:1",
)
MORE = {"deepspeed": [f"{HOSTS} {choice}" for choice in CHOICES]}


def following(peer, line, advice):
    """The line that the advice leads to."""
    base = re.fullmatch(r"(.*?) ?-\S+(?: [^-\s]\S*)?", line)[1]
    if kept := re.search(r"`launch (--no-python .*) \.\.\. train.py`", advice):
        assert kept[1] == f"--no-python {peer}", advice
        return f"{kept[1]} {line}"
    if written := re.search(r"write `(.*?)`", advice):
        return f"{base} {written[1]}"
    if variable := re.search(r"put (\S+) before `launch`", advice):
        return f"{variable[1]} {line}"
    assert "remove it" in advice, f"{peer} {line}: {advice}"
    return base


def test_each_option_gives_the_peers_ranks_or_advice_that_does(python_with, tmp_path):
    def ours(lines):
        given = json.dumps([f"{line} ./t.py" for line in lines])
        found = json.loads(python(tmp_path, "-c", OURS, given, env=env).splitlines()[-1])
        return dict(zip(lines, map(found.get, json.loads(given)), strict=True))

    (tmp_path / "t.py").touch(0o755)
    (tmp_path / "hostfile").write_text("a slots=2\nb slots=2\n")
    config = "compute_environment: LOCAL_MACHINE\ndistributed_type: MULTI_GPU\nnum_processes: 4\n"
    (tmp_path / "config.yaml").write_text(f"{config}mixed_precision: 'no'\nuse_cpu: false\n")
    env = {"CUDA_VISIBLE_DEVICES": "0,1,2,3", "HOME": str(tmp_path), "DS_ACCELERATOR": "cpu"}
    bins = (os.path.dirname(python_with(name)) for name in ("deepspeed", "frameworks"))
    env["PATH"] = ":".join([*bins, os.environ["PATH"]])
    how = {"executable": python_with("deepspeed"), "prefix": isolated(), "env": env}
    said = python(tmp_path, "-c", PEERS, json.dumps([BASES, VALUES, MORE]), **how)
    compared = 0
    for peer, theirs in json.loads(said.splitlines()[-1]).items():
        theirs.pop(f"{BASES[peer]} --cpu", None)  # accelerate itself refuses that.
        answers = ours(list(theirs))
        advised = {k: following(peer, k, v) for k, v in answers.items() if isinstance(v, str)}
        then = ours(list(advised.values()))
        for line, expected in theirs.items():
            jobs = then[advised[line]] if line in advised else answers[line]
            assert not isinstance(jobs, str), (peer, line, jobs)
            if advised.get(line, "").startswith("--no-python"):  # The peer makes the ranks itself.
                assert [job["argv"][0] for job in jobs] == peer.split()[:1]
            elif not isinstance(expected, str):
                places = {job["node"]: [] for job in jobs}
                for job in jobs:
                    places[job["node"]].append("".join(job["devices"]))
                assert list(map(len, places.values())) == expected[0], (peer, line)
                if re.search(r"-[ie] |--(in|ex)clude", line):
                    assert places == expected[1], line
                compared += 1
    assert compared > 150
