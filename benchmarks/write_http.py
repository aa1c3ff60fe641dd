"""A file of events posted to a local receiver, by write_http and by a bare aiohttp loop."""

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

from benchmarks.harness import PARTS, compare, execute, expect, run

BARE = "a bare aiohttp loop"


class Case(NamedTuple):
    title: str
    events: int
    batch: int
    concurrency: int
    delay: float = 0.0  # before each answer


CASES = (
    Case("singly, 16 at a time", 20_000, 1, 16),
    Case("in batches of 100, 4 at a time", 500_000, 100, 4),
    Case("singly, 200 at a time, to a receiver that takes 0.2 s", 4000, 1, 200, 0.2),
)


def report(scratch: Path) -> None:
    command = [sys.executable, PARTS / "http_receiver.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as receiver:
        try:
            assert receiver.stdout
            url = f"http://127.0.0.1:{int(receiver.stdout.readline())}/"
            for case in CASES:
                _compare(scratch, url + f"?delay={case.delay}" * bool(case.delay), case)
        finally:
            receiver.terminate()


def _compare(scratch: Path, url: str, case: Case) -> None:
    events = ({"id": n, "user": f"user-{n % 997}", "total": n / 8} for n in range(case.events))
    (scratch / "events.jsonl").write_text("".join(json.dumps(it) + "\n" for it in events))
    contenders = {
        BARE: partial(_bare, scratch, url, case),
        "`write_http`": partial(_ours, scratch, url, case, {}),
        "`write_http` with `state:`": partial(_ours, scratch, url, case, {"state": "state"}),
    }
    compare(f"Posting {case.title}", contenders, "events/s", [BARE])


def _bare(scratch: Path, url: str, case: Case) -> float:
    command = [sys.executable, PARTS / "http_poster.py", url, case.batch, case.concurrency]
    return _checked_rate(url, case, execute(command, scratch).seconds)


def _ours(scratch: Path, url: str, case: Case, more: dict[str, str]) -> float:
    source = {"use": "read_file", "with": {"path": "events.jsonl", "format": "jsonl"}}
    options = {"url": url, "batch": case.batch, "concurrency": case.concurrency}
    topology = {
        "spouts": {"events": source | {"fields": ["id", "user", "total"]}},
        "bolts": {"post": {"use": "write_http", "with": options, "inputs": [{"from": "events"}]}},
    }
    seconds = run(topology | more, scratch).seconds
    shutil.rmtree(scratch / "state", ignore_errors=True)
    return _checked_rate(url, case, seconds)


def _checked_rate(url: str, case: Case, seconds: float) -> float:
    with build_opener(ProxyHandler({})).open(url) as answer:
        got = json.load(answer)
    expect(sorted(it["id"] for body in got["bodies"] for it in body), list(range(case.events)))
    expect(got["keys"], len(got["bodies"]))
    expect(got["most_open"], case.concurrency if case.delay else 0)
    return case.events / seconds
