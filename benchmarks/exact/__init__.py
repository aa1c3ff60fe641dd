"""What exactly-once costs: in throughput, in latency, after a kill, and in memory.

`values` and `large_state` are sections of their own.
"""

from pathlib import Path

from benchmarks.exact import latency, memory, recovery, throughput


def report(scratch: Path) -> None:
    for part in (throughput, latency, recovery, memory):
        part.report(scratch)
