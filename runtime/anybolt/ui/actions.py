"""What the page's buttons ask of a topology, and the outcome in words. They block."""

from msgspec import Struct

from anybolt.cluster.control.control import Control
from anybolt.cluster.control.result import Result
from anybolt.cluster.errors import RefusedError
from anybolt.core.acking.ledger import MAX_WORKERS
from anybolt.topology.definition import MAX_TASKS


class Outcome(Struct):
    text: str
    ok: bool = True


class _Action(Struct, tag_field="action", tag=str.lower, forbid_unknown_fields=True):
    name: str


class Activate(_Action):
    def carry_out(self, control: Control) -> Outcome:
        control.activate()
        return Outcome("Activated.")


class Deactivate(_Action):
    def carry_out(self, control: Control) -> Outcome:
        control.deactivate()
        return Outcome("Deactivated. Tuples that are on their way go on.")


class _Restarting(_Action):
    drop_state: bool = False
    wait: float | None = None

    def _checked_wait(self) -> float | None:
        if self.wait is not None and self.wait < 0:
            raise RefusedError("the time to drain cannot be less than 0")
        return self.wait


class Rebalance(_Restarting):
    workers: float | None = None  # a form can hold any number, and deserves a plain refusal
    executors: dict[str, float] = {}

    def carry_out(self, control: Control) -> Outcome:
        workers = None if self.workers is None else _whole(self.workers, "workers", MAX_WORKERS)
        executors = {
            name: _whole(count, f"executors of {name!r}", MAX_TASKS)
            for name, count in self.executors.items()
        }
        before = control.overview().assignment
        control.rebalance(workers, executors, drop_state=self.drop_state, wait=self._checked_wait())
        if (after := control.overview().assignment) == before:
            raise RefusedError("there is nothing to change: it runs with these numbers already")
        executing, working = len(after.executors), _counted(after.workers, "worker")
        return Outcome(f"Rebalanced. It has {_counted(executing, 'executor')} on {working}.")


class Reload(_Restarting):
    def carry_out(self, control: Control) -> Outcome:
        control.reload(drop_state=self.drop_state, wait=self._checked_wait())
        return Outcome("Reloaded. The new code is running.")


class Kill(_Action):
    def carry_out(self, control: Control) -> Outcome:
        return describe_end(control.kill())


class _OnLetters(_Action):
    bolt: str | None = None
    reason: str | None = None


class Redrive(_OnLetters):
    def carry_out(self, control: Control) -> Outcome:
        done = control.redrive(self.bolt, self.reason)
        staying = f" {done.staying:,} cannot be sent, and each says why." if done.staying else ""
        return Outcome(f"Sent {_counted(done.sent, 'dead letter')} again.{staying}", not staying)


class Discard(_OnLetters):
    def carry_out(self, control: Control) -> Outcome:
        count = control.drop_dead_letters(self.bolt, self.reason)
        return Outcome(f"Discarded {_counted(count, 'dead letter')}.")


Action = Activate | Deactivate | Rebalance | Reload | Kill | Redrive | Discard


def describe_end(result: Result | None) -> Outcome:
    if result is None:
        return Outcome("It ended with no status, as when its process is killed.", ok=False)
    lines = [f"It ended with status {result.status}.", *result.problems]
    return Outcome("\n".join(lines), ok=not result.status)


def _whole(number: float, what: str, most: int) -> int:
    if number > most:
        raise RefusedError(f"that is too many {what}: there can be at most {most:,}")
    if number < 1 or number % 1:
        raise RefusedError(f"the number of {what} must be a whole number, and at least 1")
    return int(number)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
