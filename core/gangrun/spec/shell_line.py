"""Commands that were written for a shell. No shell runs them, so what needs one is refused."""

import re
import shlex
from collections.abc import Iterator, Sequence

from gangrun.spec.model import Text, Word

_OPERATOR = re.compile(r"&&|\|[|&]?|[12&]?>>?|<|2>&1|;")
# A backslash that YAML has folded into the line, or that has blanks after it, continues it too.
_CONTINUATION = re.compile(r"""('[^']*')|\\[ \t]*\n|((?:"(?:\\.|[^"\\])*")|\\\S)|(?<=\s)\\(?=\s)""")
_WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\])+|\n""", re.DOTALL)
_QUOTED = re.compile(r"""'[^']*'|\\.|"((?:\\.|[^"\\])*)\"""", re.DOTALL)
_EXPANSION = re.compile(r"(?<!\\)(?:\$(?:\{(?=[A-Z_\d]+\}))?([A-Za-z_]\w*)|\$\(|`)")
_TAKES_A_SEPARATOR = re.compile(r"-[dFt]|--?\S*(sep|delim)\S*")
_TAKES_CODE = re.compile(r"(^|[ /])((ba|da|z)?sh|python[\d.]*)( -\S+)* -[a-z]*c$")
_USE_A_SHELL = "write [sh, -c, '...'], or put it in single quotes if it is only text"


def split(line: str, *, is_command: bool) -> list[Word]:
    """The words that a shell would make of a line. Raises `ValueError` if it would do more."""
    line = _CONTINUATION.sub(lambda found: found[1] or found[2] or "", line).strip()
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise ValueError(f"{str(error).lower()}; write the command as a list") from None
    if problem := next(_needs_a_shell(_WORD.findall(line), is_command), None):
        raise ValueError(problem)
    return [Text(word) if _OPERATOR.fullmatch(word) else word for word in words]


def check_list(words: Sequence[Word]) -> None:
    """Refuse a list in which an operator stands before a program or a file."""
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        is_operator = isinstance(word, str) and _OPERATOR.fullmatch(word)
        is_followed = word == "2>&1" or re.match(r"[\w./{~]", str(after))
        if is_operator and is_followed and not _TAKES_A_SEPARATOR.fullmatch(str(before)):
            remedy = f"""write [sh, -c, '...'], or {{text: "{word}"}} if it is only text"""
            raise ValueError(f"`{word}` needs a shell, and none runs this; {remedy}")


def _needs_a_shell(typed: Sequence[str], is_command: bool) -> Iterator[str]:
    for place, (word, after) in enumerate(zip(typed, [*typed[1:], ""], strict=False)):
        if word == "\n" and is_command and not after.startswith(("-", "\n")):
            yield "it has several lines; write [sh, -c, '...'], or end all but the last with \\"
        if found := re.search(r"[;&|<>]+|^#", _QUOTED.sub("_", word)):
            yield f"`{found[0]}` needs a shell, and none runs this; {_USE_A_SHELL}"
        if word.startswith("~/"):
            yield "no shell runs this, so `~` would stay as it is; write {env.HOME}"
        is_script = _TAKES_CODE.search(" ".join(typed[max(place - 5, 0) : place]))
        found = _EXPANSION.search(_QUOTED.sub(lambda quoted: quoted[1] or " ", word))
        if found and not is_script:
            remedy = f"write {{env.{found[1]}}}, or use single quotes" if found[1] else _USE_A_SHELL
            yield f"no shell runs this, so `{word}` would stay as it is; {remedy}"
