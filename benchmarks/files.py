"""read_file on the same lines, saved in different ways, to write_file with `state:`."""

import gzip
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import base_python, compare, expect, run

LINES = 2_000_000
PLAIN = "one plain file"


def report(scratch: Path) -> None:
    # Every fourth line goes on from the one before, as in a stack trace.
    lines = [
        f"{' ' if n % 4 == 3 else ''}2024-01-31 request {n} took {n % 97} ms" for n in range(LINES)
    ]
    text = "".join(line + "\n" for line in lines)
    (scratch / "plain").write_text(text)
    (scratch / "packed").write_bytes(gzip.compress(text.encode(), 6))
    (scratch / "wide").write_text(text, encoding="utf-16")
    for count in (2000, 20_000):
        (folder := scratch / str(count)).mkdir()
        for number in range(count):
            part = lines[number * LINES // count : (number + 1) * LINES // count]
            (folder / f"part-{number:05}.log").write_text("".join(line + "\n" for line in part))
    rate = partial(_rate, scratch, text)
    contenders = {
        PLAIN: partial(rate, {"path": "plain"}),
        "gzip": partial(rate, {"path": "packed"}),
        "UTF-16": partial(rate, {"path": "wide", "encoding": "utf-16"}),
        "`multiline`": partial(rate, {"path": "plain", "multiline": r"\d{4}-"}),
        "2,000 files": partial(rate, {"path": "2000/*"}),
        "20,000 files": partial(rate, {"path": "20000/*"}),
    }
    if python := base_python():
        for name in (PLAIN, "20,000 files"):
            contenders[f"{name}, in BENCH_BASE"] = partial(contenders[name], python=python)
    compare("Reading files", contenders, "lines/s", [PLAIN])


def _rate(scratch: Path, text: str, options: dict[str, Any], **how: str) -> float:
    sink = {"use": "write_file", "with": {"path": "out"}, "inputs": [{"from": "lines"}]}
    topology = {
        "state": "state",
        "spouts": {"lines": {"use": "read_file", "with": options}},
        "bolts": {"out": sink},
    }
    seconds = run(topology, scratch, **how).seconds
    written = (scratch / "out").read_text()
    expect(written.replace('{"line":"', "").replace('"}', "").replace("\\n", "\n"), text)
    expect(written.count("\n"), LINES * 3 // 4 if "multiline" in options else LINES)
    (scratch / "out").unlink()
    shutil.rmtree(scratch / "state")
    return LINES / seconds
