"""How far a worker is from rest, and dropping what is left when time runs out."""

import math

import numpy as np

from anybolt.core.acking.acker import Acker
from anybolt.core.acking.verdicts import Concluder
from anybolt.core.effects import Abort, Effect, Notice
from anybolt.core.executors.executor import Phase
from anybolt.core.executors.graph import Network, Node
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.lifecycle import Orders, Status
from anybolt.core.routing.sender import Traffic


def status_of(network: Network, orders: Orders, activity: int, now: float) -> Status:
    nodes = network.nodes.values()
    spouts = [node.source for node in nodes if node.executor.is_spout]
    to_clean = network.stations[orders.clean].nodes if orders.clean else []
    cleaned = all(it.executor.cleaned and not it.executor.is_cleaning for it in to_clean)
    active_at = max((source.idle_since(now) for source in spouts), default=-math.inf)
    return Status(
        ready=not any(node.executor.is_awaited for node in nodes),
        done=all(source.done for source in spouts),
        blocked=any(source.blocked for source in spouts),
        still=all(source.is_still(now) for source in spouts),
        settled=all(map(_is_settled, nodes))
        and not any(inbox.queued or inbox.unread for inbox in network.links),
        idle_secs=now - active_at,
        activity=activity,
        cleaned=orders.clean if cleaned else None,
        abandoned=orders.abandon,
    )


def abandon(
    network: Network,
    acker: Acker[Roots],
    traffic: Traffic,
    concluder: Concluder,
    effects: list[Effect],
    now: float,
) -> None:
    for executor, node in network.nodes.items():
        if executor.is_cleaning:
            effects.append(Abort(f"{executor.name!r} did not finish its cleanup in time"))
        if executor.held.count:
            text = f"still held {executor.held.count:,} tuples when the time to drain ran out"
            effects.append(Notice("warning", text, executor))
            executor.held.remove(executor.held.everything())
            executor.never_settles = not executor.stats.acked
        if retrier := node.source.retrier:
            traffic.losses.unfinished += node.source.pending
            for roots in retrier.give_up():
                node.source.drop(roots, roots.count, now)
    for inbox in set(network.inboxes.values()):
        for batch in inbox.drain():
            traffic.losses.unfinished += batch.rows.count
            traffic.return_credit(batch)
    waiting, stopped = traffic.turns.give_up(), Failure("the topology was stopped")
    concluder.conclude(now)
    acker.fail_all(stopped)
    acker.verdicts += [(request, np.arange(1), stopped) for request in waiting]
    for roots, rows, failure in acker.verdicts:
        if roots.source.retrier:
            roots.source.drop(roots, len(rows), now)
        elif failure and not roots.aborted_by:  # those have had their verdict
            roots.source.conclude(roots, roots.serials[rows], failure.reason, now)
    acker.verdicts.clear()


def _is_settled(node: Node) -> bool:
    executor = node.executor
    return (
        executor.at_rest
        and not node.source.pending
        and not (node.source.has_verdicts and executor.phase is not Phase.GONE)
        and not (node.feeder.unflushed and executor.phase is Phase.RUNNING)
        and (not executor.held.count or executor.never_settles)
    )
