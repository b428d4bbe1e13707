"""Running squeue, sinfo and scontrol, and parsing their answers. No answer is None."""

import logging
import os
import re
import shlex
import subprocess
import time
from collections.abc import Mapping
from typing import AnyStr

import attrs

from gangrun import JobState, Refusal, expand_hosts

LOGGER = logging.getLogger("gangrun.slurm")
_TIMEOUT = 30.0
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
# Ours, or an outer job's. SLURM_LABELIO, for one, would corrupt the agent's stream.
_DROPPED = re.compile(
    r"(SLURM|SLURMD|SRUN|SQUEUE|SINFO|SCANCEL|GANGRUN_SLURM)_.*|.*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
)
_FIELDS = "State Reason StartTime EndTime PreemptTime RestartCnt NodeList exit_code"

STATES = {
    JobState.PENDING: "PENDING CONFIGURING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD"
    " SPECIAL_EXIT EXPEDITING POWER_UP_NODE",
    JobState.RUNNING: "RUNNING COMPLETING SUSPENDED STOPPED SIGNALING STAGE_OUT RESIZING UPDATE_DB",
    JobState.COMPLETED: "COMPLETED",
    JobState.FAILED: "FAILED TIMEOUT OUT_OF_MEMORY DEADLINE BOOT_FAIL LAUNCH_FAILED RECONFIG_FAIL",
    JobState.CANCELLED: "CANCELLED PREEMPTED REVOKED",
    JobState.LOST: "NODE_FAIL",
    JobState.NOT_FOUND: "FORGOTTEN",
}


@attrs.frozen
class Report:
    """What the controller says about a job."""

    word: str
    reason: str = ""
    start: float | None = None
    end: float | None = None
    preempted: bool = False
    restarts: int = 0
    nodes: str = ""
    exit_code: int = 0

    @classmethod
    def parse(cls, line: str) -> "Report | None":
        fields = [field.strip() for field in line.removesuffix("|").split("|")]
        if len(fields) != 8 or not fields[5].isdecimal():
            return None
        word, reason, start, end, preempted, restarts, nodes, code = (
            "" if field in ("None", "N/A", "(null)", "Unknown") else field for field in fields
        )
        return cls(
            word, reason, _moment(start), _moment(end), bool(preempted), int(restarts), nodes,
            _exit_code(code),
        )  # fmt: skip

    @property
    def state(self) -> JobState | None:
        return next((state for state, words in STATES.items() if self.word in words.split()), None)

    @property
    def wait(self) -> str:
        when = self.start and time.strftime("%Y-%m-%d %H:%M", time.localtime(self.start))
        start = f"; expected to start at {when}" if when else ""
        return f"waits in the queue ({self.reason}){start}" if self.reason else ""


def environment(env: Mapping[str, str] = os.environ) -> dict[str, str]:
    return {
        name: value for name, value in env.items() if name in _KEPT or not _DROPPED.fullmatch(name)
    }


def step_environment() -> dict[str, str]:
    """From Slurm 26.05 on, srun refuses to start with a token."""
    return {name: value for name, value in environment().items() if name != "SLURM_JWT"}


def run(*argv: str) -> subprocess.CompletedProcess[str] | None:
    """Run one of Slurm's commands. None if it cannot be run, or does not answer in time."""
    try:
        answer = subprocess.run(
            argv,
            env=environment() | {"SLURM_TIME_FORMAT": "%s"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        LOGGER.debug("%s gave no answer: %s", shlex.join(argv), error)
        return None
    return logged(answer)


def logged(answer: subprocess.CompletedProcess[AnyStr]) -> subprocess.CompletedProcess[AnyStr]:
    said = answer.stdout + answer.stderr
    LOGGER.debug("%s gave %d: %r", shlex.join(answer.args), answer.returncode, said)
    return answer


def report(job: str) -> Report | None:
    """Ask squeue about a job. This needs no accounting, and no --json, which 22.05 gets wrong."""
    columns = ",".join(f"{field}:|" for field in _FIELDS.split())
    answer = run("squeue", "--noheader", "--states=all", f"--jobs={job}", f"--Format={columns}")
    if answer is None:
        return None
    if answer.returncode:
        return Report("FORGOTTEN") if "Invalid job id" in answer.stderr else None
    lines = answer.stdout.splitlines()
    return next(filter(None, map(Report.parse, lines)), None) if lines else Report("FORGOTTEN")


def gpus_per_node(partition: str | None, gpu_type: str | None) -> int | None:
    """The most common number of GPUs among the partition's nodes that have any."""
    scope = [f"--partition={partition}"] if partition else []
    answer = run("sinfo", "--noheader", "--exact", "--format=%P|%D|%G", *scope)
    rows = [line.split("|") for line in answer.stdout.splitlines()] if answer else []
    rows = [row for row in rows if len(row) == 3 and row[1].isdecimal()]
    rows = [row for row in rows if row[0].endswith("*") and not partition] or rows
    sizes = [(int(count), count_gpus(gres, gpu_type)) for _, count, gres in rows]
    if gpu_type and sizes and not any(size for _, size in sizes):
        offered = ", ".join(sorted({gres for *_, gres in rows}))
        raise Refusal(
            f"cluster.gpu_type: no node has GPUs of type '{gpu_type}'; there are {offered}"
        )
    return max(sizes, key=lambda row: (row[1] > 0, row))[1] if sizes else None


def count_gpus(gres: str, gpu_type: str | None = None) -> int:
    """Count the GPUs in text such as `gpu:a100:4(S:0-1),shard:8`, or `gpu:a100(CNT:4)`."""
    entries = re.sub(r"\(CNT:([0-9]+)[^)]*\)", r":\1", gres)
    found = re.findall(r"(?:^|,)gpu:(?:([^:,()]+|\(null\)):)?([0-9]{1,4})(?=[,(]|$)", entries)
    return sum(int(count) for kind, count in found if gpu_type in (None, kind) or not kind)


def granted(job: str) -> tuple[dict[str, int], str] | None:
    """Each node's GPUs, and the flag by which a step must name its share, if it must."""
    answer = run("scontrol", "--details", "show", "job", job)
    return parse_granted(answer.stdout) if answer and not answer.returncode else None


def parse_granted(text: str) -> tuple[dict[str, int], str]:
    rows = re.findall(r"^\s+Nodes=(\S+) CPU_IDs=.*?GRES(?:_IDX)?=(\S*)", text, re.MULTILINE)
    try:
        gpus = {node: count_gpus(gres) for nodes, gres in rows for node in expand_hosts(nodes)}
    except ValueError:  # A garbled answer is none.
        return {}, ""
    uneven = re.search(r"TresPer(?:Job|Task)=\S*?(gres/)?gpu", text)
    # Slurm 24.11, which writes `gres/gpu`, would hold a step with --gpus back for ever.
    return gpus, ("--gres=gpu:" if uneven[1] else "--gpus=") if uneven else ""


def _moment(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[0-9]{1,10}", text) else None


def _exit_code(text: str) -> int:
    """Slurm 24.11 prints `7:0`, where 22.05 prints the wait status, 1792."""
    found = re.fullmatch(r"([0-9]{1,9})(?::([0-9]{1,3}))?", text)
    if not found:
        return 0
    code, signum = (int(found[1]), int(found[2])) if found[2] else divmod(int(found[1]), 256)
    return 128 + signum % 128 if signum else code
