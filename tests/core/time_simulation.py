"""Event time on the real engines and store, through all the faults of exact_simulation.py.

source -> parse -> mix -> upper -> relay -> lower -> sink. `upper` is a window or a join. In a
diamond, `mix` feeds `lower` too. With a side, so does a spout of its own. `deep` has a side
too, and one more window, `middle`, just below `upper`.
"""

import math
from bisect import bisect_right

from anybolt.core.lifecycle import Lifecycle
from anybolt.topology.model import Component, Input, Topology
from core import exact_simulation
from core import time_clients as clients
from core.time_clients import IDLE_SECS, LATENESS, WITHIN

EPOCH = 1_800_000_000
PACE = 10  # units of event time to a second
BACKLOG_SECS, SILENT_AT, END_AT = 4, 19, 24
SHAPES = ("chain", "join", "diamond", "side", "deep")
FEEDS = ("steady", "skew", "noise", "quits", "alone", "pause", "files", "outlier", "millis", "cron")
FEEDS += ("neglect",)
OWNERS = {"p0": ("source", 0), "p1": ("source", 0), "p2": ("source", 1), "p3": ("side", 0)}


class World(exact_simulation.World):
    clock_zero = EPOCH

    def __init__(self, seed, shapes=SHAPES, feeds=FEEDS, mixing=None):
        super().__init__(seed)
        rng = self.rng
        self.shape, self.feed = rng.choice(shapes), rng.choice(feeds)
        self.kinds = {
            "source": clients.Source,
            "side": clients.PlainSource,
            "parse": clients.Relay,
            "mix": clients.Mixer,
            "upper": clients.Join if self.shape == "join" else clients.Window,
            "middle": clients.Window,
            "relay": clients.Relay,
            "lower": clients.Window,
            "sink": clients.Results,
        }
        self.hardship = rng.choice([1, 0.3, 0.1])  # with less, time moves on between the faults
        self.keys = rng.choice([range(3), [0] * 12 + [1, 2]])
        self.is_skewed = self.feed in ("skew", "pause", "cron")
        self.mixing = 0 if self.is_skewed else mixing or rng.choice([0, 0.5, 1])
        self.sizes = {"upper": rng.choice([2, 12]), "lower": rng.choice([2, 24])}
        self.sizes |= {"middle": 4} if self.shape == "deep" else {}
        self.has_side = self.shape in ("side", "deep")
        has_raw_input = self.has_side or self.shape == "diamond"
        self.lateness = {"upper": LATENESS, "middle": 0, "lower": LATENESS * has_raw_input}
        self.base = EPOCH * (1000 if self.feed == "millis" else 1)
        names = list(OWNERS)[: 4 if self.has_side else 3]
        self.odd = rng.choice(names[:3] if self.feed in ("noise", "neglect") else names)
        self.partitions = {name: list(self.arrivals(name)) for name in names}
        self.reached, self.keeps_open, self.runs = {}, False, 0
        self.at(SILENT_AT - 0.5, self.check_progress, SILENT_AT - 3)
        self.at(END_AT - 0.5, self.check_progress, SILENT_AT)

    # The input

    def arrivals(self, partition):
        """Each tuple, with the second at which it reaches its source."""
        rng, feed, is_odd = self.rng, self.feed, partition == self.odd
        last = "p3" if self.has_side else "p2"
        for tick in range(-BACKLOG_SECS * PACE, SILENT_AT * PACE):
            at, is_due = tick / PACE, tick % 6 == 0
            if not (is_due or rng.random() < 0.1) or (feed == "pause" and 11 < at < 15.5):
                continue
            quits = is_odd if feed in ("quits", "files") else feed == "alone" and partition != last
            if quits and at > 6:
                return
            time = self.base + tick - rng.choice([0, LATENESS, rng.randrange(LATENESS)])
            time -= 600 * (self.is_skewed and is_odd)
            kind = "left" if partition in ("p0", "p3") else "right"
            if is_odd and feed == "noise" and rng.random() < 0.95:
                kind = "noise"
            elif not is_due and at < 2 and partition != "p3" and rng.random() < 0.03:
                kind = "poison"
            elif not is_due and at > 3 and feed in ("outlier", "millis") and rng.random() < 0.1:
                time *= 1000
            at = 0 if is_odd and feed == "files" else at
            yield at, (time, rng.choice(self.keys), rng.randrange(1, 999), kind)

    def partitions_of(self, spout, index):
        return [it for it in self.partitions if OWNERS[it] == (spout, index)]

    def end_of(self, partition):
        return bisect_right(self.partitions[partition], self.now, key=lambda it: it[0])

    def is_neglected(self, partition):
        """Its source reads it only when told to catch up, for long enough to make it idle."""
        return self.feed == "neglect" and partition == self.odd and 3 < self.now < 12

    def has_ended(self, partition):
        return self.now >= END_AT or (self.feed == "files" and partition == self.odd)

    def delay(self, longest):
        """Once the faults are over, the backlog goes quickly."""
        is_slow = self.now < exact_simulation.FAULTS_END and self.hardship == 1
        return super().delay(longest if is_slow else longest / 8)

    def chance(self, probability):
        return super().chance(probability * self.hardship)

    def note_arrival(self, tuples, order):
        pass

    # The runs

    def make_topology(self, folder):
        sources = {"source": [], "side": []} if self.has_side else {"source": []}
        more = ["side"] * self.has_side + ["mix"] * (self.shape == "diamond")
        sources |= {"parse": ["source"], "mix": ["parse"], "upper": ["mix"]}
        deep = {"middle": ["upper"], "relay": ["middle"]}
        sources |= deep if self.shape == "deep" else {"relay": ["upper"]}
        sources |= {"lower": ["relay", *more], "sink": ["lower"]}
        components = {}
        for name, above in sources.items():
            grouping = {"grouping": "fields", "by": ("key",)} if name in self.sizes else {}
            tasks = 1 if name == "side" else 2
            components[name] = Component(
                name=name,
                role="bolt" if above else "spout",
                streams={"default": ("time", "key", "value", "kind", "order")},
                inputs=tuple(Input(source=it, **grouping) for it in above),
                parallelism=self.rng.randint(1, tasks),
                tasks=tasks,
                command=("simulated",),
                stateless=True,
            )
        config = {"topology.message.timeout.secs": 2, "topology.max.retries": 8}
        return Topology(name="t", directory=folder, components=components, config=config, state="s")

    def make_lifecycle(self):
        if self.feed == "cron" and self.runs:
            self.now += 1.5
        self.keeps_open, self.runs = self.feed == "cron" and self.now < END_AT, self.runs + 1
        return Lifecycle(self.topology, keep_open=self.keeps_open)

    # The result

    def rows(self, partitions, until=math.inf):
        arrivals = [it for name in partitions for it in self.partitions[name]]
        return [row for at, row in arrivals if at <= until and row[3] in ("left", "right")]

    def check_progress(self, until):
        """The watermarks have followed all that had arrived by then, but for idle origins."""
        until -= 4 * (self.feed == "cron")
        recent = {
            name: [row[0] for at, row in arrivals if until - IDLE_SECS - 1.5 < at <= SILENT_AT]
            for name, arrivals in self.partitions.items()
            for arrivals in [[it for it in arrivals if it[1][3] in ("left", "right")]]
        }
        latest = {
            name: max(
                (it[0] for it in self.rows([name], until) if it[0] < 2 * self.base), default=0
            )
            for name in self.partitions
            if recent[name]
        }
        slowest = min(latest.values())
        # In silence no origin becomes idle, and that goes for a task which has mixed some, too.
        slack = {"upper": LATENESS + PACE * (IDLE_SECS + 1.5) * bool(self.mixing)}
        slack["lower"] = slack["upper"] + LATENESS + WITHIN + 2 * self.sizes["upper"] + PACE
        slack["middle"] = slack["lower"]
        slack["lower"] += 2 * self.sizes.get("middle", 0)
        for (name, _), watermark in self.reached.items():
            assert watermark >= slowest - slack[name], f"{name}: the watermark has stalled"
        assert len(self.reached) == 2 * len(self.sizes) or slowest == 0, (
            "a window has had no watermark"
        )

    def batch_result(self):
        rows = self.rows(["p0", "p1", "p2"])
        if self.shape == "join":
            pairs = [[it for other in rows if (it := clients.pair(row, other))] for row in rows]
            middle = [row for row, its in zip(rows, pairs) if not its]
            middle += [it for row, its in zip(rows, pairs) if row[3] == "left" for it in its]
        else:
            middle = clients.sums(rows, self.sizes["upper"])
        if self.shape == "deep":
            middle = clients.sums(middle, self.sizes["middle"])
        more = rows if self.shape == "diamond" else self.rows(self.partitions.keys() & {"p3"})
        return clients.sums(middle + more, self.sizes["lower"])

    def check(self):
        assert not self.doubts, self.doubts
        assert sorted(self.written) == self.batch_result(), "the results are not a batch job's"
