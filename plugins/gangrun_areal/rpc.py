"""One request to a worker's HTTP server."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

import aiohttp
from areal.utils.network import format_hostport


class Rejected(Exception):
    """The worker has answered with an error, or not in time."""


class Unreachable(Exception):
    """The connection could not be made, or has broken."""


async def post(
    host: str, port: int, path: str, body: object, timeout: float, pauses: Sequence[float]
) -> Any:
    """The worker's result. A request that it never got is sent again after each pause."""
    url, data = f"http://{format_hostport(host, port)}{path}", json.dumps(body).encode()
    pauses = list(pauses)
    while True:
        try:
            return await _post_once(url, data, timeout)
        except aiohttp.ClientConnectorError as error:
            if not pauses:
                raise Unreachable(error) from None
            await asyncio.sleep(pauses.pop(0))
        except asyncio.TimeoutError:
            raise Rejected(f"no answer within {timeout:g} s") from None
        except aiohttp.ClientError as error:
            raise Unreachable(error) from None


async def _post_once(url: str, data: bytes, timeout: float) -> Any:
    # A session belongs to one event loop, and AReaL makes a new loop for most calls.
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=timeout)) as session,
        session.post(url, data=data, headers={"Content-Type": "application/json"}) as response,
    ):
        if response.content_type != "application/json":
            raise Rejected(f"HTTP {response.status}: {await response.text()}")
        answer = await response.json()
    if response.status != 200:
        raise Rejected(answer.get("error") or answer.get("detail") or f"HTTP {response.status}")
    return answer.get("result")
