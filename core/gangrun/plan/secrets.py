"""Keeping secrets out of plans, records and gangrun's own messages."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "***"

_WORDS = r"token|secret|password|passwd|passphrase|credentials?|authorization|apikey"
_KEYS = r"(?:api|access|secret|private|auth|license)[-_]key"
_NAME = rf"(?:[\w.-]*[-_.])?(?:{_WORDS}|{_KEYS})"
_SECRET_FLAG = re.compile(rf"-*(?![\w.-]*(?:eos|bos|pad|unk|stop|mask)[-_]token){_NAME}", re.I)
_SECRET_VARIABLE = re.compile(rf"{_NAME}|\w*_(?:key|pass|pwd)|\w*(?:secret|password)\w*", re.I)
_IN_URL = re.compile(r"(://[^/\s:@]*:)([^/\s]+)(?=@)")
# A shorter value would be found by chance in other text, so it is masked only where it is set.
_DISTINCTIVE = 6


class Secrets:
    """Learns the values that secret-looking names have, and masks them wherever they turn up."""

    def __init__(self) -> None:
        self._values: set[str] = set()

    def learn(self, data: object) -> None:
        self._walk(data)

    def mask(self, data: Any) -> Any:
        """A copy of a text, or of nested dicts and lists, with no secret in it."""
        self._walk(data)
        return self._walk(data)

    def _walk(self, data: object, *, secret: bool = False) -> Any:
        if isinstance(data, str):
            return self._text(data, secret=secret)
        if isinstance(data, Mapping):
            if data.keys() == {"text"}:
                return {"text": self._walk(data["text"], secret=secret)}
            return {key: self._walk(data[key], secret=_names_a_secret(key)) for key in data}
        return list(self._words(data)) if isinstance(data, list | tuple) else data

    def _words(self, words: Iterable[Any]) -> Iterable[Any]:
        after_flag = False
        for word in words:
            text = word.get("text") if isinstance(word, Mapping) else word
            name, equals, value = text.partition("=") if isinstance(text, str) else ("", "", "")
            is_secret = bool(_SECRET_FLAG.fullmatch(name[:200]))
            if is_secret and equals:
                yield f"{name}={self._text(value, secret=True)}"
            else:
                yield self._walk(word, secret=after_flag and not name.startswith("--"))
            after_flag = is_secret and not equals and name.startswith("-")

    def _text(self, text: str, *, secret: bool) -> str:
        if secret and text:
            self._remember(text)
            return MASK
        if "://" in text:
            for _, password in _IN_URL.findall(text):
                self._remember(password)
            text = _IN_URL.sub(rf"\1{MASK}", text)
        for value in sorted(self._values, key=len, reverse=True):
            text = text.replace(value, MASK)
        return text

    def _remember(self, value: str) -> None:
        if len(value) >= _DISTINCTIVE:
            self._values.add(value)


def _names_a_secret(name: str) -> bool:
    pattern = _SECRET_VARIABLE if name.isupper() else _SECRET_FLAG
    return bool(pattern.fullmatch(name[:200]))
