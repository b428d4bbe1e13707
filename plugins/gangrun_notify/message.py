"""The JSON that a webhook gets for an event."""

import html
from collections.abc import Mapping
from typing import Any

import attrs

from gangrun import Cause

_LONGEST_QUOTE = 2500


def message(run_id: str, name: str, event: Mapping[str, Any]) -> dict[str, Any] | None:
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
    return body | {"cause": cause, "text": f"The run {run_id} {news}.\n{_quoted(details)}"}


def _cause(event: Mapping[str, Any]) -> dict[str, Any]:
    return {field: event[field] for field in attrs.fields_dict(Cause)}


def _explained(event: Mapping[str, Any]) -> str:
    return "\n".join(filter(None, [event["cause"], *event["lines"], event["advice"]]))


def _quoted(text: str) -> str:
    """A code block in which nothing is a link, a mention or the block's end."""
    if len(text) > _LONGEST_QUOTE:
        text = f"{text[: _LONGEST_QUOTE // 2]}\n...\n{text[-_LONGEST_QUOTE // 2 :]}"
    plain = html.escape(text, quote=False).replace("`", "'").replace("@", "@\N{ZERO WIDTH SPACE}")
    return f"```\n{plain}\n```"
