"""What the engines of inference servers have in common."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import attrs

from gangrun import Engine, JobContext, Program, ReadySpec, Role

FROM_PLACEMENT = "it follows from the placement"
FROM_SHAPE = "it follows from the allocation, or from `gpus` and `size`"
FROM_PORTS = "gangrun reserves the ports"


class InferenceEngine(Engine, abc.ABC):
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
            if role.has_flag(flag, "--" + flag[2:].replace("-", "_")):
                yield "args", f"remove {flag}: {reason}"
        seed = self._without_seed(role.words)[1]
        if not seed.isdecimal() and "{" not in seed:
            yield "args", f"{self.seed_flag} takes a whole number, to which a server adds its index"

    def render(self, job: JobContext) -> Program:
        program = self.program(job)
        if job.command:
            return attrs.evolve(program, argv=[*job.command, *job.args])
        args, seed = self._without_seed(job.args)
        given = {word.partition("=")[0] for word in args}
        seeded = {self.seed_flag: int(seed) + job.gang if seed.isdecimal() else seed}
        argv = list(program.argv)
        for flag, value in {**self.flags(job), **seeded}.items():
            if flag not in given:
                argv += [flag] if value is True else [flag, str(value)]
        return attrs.evolve(program, argv=[*argv, *args], stops_its_children=True)

    def _without_seed(self, args: Sequence[str]) -> tuple[list[str], str]:
        rest, seed, words = [], "1", iter(args)
        for word in words:
            flag, equals, value = word.partition("=")
            if flag == self.seed_flag:
                seed = value if equals else next(words, "")
            else:
                rest.append(word)
        return rest, seed
