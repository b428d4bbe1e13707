"""The JSON that a webhook gets for an event."""

import html
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from gangrun import Cause

_LONGEST_QUOTE, _LONGEST_FOR_DISCORD = 2500, 2000
_DISCORD = re.compile(r"/api/(v\d+/)?webhooks/\d+/[^/]+$")
_TEAMS = re.compile(r"/triggers/manual/paths/invoke|/webhookb2/")


class Message(NamedTuple):
    """One piece of news."""

    data: dict[str, Any]
    headline: str
    details: str

    def body_for(self, url: str) -> dict[str, Any]:
        """In the receiver's own form, in which nothing is a link, a mention or a block's end."""
        quote = _shortened(self.details, _LONGEST_QUOTE).replace("`", "'")
        if _DISCORD.search(url.partition("?")[0]):
            # Discord counts in UTF-16, and the block's marks take a few more.
            room = _LONGEST_FOR_DISCORD - len(self.headline) - 20
            room //= 1 + (max(quote, default="") > "\uffff")
            content = f"{self.headline}\n```\n{_shortened(quote, room)}\n```"
            return {"content": content, "allowed_mentions": {"parse": []}}
        if _TEAMS.search(url):
            return _card([self.headline, *quote.splitlines()])
        plain = html.escape(quote, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")
        return self.data | {"text": f"{self.headline}\n```\n{plain}\n```"}


def message(run_id: str, name: str, event: Mapping[str, Any]) -> Message | None:
    """None if the event is no news for people."""
    body = {"run": run_id, "name": name, "event": event["event"], "time": event["time"]}
    cause: Mapping[str, Any] | None
    match event:
        case {"event": "failure", "job": str()}:  # A node's failure has an event of its own.
            news, cause, details = "has had a failure", _cause(event), _explained(event)
        case {"event": "held", "seconds": seconds}:
            news = f"holds for {seconds / 60:.3g} min, until `launch restart` or `launch stop`"
            cause, details = _cause(event), _explained(event)
        case {"event": "node_lost" | "quarantined" as kind, "node": node, "reason": reason}:
            what = f"was lost: {reason}" if kind == "node_lost" else f"is quarantined: {reason}"
            news, cause = (
                "has lost a node",
                attrs.asdict(Cause(job=None, node=node, what=what, exit_code=1)),
            )
            details = f"{node} {what}"
        case {"event": "stalled", "role": role, "what": what, "culprits": culprits}:
            news, cause, details = f"is stalled in {role}", None, what
            body |= {"culprits": culprits}
        case {"event": "moving", "role": role, "seconds": seconds}:
            news, cause, details = "moves again", None, f"{role} had waited for {seconds} s"
        case {"event": "end", "state": state, "exit_code": code}:
            news = "is requeued" if state == "PENDING" else f"has ended: {state}, with code {code}"
            cause, details = event["failure"], event["report"]
            body |= {"state": state, "exit_code": code}
        case _:
            return None
    return Message(body | {"cause": cause}, f"The run {run_id} {news}.", details)


def _cause(event: Mapping[str, Any]) -> dict[str, Any]:
    return {field: event[field] for field in attrs.fields_dict(Cause)}


def _explained(event: Mapping[str, Any]) -> str:
    return "\n".join(filter(None, [event["cause"], *event["lines"], event["advice"]]))


def _shortened(text: str, most: int) -> str:
    return f"{text[: most // 2]}\n...\n{text[-most // 2 :]}" if len(text) > most else text


def _card(lines: list[str]) -> dict[str, Any]:
    """Teams reads Markdown in a `TextBlock`, but not in a `TextRun`."""
    runs = ({"type": "TextRun", "text": line} for line in lines)
    body = [{"type": "RichTextBlock", "spacing": "None", "inlines": [run]} for run in runs]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": body}
    kind = "application/vnd.microsoft.card.adaptive"
    return {"type": "message", "attachments": [{"contentType": kind, "content": card}]}
