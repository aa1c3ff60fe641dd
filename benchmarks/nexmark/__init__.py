"""Seven Nexmark queries, whole process, on anybolt, Flink SQL and Pathway.

BENCH_EVENTS sets the number of events, and BENCH_QUERIES picks queries, as in `q1,q5`.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks.harness import ANYBOLT, HERE, ROUNDS, execute, expect, number, table
from benchmarks.nexmark.answers import KEYS, Answers
from benchmarks.nexmark.flink import Flink, Settings, Timing
from benchmarks.nexmark.on_flink import statements
from third_party import OFFLINE, nexmark_generator, pathway_python

EVENTS = int(os.environ.get("BENCH_EVENTS", 2_000_000))
QUERIES = os.environ.get("BENCH_QUERIES", ",".join(KEYS)).split(",")
_MODES, _THREADS = ("batch", "streaming"), (1, 2)


class Round(NamedTuple):
    anybolt: float
    flink: float
    flink_job: float
    pathway: float


class Systems:
    """Each method runs a query once, and checks its results."""

    def __init__(self, folder: Path, flink: Flink, events: int) -> None:
        shutil.copytree(HERE.parent / "examples/nexmark", folder)
        self._folder, self._flink, self._events = folder, flink, folder / "events.jsonl"
        self._events.unlink(missing_ok=True)
        with self._events.open("wb") as file:
            command = [nexmark_generator(), "--no-wait", "--number", str(events)]
            subprocess.run(command, stdout=file, check=True)
            os.fsync(file)  # or the first runs would share the disk with it
        self._answers = Answers(self._events)

    def anybolt(self, query: str) -> float:
        before = set(self._folder.iterdir())
        seconds = execute([*ANYBOLT, "run", f"{query}.yaml"], self._folder).seconds
        self._answers.check(query, [self._folder / f"{query}.jsonl"])
        made = {it for it in self._folder.iterdir() if it.name != "__pycache__"} - before
        expect(any(map(Path.is_dir, made)), True)  # its state
        for it in made:
            shutil.rmtree(it) if it.is_dir() else it.unlink()
        return seconds

    def flink(self, query: str, settings: Settings) -> Timing:
        timing = self._flink.run(statements(query, settings.mode, self._events), settings)
        self._answers.check(query, self._flink.written())
        return timing

    def pathway(self, query: str, threads: int) -> float:
        output, program = self._folder / "pathway.jsonl", HERE / "nexmark/on_pathway.py"
        command = [*OFFLINE, pathway_python(), program, query, self._events, output]
        seconds = execute(command, self._folder, PATHWAY_THREADS=str(threads)).seconds
        self._answers.check(query, [output])
        output.unlink()
        return seconds


class Trials:
    """The peers' runs with each setting. None is repeated, so the best serve as the first round."""

    def __init__(self, systems: Systems) -> None:
        self._systems = systems
        self.flink: dict[str, dict[Settings, Timing]] = {it: {} for it in QUERIES}
        self.pathway = {it: {n: systems.pathway(it, n) for n in _THREADS} for it in QUERIES}
        # There is time for all of Flink's settings only on one query, and for its modes on each.
        typical = "q5" if "q5" in QUERIES else QUERIES[0]
        best = self._try(typical, [Settings(quick_jit=it) for it in (False, True)])
        best = self._try(typical, [best._replace(parallelism=2)])
        for query in QUERIES:
            self._try(query, [best._replace(mode=it) for it in _MODES])

    def best(self, query: str) -> tuple[Settings, int]:
        flink, pathway = self.flink[query], self.pathway[query]
        return min(flink, key=flink.__getitem__), min(pathway, key=pathway.__getitem__)

    def rows(self) -> Iterator[list[str]]:
        for query in QUERIES:
            flink = {str(settings): it.seconds for settings, it in self.flink[query].items()}
            pathway = {f"threads {n}": seconds for n, seconds in self.pathway[query].items()}
            yield [query, _ranked(flink), _ranked(pathway)]

    def _try(self, query: str, candidates: list[Settings]) -> Settings:
        for settings in candidates:
            if settings not in self.flink[query]:
                self.flink[query][settings] = self._systems.flink(query, settings)
        return self.best(query)[0]


def report(scratch: Path) -> None:
    if os.environ.get("PATHWAY_LICENSE_KEY"):
        raise RuntimeError("unset PATHWAY_LICENSE_KEY: with a key, Pathway sends reports")
    if unknown := set(QUERIES) - set(KEYS):
        raise RuntimeError(f"BENCH_QUERIES: {sorted(unknown)} are not among {list(KEYS)}")
    flink = Flink(scratch)
    # First starts compile modules, and write the JVM's class archive.
    small = Systems(scratch / "small", flink, 1000)
    small.anybolt(QUERIES[0])
    small.pathway(QUERIES[0], 1)
    small.flink("q5", Settings())

    systems = Systems(scratch / "full", flink, EVENTS)
    trials = Trials(systems)
    title = "The peers' settings, best first, with seconds. Neither stores state, and anybolt does"
    table(title, ["", "Flink SQL", "Pathway"], trials.rows())
    _summarize({query: list(_rounds(systems, trials, query)) for query in QUERIES})


def _rounds(systems: Systems, trials: Trials, query: str) -> Iterator[Round]:
    settings, threads = trials.best(query)
    flink, pathway = trials.flink[query][settings], trials.pathway[query][threads]
    # A peer that was far behind the other cannot decide the ratio, so its one run stands.
    close = 1.3 * min(flink.seconds, pathway)
    repeats_flink, repeats_pathway = flink.seconds < close, pathway < close
    for turn in range(ROUNDS):
        if turn and repeats_flink:
            flink = systems.flink(query, settings)
        if turn and repeats_pathway:
            pathway = systems.pathway(query, threads)
        yield Round(systems.anybolt(query), *flink, pathway)


def _summarize(rounds: dict[str, list[Round]]) -> None:
    figures = {}
    for query, own in rounds.items():
        it = Round(*map(median, zip(*own)))
        figures[query] = [*it, min(it.flink, it.pathway) / it.anybolt, it.flink_job / it.anybolt]
    figures["geometric mean"] = list(map(geometric_mean, zip(*figures.values())))
    rows = [
        [name, *map(number, own[:-2]), *(f"{it:.2f}×" for it in own[-2:])]
        for name, own in figures.items()
    ]
    header = ["", "anybolt", "Flink SQL", "Flink's job alone", "Pathway"]
    header += ["speed against the faster peer", "against Flink's job alone"]
    table(f"Nexmark on {EVENTS:,} events, in seconds", header, rows)


def _ranked(seconds: dict[str, float]) -> str:
    ranked = sorted(seconds, key=seconds.__getitem__)
    return "; ".join(f"{name}: {number(seconds[name])}" for name in ranked)
