"""A policy server that speaks the few SGLang endpoints that the trainer needs."""

import argparse
import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import torch
from policy import Policy

policy = Policy()
lock = threading.Lock()
requests = itertools.count()
meta_info = {"weight_version": "default"}


@torch.no_grad()
def generate(request: dict[str, Any]) -> list[dict[str, Any]]:
    if not next(requests):
        print("serving the first request")
    tokens = torch.tensor(request["input_ids"])
    sampling = request["sampling_params"]
    for _ in range(sampling["max_new_tokens"]):
        logits = policy(tokens)[:, -1] / max(sampling["temperature"], 1e-6)
        tokens = torch.cat([tokens, torch.multinomial(logits.softmax(-1), 1)], dim=1)
    rows = tokens[:, -sampling["max_new_tokens"] :].tolist()
    return [{"output_ids": row, "meta_info": meta_info} for row in rows]


def update_weights_from_disk(request: dict[str, Any]) -> dict[str, Any]:
    policy.load(Path(request["model_path"]))
    meta_info["weight_version"] = request["weight_version"]
    return {"success": True}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer({})

    def do_POST(self) -> None:
        endpoints = {"/generate": generate, "/update_weights_from_disk": update_weights_from_disk}
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with lock:
            self.answer(endpoints[self.path](request))

    def answer(self, result: object) -> None:
        body = json.dumps(result).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", type=Path)
    parser.add_argument("--host")
    parser.add_argument("--port", type=int)
    parser.add_argument("--seed", type=int)
    args = parser.parse_args()
    policy.load(args.model)
    torch.manual_seed(args.seed)
    ThreadingHTTPServer((args.host, args.port), Handler).serve_forever()
