"""The built-ins for HTTP, PostgreSQL and Kafka. Each server is the benchmark's own, on loopback."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from operator import mul
from pathlib import Path
from urllib.request import ProxyHandler, build_opener
from uuid import uuid4

from msgspec import Struct, json

from benchmarks.harness import PARTS, expect, running
from benchmarks.read_http.load import is_listening, send_all
from benchmarks.sizes.data import FIELDS, Row, expect_lines, first_lines
from benchmarks.sizes.trial import Seconds, Trial, chain, write
from kafka_broker import Broker
from postgres_server import Postgres

_POST = b"POST / HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: %d\r\nContent-Length: %d\r\n\r\n%b"
_CONNECTIONS = 64


class _Received(Struct):
    keys: int
    bodies: list[list[Row]]


@contextmanager
def receiver(_: Path) -> Iterator[str]:
    command = [sys.executable, PARTS / "http_receiver.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/"
        finally:
            process.terminate()


def postgres(_: Path) -> Postgres:
    return Postgres()


def kafka(folder: Path) -> Broker:
    return Broker(folder, quick_start=False)


def read_http(trial: Trial, batch: int) -> Seconds:
    lines = first_lines(trial.data.jsonl, trial.size).splitlines(keepends=True)
    bodies = (b"".join(lines[at : at + batch]) for at in range(0, trial.size, batch))
    requests = [_POST % (at, len(body), body) for at, body in enumerate(bodies)]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    topology = chain({"use": "read_http", "with": {"port": port}, "fields": FIELDS}, write())
    began = time.perf_counter()
    with running(topology, trial.folder) as wait_until:
        wait_until(lambda: is_listening(port))
        send_all(port, requests, min(_CONNECTIONS, len(requests)))
    seconds = time.perf_counter() - began
    _expect_rows(trial, json.Decoder(Row).decode_lines(trial.take()))
    return {"": seconds}


def write_http(trial: Trial, url: str, batch: int, concurrency: int) -> Seconds:
    options = {"url": url, "batch": batch, "concurrency": concurrency}
    seconds = trial.run(chain(trial.read(), {"use": "write_http", "with": options})).seconds
    with build_opener(ProxyHandler({})).open(url) as answer:
        got = json.decode(answer.read(), type=_Received)
    expect(got.keys, len(got.bodies))
    _expect_rows(trial, [row for body in got.bodies for row in body])
    return {"": seconds}


def _expect_rows(trial: Trial, rows: list[Row]) -> None:
    rows.sort(key=lambda it: it.n)
    expect_lines(json.Encoder().encode_lines(rows), trial.data.jsonl, trial.size)


def write_postgres(trial: Trial, server: Postgres, upsert: bool = False, every: int = 0) -> Seconds:
    """A constraint refuses one row in `every`."""
    columns = "n bigint, key text, ts timestamptz, note text" + ", primary key (key)" * upsert
    columns += f", check (n % {every} <> 1)" * bool(every)
    server.sql(f"DROP TABLE IF EXISTS rows; CREATE TABLE rows ({columns}); CHECKPOINT")
    data, numbers = trial.data, range(trial.size)
    kept = dict(zip(data.keys, numbers)).values() if upsert else numbers
    kept = [it for it in kept if it % every != 1] if every else list(kept)
    refused = trial.size - len(kept) if every else 0
    options = {"url": server.url, "table": "rows"} | ({"key": "key"} if upsert else {})
    topology = chain(trial.read(), {"use": "write_postgres", "with": options})
    seconds = trial.run(topology, status=int(refused > 0)).seconds
    sums = [
        sum(map(mul, kept, (len(texts[it]) for it in kept))) for texts in (data.keys, data.notes)
    ]
    found = (
        "count(*), sum(n * length(key)), sum(n * length(note)), sum(date_part('epoch', ts)::int)"
    )
    wanted = (len(kept), *sums, sum(map(data.times.__getitem__, kept)))
    expect(server.sql(f"SELECT {found} FROM rows"), [wanted])
    if refused:
        expect(trial.take("bench.dead.jsonl").count(b"\n"), refused)
    return {"": seconds}


def through_kafka(trial: Trial, broker: Broker) -> Seconds:
    """What is read back checks what was written."""
    topic, at = broker.create_topic(uuid4().hex), {"brokers": broker.address}
    lines = trial.read(fields=["line"], format="lines")
    sink = {"use": "write_kafka", "with": at | {"topic": topic, "value": "line"}}
    seconds = {"`write_kafka`": trial.run(chain(lines, sink)).seconds}
    options = at | {"topics": topic, "group": topic, "stop_at_end": True}
    topology = chain({"use": "read_kafka", "with": options, "fields": ["value"]}, write("text"))
    seconds["`read_kafka`"] = trial.checked(topology | {"state": "back"}, trial.data.jsonl)[""]
    broker.delete_topic(topic)
    return seconds
