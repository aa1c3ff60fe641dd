"""Whether a script has failed, from its exit status and those that its stages report. No I/O."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

from anybolt.topology.pipelines import Stage

Failure = tuple[str, int]  # what happened, and the status as a shell gives it


@dataclass(frozen=True)
class Rule:
    """How to judge the status of one stage."""

    text: str
    success_codes: Sequence[int]
    stage: Stage
    ends_with: Stage | None  # if it is a loop or a group


class Statuses:
    """For one process. Each report is a line with the index of a rule and a status."""

    def __init__(self, rules: Sequence[Rule], success_codes: Sequence[int]) -> None:
        self.failed_stage: Failure | None = None
        self._rules = rules
        self._success_codes = success_codes
        self._counts = [0] * len(rules)
        self._excused: int | None = None  # an exit status that the final stage accounts for
        self._accepted: dict[Stage | None, int | None] = {}  # each stage's last status, if good
        self._open_line = b""

    def feed(self, chunk: bytes) -> None:
        *lines, self._open_line = (self._open_line + chunk).split(b"\n")
        for line in lines:
            index, status = map(int, line.split())
            rule = self._rules[index]
            self._counts[index] += 1
            accepted = status in rule.success_codes or status == self._accepted.get(rule.ends_with)
            self._accepted[rule.stage] = status if accepted else None
            if rule.stage.final:
                self._excused = status if accepted else None
            if rule.stage.checked and not accepted and not self.failed_stage:
                self.failed_stage = f"`{rule.text}` {_describe(status)}", status

    def failure(self, returncode: int | None) -> Failure | None:
        if self.failed_stage or returncode is None:
            return self.failed_stage
        status = returncode if returncode >= 0 else 128 - returncode
        if status not in self._success_codes and status != self._excused:
            return f"the script {_describe(status)}", status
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
