"""What the tests on Slurm share."""

import contextlib

import attrs

from gangrun.testing.harness import Harness, eventually

WHERE = "mark(ME, [os.uname().nodename, os.environ.get('CUDA_VISIBLE_DEVICES')])"
IDLE = "be_alive(); forever()"


def stage_on(bed, folder):
    return contextlib.closing(Harness(bed.site("--backend", "slurm"), folder))


def within(harness, *command):
    harness.site = attrs.evolve(harness.site, prefix=[*harness.site.prefix, *command])


def wrap(harness, program, script):
    """Put some shell lines in front of one of Slurm's commands, as the launcher finds it."""
    folder = harness.folder / "bin"
    folder.mkdir(exist_ok=True)
    (folder / program).write_text(
        f'#!/bin/sh\ncd {harness.folder}\n{script}\nexec /usr/bin/{program} "$@"'
    )
    (folder / program).chmod(0o755)
    harness.site = attrs.evolve(
        harness.site, env={**harness.site.env, "PATH": f"{folder}:/usr/bin:/bin"}
    )


def job_id(slurm):
    return eventually(slurm.queue)[0].split()[0]
