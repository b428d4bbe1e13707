"""Peeling a line: the prefixes that relay it, and the box that `rich` draws around a traceback."""

import re

_PREFIXES = re.compile(
    r"(?:\[(?:rank|default) ?\d+\]: ?"  # torch's and torchrun's,
    r"|\([\w.]{1,80}(?:,? (?:pid|ip)=[^()]{1,80})\) |\(raylet\) "  # Ray's and vLLM's processes,
    r"|[A-Z]{4,8} \d\d-\d\d [\d:]{8} \[?[\w./]{1,80}:\d+\] "  # vLLM's logger,
    r"|(?:[a-z][\w.-]{0,60})?\d: |\[\d+,\d+\]<std(?:out|err)>: ?)*"  # srun, pdsh and mpirun.
)
_BOX = re.compile("[╭│╰]")
_PLACE = re.compile(r"(\S+):(\d+) ?in ?(\S+)$")
_CODE = re.compile(r"❱ +\d+ [│ ]*(.*)")
_ROW_OF_CODE = re.compile(r"\d+ |[╭│╰]")
_MOST_OPEN = 64


def body(line: str) -> str:
    """The line as the innermost program has printed it."""
    found = _PREFIXES.match(line)
    return line[found.end() :] if found else line


class Boxes:
    """Turns the rows of boxed tracebacks into the lines that Python would have printed."""

    def __init__(self) -> None:
        self._open: dict[str, str] = {}
        """For the prefix of each open box, the start of a place that goes on in its next row."""

    def unboxed(self, line: str, unstamped: str) -> str:
        """Empty for a row that Python has no line for."""
        if line.isascii() or not (edge := _BOX.search(line)):
            return line
        prefix, key, row = line[: edge.start()], unstamped[: edge.start()], line[edge.end() :]
        if edge[0] == "╭" and "Traceback (most recent call last)" in row:
            if len(self._open) < _MOST_OPEN:
                self._open[key] = ""
            return f"{prefix}Traceback (most recent call last):"
        if key not in self._open:
            return line
        start, row = self._open.pop(key), row.strip(" │")
        if edge[0] == "╰":
            return ""
        self._open[key] = ""
        if code := _CODE.match(row):
            return f"{prefix}    {code[1]}"
        if place := not _ROW_OF_CODE.match(row) and _PLACE.match(start + row):
            return f'{prefix}  File "{place[1]}", line {place[2]}, in {place[3]}'
        if row and not _ROW_OF_CODE.match(row):
            self._open[key] = (start + row)[:400]
        return ""
