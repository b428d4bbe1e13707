"""Reading small text files, however an editor has saved them."""

import json
import os

MOST_BYTES = 2 << 20


def read_text(path: str | os.PathLike[str]) -> str:
    """UTF-8 or UTF-16, with any line ends. Raises `ValueError`.

    Other bytes become lone surrogates, as in a file's name, so that they do no harm in a comment.
    """
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise ValueError(f"{path} is over {MOST_BYTES >> 20} MB; is it the right file?")
        text = content.decode(json.detect_encoding(content), errors="surrogateescape")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not text; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
