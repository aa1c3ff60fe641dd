"""Builds tuple trees from the steps that workers report, and describes them in words. No I/O."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeVar

from msgspec import Struct

from anybolt.core.observe.holders import Holder
from anybolt.core.observe.limits import LEASE_SECS
from anybolt.core.observe.steps import (
    Concluded,
    Delivered,
    GivenUp,
    Launched,
    Left,
    Sent,
    Settled,
    Step,
    TakenBack,
)
from anybolt.topology.model import Topology
from anybolt.ui.viewer import as_object, duration, task_name

OPEN_SECS = 2.0  # a tree that is open for longer is shown as it stands, and again when it ends
_MOST_STEPS = 50_000  # in each table
_MOST_TUPLES = 300  # of one tree
_MOST_TRIES = 4  # of one copy: the first and the latest

_Value = TypeVar("_Value")


class Hop(Struct):
    """One try of a copy of a tuple, at the task that it was sent to."""

    component: str
    task: int
    state: Literal[
        "held back",
        "dropped",
        "queued",
        "held",
        "acked",
        "failed",
        "timed out",
        "taken back",
        "not seen",
    ]
    queued_secs: float | None = None
    held_secs: float | None = None
    reason: str | None = None
    emitted: list["Emitted"] = []
    omitted: int = 0  # how many more tuples it emitted, which are not shown
    partial: bool = False  # whether `omitted` is only a lower bound
    retries: int = 0  # how many tries were seen before this one
    dead_letter: bool = False


class Emitted(Struct):
    component: str
    task: int
    stream: str
    values: str  # a JSON object, or nothing if they were not kept
    after_secs: float  # since its parent was delivered
    anchors: int
    refused: str | None
    hops: list[Hop]


class Tree(Struct):
    id: str
    outcome: Literal["acked", "failed", "open"]
    seconds: float
    reason: str | None
    retry_of: str | None
    followed: bool
    root: Emitted
    origin: Emitted | None = None  # the true root, if `root` is a tuple that failed further down
    retries: int = 0  # at its bolts, as far as it was followed
    dead_letters: int = 0

    @property
    def had_trouble(self) -> bool:
        went_again = self.retry_of is not None or self.retries > 0
        return self.outcome != "acked" or went_again or self.dead_letters > 0


class _Recent(dict[int, _Value]):
    """A table that forgets its oldest entry when it is full."""

    def put(self, key: int, value: _Value) -> _Value:
        self[key] = value
        if len(self) > _MOST_STEPS:
            del self[next(iter(self))]
        return value


class Forest:
    def __init__(self, topology: Topology) -> None:
        self._plant(topology)

    def reshape(self, topology: Topology) -> None:
        """After a reload or a rebalance, a task's id may stand for another component."""
        if topology != self._topology:
            self._plant(topology)

    def _plant(self, topology: Topology) -> None:
        self._topology = topology
        self._owners = {task: name for name, ids in topology.task_ids().items() for task in ids}
        self._roots: _Recent[tuple[Launched, float]] = _Recent()
        self._children: _Recent[list[Sent]] = _Recent()
        self._delivered: _Recent[tuple[Delivered, float]] = _Recent()
        self._settled: _Recent[Settled] = _Recent()
        self._left: _Recent[Left] = _Recent()
        self._taken_back: _Recent[TakenBack] = _Recent()
        self._given_up: _Recent[GivenUp] = _Recent()
        self._ended: list[Concluded] = []
        self._open_since: dict[int, float] = {}
        self._grown_at = 0.0
        self._tuples_left = self._retries = self._dead_letters = 0  # in the tree being built

    def grow(self, steps: Iterable[Step], now: float) -> list[Tree]:
        """Take one round of steps from all workers, and return the trees that are ready.

        A tree waits for one more round, since the workers answer at different moments.
        """
        ended, self._ended = self._ended, []
        if now - self._grown_at > LEASE_SECS:  # the workers have stopped following these
            self._open_since.clear()
        self._grown_at = now
        for step in steps:
            match step:
                case Launched():
                    self._roots.put(step.sent.parent, (step, now))
                    self._open_since[step.sent.parent] = now
                case Sent():
                    siblings = self._children.get(step.parent)
                    (siblings or self._children.put(step.parent, [])).append(step)
                case Delivered():
                    self._delivered.put(step.edge, (step, now))
                case Settled():
                    self._settled.put(step.edge, step)
                case Left():
                    self._left.put(step.edge, step)
                case TakenBack():
                    self._taken_back.put(step.edge, step)
                case GivenUp():
                    self._given_up.put(step.edge, step)
                case Concluded():
                    self._ended.append(step)
                    self._open_since.pop(step.root, None)
        trees = [self._tree(it.root, it, now) for it in ended if self._is_shown(it.root)]
        for root in [root for root, since in self._open_since.items() if now - since >= OPEN_SECS]:
            del self._open_since[root]
            if self._is_shown(root):
                trees.append(self._tree(root, None, now))
        return trees

    def _is_shown(self, root: int) -> bool:
        """A worker may report by itself a failed copy that its sender's worker follows."""
        if root not in self._roots:
            return False
        launched, _ = self._roots[root]
        return launched.followed or not any(edge in self._left for _, edge in launched.sent.copies)

    def _tree(self, root: int, end: Concluded | None, now: float) -> Tree:
        launched, since = self._roots.pop(root) if end else self._roots[root]
        outcome: Literal["acked", "failed", "open"] = "open"
        if end:
            outcome = "acked" if end.failure is None else "failed"
        self._tuples_left, self._retries, self._dead_letters = _MOST_TUPLES, 0, 0
        emitted = self._emitted(launched.sent, outcome == "acked", now)
        if not launched.followed and not launched.sent.sample.values:
            emitted.values = ""
        return Tree(
            f"{root:x}",
            outcome,
            end.secs if end else now - since,
            end.failure if end else None,
            launched.retry_of,
            launched.followed,
            emitted,
            self._emitted(Sent(0, launched.origin, []), True, now) if launched.origin else None,
            self._retries,
            self._dead_letters,
        )

    def _emitted(self, sent: Sent, complete: bool, now: float) -> Emitted:
        sample = sent.sample
        self._tuples_left -= 1
        return Emitted(
            sample.component,
            sample.task,
            sample.stream,
            as_object(sample, self._topology),
            sent.after_secs,
            sent.anchors,
            sent.refused,
            [hop for task, edge in sent.copies for hop in self._tries(task, edge, complete, now)],
        )

    def _tries(self, task: int, edge: int, complete: bool, now: float) -> list[Hop]:
        names = [edge]
        while back := self._taken_back.get(names[-1]):
            names.append(back.again)
        if is_dead := names[-1] in self._given_up:
            names.pop()
        self._retries += len(names) - 1
        self._dead_letters += is_dead
        hops = []
        for retries, name in enumerate(names):
            if not retries or len(names) - retries < _MOST_TRIES:
                hops.append(hop := self._hop(task, name, retries > 0, complete, now))
                hop.retries = retries
        hops[-1].dead_letter = is_dead
        return hops

    def _hop(self, task: int, edge: int, is_retry: bool, complete: bool, now: float) -> Hop:
        hop = Hop(self._owners.get(task, "task"), task, "not seen" if complete else "queued")
        left, settled = self._left.get(edge), self._settled.get(edge)
        back, reason = self._taken_back.get(edge), None
        if edge in self._delivered:
            delivered, seen_at = self._delivered[edge]
            hop.queued_secs = delivered.queued_secs
            if not (settled or back or complete):
                hop.state, hop.held_secs = "held", now - seen_at
        elif left and left.dropped:
            hop.state = "dropped"
        elif not (left or is_retry or complete):
            hop.state = "held back"
        if settled:
            hop.held_secs = settled.held_secs
            hop.omitted, hop.partial = settled.omitted, settled.partial
        if settled and settled.timed_out:
            hop.state = "timed out"
        elif settled and settled.failure is not None:
            hop.state, reason = "failed", settled.failure
        elif back:
            hop.state, reason = "taken back", back.reason
        elif settled:
            hop.state = "acked"
        hop.reason = reason and reason.removeprefix(f"bolt {hop.component!r}: ")
        for sent in self._children.get(edge, ()):
            if self._tuples_left > 0:
                hop.emitted.append(self._emitted(sent, complete, now))
            else:
                hop.omitted += 1
        return hop


def describe_tree(tree: Tree) -> Iterator[str]:
    took = duration(tree.seconds)
    yield {
        "acked": f"acked in {took}{_trouble(tree)}",
        "failed": f"failed after {took}: {_first_line(tree.reason)}",
        "open": f"still open after {took}",
    }[tree.outcome]
    if tree.retry_of is not None:
        yield f"a retry, after: {_first_line(tree.retry_of)}"
    if origin := tree.origin:
        yield f"{task_name(origin.component, origin.task)} {_tuple_text(origin)}, and further down"
    root, unfollowed = tree.root, ""
    if not tree.followed:
        known = "only its tries at this bolt are known" if root.hops else "its way is unknown"
        unfollowed = f"  (it was not in the sample, so {known})"
    yield f"{task_name(root.component, root.task)} {_tuple_text(root)}{unfollowed}"
    yield from _branches(_hop_lines(hop) for hop in root.hops)


def _trouble(tree: Tree) -> str:
    counts = [
        (tree.retries, "a retry", "retries"),
        (tree.dead_letters, "a dead letter", "dead letters"),
    ]
    named = [one if count == 1 else f"{count:,} {many}" for count, one, many in counts if count]
    return f", with {' and '.join(named)}" if named else ""


def _first_line(reason: str | None) -> str:
    first, _, more = (reason or "").strip().partition("\n")
    return f"{first} …" if more else first


def _tuple_text(emitted: Emitted) -> str:
    text = f"emitted {emitted.values or 'a tuple'}"
    if emitted.stream != "default":
        text += f" on {emitted.stream}"
    if emitted.anchors > 1:
        text += f", anchored to {emitted.anchors:,} tuples"
    return f"{text}; refused: {_first_line(emitted.refused)}" if emitted.refused else text


def _hop_lines(hop: Hop) -> list[str]:
    held, timed = duration(hop.held_secs or 0), hop.held_secs is not None
    verdict = {
        "held back": "will get it once its sender's step is whole",
        "dropped": "never got it, as its sender's step was dropped",
        "queued": "will get it again" if hop.retries else "has it in its queue",
        "taken back": "had it taken back",
        "not seen": "was not seen to settle it",
        "held": f"still holds it, after {held}",
        "acked": f"acked it in {held}",
        "failed": f"failed it after {held}" if timed else "failed it",
        "timed out": "held it until it timed out" + f", for {held}" * timed,
    }[hop.state]
    notes = [f"retry {hop.retries}"] if hop.retries else []
    notes += [] if hop.queued_secs is None else [f"queued {duration(hop.queued_secs)}"]
    verdict += f" ({', '.join(notes)})" if notes else ""
    verdict += ", which made it a dead letter" if hop.dead_letter else ""
    reason = f": {_first_line(hop.reason)}" if hop.reason else ""
    branches = [
        [f"{_tuple_text(it)} at {duration(it.after_secs)}", *_branches(map(_hop_lines, it.hops))]
        for it in hop.emitted
    ]
    if hop.omitted:
        branches.append([f"and {'at least ' * hop.partial}{hop.omitted:,} more, not followed"])
    elif hop.partial:
        branches.append(["and perhaps more, not followed"])
    return [f"{task_name(hop.component, hop.task)} {verdict}{reason}", *_branches(branches)]


def _branches(branches: Iterable[list[str]]) -> Iterator[str]:
    listed = list(branches)
    for index, (first, *rest) in enumerate(listed, 1):
        fork, trunk = ("└─ ", "   ") if index == len(listed) else ("├─ ", "│  ")
        yield fork + first
        yield from (trunk + line for line in rest)


def describe_holder(holder: Holder, topology: Topology) -> str:
    facts = []
    if holder.held:
        tuples = "a tuple" if holder.held == 1 else f"{holder.held:,} tuples, the oldest"
        facts.append(f"still holds {tuples} for {duration(holder.oldest_secs)}")
    if holder.timed_out:
        facts.append(f"has held {holder.timed_out:,} until the time-out")
    if holder.call:
        facts.append(f"has been silent for {duration(holder.silent_secs)} in {holder.call}")
    elif not holder.settled:
        facts.append("has never acked or failed one")
    text = f"{task_name(holder.component, *holder.tasks)} {'. It '.join(facts)}."
    component = topology.components.get(holder.component)  # a reload may have just added it
    is_users = component and not component.use
    if is_users and not holder.call and (holder.timed_out or not holder.settled):
        text += " Does it forget to ack?"
    if root := holder.root:
        sender = task_name(root.component, root.task)
        text += f" The oldest comes from {sender}'s {as_object(root, topology)}"
    return text
