"""Whether a script has failed, from its exit status and those that its stages report. No I/O."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from math import inf

from anybolt.topology.pipelines import Stage

Failure = tuple[str, int]  # what happened, and the status as a shell gives it


@dataclass(frozen=True)
class Rule:
    """How to judge the status of one stage."""

    text: str
    success_codes: Sequence[int]
    stage: Stage
    ends_with: Sequence[Stage]  # if it is a loop or a group, those whose status it may take
    loops: Sequence[int]  # where those around it start


class Statuses:
    """For one process. A report is a line: `RULE STATUS $-`, or `loop START` as a loop ends."""

    def __init__(self, rules: Sequence[Rule], success_codes: Sequence[int]) -> None:
        self.failed_stage: Failure | None = None
        self._rules = rules
        self._success_codes = success_codes
        self._counts = [0] * len(rules)
        self._excused: int | None = None  # an exit status that the final stage accounts for
        self._accepted: dict[Stage, int | None] = {}  # each stage's last status, if good
        # Loops that have not ended since a grep in them found nothing under `set -e`.
        self._unfinished: dict[int, Rule] = {}
        self._open_line = b""

    def feed(self, chunk: bytes) -> None:
        *lines, self._open_line = (self._open_line + chunk).split(b"\n")
        for line in lines:
            what, number, *options = line.split()
            if what == b"loop":  # those inside it start later, and `break 2` skips their reports
                self._unfinished = {k: v for k, v in self._unfinished.items() if k < int(number)}
            else:
                self._judge(int(what), int(number), b"e" in b"".join(options))

    def _judge(self, index: int, status: int, set_e: bool) -> None:
        rule = self._rules[index]
        stage, fault = rule.stage, None
        self._counts[index] += 1
        if status in rule.success_codes:
            if status and set_e and not stage.feeds_another:
                self._unfinished |= dict.fromkeys(rule.loops, rule)
        elif status in map(self._accepted.get, rule.ends_with):
            fault = self._stopped_loop(status, stage.start, stage.stop)
        else:
            fault = f"`{rule.text}` {_describe(status)}", status
        self._accepted[stage] = None if fault else status
        if stage.final:
            self._excused = None if fault else status
        if stage.checked:
            self.failed_stage = self.failed_stage or fault

    def _stopped_loop(self, status: int, start: int = 0, stop: float = inf) -> Failure | None:
        for at, rule in self._unfinished.items():
            if start <= at < stop:
                advice = "If that is no failure, add `|| true` to it"
                return (
                    f"`set -e` ended a loop as `{rule.text}` {_describe(status)}. {advice}",
                    status,
                )
        return None

    def failure(self, returncode: int | None) -> Failure | None:
        if self.failed_stage or returncode is None:
            return self.failed_stage
        status = returncode if returncode >= 0 else 128 - returncode
        if status not in self._success_codes:
            if status != self._excused:
                return f"the script {_describe(status)}", status
            if stopped := self._stopped_loop(status):
                return stopped
        # A stage that reported less often than its neighbours was killed with its subshell.
        for (rule, count), (other, other_count) in permutations(zip(self._rules, self._counts), 2):
            if count < other_count and rule.stage.pipeline == other.stage.pipeline is not None:
                return f"`{rule.text}` was killed", 128 + signal.SIGKILL
        return None


def _describe(status: int) -> str:
    if status - 128 in set(signal.Signals):
        return f"was killed by {signal.Signals(status - 128).name}"
    meaning = {126: " (cannot be run)", 127: " (command not found)"}.get(status, "")
    return f"exited with status {status}{meaning}"
