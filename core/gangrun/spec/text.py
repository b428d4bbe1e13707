"""Reading small text files, however an editor has saved them."""

import json
import os

MOST_BYTES = 2 << 20


def read_text(path: str | os.PathLike[str]) -> str:
    """UTF-8 or UTF-16, with any line ends. Other bytes become U+FFFD. Raises `ValueError`."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MOST_BYTES:
        raise ValueError(f"{path} is over {MOST_BYTES >> 20} MB; is it the right file?")
    text = content.decode(json.detect_encoding(content), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
