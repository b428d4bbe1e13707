"""The engines that run an AReaL script: in every rank of a trainer, or as the one controller."""

import os
from collections.abc import Iterator

import attrs

from gangrun import Engine, JobContext, KnownError, Program, Role, inline_python
from gangrun_torch import Torch

_ONLY_WITH_A_CONTROLLER = KnownError(
    ["not supported in SPMD mode", "only supported in single-controller mode"],
    advice="put --set areal.mode=controller before the script",
)


class Trainer(Torch):
    """A torch role that, after a restart, first resumes the servers that it had paused."""

    package = "areal"
    known_errors = (_ONLY_WITH_A_CONTROLLER,)

    def render(self, job: JobContext) -> Program:
        program = super().render(job)
        python, *words = program.argv
        is_script = python == job.python and words and (words[0] == "-m" or words[0][:1] != "-")
        if not (job.attempt and job.rank == 0 and is_script):
            return program
        start, source = inline_python(os.path.join(os.path.dirname(__file__), "script.py"))
        return attrs.evolve(program, argv=[python, *start, *words], env={**program.env, **source})


class Controller(Engine):
    """A script whose schedulers, of whichever kind, are gangrun's."""

    package = "areal"

    def check(self, role: Role) -> Iterator[tuple[str, str]]:
        if not (role.runs_python and role.spec.controller):
            yield "engine", "it needs a command of `python` and a script, and `controller: true`"
        if role.spec.nproc_per_node or (role.replicas, role.size) != (1, 1):
            yield "", "there is one controller; actor.backend in the config sets the ranks"

    def render(self, job: JobContext) -> Program:
        python, *words = job.command
        return Program([python, "-m", "gangrun_areal.controller", *words, *job.args])
