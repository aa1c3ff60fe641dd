"""Running whole processes, and comparing them side by side."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PARTS = HERE / "parts"
GO_BOLTS = HERE / "go_bolts"
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 3))
ANYBOLT = [sys.executable, "-m", "anybolt"]
_POLL_SECS = 0.0002

Topology = dict[str, Any]
Condition = Callable[[], object]


@dataclass
class Usage:
    seconds: float  # from start to exit
    cpu_seconds: float  # of the process and its descendants
    stderr: str
    worker: dict[str, float] = field(default_factory=dict)  # its own cpu_seconds and peak_mb


def execute(command: Sequence[object], cwd: Path, **env: str) -> Usage:
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=os.environ | env, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} ended with {process.returncode}:\n{log.read()[-3000:]}")
        return Usage(seconds, usage.ru_utime + usage.ru_stime, log.read())


def save(topology: Topology, scratch: Path) -> Path:
    (scratch / "bench.yaml").write_text(json.dumps({"name": "bench"} | topology))
    return scratch / "bench.yaml"


def run(topology: Topology, scratch: Path, python: str = sys.executable, **env: str) -> Usage:
    """`anybolt run`, whole process, with the anybolt that is installed for `python`."""
    command = [python, PARTS / "metered.py", "run", save(topology, scratch)]
    usage = execute(command, scratch, **env)
    usage.worker = take_json(scratch / "worker.json")
    return usage


@contextmanager
def running(topology: Topology, scratch: Path) -> Iterator[Callable[[Condition], None]]:
    """`anybolt run` until the block ends. It gives a way to wait while the run lives."""

    def wait_until(condition: Condition) -> None:
        while not condition():
            if process.poll() is not None:
                raise RuntimeError(f"the run ended early:\n{log.read_text()[-3000:]}")
            time.sleep(_POLL_SECS)

    command, log = [*ANYBOLT, "run", str(save(topology, scratch))], scratch / "bench.log"
    with log.open("w") as file, subprocess.Popen(command, cwd=scratch, stderr=file) as process:
        try:
            yield wait_until
        finally:
            process.terminate()
    if process.returncode:
        raise RuntimeError(f"the run ended with {process.returncode}:\n{log.read_text()[-3000:]}")


def base_python() -> str | None:
    """That of the checkout to compare with, if BENCH_BASE names one."""
    if not (checkout := os.environ.get("BENCH_BASE")):
        print("\nSet BENCH_BASE to a checkout that has its own .venv, to compare with it.")
        return None
    if not (python := Path(checkout).resolve() / ".venv/bin/python").exists():
        raise RuntimeError(f"BENCH_BASE: there is no {python}. Run `make demo` in that checkout")
    return str(python)


def take_json(path: Path) -> Any:
    """Read a result and remove it, so that the next run cannot pass on it."""
    value = json.loads(path.read_bytes())
    path.unlink()
    return value


def expect(got: object, wanted: object) -> None:
    if got != wanted:
        raise RuntimeError(f"a wrong result: {got!r:.200} in place of {wanted!r:.200}")


def compare(
    title: str,
    contenders: Mapping[str, Callable[[], float]],
    unit: str,
    baselines: Sequence[str] = (),
    rounds: int = ROUNDS,
) -> None:
    """Each contender returns one figure. A ratio is the median of those within each round."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            figures[name].append(measure())
    rows = []
    for name, own in figures.items():
        ratios = [[a / b for a, b in zip(own, figures[baseline])] for baseline in baselines]
        shown = [f"{statistics.median(each):.2f}×" for each in ratios]
        rows.append([name, number(statistics.median(own)), *shown])
    table(title, ["", unit, *(f"against {baseline}" for baseline in baselines)], rows)


def number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n### {title}\n", *("| " + " | ".join(it) + " |" for it in lines), sep="\n", flush=True)
