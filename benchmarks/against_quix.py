"""Kafka to a Python bolt to Kafka, beside Quix Streams. Needs Java."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.harness import compare
from benchmarks.kafka.job import contenders
from kafka_broker import Broker

RECORDS = 1_000_000


def report(scratch: Path) -> None:
    def rate(seconds: Callable[[], float]) -> float:
        return RECORDS / seconds()

    with Broker(scratch, quick_start=False) as broker:
        rates = {name: partial(rate, it) for name, it in contenders(broker, RECORDS).items()}
        compare("Kafka", rates, "records/s", ["Quix Streams"])
