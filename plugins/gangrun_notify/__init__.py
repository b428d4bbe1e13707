"""The key `notify`: webhooks that hear of a run's failures, its holds and its end."""

import os
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from gangrun import Refusal, RunSpec, hookimpl

if TYPE_CHECKING:
    from gangrun_notify.webhooks import Webhook

_URL = re.compile(r"https?://[^\s/?#]+\S*")
_webhooks: dict[str, list["Webhook"]] = {}
"""By run."""


@hookimpl
def gangrun_review(spec: RunSpec) -> None:
    for number, url in enumerate(_urls(spec), 1):
        if not _URL.fullmatch(url):
            remedy = "give one that starts with https://, or {env.NAME} of a variable that has one"
            raise Refusal(f"notify: entry {number} is no URL; {remedy}")
        if re.search(",https?://", url):
            raise Refusal(f"notify: entry {number} has several URLs; write a list, as in [A, B]")


@hookimpl
def gangrun_event(
    run_id: str, event: Mapping[str, Any], spec: RunSpec, say: Callable[[str], None]
) -> None:
    if not spec.notify:
        return
    from gangrun_notify.message import message
    from gangrun_notify.webhooks import Webhook, close

    if news := message(run_id, spec.name, event):
        if run_id not in _webhooks:
            _webhooks[run_id] = [Webhook(url, n, say) for n, url in enumerate(_urls(spec), 1)]
        for webhook in _webhooks[run_id]:
            webhook.post(news.body_for(webhook.url))
    if event["event"] == "end":
        close(_webhooks.pop(run_id))


def _urls(spec: RunSpec) -> list[str]:
    """An unset variable leaves a space, which no URL has."""
    return [re.sub(r"\{env\.(\w+)\}", lambda m: os.getenv(m[1], " "), url) for url in spec.notify]
