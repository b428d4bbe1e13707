"""Posting to a run's webhooks, so that a dead one holds up no other."""

import collections
import threading
import time
from collections.abc import Callable, Mapping, Sequence

import requests
from requests.adapters import HTTPAdapter, Retry

_TIMEOUT = 10.0
_CLOSE_TIMEOUT = 4.0
"""A plugin's last call gets 5 s."""
_MOST_WAITING = 1000
_RETRY = Retry(
    3,
    connect=0,
    read=False,
    allowed_methods=["POST"],
    status_forcelist=[429, 500, 502, 503, 504],
    backoff_factor=0.5,
    raise_on_status=False,
)


class Webhook:
    """One URL, which gets its messages in order from a thread of its own.

    If it fails or falls behind, the user gets one warning, which does not show the URL.
    """

    def __init__(self, url: str, number: int, say: Callable[[str], None]) -> None:
        self.url, self._number, self._say = url, number, say
        # When it is full, the oldest message is dropped, and so never that of the run's end.
        self._waiting = collections.deque[Mapping[str, object] | None](maxlen=_MOST_WAITING)
        self._changed = threading.Condition()
        self._has_warned = False
        self._thread = threading.Thread(target=self._send_all, name="gangrun-notify", daemon=True)
        self._thread.start()

    def post(self, body: Mapping[str, object] | None) -> None:
        """Queue a message. None says that no more will come."""
        with self._changed:
            if len(self._waiting) == _MOST_WAITING:
                self._warn("is too slow")
            self._waiting.append(body)
            self._changed.notify()

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)
        if self._thread.is_alive():
            self._warn("does not answer")

    def _send_all(self) -> None:
        session = requests.Session()
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
        while body := self._next():
            try:
                # After a redirect, the message would be dropped for a GET.
                answer = session.post(self.url, json=body, timeout=_TIMEOUT, allow_redirects=False)
            except (requests.RequestException, ValueError) as error:
                self._warn(f"cannot be reached ({type(error).__name__})")
                continue
            if answer.status_code >= 300:
                self._warn(f"answers with HTTP {answer.status_code}")
        session.close()

    def _next(self) -> Mapping[str, object] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            return self._waiting.popleft()

    def _warn(self, what: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._say(f"notify: webhook {self._number} {what}, and may miss messages")


def close(webhooks: Sequence[Webhook]) -> None:
    """Give them a short time, together, to send what is waiting."""
    deadline = time.monotonic() + _CLOSE_TIMEOUT
    for webhook in webhooks:
        webhook.post(None)
    for webhook in webhooks:
        webhook.join(max(deadline - time.monotonic(), 0))
