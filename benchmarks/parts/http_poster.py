"""A bare aiohttp loop, which posts a file's events and keeps no position: URL BATCH CONCURRENCY"""

import asyncio
import sys
from collections.abc import Iterator
from itertools import islice

import aiohttp
from msgspec import json

url, size, concurrency = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])


def bodies() -> Iterator[bytes]:
    with open("events.jsonl", "rb") as file:
        while events := list(map(json.decode, islice(file, size))):
            yield json.encode(events if size > 1 else events[0])


async def post(session: aiohttp.ClientSession, numbered: Iterator[tuple[int, bytes]]) -> None:
    for number, body in numbered:
        async with session.post(url, data=body, headers={"Idempotency-Key": str(number)}) as answer:
            answer.raise_for_status()


async def main() -> None:
    numbered, connector = enumerate(bodies()), aiohttp.TCPConnector(limit=0)
    headers = {"Content-Type": "application/json"}
    async with aiohttp.ClientSession(connector=connector, headers=headers) as session:
        await asyncio.gather(*(post(session, numbered) for _ in range(concurrency)))


asyncio.run(main())
