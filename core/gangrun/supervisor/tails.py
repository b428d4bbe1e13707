"""The end of each job's output, and what it says about a failure."""

import re

_KEPT = 32 << 10
_TRACEBACK = "Traceback (most recent call last)"
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_LAST_LINES, _MOST_LINES, _LONGEST_LINE = 20, 120, 1000
_NOISE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PEER_IS_GONE = re.compile(
    r"connection ?(reset|closed|refused|aborted)|broken ?pipe|remote ?(end closed|disconnected)"
    r"|server ?disconnected|remote process exited|ncclRemoteError|collective operation timeout"
    r"|DistNetworkError|failed to recv|socket closed|peer closed|EOFError",
    re.IGNORECASE,
)


class Tails:
    """One thread feeds it while another reads."""

    def __init__(self) -> None:
        self._text: dict[str, bytes] = {}
        self._raised: dict[str, float] = {}

    def feed(self, job: str, data: bytes, now: float) -> None:
        text = self._text.get(job, b"") + data
        if text.find(_TRACEBACK.encode(), -(len(data) + len(_TRACEBACK) - 1)) >= 0:
            self._raised[job] = now
        self._text[job] = text[-_KEPT:]

    def forget(self, job: str) -> None:
        self._text.pop(job, None)
        self._raised.pop(job, None)

    def raised_at(self, job: str) -> float | None:
        """When its latest traceback arrived. The clock is ours, since the nodes' may disagree."""
        return self._raised.get(job)

    def last_words(self, job: str) -> list[str]:
        """Its last lines, reaching back to the start of a traceback that is near the end."""
        text = self._text.get(job, b"").decode(errors="replace")
        lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().split("\n")]
        lines = [_NOISE.sub("", line)[:_LONGEST_LINE] for line in lines[-_MOST_LINES:]]
        start = max(0, len(lines) - _LAST_LINES)
        for heading in reversed([i for i, line in enumerate(lines) if _TRACEBACK in line]):
            start = min(start, heading)
            if not any(phrase in lines[max(heading - 2, 0)] for phrase in _CHAINED):
                break
        return lines[start:] if any(lines) else []


def blames_a_peer(last_words: list[str]) -> bool:
    """The job seems to have failed only because another went away."""
    headings = [index for index, line in enumerate(last_words) if _TRACEBACK in line]
    ending = last_words[headings[-1] :] if headings else last_words[-5:]
    # Indented lines are source code, which may name an error that it only handles.
    messages = (line for line in ending if not re.match(r"(\[\w+\]: )?\s", line))
    return any(map(_PEER_IS_GONE.search, messages))
