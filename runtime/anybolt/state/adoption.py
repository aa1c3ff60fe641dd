"""Making stored state ready for a topology, which may have changed since it was stored."""

from collections import Counter

from anybolt.core.records import DeadLetters, InFlight
from anybolt.state.errors import StateError
from anybolt.state.fitting import MisfitError, fitted, regrouped
from anybolt.state.layout import Layout, Outline, check_kind, check_layout
from anybolt.state.renaming import check_not_renamed
from anybolt.state.rescaling import rescale
from anybolt.state.revision import Revision
from anybolt.state.unacked import send_unacked
from anybolt.topology.model import Topology
from anybolt.topology.traits import Traits

_MOST_REASONS = 5


def adopt(revision: Revision, topology: Topology, evict: bool = False) -> int:
    """Move the state that can follow a change of tasks, and check the rest.

    Raise StateError if state would be lost or misplaced, or tuples cannot be delivered. With
    `evict`, make dead letters of such tuples instead, and return their number.
    """
    check_not_renamed(revision, topology)
    known = [it for name, it in topology.components.items() if name in revision.layouts]
    rescaling = [it.name for it in known if Traits(topology, it).rescales]
    with_state = {name for name, _ in revision.tasks()}
    for component in (it for it in known if it.name in with_state):
        check_kind(component, outline := revision.outlines.get(component.name))
        if component.name not in rescaling:
            check_layout(component, revision.layouts[component.name], outline)
    for task in revision.tasks():
        send_unacked(revision, task, topology)  # This finds damage before any process starts.
    misfits = _take_misfits(revision, topology, rescaling)
    for name in rescaling:
        rescale(revision, topology, name)
    if misfits and not evict:
        raise _refusal(revision, misfits)
    revision.add_letters(misfits)
    for name, component in topology.components.items():
        revision.set_layout(name, Layout.of(component))
        revision.outlines[name] = Outline.of(component)
    revision.absent.update(revision.layouts.keys() - topology.components.keys())
    records = revision.retired | revision.records
    tasks = {(name, n) for name, it in topology.components.items() for n in range(it.tasks)}
    revision.records = {task: it for task, it in records.items() if task in tasks}
    revision.retired = {task: it for task, it in records.items() if task not in tasks}
    return sum(letters.rows.length for letters in misfits)


def _take_misfits(
    revision: Revision, topology: Topology, rescaling: list[str]
) -> list[DeadLetters]:
    changed = {
        name
        for name, component in topology.components.items()
        if revision.layouts.get(name) != Layout.of(component)
        or revision.outlines.get(name) not in (None, Outline.of(component))
    }
    kept, misfits = [], []
    for tuples in revision.in_flight:
        receiver = tuples.envelope.receiver
        try:
            if receiver and receiver[0] in changed.intersection(rescaling):
                kept += regrouped(tuples, topology)
                continue
            envelope = fitted(tuples.envelope, topology)
            anew = regrouped(tuples, topology) if receiver and receiver[0] in changed else []
            if receiver and any(it.envelope.receiver != receiver for it in anew):
                raise MisfitError(f"the grouping of {receiver[0]!r} now picks other tasks")
        except MisfitError as error:
            misfits.append(DeadLetters(tuples.envelope, tuples.rows, str(error)))
        else:
            kept.append(InFlight(envelope, tuples.rows))
    revision.in_flight = kept
    return misfits


def _refusal(revision: Revision, misfits: list[DeadLetters]) -> StateError:
    counts: Counter[str] = Counter()
    for letters in misfits:
        counts.update(letters.reasons)
    reasons = "; ".join(f"{why} ({count:,})" for why, count in counts.most_common(_MOST_REASONS))
    return StateError(
        f"the state in {revision.directory} has tuples in flight that no longer fit the topology: "
        f"{reasons}. Change it back and let them finish, or make them dead letters with "
        "`anybolt dead evict FILE`, or discard all state with --fresh"
    )
