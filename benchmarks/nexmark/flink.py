"""Runs Flink SQL in one JVM, with no cluster to start and no Python in front of it.

Flink does not split one local file among readers, so parallelism helps only after the parsing.
"""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import execute, take_json
from third_party import OFFLINE, flink_jars

_JVM = ["-XX:+UseParallelGC", "-Xms3g", "-Xmx3g", "--add-opens=java.base/java.util=ALL-UNNAMED"]
_ALWAYS = {
    "pipeline.object-reuse": "true",
    "table.local-time-zone": "UTC",
    "taskmanager.memory.managed.size": "1g",  # so that no sort or join spills
    "execution.batch.adaptive.auto-parallelism.enabled": "false",
    "restart-strategy.type": "none",
}
# Window aggregates gather their input anyway, so the other aggregates and the joins gain from this.
_STREAMING = {
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "2s",
    "table.exec.mini-batch.size": "50000",
}


class Settings(NamedTuple):
    mode: str = "batch"
    parallelism: int = 1
    quick_jit: bool = False  # The optimising compiler may not repay its CPU in a short job.

    def __str__(self) -> str:
        return f"{self.mode}, parallelism {self.parallelism}" + ", C1 only" * self.quick_jit


class Timing(NamedTuple):
    seconds: float
    job_seconds: float  # by Flink's own count, without the JVM's start and the planning


class Flink:
    """It stores no checkpoints. Its first run also writes a class archive, so do not time that."""

    def __init__(self, scratch: Path) -> None:
        self._folder = folder = scratch / "flink"
        folder.mkdir()
        jars = os.pathsep.join(map(str, flink_jars()))
        execute(["javac", "-cp", jars, "-d", ".", Path(__file__).with_name("RunSql.java")], folder)
        execute(["jar", "cf", "run.jar", "RunSql.class"], folder)
        self._class_path = f"{folder / 'run.jar'}{os.pathsep}{jars}"
        self.output = folder / "output"

    def run(self, statements: str, settings: Settings) -> Timing:
        """`$output` in the statements stands for the options of a table of JSON in `output`."""
        folder, archive = self._folder, self._folder / "classes.jsa"
        shutil.rmtree(self.output, ignore_errors=True)
        statements = statements.replace("$output", json_files(self.output))
        (folder / "job.sql").write_text(statements)
        options = _ALWAYS | (_STREAMING if settings.mode == "streaming" else {})
        options |= {
            "execution.runtime-mode": settings.mode,
            "parallelism.default": str(settings.parallelism),
        }
        sharing = "SharedArchiveFile" if archive.exists() else "ArchiveClassesAtExit"
        java = ["java", *_JVM, f"-XX:{sharing}={archive}", f"-Djava.io.tmpdir={folder}"]
        java += ["-XX:TieredStopAtLevel=1"] * settings.quick_jit
        arguments = ["job.sql", *map("=".join, options.items())]
        usage = execute([*OFFLINE, *java, "-cp", self._class_path, "RunSql", *arguments], folder)
        return Timing(usage.seconds, take_json(folder / "job.json") / 1000)

    def written(self) -> list[Path]:
        """Files that Flink has not committed are hidden."""
        return list(self.output.glob("part-*"))


def json_files(path: Path) -> str:
    return f"('connector' = 'filesystem', 'format' = 'json', 'path' = '{path}')"
