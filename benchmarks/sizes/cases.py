"""Every case. All have `state:`, and use YAML, the batch dialect and stdio unless they say not."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.sizes import built_ins, in_clients, stored, with_servers
from benchmarks.sizes.trial import Seconds

BASELINE = "`read_file` to `write_file`"
_CLIENTS = ("Python", "Node", "Go")
_PYTHON_NODE = _CLIENTS[:2]
_FEW = 10_000


class Case(NamedTuple):
    name: str
    run: Callable[..., Seconds]  # given a Trial, and then the server if there is one
    probe: int = 100_000  # the size that shows how many it can do in time
    server: Callable[[Path], AbstractContextManager[Any]] | None = None


def _case(title: str, run: Callable[..., Seconds], **keys: Any) -> Case:
    own = {it: keys.pop(it) for it in ("probe", "server") if it in keys}
    return Case(title, partial(run, **keys), **own)


def _each(
    title: str, run: Callable[..., Seconds], clients: tuple[str, ...] = _CLIENTS, **keys: Any
) -> list[Case]:
    return [
        _case(f"{title}, {it}", run, client=it, **keys | ({"probe": 1000} if it == "shell" else {}))
        for it in clients
    ]


def _both(title: str, clients: tuple[str, ...], **keys: Any) -> list[Case]:
    return _each(title, in_clients.count_into_sink, clients, **keys)


_copy, _window = partial(_case, run=built_ins.copy), partial(_case, run=built_ins.window)
_post = partial(_case, run=with_servers.write_http, server=with_servers.receiver)
_insert = partial(_case, run=with_servers.write_postgres, server=with_servers.postgres)

CASES = [
    _copy(BASELINE),
    _copy("`read_file`, gzip", kind="gz"),
    _copy("`read_file`, UTF-16", kind="utf-16", encoding="utf-16"),
    _copy("`read_file`, `multiline`", kind="indented", multiline=r"\{"),
    _copy("`read_file`, CSV", kind="csv", format="csv", types={"n": "int", "ts": "int"}),
    _case("`write_file`, CSV", built_ins.write_csv),
    _case("`log`, with a secret to mask", built_ins.log, probe=_FEW),
    _window("`window`, tumbling", size=60),
    _window("`window`, sliding", size=120, slide=40),
    _window("`window`, sessions", gap=30),
    _window("`window`, tumbling, `TopologyBuilder`", size=60, built=True),
    _case("`join`, of twice as many", built_ins.join),
    *_each("`WindowBolt`", built_ins.window_bolt, _PYTHON_NODE),
    *_each("function", in_clients.relay),
    *_each("function, 100 calls at once", in_clients.relay, _PYTHON_NODE, at_once=True),
    *_each("function with state", in_clients.count, name="count"),
    *_each("`TopologyBuilder`, state", in_clients.count, ("Python",), name="count", built=True),
    *_each("class with state", in_clients.count, (*_CLIENTS, "shell"), name="Count"),
    *_each("position", in_clients.position, (*_CLIENTS, "shell")),
    *_each("exact sink", in_clients.sink),
    *_both("position, state and sink, ZeroMQ", _PYTHON_NODE, own_spout=True, transport="zmq"),
    *_both("state and sink, json", _CLIENTS, dialect="json", probe=30_000),
    *_both("state and sink, msgpack", _PYTHON_NODE, dialect="msgpack", probe=30_000),
    *_each("position, json", in_clients.position, dialect="json", probe=5000),
    *_each("position, msgpack", in_clients.position, _PYTHON_NODE, dialect="msgpack", probe=5000),
    _case("`read_http`, batches of 100", with_servers.read_http, batch=100),
    _case("`read_http`, singly", with_servers.read_http, batch=1, probe=_FEW),
    _post("`write_http`, batches of 100", batch=100, concurrency=4),
    _post("`write_http`, singly", batch=1, concurrency=16, probe=_FEW),
    _insert("`write_postgres`"),
    _insert("`write_postgres`, with `key`", upsert=True),
    _insert("`write_postgres`, 1% refused", every=100, probe=30_000),
    _insert("`write_postgres`, half refused", every=2, probe=_FEW),
    _case("Kafka", with_servers.through_kafka, server=with_servers.kafka, probe=500_000),
    _case("dead letters", stored.dead_letters, probe=30_000),
    _case("keys", stored.keys),
]
