"""Allocation strings, such as `sglang[rollout]:d4t2+fsdp[actor]:d8`."""

import re
from collections.abc import Mapping
from typing import NoReturn

import attrs

from gangrun.errors import SpecError
from gangrun.wording import did_you_mean

SCRIPT_ONLY = ("cpu", "eval")

_DIMENSION = re.compile(r"([dtpcem])([0-9]+)")
_BARE_DIMENSIONS = re.compile(r"[a-z][0-9]|[dtpcem](?![a-z])|\(|[0-9]")
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ENGINE = re.compile(r"[A-Za-z_][\w-]*")
_MOST_DIGITS, _LONGEST = 7, 10_000


def _engines() -> Mapping[str, bool]:
    """The names that a part may have, each with whether it is an inference server's."""
    from gangrun.registry import installed  # Plugins import this module.

    return {name: engine.server for name, (_, engine) in installed().allocatable.items()}


class AllocationError(SpecError):
    """A mistake in an allocation string. The message points at the spot."""

    def __init__(self, text: str, position: int, message: str) -> None:
        shown = re.sub(r"\s", " ", text)
        super().__init__(f"{message}\n    {shown}\n    {' ' * position}^")
        self.position = position


@attrs.frozen(kw_only=True)
class Component:
    """One part of an allocation: `dp` inference servers, or one trainer."""

    engine: str
    name: str | None = None
    dp: int = 1
    tp: int = 1
    pp: int = 1
    cp: int = 1
    ep: int = 1
    expert_tp: int | None = None
    """The `t` of the `ffn` part, if the string has one."""
    inference: bool = attrs.Factory(
        lambda part: _engines().get(part.engine, False), takes_self=True
    )

    @property
    def world_size(self) -> int:
        return 0 if self.engine in SCRIPT_ONLY else self.dp * self.tp * self.pp * self.cp

    def __str__(self) -> str:
        if self.engine in SCRIPT_ONLY:
            return self.engine
        head = f"{self.engine}[{self.name}]" if self.name else self.engine
        dense = f"d{self.dp}" + _spell(t=self.tp, p=self.pp, c=self.cp)
        if self.expert_tp is None:
            return f"{head}:{dense}{_spell(e=self.ep)}"
        return f"{head}:(attn:{dense}|ffn:t{self.expert_tp}{_spell(p=self.pp, e=self.ep)})"


@attrs.frozen
class Allocation:
    """The built-in `AllocationMode`."""

    groups: tuple[tuple[Component, ...], ...]

    @classmethod
    def from_str(cls, text: str) -> "Allocation":
        """Parse any generation of AReaL's syntax, or raise a `ValueError` that shows the spot."""
        if len(text) > _LONGEST:
            too_long = f"an allocation has at most {_LONGEST:,} characters"
            raise AllocationError(text[:40], 0, too_long)
        return cls(_Parser(text).allocation())

    @property
    def components(self) -> tuple[Component, ...]:
        return tuple(component for group in self.groups for component in group)

    @property
    def world_size(self) -> int:
        return sum(group[0].world_size for group in self.groups)

    @property
    def gen(self) -> Component | None:
        """The first inference part."""
        return next((part for part in self.components if part.inference), None)

    @property
    def train(self) -> Component | None:
        """The first trainer part."""
        return next(
            (part for part in self.components if not part.inference and part.world_size), None
        )

    @property
    def colocated(self) -> bool:
        """Inference and training share devices."""
        return any(len({part.inference for part in group}) == 2 for group in self.groups)

    @property
    def decoupled(self) -> bool:
        """There is both inference and training, each on devices of its own."""
        return bool(self.gen and self.train) and not self.colocated

    def __str__(self) -> str:
        return "+".join("|".join(map(str, group)) for group in self.groups)


def _spell(**sizes: int) -> str:
    return "".join(f"{letter}{size}" for letter, size in sizes.items() if size > 1)


class _Parser:
    """A recursive-descent parser of allocation strings."""

    def __init__(self, text: str) -> None:
        self._original = text
        self._columns = [column for column, char in enumerate(text) if not char.isspace()]
        self._text = "".join(text.split())
        self._at = 0
        self._parts: list[tuple[int, Component]] = []

    def allocation(self) -> tuple[tuple[Component, ...], ...]:
        groups = [self._group()]
        while self._take("+"):
            groups.append(self._group())
        if self._at < len(self._text):
            self._fail(f"unexpected '{self._text[self._at]}'; join parts with '+' or '|'")
        self._check_names()
        return tuple(groups)

    def _group(self) -> tuple[Component, ...]:
        group = [self._part()]
        while self._take("|"):
            start = self._at
            group.append(self._part())
            if group[-1].world_size != group[0].world_size:
                sizes = f"{group[0].world_size} and {group[-1].world_size}"
                self._fail(f"'|' shares devices, so it needs equal sizes, not {sizes}", start)
        return tuple(group)

    def _part(self) -> Component:
        start = self._at
        if _BARE_DIMENSIONS.match(self._text, start):
            part = self._trainer(None, None)
        else:
            part = self._with_engine()
        self._parts.append((start, part))
        return part

    def _with_engine(self) -> Component:
        start = self._at
        engine = self._match(_ENGINE, "expected a part such as sglang:d4 or fsdp:d8")
        if engine in SCRIPT_ONLY:
            if not self._parts or not self._parts[-1][1].inference:
                self._fail(f"'{engine}' follows an inference part, as in sglang:d4+{engine}", start)
            return Component(engine=engine)
        if engine not in (engines := _engines()):
            remedy = did_you_mean(engine, engines)
            self._fail(f"unknown engine '{engine}'; {remedy}", start)
        name = None
        if self._take("["):
            name = self._match(_WORD, f"expected a name, as in {engine}[actor]")
            self._expect("]", "a name has letters, digits and '_', and ends with ']'")
        if not self._take("."):
            self._expect(":", f"expected ':' and sizes, as in {engine}:d4t2")
        if not engines[engine]:
            return self._trainer(engine, name)
        return _component(engine, name, self._dimensions("dtp", engine))

    def _trainer(self, engine: str | None, name: str | None) -> Component:
        if self._text.startswith("(", self._at):
            if engine == "fsdp":
                self._fail("fsdp has no attn and ffn parts; use megatron")
            return self._hybrid(engine or "megatron", name)
        start = self._at
        sizes = self._dimensions("dtpce", "a trainer")
        beyond_fsdp = next((letter for letter in "pe" if sizes.get(letter, 1) > 1), None)
        if engine == "fsdp" and beyond_fsdp:
            message = f"fsdp cannot have '{beyond_fsdp}' above 1; use megatron or archon"
            self._fail(message, self._text.index(beyond_fsdp, start))
        part = _component(engine or ("megatron" if beyond_fsdp else "fsdp"), name, sizes)
        if part.world_size % (part.pp * part.ep):
            message = f"p*e is {part.pp * part.ep}, but must divide the size, {part.world_size}"
            self._fail(message, self._text.index("e", start))
        return part

    def _hybrid(self, engine: str, name: str | None) -> Component:
        form = "the form is (attn:d4p2t2|ffn:p2e8)"
        self._expect("(attn:", form)
        part = _component(engine, name, self._dimensions("dtpc", "attn"))
        self._expect("|ffn:", form)
        start = self._at
        ffn = self._dimensions("dtpe", "ffn")
        self._expect(")", form)
        if ffn.get("p", part.pp) != part.pp:
            self._fail(f"ffn's p must equal attn's; write p{part.pp}", self._text.index("p", start))
        tp, ep = ffn.get("t", 1), ffn.get("e", 1)
        dp, rest = divmod(part.world_size, tp * part.pp * ep)
        if rest or ffn.get("d", dp) != dp:
            remedy = "change t or e" if rest else f"write d{dp}, or leave d out"
            self._fail(f"ffn's d*t*p*e must equal attn's size, {part.world_size}; {remedy}", start)
        return attrs.evolve(part, ep=ep, expert_tp=tp)

    def _dimensions(self, allowed: str, owner: str) -> dict[str, int]:
        sizes: dict[str, int] = {}
        letters = ", ".join(allowed)
        while not sizes or self._text[self._at : self._at + 1].isalnum():
            found = _DIMENSION.match(self._text, self._at)
            if not found:
                self._fail(f"expected one of {letters} and a number, as in d4t2")
            letter, digits = found[1].replace("m", "t"), found[2]
            if letter not in allowed:
                self._fail(f"{owner} takes only {letters}; remove '{found[0]}'")
            if letter in sizes:
                self._fail(f"'{letter}' is given twice; remove one")
            if len(digits) > _MOST_DIGITS or not int(digits):
                self._fail(f"a size is from 1 to {'9' * _MOST_DIGITS}", self._at + 1)
            sizes[letter] = int(digits)
            self._at = found.end()
        return sizes

    def _check_names(self) -> None:
        sized = [(start, part) for start, part in self._parts if part.world_size]
        names = set()
        for start, part in sized:
            if part.name is None and len(sized) > 2:
                message = f"from three parts on, each needs a name, as in {part.engine}[actor]:..."
                self._fail(message, start)
            if part.name is not None and part.name in names:
                at = self._text.index("[", start) + 1
                self._fail(f"the name '{part.name}' is used twice; choose another", at)
            names.add(part.name)

    def _take(self, token: str) -> bool:
        found = self._text.startswith(token, self._at)
        self._at += len(token) * found
        return found

    def _expect(self, token: str, message: str) -> None:
        if not all(map(self._take, token)):
            self._fail(message)

    def _match(self, pattern: re.Pattern[str], message: str) -> str:
        found = pattern.match(self._text, self._at)
        if not found:
            self._fail(message)
        self._at = found.end()
        return found[0]

    def _fail(self, message: str, at: int | None = None) -> NoReturn:
        columns = [*self._columns, len(self._original.rstrip())]
        raise AllocationError(self._original, columns[self._at if at is None else at], message)


def _component(engine: str, name: str | None, sizes: Mapping[str, int]) -> Component:
    dp, tp, pp, cp, ep = (sizes.get(letter, 1) for letter in "dtpce")
    return Component(engine=engine, name=name, dp=dp, tp=tp, pp=pp, cp=cp, ep=ep)
