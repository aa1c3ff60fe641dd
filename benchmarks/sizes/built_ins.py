"""The built-ins that need no server."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct, json

from benchmarks.harness import HERE, expect
from benchmarks.sizes.data import LATENESS, expect_lines
from benchmarks.sizes.trial import PAIR, Seconds, Trial, chain, write

_MINUTE = 60


class _Result(Struct, gc=False):
    key: str
    start: int
    rows: int
    total: int


def copy(trial: Trial, kind: str = "jsonl", built: bool = False, **options: Any) -> Seconds:
    return trial.checked(chain(trial.read(kind, **options), write()), trial.data.jsonl, built)


def write_csv(trial: Trial) -> Seconds:
    seconds = trial.run(chain(trial.read(), write("csv"))).seconds
    expect_lines(trial.take(), trial.data.csv, trial.size + 1)
    return {"": seconds}


def log(trial: Trial) -> Seconds:
    source = trial.read(fields=PAIR) | {"env": {"API_KEY": "open-sesame-0815"}}
    usage = trial.run(chain(source, {"use": "log"}))
    expect(usage.stderr.count("from source: n="), trial.size)
    return {"": usage.seconds}


def join(trial: Trial) -> Seconds:
    """Each row meets itself, so it takes twice as many tuples."""
    options = {"by": ["n"], "time": "ts", "within": 5, "lateness": LATENESS}
    topology = chain(
        trial.read(fields=["n", "ts"]), {"use": "join", "with": options}, write("text")
    )
    topology["spouts"]["other"] = trial.read(fields=["n", "ts", "key"])
    topology["bolts"]["b0"]["inputs"].append({"from": "other"})
    topology["bolts"]["b1"]["with"]["fields"] = PAIR
    return trial.checked(topology, trial.data.pairs)


def window(trial: Trial, built: bool = False, **shape: int) -> Seconds:
    options = {"by": ["key"], "time": "ts", "lateness": LATENESS} | shape
    options["compute"] = {"rows": "count", "total": {"sum": "n"}}
    bolt = {"use": "window", "with": options, "by": ["key"]}
    seconds = trial.run(chain(trial.read(fields=[*PAIR, "ts"]), bolt, write()), built).seconds
    _check_windows(trial, **shape)
    return {"": seconds}


def window_bolt(trial: Trial, client: str) -> Seconds:
    fields = ["page", "ts", "size"]
    program = str(HERE / "windows/minutes") + {"Python": ".py", "Node": ".js"}[client]
    streams = {"default": list(_Result.__struct_fields__), "late": fields}
    bolt = {client.lower(): program, "streams": streams, "by": ["page"]}
    seconds = trial.run(chain(trial.read("hits", fields), bolt, write())).seconds
    _check_windows(trial, size=_MINUTE)
    return {"": seconds}


def _check_windows(trial: Trial, **shape: int) -> None:
    keys, results = trial.data.keys[: trial.size], json.Decoder(_Result).decode_lines(trial.take())
    codes = {key: code for code, key in enumerate(set(keys))}
    got = np.array([(codes[it.key], it.start, it.rows, it.total) for it in results])
    coded = np.fromiter(map(codes.__getitem__, keys), int)
    wanted = np.concatenate(
        list(_windows(coded, np.array(trial.data.times[: trial.size]), **shape))
    )
    got, wanted = (it[np.argsort(it[:, 0] << 32 | it[:, 1])] for it in (got, wanted))
    expect(got.shape, wanted.shape)
    wrong = (got != wanted).any(axis=1)
    expect(got[wrong].tolist(), wanted[wrong].tolist())


def _windows(
    keys: np.ndarray, times: np.ndarray, size: int = 0, slide: int = 0, gap: int = 0
) -> Iterator[np.ndarray]:
    """Rows of key, start, count and sum. Sliding windows are several sets of tumbling ones."""
    numbers = np.argsort(keys << 32 | times)
    keys, times = keys[numbers], times[numbers]
    for offset in [0] if gap else range(0, size, slide or size):
        starts = times if gap else times - (times - offset) % size
        firsts = np.flatnonzero(np.r_[True, (np.diff(keys) > 0) | (np.diff(starts) >= (gap or 1))])
        counts, sums = np.diff(firsts, append=len(keys)), np.add.reduceat(numbers, firsts)
        yield np.column_stack([keys[firsts], starts[firsts], counts, sums])
