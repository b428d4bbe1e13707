"""`--detach` on Slurm: submitting the supervisor with sbatch, and reaching it later."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence

from gangrun import JobState, ProcessStream, Refusal, RemoteShell, Request, Shape, Stream
from gangrun_slurm import commands, environment, flags
from gangrun_slurm.allocation import require
from gangrun_slurm.commands import JobId
from gangrun_slurm.job_transport import IN_OUR_BATCH
from gangrun_slurm.options import Options

_NOT_SHARED = 78
# The flags go on sbatch's command line, and not into #SBATCH lines, which have no safe quoting.
_SCRIPT = """#!/bin/sh
[ -w {directory}/run.json ] && [ -x {python} ] && [ -e {package} ] || exit {not_shared}
export {marker}="$SLURM_JOB_ID"
exec {command} >>{directory}/supervisor.log 2>&1
"""
_SHARING = "--detach needs gangrun and the run directory on storage that the nodes share"


class SlurmBatch:
    """The `Batch` of Slurm. A handle is a job's id, as sbatch prints it."""

    def __init__(self, options: Options) -> None:
        self._options = options

    def submit(
        self, request: Request, argv: Sequence[str], env: Mapping[str, str], directory: str
    ) -> str | None:
        if "SLURM_JOB_ID" in os.environ:
            return None
        require("sbatch")
        shape = flags.shape_of(self._options, request)
        answer = subprocess.run(
            _sbatch(self._options, request, shape),
            input=os.fsencode(_script(argv, directory)),
            env=environment.for_commands(env),
            capture_output=True,
        )
        if commands.logged(answer).returncode:
            said = answer.stderr.decode(errors="replace").splitlines()
            raise flags.refusal(self._options, request, shape, said)
        return answer.stdout.decode().split()[-1]

    def state(self, handle: str) -> tuple[JobState | None, str]:
        report = commands.report(job := JobId.parse(handle))
        if report is None:
            return None, ""
        if report.state is JobState.PENDING:
            return report.state, report.wait and f"Slurm job {job} {report.wait}"
        if report.exit_code == _NOT_SHARED:
            return JobState.FAILED, f"{_SHARING}, but {report.nodes} cannot see them; see --run-dir"
        state = JobState.PENDING if report.is_suspended else report.state
        return state, f"Slurm job {job} is {report.word}"

    def open(self, handle: str, python_args: Sequence[str]) -> Stream:
        job = JobId.parse(handle)
        answer = commands.run("squeue", "--noheader", f"--jobs={job}", "--format=%B", *job.flags)
        host = answer.stdout.strip().rpartition("\n")[2] if answer else ""
        if not host:
            raise Refusal(f"Slurm does not say where job {job} runs; try again")
        srun = flags.step(
            job, host, {"gres": "none", "immediate": 20, "job-name": "gangrun-control"}
        )
        stream = ProcessStream([*srun, *RemoteShell.COMMAND], environment.for_srun())
        stream.write(RemoteShell().script(python_args))
        return stream

    def cancel(self, handle: str) -> None:
        job = JobId.parse(handle)
        answer = commands.run("scancel", *job.flags, job.number)
        if (not answer or answer.returncode) and (self.state(handle)[0] or JobState.RUNNING).active:
            said = answer.stderr.strip() if answer else "it gave no answer"
            raise Refusal(f"scancel could not end Slurm job {job}; try again\n  | {said}")


def preview(options: Options, request: Request, shape: Shape) -> str:
    if request.detached:
        script = _script([sys.executable, "<supervisor>"], "<run directory>")
        ask = f"{shlex.join(_sbatch(options, request, shape))} <<'END'\n{script}END"
    else:
        ask = shlex.join(["salloc", *flags.allocation(options, request, shape)])
    lines = [ask, f"{shlex.join(flags.step(JobId('<job>'), '<node>', options.srun_args))} <agent>"]
    if request.gpus_per_node is None and shape.gpus_per_node:
        lines.append(
            "# This assumes nodes of 8 GPUs. A real run asks sinfo, or takes --gpus-per-node."
        )
    return "\n".join(lines)


def _sbatch(options: Options, request: Request, shape: Shape) -> list[str]:
    requeue = {True: {"requeue": True}, False: {"no_requeue": True}, None: {}}[options.requeue]
    ours = flags.allocation(options, request, shape, output=os.devnull, export="ALL", **requeue)
    return ["sbatch", "--parsable", *ours]


def _script(argv: Sequence[str], directory: str) -> str:
    return _SCRIPT.format(
        directory=shlex.quote(directory),
        python=shlex.quote(argv[0]),
        package=shlex.quote(__file__),
        not_shared=_NOT_SHARED,
        marker=IN_OUR_BATCH,
        command=shlex.join(argv),
    )
