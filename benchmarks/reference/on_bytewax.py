"""The reference workload on Bytewax, which acks nothing.

The arguments are INPUT OUTPUT BATCH_SIZE WORKERS, and for recovery, a directory.
"""

import json
import sys
from pathlib import Path

import bytewax.operators as op
from bytewax.connectors.files import FileSource
from bytewax.dataflow import Dataflow
from bytewax.outputs import DynamicSink, StatelessSinkPartition
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.run import cli_main

source, output, batch_size, workers, *recovery = sys.argv[1:]
reported: dict[str, int] = {}


class Reporter(StatelessSinkPartition):
    def write_batch(self, items: list[tuple[str, int]]) -> None:
        reported.update(items)


class Report(DynamicSink):
    def build(self, step_id: str, worker_index: int, worker_count: int) -> Reporter:
        return Reporter()


def split(lines: list[str]) -> list[tuple[str, None]]:
    return [(word, None) for line in lines for word in line.split()]


def count(total: int | None, _: None) -> tuple[int, int]:
    total = (total or 0) + 1
    return total, total


flow = Dataflow("wordcount")
lines = op.input("lines", flow, FileSource(source, batch_size=int(batch_size)))
words = op.flat_map_batch("split", lines, split)
op.output("report", op.stateful_map("count", words, count), Report())
config = None
for folder in map(Path, recovery):  # It then takes a snapshot every 10 s, which is its default.
    folder.mkdir()
    init_db_dir(folder, int(workers))
    config = RecoveryConfig(folder)
cli_main(flow, workers_per_process=int(workers), recovery_config=config)
Path(output).write_text(json.dumps(reported))
