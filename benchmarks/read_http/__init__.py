"""`read_http` into a file, against a bare aiohttp handler, with the same load on the same cores."""

import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import json

from benchmarks.harness import compare, expect, running
from benchmarks.read_http.load import event, is_listening, request, send_all

BARE = "a bare aiohttp handler"
CONNECTIONS = 256
_WARM_UP = 200  # requests
_POLL_SECS = 0.01


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _timed(port: int, requests: Sequence[bytes], connections: int) -> float:
    send_all(port, requests[:_WARM_UP], connections)
    return send_all(port, requests[_WARM_UP:], connections)


def bare_seconds(requests: Sequence[bytes], connections: int) -> float:
    port = _free_port()
    with subprocess.Popen([sys.executable, Path(__file__).with_name("bare.py"), str(port)]) as it:
        try:
            while not is_listening(port):
                expect(it.poll(), None)
                time.sleep(_POLL_SECS)
            return _timed(port, requests, connections)
        finally:
            it.terminate()


def anybolt_seconds(
    scratch: Path, size: int, state: bool, requests: Sequence[bytes], connections: int
) -> float:
    folder, port = scratch / "read_http", _free_port()
    folder.mkdir()
    web = {"use": "read_http", "with": {"port": port}, "fields": list(event(0))}
    out = {"use": "write_file", "with": {"path": "out.jsonl"}, "inputs": [{"from": "web"}]}
    topology = {"spouts": {"web": web}, "bolts": {"out": out}}
    with running(topology | ({"state": "state"} if state else {}), folder) as wait_until:
        wait_until(lambda: is_listening(port))
        seconds = _timed(port, requests, connections)
    written = json.Decoder().decode_lines((folder / "out.jsonl").read_bytes())
    written.sort(key=lambda it: it["id"])
    expect(written, list(map(event, range(len(requests) * size))))
    shutil.rmtree(folder)
    return seconds


def _compare(scratch: Path, title: str, size: int, count: int, connections: int) -> None:
    firsts = range(0, (_WARM_UP + count) * size, size)
    plain, keyed = ([request(first, size, key) for first in firsts] for key in (False, True))
    ours = partial(anybolt_seconds, scratch, size)
    events = size * count
    contenders = {
        BARE: lambda: events / bare_seconds(plain, connections),
        "`read_http`": lambda: events / ours(False, plain, connections),
        "with `state:`": lambda: events / ours(True, plain, connections),
        "with `state:` and keys": lambda: events / ours(True, keyed, connections),
    }
    compare(f"HTTP into a file: {title}", contenders, "events/s", [BARE])


def report(scratch: Path) -> None:
    _compare(scratch, f"single events on {CONNECTIONS} connections", 1, 30_000, CONNECTIONS)
    _compare(scratch, f"batches of 100 on {CONNECTIONS} connections", 100, 8_000, CONNECTIONS)
    _compare(scratch, "single events from a lone sender", 1, 300, 1)
