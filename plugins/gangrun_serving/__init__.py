"""What the engines of inference servers have in common."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import attrs

from gangrun import Engine, JobContext, Program, ReadySpec, Role

FROM_PLACEMENT = "it follows from the placement"
FROM_SHAPE = "it follows from the allocation, or from `gpus` and `size`"
FROM_PORTS = "gangrun reserves the ports"
_ATTEMPT_STEP, _ROLE_STEP = 1_000_003, 100_000_007


class InferenceEngine(Engine, abc.ABC):
    """An engine whose command is a server's program, gangrun's flags, and then the user's."""

    server = True
    ready = ReadySpec(http="/health")
    model_flags: ClassVar[Sequence[str]]
    seed_flag: ClassVar[str]
    our_flags: ClassVar[Mapping[str, str]]
    """Those that the user may not give, each with the reason."""

    @abc.abstractmethod
    def program(self, job: JobContext) -> Program:
        """The start of its own command, and the variables that any command needs."""

    @abc.abstractmethod
    def flags(self, job: JobContext) -> Mapping[str, object]:
        """True is a bare flag. The user's own `args` replace these."""

    def check(self, role: Role) -> Iterator[tuple[str, str]]:
        if role.spec.command:
            return
        if not role.model and not role.has_flag(*self.model_flags):
            yield "model", "say what the servers load, here or with --model"
        for flag, reason in self.our_flags.items():
            if role.has_flag(flag):
                yield "args", f"remove {flag}: {reason}"
        if role.has_flag("--ssl-certfile") and any(p and p.http for p in (role.ready, role.live)):
            yield "args", "probes speak no TLS; set `ready: {tcp: true}` and `live: {tcp: true}`"
        seed = without(role.words, self.seed_flag)[1]
        if seed is not None and not seed.isdecimal() and "{" not in seed:
            yield "args", f"{self.seed_flag} takes a whole number, to which a server adds its index"

    def render(self, job: JobContext) -> Program:
        program = self.program(job)
        if job.command:
            return attrs.evolve(program, argv=[*job.command, *job.args])
        args, seed = without(job.args, self.seed_flag)
        seed = seed or "1"
        given = {word.partition("=")[0].replace("_", "-") for word in args}
        seeded = {self.seed_flag: _own_seed(int(seed), job) if seed.isdecimal() else seed}
        argv = list(program.argv)
        for flag, value in {**self.flags(job), **seeded}.items():
            if flag not in given:
                argv += [flag] if value is True else [flag, str(value)]
        return attrs.evolve(program, argv=[*argv, *args], stops_its_children=True)


def _own_seed(seed: int, job: JobContext) -> int:
    """Two servers with one seed sample alike, and a restarted one would repeat itself."""
    shift = job.attempt * _ATTEMPT_STEP + job.role.server_number * _ROLE_STEP
    return (seed + job.gang + shift) % 2**31 if shift else seed + job.gang


def without(args: Sequence[str], flag: str) -> tuple[list[str], str | None]:
    """The other words, and the flag's value."""
    rest, found, words = [], None, iter(args)
    for word in words:
        name, equals, value = word.partition("=")
        if name.replace("_", "-") == flag:
            found = value if equals else next(words, "")
        else:
            rest.append(word)
    return rest, found
