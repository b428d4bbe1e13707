"""Keeping secrets out of plans, records and gangrun's own messages."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gangrun.wording import CUT, without_escapes

MASK = "***"

_OURS = frozenset({"job", "role", "roles", "node", "state", "phase"})
"""Fields that programs match on, and that quote nothing."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These three are matched against a name's words, in lower case and joined by spaces.
_SURELY = re.compile(
    r"(token|secret( value)?|password|passwd|passphrase|credentials?|authorization|apikey"
    r"|(db|user|admin|root|smtp|redis|proxy) (pass|pwd)"
    r"|(api|access|secret|private|auth|license|signing|encryption) keys?)"
    r"( (prod|production|dev|staging|test|old|new))?$"
)
_PERHAPS = re.compile(
    r"secret|passw|\b(token|keys?|pass|pwd|auth|pat|sig|signature|cookie|creds?)\b"
)
_OF_A_MODEL = re.compile(
    r"\b(eos|bos|pad|unk|sep|cls|stop|mask|start|end|image|per|next|first) token$"
)
_OF_A_WEBHOOK = re.compile(r"(?i)^notify$|webhook|hook[_-]?ur[il]")
_RANDOM = re.compile(
    r"(?=\D*\d)(?=[^a-zA-Z]*[a-zA-Z])(?!.*\.[a-z]{1,11}$)"
    r"(?!([a-z][a-z\d]{0,11}_){2,}[a-z\d]{1,12}$)"  # A name in snake case is not random.
    r"([^\s/]{16,}|[\w/+]{16,}=+)"
)
_NAME = re.compile(r"""(?<![\w.-])([\w.-]{3,80})(?:["']?(?: {0,8}=|:) *|(?<=\w) +(?!-))""")
"""Within one text: name=value, "name": "value", or --name value."""
_SCHEME = r"(?i:(?:bearer|basic|token) +)?"
_VALUE = re.compile(rf"""["]{_SCHEME}([^"]+)"|'{_SCHEME}([^']+)'|{_SCHEME}([^\s"']+)""")
_SHORT_VALUE = re.compile(r"""["']?([^\s"',&;]{16,500})""")
_BY_FORM = re.compile(
    r"://[^/\s:@]{0,200}:([^/\s]{1,500})(?=@)"  # A URL's password,
    r"|://(?=[^/\s:@]{0,200}\d)([^/\s:@]{20,500})(?=@)"  # or a token in place of its user.
    # The path of a webhook, at the well-known services and at those that call it a hook.
    r"|://(?:(?:[\w-]{1,63}\.){0,3}(?:web)?hooks?\.[\w.:-]{1,99}|hc-ping\.com|api\.telegram\.org"
    r"|[\w.:-]{1,99}(?:/[\w.-]{1,30}){0,4}?/(?i:(?:incoming|web){0,2}hook(?:s|b2)?))"
    r"[/?](?=[^\s\"']{0,200}?[\w-]{16})([^\s\"']{16,500})"
    r"|\bBearer +([\w.~+/=-]{8,})"
    r"|\b((?:sk-|github_pat_|glpat-|xox[abp]-|wandb_v1_)(?=[\w-]{0,99}[A-Z\d])[\w-]{30,}"
    r"|(?:hf|gh[opsu])_[A-Za-z\d]{30,}"
    r"|AKIA[A-Z\d]{16}\b|eyJ[\w-]{10,999}\.eyJ[\w.-]{10,})"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----([^-]+)"
)
_LONG_PATH, _LONGEST_PART = 16, 500
_DISTINCTIVE = 6
"""A shorter value would be found by chance in other text, so it is masked only where it is set."""


class Secrets:
    """Learns secrets, by their names or their form, and masks them wherever they turn up."""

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

    def clean(self, data: Any) -> Any:
        """A message, or nested data, made fit to pass on: no known secret, no terminal escape.

        All that quotes a job, a check or a node goes through here.
        """
        if isinstance(data, Mapping):
            return {
                key: value if key in _OURS else self.clean(value) for key, value in data.items()
            }
        if isinstance(data, list | tuple):
            return tuple(map(self.clean, data))
        if not isinstance(data, str):
            return data
        text = self.hide(without_escapes(data))
        for value in self._values if CUT in text else ():  # A long line may be cut within one.
            for size in range(min(len(value) - 1, _LONGEST_PART), _DISTINCTIVE - 1, -1):
                text = text.replace(value[:size] + CUT, MASK + CUT)
                text = text.replace(CUT + value[-size:], CUT + MASK)
        return text

    def _walk(self, data: object, name: str = "") -> Any:
        # Whoever has a webhook's URL can post to it.
        if _OF_A_WEBHOOK.search(name) and not isinstance(data, Mapping) and "://" in str(data):
            urls = re.findall(r"\w+://[^\s'\",\]]+", str(data))
            # A library's error may quote the path alone.
            paths = (path for url in urls if len(path := url.split("/", 3)[-1]) >= _LONG_PATH)
            self._values |= {*urls, *paths}
            return [MASK] * len(urls) if isinstance(data, list | tuple) else MASK
        if isinstance(data, str):
            return MASK if self._is_secret(name, data) else self._text(data)
        if isinstance(data, Mapping):
            return {k: self._walk(v, name if k == "text" else str(k)) for k, v in data.items()}
        return list(self._words(data)) if isinstance(data, list | tuple) else data

    def _words(self, words: Iterable[Any]) -> Iterable[Any]:
        flag, taken = "", 0
        for word in words:
            text = str(word.get("text", "") if isinstance(word, Mapping) else word)
            # Some flags take several keys.
            is_value = not text.startswith("--") and (not taken or _RANDOM.fullmatch(text))
            yield self._walk(word, flag if is_value else "")
            if re.fullmatch(r"-[\w.-]+", text):
                flag, taken = text, 0
            else:
                flag, taken = flag if is_value else "", taken + 1

    def _text(self, text: str) -> str:
        spans = [found.span(found.lastindex or 0) for found in _BY_FORM.finditer(text)]
        pieces, done = [], 0
        for start, end in sorted([*spans, *_settings(text)]):
            self._remember(text[start:end])
            pieces += [text[done:start], MASK] if start >= done else []
            done = max(done, end)
        return self.hide("".join([*pieces, text[done:]]))

    def _is_secret(self, name: str, value: str) -> bool:
        is_sure, is_possible = _judge(name[-80:])
        is_secret = bool(value) and (is_sure or (is_possible and bool(_RANDOM.fullmatch(value))))
        if is_secret:
            self._remember(value)
        return is_secret

    def _remember(self, value: str) -> None:
        if len(value) >= _DISTINCTIVE and value not in self._values:
            # A key of several lines is quoted line by line.
            lines = (line for line in value.split() if "\n" in value and _RANDOM.fullmatch(line))
            self._values |= {value, *lines}  # A new set, since other threads read the old one.


def literal_masks(plain: object, masked: object) -> list[str]:
    """The texts that have `MASK` in them as they were typed, and so hide no secret."""
    return sorted(text for text in {*_texts(plain)} & {*_texts(masked)} - {MASK} if MASK in text)


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, Mapping | list):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from _texts(item)


@functools.lru_cache(maxsize=4096)
def _judge(name: str) -> tuple[bool, bool]:
    """Whether a name is surely a secret's, and whether it is one if its value looks random."""
    words = " ".join(_WORD.findall(name)).lower()
    if _OF_A_MODEL.search(words):
        return False, False
    return bool(_SURELY.search(words)), bool(_PERHAPS.search(words))


def _settings(text: str) -> Iterator[tuple[int, int]]:
    """Where the values of secrets stand in a text. Each part of it is read at most a few times."""
    at = 0
    while name := _NAME.search(text, at):
        at, (is_sure, is_possible) = name.end(), _judge(name[1])
        is_prose = not name[1].startswith("-") and text[name.end(1) : at].isspace()
        if is_prose or not (is_sure or is_possible):
            continue
        value = (_VALUE if is_sure else _SHORT_VALUE).match(text, at)
        if value and (is_sure or _RANDOM.fullmatch(value[1])):
            at = value.end()
            yield value.span(value.lastindex or 0)
