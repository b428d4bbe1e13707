"""The argument parser that all commands use, and `say` for their messages."""

import argparse
import contextlib
import os
from typing import NoReturn

from gangrun.errors import SpecError


class Parser(argparse.ArgumentParser):
    """An `ArgumentParser` that shows examples, and raises `SpecError` for a mistake."""

    def __init__(self, name: str, about: str, *examples: str, usage: str | None = None) -> None:
        super().__init__(
            prog=name,
            usage=usage,
            description=about,
            epilog="\n  ".join(["examples:", *examples]) if examples else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise SpecError(f"{message}; see {self.prog} --help")


def say(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"gangrun: {text}\n".encode(errors="backslashreplace"))
