"""The key `notify`: webhooks that hear of a run's failures, its holds and its end."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from gangrun import Refusal, RunSpec, hookimpl

if TYPE_CHECKING:
    from gangrun_notify.webhooks import Webhooks

_URL = re.compile(r"https?://[^\s/?#]+\S*")
_webhooks: dict[str, "Webhooks"] = {}
"""By run."""


@hookimpl
def gangrun_review(spec: RunSpec) -> Iterator[str]:
    for number, url in enumerate(_urls(spec), 1):
        if not _URL.fullmatch(url):
            remedy = "give one that starts with https://, or {env.NAME} of a variable that has one"
            raise Refusal(f"notify: entry {number} is no URL; {remedy}")
        if re.search(",https?://", url):
            raise Refusal(f"notify: entry {number} has several URLs; write a list, as in [A, B]")
    return iter(())


@hookimpl
def gangrun_event(
    run_id: str, event: Mapping[str, Any], spec: RunSpec, say: Callable[[str], None]
) -> None:
    if not spec.notify:
        return
    from gangrun_notify.message import message
    from gangrun_notify.webhooks import Webhooks

    if body := message(run_id, spec.name, event):
        _webhooks.setdefault(run_id, Webhooks(_urls(spec), say)).post(body)
    if event["event"] == "end":
        _webhooks.pop(run_id).close()


def _urls(spec: RunSpec) -> list[str]:
    """An unset variable leaves a space, which no URL has."""
    return [re.sub(r"\{env\.(\w+)\}", lambda m: os.getenv(m[1], " "), url) for url in spec.notify]
