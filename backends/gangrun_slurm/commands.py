"""Running Slurm's commands, and parsing what they say about a job. No answer is None."""

import logging
import re
import shlex
import subprocess
import tempfile
import time
from typing import AnyStr

import attrs

from gangrun import JobState, expand_hosts
from gangrun_slurm import environment

LOGGER = logging.getLogger("gangrun.slurm")
_TIMEOUT = 30.0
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
class JobId:
    """A job's number and, on a site that has several, its cluster."""

    number: str
    cluster: str = ""

    @classmethod
    def parse(cls, text: str) -> "JobId":
        """From `NUMBER` or `NUMBER;CLUSTER`, as sbatch prints it."""
        return cls(*text.split(";", 1))

    @property
    def flags(self) -> list[str]:
        return [f"--clusters={self.cluster}"] if self.cluster else []

    def __str__(self) -> str:
        return self.number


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
        # squeue shows these in place of RUNNING, the first until each node has taken a signal.
        word = "RUNNING" if word in ("SIGNALING", "RESIZING") else word
        # A requeued job may still show the time of its last preemption.
        is_stale = word == "RUNNING" and (_moment(preempted) or 0) < (_moment(start) or 0)
        is_preempted = bool(preempted) and not is_stale
        return cls(
            word, reason, _moment(start), _moment(end), is_preempted, int(restarts), nodes,
            _exit_code(code),
        )  # fmt: skip

    @property
    def state(self) -> JobState | None:
        return next((state for state, words in STATES.items() if self.word in words.split()), None)

    @property
    def is_suspended(self) -> bool:
        return self.word in ("SUSPENDED", "STOPPED")

    @property
    def wait(self) -> str:
        if self.word in ("CONFIGURING", "POWER_UP_NODE"):
            return "waits for its nodes to boot"
        when = self.start and time.strftime("%Y-%m-%d %H:%M", time.localtime(self.start))
        start = f"; expected to start at {when}" if when else ""
        return f"waits in the queue ({self.reason}){start}" if self.reason else ""


def run(*argv: str, folder: str | None = None) -> subprocess.CompletedProcess[str] | None:
    """Run one of Slurm's commands. None if it cannot be run, or does not answer in time."""
    try:
        answer = subprocess.run(
            argv,
            env=environment.for_commands() | {"SLURM_TIME_FORMAT": "%s"},
            stdin=subprocess.DEVNULL,
            cwd=folder,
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


def report(job: JobId) -> Report | None:
    """Ask squeue about a job. This needs no accounting, and no --json, which 22.05 gets wrong."""
    columns = ",".join(f"{field}:|" for field in ["JobID", *_FIELDS.split()])
    query = ["--states=all", f"--jobs={job}", f"--Format={columns}", *job.flags]
    answer = run("squeue", "--noheader", *query)
    if answer is None:
        return None
    if answer.returncode:
        return Report("FORGOTTEN") if "Invalid job id" in answer.stderr else None
    # One task of an array has the array's own id, and a query for it returns every task.
    rows = [line.partition("|") for line in answer.stdout.splitlines()]
    own = [rest for number, _, rest in rows if number.strip() == job.number]
    if not own and all(number.strip().isdecimal() for number, bar, _ in rows if bar):
        return Report("FORGOTTEN")
    return next(filter(None, map(Report.parse, own)), None)


def shrink(job: JobId, node: str) -> str:
    """Take a node out of a running job. Returns the problem, if there is one."""
    deadline = time.monotonic() + _TIMEOUT / 2
    # Slurm says so until its accounting has caught up with the job, or for ever if it has none.
    while "try again" in (problem := _try_to_shrink(job, node)) and time.monotonic() < deadline:
        time.sleep(1)
    return problem


def _try_to_shrink(job: JobId, node: str) -> str:
    if not (now := report(job)):
        return "squeue does not answer"
    if now.state is not JobState.RUNNING or node not in (nodes := expand_hosts(now.nodes)):
        return ""
    change = [f"JobId={job}", f"NodeList={','.join(name for name in nodes if name != node)}"]
    with tempfile.TemporaryDirectory() as folder:  # It leaves scripts in the current one.
        answer = run("scontrol", *job.flags, "update", *change, folder=folder)
    if answer and not answer.returncode:
        return ""
    return f"scontrol says: {answer.stderr.strip()}" if answer else "scontrol does not answer"


def requeues_on_preemption(job: JobId) -> bool | None:
    """Whether Slurm would requeue the job when its grace time is up. None if it does not answer."""
    record = _show(job) or ""
    partition = re.search(r"\bPartition=(\S+)", record)
    rules = partition and run("scontrol", *job.flags, "show", "partition", partition[1])
    if not rules or rules.returncode:
        return None
    return "Requeue=1" in record and bool(re.search(r"PreemptMode=\S*REQ", rules.stdout))


def count_gpus(gres: str, gpu_type: str | None = None) -> int:
    """Count the GPUs in text such as `gpu:a100:4(S:0-1),shard:8`, or `gpu:a100(CNT:4)`."""
    entries = re.sub(r"\(CNT:([0-9]+)[^)]*\)", r":\1", gres)
    found = re.findall(r"(?:^|,)gpu:(?:([^:,()]+|\(null\)):)?([0-9]{1,4})(?=[,(]|$)", entries)
    return sum(int(count) for kind, count in found if gpu_type in (None, kind) or not kind)


def granted(job: JobId) -> tuple[dict[str, int], str] | None:
    """Each node's GPUs, and the flag by which a step must name its share, if it must."""
    record = _show(job)
    return None if record is None else parse_granted(record)


def parse_granted(text: str) -> tuple[dict[str, int], str]:
    rows = re.findall(r"^\s+Nodes=(\S+) CPU_IDs=.*?GRES(?:_IDX)?=(\S*)", text, re.MULTILINE)
    try:
        gpus = {node: _usable(gres) for nodes, gres in rows for node in expand_hosts(nodes)}
    except ValueError:  # A garbled answer is none.
        return {}, ""
    uneven = re.search(r"TresPer(?:Job|Task)=\S*?(gres/)?gpu", text)
    # Slurm 24.11, which writes `gres/gpu`, would hold a step with --gpus back for ever.
    return gpus, ("--gres=gpu:" if uneven[1] else "--gpus=") if uneven else ""


def _usable(gres: str) -> int:
    """A job's shards on a node are all part of one GPU."""
    return count_gpus(gres) or int(bool(re.search(r"(^|,)(shard|mps)[:(]", gres)))


def _show(job: JobId) -> str | None:
    """What scontrol says about the job, less the other tasks of its array."""
    answer = run("scontrol", *job.flags, "--details", "show", "job", job.number)
    if not answer or answer.returncode:
        return None
    records = re.split(r"(?m)^(?=JobId=)", answer.stdout)
    return next((record for record in records if record.startswith(f"JobId={job} ")), "")


def _moment(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[0-9]{1,10}", text) else None


def _exit_code(text: str) -> int:
    """Slurm 24.11 prints `7:0`, where 22.05 prints the wait status, 1792."""
    found = re.fullmatch(r"([0-9]{1,9})(?::([0-9]{1,3}))?", text)
    if not found:
        return 0
    code, signum = (int(found[1]), int(found[2])) if found[2] else divmod(int(found[1]), 256)
    return 128 + signum % 128 if signum else code
