"""Keeping secrets out of plans, records and gangrun's own messages."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "***"

_SURELY = re.compile(
    r"(?!.*(eos|bos|pad|unk|stop|mask)[-_]token$)(.*[-_.])?"
    r"(token|secret|password|passwd|passphrase|credentials?|authorization|apikey"
    r"|(api|access|secret|private|auth|license)[-_]key)",
    re.IGNORECASE,
)
_PERHAPS = re.compile(r".*[-_.](key|pass)|.*(secret|password).*", re.IGNORECASE)
_RANDOM = re.compile(r"(?=.*[0-9])[^\s/]{16,}")
# Within one text: name=value, "name": "value", or --name value.
_SETTING = re.compile(
    r"""(?<![\w.-])(?=([\w.-]{3,80})(?:["']?[=:] *|(?<=\w) +(?!-))"""
    r"""(?:"([^"]+)"|'([^']+)'|([^\s"']+)))"""
)
_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s]+)(?=@)")
_DISTINCTIVE = 6
"""A shorter value would be found by chance in other text, so it is masked only where it is set."""


class Secrets:
    """Learns the values that secret-looking names have, and masks them wherever they turn up."""

    def __init__(self) -> None:
        self._values: frozenset[str] = frozenset()

    def learn(self, data: object) -> None:
        self._walk(data)

    def mask(self, data: Any) -> Any:
        """A copy of a text, or of nested dicts and lists, with no secret in it."""
        self._walk(data)
        return self._walk(data)

    def hide(self, message: str) -> str:
        """Mask only the known values, since in prose what follows `password:` may be none."""
        for value in sorted(self._values, key=len, reverse=True):
            message = message.replace(value, MASK)
        return message

    def hide_in(self, data: Any) -> Any:
        """As `hide`, for each text in nested dicts and sequences."""
        if isinstance(data, Mapping):
            return {key: self.hide_in(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return tuple(map(self.hide_in, data))
        return self.hide(data) if isinstance(data, str) else data

    def _walk(self, data: object, name: str = "") -> Any:
        if isinstance(data, str):
            return MASK if self._is_secret(name, data) else self._text(data)
        if isinstance(data, Mapping):
            return {k: self._walk(v, name if k == "text" else str(k)) for k, v in data.items()}
        return list(self._words(data)) if isinstance(data, list | tuple) else data

    def _words(self, words: Iterable[Any]) -> Iterable[Any]:
        flag = ""
        for word in words:
            text = str(word.get("text", "") if isinstance(word, Mapping) else word)
            yield self._walk(word, "" if text.startswith("--") else flag)
            flag = text if re.fullmatch(r"-[\w.-]+", text) else ""

    def _text(self, text: str) -> str:
        spans = [url.span(1) for url in _IN_URL.finditer(text) if self._is_secret("secret", url[1])]
        for found in _SETTING.finditer(text):
            name, group = found[1], found.lastindex or 0
            is_prose = not name.startswith("-") and text[found.end(1)] == " "
            if not is_prose and self._is_secret(name, found[group]):
                spans.append(found.span(group))
        for start, end in sorted(spans, reverse=True):
            text = text[:start] + "\0" * (end - start) + text[end:]
        return self.hide(re.sub("\0+", MASK, text))

    def _is_secret(self, name: str, value: str) -> bool:
        name = name[-80:]
        is_likely = _PERHAPS.fullmatch(name) and _RANDOM.fullmatch(value)
        if not (value and (_SURELY.fullmatch(name) or is_likely)):
            return False
        if len(value) >= _DISTINCTIVE:
            self._values |= {value}
        return True
