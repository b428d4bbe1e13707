"""Tidying single lines of a log, and telling routine ones and warnings from the rest."""

import itertools
import re
from collections.abc import Iterable

from gangrun.logscan.layers import body
from gangrun.wording import CUT, without_escapes

_HALF_LINE = 500
_ROUTINE = re.compile(
    r"^\W*$|^wandb:(?! ERROR|.*:$)|NCCL INFO|Extension modules:|Ignore import error"
    r"|\"GET /(?:health|ready|model_info|ping|metrics| )"
)
WARNING = re.compile(r"WARN|\bW\d{4} |\[W\d* |Warning\b|^\W*warn|warnings\.warn|Ignor(?:e|ing) ")
_TROUBLE = re.compile(
    r"(?i)\b(?:errors?(?!_| ?[=.])|fatal|fail(?:s|ed|ure)?|cannot|can't|could ?n[o']t"
    r"|unable|unsupported|not (?:found|supported|enough|available|permitted|match)|denied"
    r"|no (?:such|space|kernel)|undefined (?:symbol|reference)|out of memory|oom"
    r"|too (?:many|large|long)|exceed(?:s|ed)"
    r"|invalid|illegal|mismatch|assert(?:ion)?|corrupt(?:ed)?|nan|xid|(?:seg)?fault"
    r"|aborted|caught signal)\b"
)


def split_lines(data: bytes) -> list[bytes]:
    """Progress bars end their lines with a carriage return."""
    return data.replace(b"\r", b"\n").split(b"\n")


def shortened(line: bytes) -> bytes:
    is_long = len(line) > 2 * _HALF_LINE + 5
    return line[:_HALF_LINE] + CUT.encode() + line[-_HALF_LINE:] if is_long else line


def clean(line: bytes) -> str:
    """A line as text, without colours and without the middle of a very long one."""
    return without_escapes(shortened(line).decode(errors="replace")).rstrip()


def is_routine(line: str) -> bool:
    """Whether a line says nothing about the job, as the log of a health probe does."""
    return bool(_ROUTINE.search(body(line)))


def is_warning(line: str) -> bool:
    return bool(WARNING.search(body(line)))


def is_troubled(line: str) -> bool:
    """Whether a line may tell of something wrong. NCCL gives its errors as warnings."""
    return "NCCL WARN" in line or bool(_TROUBLE.search(line) and not is_warning(line))


def folded(lines: Iterable[str]) -> list[str]:
    """The lines, with each run of equal ones given once."""
    runs = ((line, len(list(run))) for line, run in itertools.groupby(lines))
    return [line + f"  [{times} times]" * (times > 1) for line, times in runs]
