"""Windows give a batch job's results on every seed, and do not without any one of the rules.

ANYBOLT_TEST_SEEDS=2000 makes the long version.
"""

import dataclasses
import math
import os
from collections import Counter
from functools import partial
from itertools import cycle, product

import pytest
from msgspec.structs import replace

from anybolt.core.executors.executor import Executor
from anybolt.core.executors.origins import Origins
from anybolt.core.executors.tally import Tally
from anybolt.core.executors.timing import Timing
from anybolt.core.watermarks import frontier
from anybolt.core.watermarks.frontier import Frontier
from anybolt.core.watermarks.keeper import Keeper
from anybolt.core.watermarks.paths import Catchment
from anybolt.core.watermarks.sweeps import Sweeper
from anybolt.core.watermarks.watermarks import Watermarks
from core.test_exactly_once import FAULTS, nothing
from core.time_simulation import FEEDS, SHAPES, World

SEEDS = int(os.environ.get("ANYBOLT_TEST_SEEDS", len(SHAPES) * len(FEEDS)))


@pytest.mark.timeout(60 + 2 * SEEDS)
def test_nothing_is_late_and_the_watermark_moves_whatever_goes_wrong():
    seen = Counter()
    for seed, (shape, feed) in zip(range(SEEDS), cycle(product(SHAPES, FEEDS))):
        try:
            seen += World(seed, [shape], [feed]).run().seen
        except AssertionError as error:
            error.add_note(f"seed {seed}, {shape}, {feed}")
            raise
    assert seen.keys() >= FAULTS | {"restored tuples"}


def changed(owner, name, change):
    """The method's result passes through `change`, with its arguments."""
    method = getattr(owner, name)
    return owner, name, lambda *arguments: change(method(*arguments), *arguments)


def the_quickest(found, keeper, bolt, *_):
    return set(sorted(found[0], key=bolt.frontier.time_of)[-1:]), found[1]


def only_heard(found, keeper, bolt, *_):
    return found[0] & bolt.frontier.heard.keys(), found[1]


def the_first_anchors(_, origins, emit, held, parents):
    arrival = held.arrivals.get(int(held.firsts(parents)[0]))
    return arrival and arrival.origin


def without_retries(executor, time):
    arrivals = executor.held.arrivals.values()
    return executor.inbox.has_any_from(time) or any(it.queued_at <= time for it in arrivals)


def all_at_once(_, sweeper, sweep, now):
    sweeper._swept |= {(name, worker) for name in sweep.components for worker in range(3)}


def as_if_not_awaited(catchment_of, bolt, topology, timings, _):
    return catchment_of(bolt, topology, timings, False)


def as_if_last(step):
    return lambda keeper, orders, *rest: step(keeper, replace(orders, keep_open=False), *rest)


# Each takes a rule out, and names the runs that should show it.
RULES = {
    "the slowest origin counts": (changed(Keeper, "_live_and_idle", the_quickest), {}),
    "unread origins are listed": (changed(Keeper, "_live_and_idle", only_heard), {}),
    "a partition is an origin": ((Origins, "of_loose", lambda _, emit: ("source", "p0")), {}),
    "mixed anchors make a new origin": (
        changed(Origins, "inherited", the_first_anchors),
        {"mixing": 1},
    ),
    "lateness is subtracted": ((Frontier, "less_lateness", lambda _, time: time), {}),
    "an origin becomes idle": ((Frontier, "is_idle", nothing), {"feeds": ["quits"]}),
    "an idle origin catches up": ((Origins, "catch_up", lambda *_: ()), {"feeds": ["neglect"]}),
    "a pause of all makes none idle": ((frontier, "_PAUSE_SHARE", 100), {"feeds": ["pause"]}),
    "a sweep waits for tuples": ((Executor, "has_input_from", nothing), {}),
    "a sweep waits for retries": ((Executor, "has_input_from", without_retries), {}),
    "a sweep goes in order": (changed(Sweeper, "begin", all_at_once), {}),
    "a window clears it after closing": (
        (Timing, "is_behind", False),
        {"shapes": ["chain"], "feeds": ["steady"]},
    ),
    "a stop ends the sweeps": ((Watermarks, "_is_paused", lambda _: False), {}),
    "a floor holds the window below": (
        changed(Catchment, "of", lambda found, *_: dataclasses.replace(found, floors=[])),
        {"shapes": ["join", "diamond"]},
    ),
    "a window with no input borrows times": (
        (Keeper, "_heard_below", lambda *_: []),
        {"shapes": ["side"], "feeds": ["alone"]},
    ),
    "one that borrows waits for the window above": (
        (Catchment, "of", partial(as_if_not_awaited, Catchment.of)),
        {"shapes": ["deep"]},
    ),
    "outliers are suspect": ((Tally, "_ceiling", lambda *_: math.inf), {"feeds": ["outlier"]}),
    "a majority is believed": ((Frontier, "_believe_the_majority", nothing), {"feeds": ["millis"]}),
    "a later run may go on": ((Keeper, "step", as_if_last(Keeper.step)), {"feeds": ["cron"]}),
}
# Few seeds show these, so one that did is tried first.
LIKELY_SEEDS = {
    "unread origins are listed": [21],
    "a sweep waits for retries": [6],
    "a stop ends the sweeps": [5],
}


@pytest.mark.parametrize("rule", RULES)
def test_the_simulation_goes_wrong_without(rule, monkeypatch):
    patch, options = RULES[rule]
    monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match=r"late tuple|stalled|no watermark|batch job"):
        for seed in [*LIKELY_SEEDS.get(rule, []), *range(120)]:
            World(seed, **options).run()
