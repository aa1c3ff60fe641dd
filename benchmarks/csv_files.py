"""The same records as CSV and as JSON Lines, through read_file and write_file with `state:`."""

import csv
import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import compare, expect, run

ROWS = 1_000_000
JSONL = "JSON Lines"
TYPES = {"id": "int", "amount": "float", "paid": "bool"}

Record = dict[str, Any]


def report(scratch: Path) -> None:
    orders = [_order(n, "none") for n in range(ROWS)]
    texts = [{name: _text(value) for name, value in order.items()} for order in orders]
    _compare_reading("Reading five columns as text", scratch, texts)
    _compare_reading("Reading five columns, three with `types`", scratch, orders, types=TYPES)
    _compare_writing(scratch, orders)
    notes = [_order(n, 'ring twice,\nsay "hello"') for n in range(ROWS // 2)]
    _compare_reading("Reading a quoted line break in each row", scratch, notes, types=TYPES)
    wide = [{f"c{c}": f"v{n % 1000 + c}" for c in range(100)} for n in range(ROWS // 20)]
    _compare_reading("Reading 100 columns", scratch, wide)


def _order(n: int, note: str) -> Record:
    return {
        "id": n,
        "user": f"user {n % 997}",
        "amount": n % 9973 / 4,
        "paid": n % 3 > 0,
        "note": note,
    }


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _save(scratch: Path, records: list[Record]) -> dict[str, bytes]:
    lines = map(json.JSONEncoder(separators=(",", ":")).encode, records)
    (scratch / "in.jsonl").write_text("\n".join(lines) + "\n")
    with open(scratch / "in.csv", "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(records[0])
        writer.writerows(map(_text, record.values()) for record in records)
    return {kind: (scratch / f"in.{kind}").read_bytes() for kind in ("jsonl", "csv")}


def _compare_reading(title: str, scratch: Path, records: list[Record], **options: Any) -> None:
    rate = _contender(scratch, records)
    contenders = {
        JSONL: partial(rate, "jsonl", "jsonl"),
        "CSV": partial(rate, "csv", "jsonl", **options),
    }
    compare(title, contenders, "rows/s", [JSONL])


def _compare_writing(scratch: Path, records: list[Record]) -> None:
    rate = partial(_contender(scratch, records), "jsonl")
    contenders = {JSONL: partial(rate, "jsonl"), "CSV": partial(rate, "csv")}
    compare("Writing five columns", contenders, "rows/s", [JSONL])


def _contender(scratch: Path, records: list[Record]) -> Callable[..., float]:
    expected = _save(scratch, records)

    def rate(read: str, write: str, **options: Any) -> float:
        source = {"path": f"in.{read}", "format": read, **options}
        sink = {"path": "out", "format": write}
        topology = {
            "state": "state",
            "spouts": {"rows": {"use": "read_file", "with": source, "fields": list(records[0])}},
            "bolts": {"out": {"use": "write_file", "with": sink, "inputs": [{"from": "rows"}]}},
        }
        seconds = run(topology, scratch).seconds
        expect((scratch / "out").read_bytes(), expected[write])
        (scratch / "out").unlink()
        shutil.rmtree(scratch / "state")
        return len(records) / seconds

    return rate
