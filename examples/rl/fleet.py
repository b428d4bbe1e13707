"""The policy servers, as a trainer sees them. Any of them may die and come back at any time."""

import contextlib
import http.client
import json
import time
import urllib.request
from pathlib import Path
from typing import Any

from gangrun import NameResolveError, discovery

ROLE = "rollout"


def post(server: discovery.Server, path: str, body: dict[str, Any], timeout: float) -> Any:
    """The answer, or None if the server is gone. gangrun will replace it."""
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(server.url + path, json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=timeout) as response:
            return json.load(response)
    except (OSError, http.client.HTTPException) as error:
        print(f"{server.address} did not answer {path}: {error}")
        return None


class Fleet:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

    def generate(self, body: dict[str, Any], weights: Path, turn: int) -> list[list[int]]:
        """Tokens from these very weights, from whichever server can give them."""
        while True:
            servers = discovery.wait_for(ROLE, count=0)
            if not servers:
                self.update(weights)
                time.sleep(0.1)
                continue
            server, turn = servers[turn % len(servers)], turn + 1
            answers = post(server, "/generate", body, self._timeout)
            if answers and answers[0]["meta_info"]["weight_version"] == weights.name:
                return [answer["output_ids"] for answer in answers]
            if answers:  # It was out of reach during the update.
                print(f"dropped stale samples from {server.address}")
                self._give(server, weights)

    def update(self, weights: Path) -> None:
        """Bring all servers up to date, and admit those that have come back."""
        for server in discovery.wait_for(ROLE, count=0):
            self._give(server, weights)
        waiting = []
        with contextlib.suppress(NameResolveError):  # They can wait for the store to come back.
            waiting = discovery.waiting(ROLE)
        for server in waiting:
            if self._give(server, weights) and discovery.admit(server):
                print(f"admitted {server.address}, attempt {server.attempt}")

    def _give(self, server: discovery.Server, weights: Path) -> bool:
        body = {"model_path": str(weights), "weight_version": weights.name}
        answer = post(server, "/update_weights_from_disk", body, self._timeout)
        return bool(answer and answer["success"])
