"""Posting to a run's webhooks, so that a dead one holds up no other."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence

import requests

_TIMEOUT = 10.0
_CLOSE_TIMEOUT = 4.0
"""A plugin gets 5 s at the run's end."""


class Webhooks:
    """Each gets its messages in order, and costs one warning at most. No warning has its URL."""

    def __init__(self, urls: Sequence[str], say: Callable[[str], None]) -> None:
        self._urls, self._say = urls, say
        self._latest: dict[int, threading.Thread] = {}
        self._warned: set[int] = set()

    def post(self, body: Mapping[str, object]) -> None:
        for index in range(len(self._urls)):
            task = index, body, self._latest.get(index)
            self._latest[index] = threading.Thread(target=self._post, args=task, daemon=True)
            self._latest[index].start()

    def close(self) -> None:
        deadline = time.monotonic() + _CLOSE_TIMEOUT
        for index, thread in self._latest.items():
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                self._warn(index, "does not answer")

    def _post(
        self, index: int, body: Mapping[str, object], before: threading.Thread | None
    ) -> None:
        if before:
            before.join()
        try:
            # After a redirect, the message would be dropped for a GET.
            answer = requests.post(
                self._urls[index], json=body, timeout=_TIMEOUT, allow_redirects=False
            )
        except (requests.RequestException, ValueError) as error:
            self._warn(index, f"cannot be reached ({type(error).__name__})")
            return
        if answer.status_code >= 300:
            self._warn(index, f"answers with HTTP {answer.status_code}")

    def _warn(self, index: int, what: str) -> None:
        if index not in self._warned:
            self._warned.add(index)
            self._say(f"notify: webhook {index + 1} {what}, and may miss messages")
