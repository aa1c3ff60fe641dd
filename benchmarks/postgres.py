"""read_file to write_postgres with `state:`, against a bare psycopg COPY loop on the same table."""

import json
import shutil
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import compare, expect, save
from postgres_server import Postgres
from support import anybolt

ROWS = 1_000_000
FIELDS = ["id", "page", "ts", "ms", "ok"]
COLUMNS = "id bigint, page text, ts timestamptz, ms double precision, ok boolean"
COPY = "COPY hits FROM STDIN"
FROM_FILE = "a COPY loop that reads the file"
FROM_MEMORY = "a COPY loop over rows in memory"

Row = tuple[int, str, int, float, bool]


def report(scratch: Path) -> None:
    rows = [
        (n, f"/page/{n % 997}", 1_700_000_000 + n // 9, n % 977 / 8, n % 3 > 0) for n in range(ROWS)
    ]
    with Postgres() as server:
        bench = _Bench(server, scratch)
        bench.load(rows)
        contenders = {
            FROM_MEMORY: bench.copy_from_memory,
            FROM_FILE: bench.copy_from_file,
            "`write_postgres`": bench.write,
        }
        compare("Appending to PostgreSQL", contenders, "rows/s", [FROM_MEMORY, FROM_FILE])

        bench.load(
            [(n % (ROWS // 10), *rest) for n, *rest in rows[: ROWS // 4]], ", primary key (id)"
        )
        contenders = {
            "`executemany`": bench.execute_many,
            "`write_postgres` with `key`": partial(bench.write, key="id"),
        }
        compare("Upserting", contenders, "rows/s", ["`executemany`"], rounds=1)

        contenders = {
            f"{count:,} rows, {100 // every}% refused": partial(bench.refuse, rows[:count], every)
            for every, counts in ((100, (50_000, 200_000)), (2, (5000, 20_000)))
            for count in counts
        }
        compare("Rows that a constraint refuses", contenders, "rows/s", rounds=1)


class _Bench:
    """The loops are timed from connecting to the commit, and anybolt as a whole process."""

    def __init__(self, server: Postgres, scratch: Path) -> None:
        self._server, self._scratch = server, scratch

    def load(self, rows: list[Row], constraint: str = "") -> None:
        self._rows, self._constraint = rows, constraint
        self._wanted = list({row[0]: row for row in rows}.values())
        lines = (json.dumps(dict(zip(FIELDS, row))) + "\n" for row in rows)
        (self._scratch / "hits.jsonl").write_text("".join(lines))

    def copy_from_memory(self) -> float:
        rows = self._with_datetimes()
        began = self._begin()
        with self._server.connect() as connection, connection.cursor().copy(COPY) as copy:
            for row in rows:
                copy.write_row(row)
        return self._rate(time.perf_counter() - began)

    def copy_from_file(self) -> float:
        began = self._begin()
        with (
            self._server.connect() as connection,
            connection.cursor().copy(COPY) as copy,
            open(self._scratch / "hits.jsonl") as lines,
        ):
            for it in map(json.loads, lines):
                moment = datetime.fromtimestamp(it["ts"], UTC)
                copy.write_row((it["id"], it["page"], moment, it["ms"], it["ok"]))
        return self._rate(time.perf_counter() - began)

    def execute_many(self) -> float:
        changes = ", ".join(f"{it} = excluded.{it}" for it in FIELDS[1:])
        upsert = (
            f"INSERT INTO hits VALUES (%s, %s, %s, %s, %s) ON CONFLICT (id) DO UPDATE SET {changes}"
        )
        rows = self._with_datetimes()
        began = self._begin()
        with self._server.connect(autocommit=False) as connection:
            connection.cursor().executemany(upsert, rows)
        return self._rate(time.perf_counter() - began)

    def write(self, status: int = 0, **options: Any) -> float:
        source = {"path": "hits.jsonl", "format": "jsonl"}
        options |= {"url": self._server.url, "table": "hits"}
        topology = {
            "state": "state",
            "spouts": {"hits": {"use": "read_file", "with": source, "fields": FIELDS}},
            "bolts": {
                "out": {"use": "write_postgres", "with": options, "inputs": [{"from": "hits"}]}
            },
        }
        began = self._begin()
        anybolt("run", save(topology, self._scratch), status=status)
        seconds = time.perf_counter() - began
        shutil.rmtree(self._scratch / "state")
        return self._rate(seconds)

    def refuse(self, rows: list[Row], every: int) -> float:
        self.load(rows, f", check (id % {every} > 0)")
        self._wanted = [row for row in rows if row[0] % every]
        rate = self.write(status=1)
        letters = self._scratch / "bench.dead.jsonl"
        expect(letters.read_text().count("\n"), len(rows) // every)
        letters.unlink()
        return rate

    def _with_datetimes(self) -> list[tuple[Any, ...]]:
        return [
            (n, page, datetime.fromtimestamp(ts, UTC), *rest) for n, page, ts, *rest in self._rows
        ]

    def _begin(self) -> float:
        self._server.sql(
            f"DROP TABLE IF EXISTS hits; CREATE TABLE hits ({COLUMNS}{self._constraint})"
        )
        self._server.sql("CHECKPOINT")
        return time.perf_counter()

    def _rate(self, seconds: float) -> float:
        found = "SELECT id, page, extract(epoch FROM ts)::bigint, ms, ok FROM hits ORDER BY id"
        expect(self._server.sql(found), self._wanted)
        return len(self._rows) / seconds
