"""Whether a script has failed, from its exit status and those that its stages report. No I/O."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

from anybolt.connectors.script.pipelines import Stage

Failure = tuple[str, int]  # what happened, and the status as a shell gives it


@dataclass(frozen=True)
class Rule:
    """How to judge one kind of report."""

    text: str
    success_codes: Sequence[int]
    stage: Stage
    is_test: bool  # if so it is of the pipeline that `stage` ends, and only ever excuses an heir
    # What may take its status, None being the script, and the start of the outermost loop between.
    heirs: Mapping[Stage | None, int | None]


@dataclass
class _Excuse:
    """A status that was a success where it arose, such as grep's 1."""

    status: int
    rule: Rule
    set_e: bool
    open_loop: int | None  # until that ends, an `exit` or `set -e` may be cutting it short


class Statuses:
    """For one process. A report is a line: `RULE STATUS [$-]`, or `loop START` as a loop ends."""

    def __init__(self, rules: Sequence[Rule], success_codes: Sequence[int]) -> None:
        self._failed_stage: Failure | None = None
        self._rules = rules
        self._success_codes = success_codes
        self._counts = [0] * len(rules)
        self._excuses: dict[Stage | None, _Excuse | None] = {}  # for each heir, the latest
        self._open_line = b""

    def feed(self, chunk: bytes) -> None:
        *lines, self._open_line = (self._open_line + chunk).split(b"\n")
        for line in lines:
            what, number, *options = line.split()
            if what != b"loop":
                self._judge(int(what), int(number), b"e" in b"".join(options))
                continue
            for excuse in self._excuses.values():
                if excuse and excuse.open_loop == int(number):
                    excuse.open_loop = None

    def failure(self, returncode: int | None) -> Failure | None:
        if self._failed_stage or returncode is None:
            return self._failed_stage
        status = returncode if returncode >= 0 else 128 - returncode
        if status not in self._success_codes and (fault := self._fault(None, "the script", status)):
            return fault
        # A stage that reported less often than its neighbours was killed with its subshell.
        stages = [(rule, n) for rule, n in zip(self._rules, self._counts) if not rule.is_test]
        for (rule, count), (other, other_count) in permutations(stages, 2):
            if count < other_count and rule.stage.pipeline == other.stage.pipeline is not None:
                return f"`{rule.text}` was killed", 128 + signal.SIGKILL
        return None

    def _judge(self, index: int, status: int, set_e: bool) -> None:
        rule, fault = self._rules[index], None
        self._counts[index] += 1
        if status not in rule.success_codes:
            fault = self._fault(rule.stage, f"`{rule.text}`", status)
        self._excuses.pop(rule.stage, None)
        for heir, loop in rule.heirs.items():
            self._excuses[heir] = None if fault else _Excuse(status, rule, set_e, loop)
        if rule.stage.checked and not rule.is_test:
            self._failed_stage = self._failed_stage or fault

    def _fault(self, heir: Stage | None, name: str, status: int) -> Failure | None:
        if (excuse := self._excuses.get(heir)) and excuse.status == status:
            if excuse.open_loop is None:
                return None
            if excuse.set_e:
                cause = f"`set -e` ended a loop as `{excuse.rule.text}` {_describe(status)}"
                return f"{cause}. If that is no failure, add `|| true` to it", status
        return f"{name} {_describe(status)}", status


def _describe(status: int) -> str:
    if status - 128 in set(signal.Signals):
        return f"was killed by {signal.Signals(status - 128).name}"
    meaning = {126: " (cannot be run)", 127: " (command not found)"}.get(status, "")
    return f"exited with status {status}{meaning}"
