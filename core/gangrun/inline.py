"""Running a Python file of the launcher's machine as a job, on a node that does not have it."""

import os
from pathlib import Path

_VARIABLE = "GANGRUN_PROGRAM"


def inline_python(file: str | os.PathLike[str]) -> tuple[list[str], dict[str, str]]:
    """The words to put after the interpreter, and the variable that carries the source.

    So `ps` shows no source, and the job's children do not inherit it.
    """
    start = f"import os; exec(os.environ.pop('{_VARIABLE}'))"
    return ["-c", start], {_VARIABLE: Path(file).read_text()}
