"""The same components on Apache Storm and on anybolt. Linux only.

Storm is a LocalCluster with one worker, so like anybolt's worker it passes tuples on within one
process. Each call starts its own host, in a new folder under `scratch`.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

_HERE = Path(__file__).resolve().parent
sys.path.append(str(_HERE.parents[1] / "tests"))  # the tests know how to get and start these
storm_cluster, support, third_party = map(
    import_module, ["storm_cluster", "support", "third_party"]
)

JAVA_OPTIONS = ["-Xms1g", "-Xmx2g", "-XX:+UseParallelGC"]
STORM_FOR_LATENCY: dict[str, Any] = {
    "topology.disable.loadaware.messaging": True,  # there is nothing to balance
    "topology.stats.sample.rate": 0.001,
}
STORM_FOR_THROUGHPUT: dict[str, Any] = STORM_FOR_LATENCY | {
    # Enough to keep every bolt busy. With no limit, tuples time out in its queues.
    "topology.max.spout.pending": 2000,
    "topology.shellbolt.max.pending": 10_000,
    # An idle thread sleeps, where it would spin on a core that the components need.
    "topology.bolt.wait.progressive.level2.count": 1,
}
_PATIENCE_SECS = 1800

Client = Literal["pystorm", "storm.py"]


@dataclass(frozen=True)
class Measured:
    """From the first emit after the warm-up to the last ack, as the spout sees them."""

    words_per_second: float
    seconds: float
    counts: dict[str, int]  # without the warm-up's words
    component_cpu_seconds: float
    host_cpu_seconds: float  # the JVM's, or the worker's
    failed: int  # lines that were replayed, which makes the counts too high


def on_storm(client: Client, input_path: Path, scratch: Path, warm_up_secs: float = 20) -> Measured:
    folder = _new_folder(scratch)
    topology = _word_count(client, input_path, folder, warm_up_secs, STORM_FOR_THROUGHPUT)
    _run_on_storm(topology, folder / "counts.json")
    return _measured(input_path, folder)


def on_anybolt(
    client: Client, input_path: Path, scratch: Path, warm_up_secs: float = 2
) -> Measured:
    """With default settings."""
    folder = _new_folder(scratch)
    topology = _word_count(client, input_path, folder, warm_up_secs, {})
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([*support.ANYBOLT, "run", topology], stderr=log) as run,
    ):
        try:
            over = (folder / "counts.json").exists
            support.wait_until(lambda: over() or run.poll() is not None, _PATIENCE_SECS)
        finally:
            run.terminate()
    if run.returncode:
        raise RuntimeError(f"anybolt failed:\n{(folder / 'log').read_text()}")
    return _measured(input_path, folder)


def latency_on_storm(scratch: Path, warm_up_secs: float = 20, secs: float = 10) -> list[float]:
    """Seconds from emit to ack for each tuple, at 1,000 a second through three bolts."""
    folder = _new_folder(scratch)
    config = {"bench.rate": 1000, "bench.warm.up.secs": warm_up_secs, "bench.secs": secs}
    bolts = {
        name: _component("pystorm", "Relay", fields=["n"], inputs=[{"from": source}])
        for source, name in [("paced", "a"), ("a", "b"), ("b", "c")]
    }
    spouts = {"paced": _component("pystorm", "Paced", fields=["n"])}
    _run_on_storm(_save(folder, config | STORM_FOR_LATENCY, spouts, bolts), folder / "result.json")
    latencies: list[float] = json.loads((folder / "result.json").read_text())
    return latencies


def _new_folder(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(prefix="pystorm-", dir=scratch)).resolve()


def _component(client: Client, name: str, **keys: Any) -> dict[str, Any]:
    program = [str(_HERE / "components.py"), name]
    if client == "pystorm":
        return {"command": [str(third_party.pystorm_python()), *program], **keys}
    return {"command": [sys.executable, *program, str(third_party.storm_multilang())], **keys}


def _word_count(
    client: Client, input_path: Path, folder: Path, warm_up_secs: float, settings: dict[str, Any]
) -> Path:
    component = partial(_component, client)
    config = {"bench.input": str(input_path.resolve()), "bench.warm.up.secs": warm_up_secs}
    by_word = {"from": "split", "grouping": "fields", "by": ["word"]}
    to_report = [{"from": "count", "grouping": "global"}, {"from": "sentences", "stream": "end"}]
    spouts = {"sentences": component("Sentences", fields=["line"], streams={"end": ["end"]})}
    bolts = {
        "split": component("Split", fields=["word"], inputs=[{"from": "sentences"}]),
        "count": component("Count", fields=["word", "total"], parallelism=2, inputs=[by_word]),
        "report": component("Report", inputs=to_report),
    }
    return _save(folder, config | settings, spouts, bolts)


def _save(
    folder: Path, config: dict[str, Any], spouts: dict[str, Any], bolts: dict[str, Any]
) -> Path:
    config = config | {"bench.folder": str(folder)}
    topology = {"name": folder.name, "config": config, "spouts": spouts, "bolts": bolts}
    (folder / "topology.yaml").write_text(json.dumps(topology, ensure_ascii=False), "utf-8")
    return folder / "topology.yaml"


def _run_on_storm(topology: Path, last_output: Path) -> None:
    flux = topology.with_name("flux.yaml")
    support.anybolt("export", "--flux", topology, "-o", flux)
    with contextlib.closing(storm_cluster.Storm(_HERE, topology.parent, JAVA_OPTIONS)) as storm:
        storm.submit(flux)
        storm.wait_until(last_output.exists, _PATIENCE_SECS)


def _measured(input_path: Path, folder: Path) -> Measured:
    seconds, component_cpu, host_cpu, failed = json.loads((folder / "result.json").read_text())
    words = len(input_path.read_text("utf-8").split())
    counts = json.loads((folder / "counts.json").read_text())
    return Measured(words / seconds, seconds, counts, component_cpu, host_cpu, failed)
