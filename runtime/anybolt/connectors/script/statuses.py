"""Whether a script has failed, from its exit status and those that its stages report. No I/O."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

from anybolt.connectors.script.pipelines import ShellStage

Fault = tuple[str, int]  # what happened, and the status as a shell gives it


@dataclass(frozen=True)
class Rule:
    """How to judge one kind of report."""

    text: str
    success_codes: Sequence[int]
    stage: ShellStage
    is_test: bool  # if so it reports on the pipeline that `stage` ends, and never fails by itself
    # The enclosing stages that may inherit its status. None stands for the whole script. Each has
    # the position of the outermost loop in between, if any.
    inheritors: Mapping[ShellStage | None, int | None]


@dataclass
class _Exemption:
    """A harmless status, such as grep's 1. It is harmless too in a stage that inherits it."""

    status: int
    rule: Rule
    set_e: bool
    open_loop: int | None  # it applies only once this loop has ended without `exit` or `set -e`


class Statuses:
    """For one process. A report is a line: `RULE STATUS [$-]`, or `loop START` as a loop ends."""

    def __init__(self, rules: Sequence[Rule], success_codes: Sequence[int]) -> None:
        self._failed_stage: Fault | None = None
        self._rules = rules
        self._success_codes = success_codes
        self._counts = [0] * len(rules)
        self._exemptions: dict[ShellStage | None, _Exemption | None] = {}  # by inheritor
        self._open_line = b""

    def feed(self, chunk: bytes) -> None:
        *lines, self._open_line = (self._open_line + chunk).split(b"\n")
        for line in lines:
            what, number, *options = line.split()
            if what != b"loop":
                self._judge(int(what), int(number), b"e" in b"".join(options))
                continue
            for exemption in self._exemptions.values():
                if exemption and exemption.open_loop == int(number):
                    exemption.open_loop = None

    def failure(self, returncode: int | None) -> Fault | None:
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
        self._exemptions.pop(rule.stage, None)
        for inheritor, loop in rule.inheritors.items():
            self._exemptions[inheritor] = None if fault else _Exemption(status, rule, set_e, loop)
        if rule.stage.checked and not rule.is_test:
            self._failed_stage = self._failed_stage or fault

    def _fault(self, inheritor: ShellStage | None, name: str, status: int) -> Fault | None:
        if (exemption := self._exemptions.get(inheritor)) and exemption.status == status:
            if exemption.open_loop is None:
                return None
            if exemption.set_e:
                cause = f"`set -e` ended a loop as `{exemption.rule.text}` {_describe(status)}"
                return f"{cause}. If that is no failure, add `|| true` to it", status
        return f"{name} {_describe(status)}", status


def _describe(status: int) -> str:
    if status - 128 in set(signal.Signals):
        return f"was killed by {signal.Signals(status - 128).name}"
    meaning = {126: " (cannot be run)", 127: " (command not found)"}.get(status, "")
    return f"exited with status {status}{meaning}"
