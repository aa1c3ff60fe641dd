"""Events go by HTTP through a window into PostgreSQL, while both run and server are killed."""

import http.client
import json
import random
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from exact.killer import SEED, below
from postgres_server import PASSWORD, Postgres
from runtime.project import Project, send_signal
from support import wait_until

pytestmark = [pytest.mark.external, pytest.mark.timeout(600)]

EVENTS, SENDERS, KILLS, FIRST = 100_000, 8, 20, 1_700_000_040
LARGEST_REQUEST, EVENTS_A_SECOND = 50, 10
LEAD = 100  # no sender is more requests than this ahead of another, so that no event is late
STOPPED_AT_KILL = {6: "in order", 13: "crash"}  # the server is back after the next kill
ROWS = "select page, extract(epoch from start)::int, n, bytes from minutes"


class Senders:
    """Each sends a request again until it hears 2xx. None goes past `allowed` requests."""

    def __init__(self, port, requests):
        self._port, self._requests = port, requests
        self._changed = threading.Condition()
        self._next, self._open, self._allowed, self._ended = 0, set(), 0, False
        self.outcomes = Counter()

    @property
    def answered(self):
        with self._changed:
            return self._next - len(self._open)

    def allow(self, count):
        with self._changed:
            self._allowed = count
            self._changed.notify_all()

    def close(self):
        self._ended = True
        self.allow(0)

    def run(self, seed):
        rng = random.Random(seed)
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            while (index := self._take()) is not None:
                for _ in range(2 if rng.random() < 0.1 else 1):  # as if an answer had been lost
                    while not self._ended and not self._post(connection, index):
                        time.sleep(0.02)
                with self._changed:
                    self._open.remove(index)
                    self._changed.notify_all()

    def _take(self):
        def may_go_on():
            return self._next < min(self._allowed, min(self._open, default=self._next) + LEAD)

        with self._changed:
            self._changed.wait_for(lambda: self._ended or may_go_on())
            if self._ended:
                return None
            self._open.add(self._next)
            self._next += 1
            return self._next - 1

    def _post(self, connection, index):
        try:
            body, headers = json.dumps(self._requests[index]), {"Idempotency-Key": f"r{index}"}
            connection.request("POST", "/", body, headers)
            response = connection.getresponse()
            outcome, text = response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            outcome = "refused" if isinstance(error, ConnectionRefusedError) else "cut off"
        else:
            assert outcome // 100 == 2 or outcome in (429, 503), text
        with self._changed:
            self.outcomes[outcome] += 1
        return outcome in range(200, 300)


def make_requests(rng):
    events = [
        {"page": f"p{rng.randrange(20)}", "ts": FIRST + n // EVENTS_A_SECOND, "size": n % 997}
        for n in range(EVENTS)
    ]
    requests, at = [], 0
    while at < EVENTS:
        size = rng.choice([1, rng.randint(2, LARGEST_REQUEST)])
        requests.append(events[at] if size == 1 else events[at : at + size])
        at += size
    counts, sums = Counter(), Counter()
    for it in events:
        counts[window := (it["page"], it["ts"] // 60 * 60)] += 1
        sums[window] += it["size"]
    return requests, sorted((*window, n, sums[window]) for window, n in counts.items())


def topology(folder, port, url):
    project = Project(folder)
    project.topology["state"] = "state"
    fields = ["page", "ts", "size"]
    project.spout("events", use="read_http", fields=fields, **{"with": {"port": port}})
    lateness = LEAD * LARGEST_REQUEST // EVENTS_A_SECOND + 1
    options = {"by": ["page"], "time": "ts", "size": 60, "lateness": lateness}
    options["compute"] = {"n": "count", "bytes": {"sum": "size"}}
    project.bolt("minutes", use="window", **{"with": options})
    project.bolt("table", use="write_postgres", **{"with": {"url": url, "table": "minutes"}})
    return project


def test_the_table_is_exact(tmp_path):
    rng = random.Random(SEED)
    requests, expected = make_requests(rng)
    per_kill, rows_at_kills = len(requests) // (KILLS + 2), []
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    closer = {"page": "later", "ts": FIRST + EVENTS, "size": 0}
    senders = Senders(port, [*requests, closer])

    def wait_for(condition):
        def holds():
            assert run.poll() is None, project.log
            assert not any(it.done() for it in threads), [it.exception(0) for it in threads]
            return condition()

        wait_until(holds)

    with Postgres() as server, ThreadPoolExecutor(SENDERS) as pool, ExitStack() as stack:
        columns = 'page text, start timestamptz, "end" timestamptz, n int, bytes bigint'
        server.sql(f"create table minutes ({columns})")  # with no key, so a repeat would show
        project = topology(tmp_path, port, server.url)
        stack.callback(senders.close)
        threads = [pool.submit(senders.run, SEED + n) for n in range(SENDERS)]
        run = stack.enter_context(project.started())
        for kill in range(1, KILLS + 1):
            senders.allow((kill + 2) * per_kill)
            if how := STOPPED_AT_KILL.get(kill):
                wait_for(lambda kill=kill: senders.answered >= (kill - 0.5) * per_kill)
                server.stop(crash=how == "crash")
            wait_for(lambda kill=kill: senders.answered >= kill * per_kill)
            # If the first process alone is killed, its guardian ends the rest.
            for pid in [run.pid, *(below(run.pid) if kill % 2 else ())]:
                send_signal(pid)
            assert run.wait() == -signal.SIGKILL
            assert PASSWORD not in project.log
            run = stack.enter_context(project.started())
            if how:
                wait_for(lambda: "outage" in project.log)
                server.start()
            rows_at_kills.append(len(server.sql(ROWS)))
        for allowed in (len(requests), len(requests) + 1):
            senders.allow(allowed)
            wait_for(lambda allowed=allowed: senders.answered == allowed)
        wait_for(lambda: len(server.sql(ROWS)) >= len(expected))
        run.terminate()
        assert run.wait() == 0, project.log
        rows = server.sql(ROWS)

    print(f"{len(expected):,} rows; at the kills {rows_at_kills}; {dict(senders.outcomes)}")
    assert sorted(rows) == expected
    assert not (tmp_path / "t.dead.jsonl").exists()  # where late events would be
    assert 0 < rows_at_kills[KILLS // 2] < len(rows), "no row was written between the kills"
    assert senders.outcomes["cut off"] >= KILLS, "the kills met too few requests"
