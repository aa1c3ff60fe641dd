"""How a run ended."""

from msgspec import Struct

from anybolt.core.executors.stats import Totals


class Result(Struct):
    status: int  # the exit status of `anybolt run`
    problems: list[str]
    components: dict[str, Totals]
    seconds: float
    settled: bool = False  # it did not fail, and every tuple was acked or is a dead letter
    notes: list[str] = []  # what is worth knowing, and has no bearing on the status
