"""Kafka to Python to Kafka, exactly once, beside Quix Streams. Needs Java."""

from functools import partial
from pathlib import Path

from benchmarks.harness import compare
from benchmarks.kafka.job import Job
from kafka_broker import Broker

RECORDS, TRIAL_RECORDS = 1_000_000, 200_000
# `commit_interval` and `commit_every`. The last interval is so long that it commits only once.
QUIX_COMMITS = [(0.2, 0), (1.0, 0), (5.0, 0), (5.0, 10_000), (5.0, 50_000), (45.0, 0)]


def report(scratch: Path) -> None:
    with Broker(scratch, quick_start=False) as broker:
        trial = Job(broker, TRIAL_RECORDS)
        trial.on_quix("exactly-once", *QUIX_COMMITS[0])  # warms the broker up
        best = max(QUIX_COMMITS, key=lambda commits: trial.on_quix("exactly-once", *commits))
        job = Job(broker, RECORDS)
        contenders = {
            "Quix Streams": partial(job.on_quix, "exactly-once", *best),
            "anybolt, a function": partial(job.on_anybolt, "function"),
            "anybolt, a class, per tuple": partial(job.on_anybolt, "tuples"),
            "anybolt, a class, in columns": partial(job.on_anybolt, "columns"),
            "a plain confluent-kafka loop": job.in_a_plain_loop,
            "Quix Streams, at least once": partial(job.on_quix, "at-least-once", *best),
            "anybolt, a function, at least once": partial(job.on_anybolt, "function", exact=False),
        }
        title = "Kafka, exactly once (Quix's best: commit_interval {:g}, commit_every {:,})"
        compare(title.format(*best), contenders, "records/s", ["Quix Streams"])
