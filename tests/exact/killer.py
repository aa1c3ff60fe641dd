"""Kills the processes of a word chain at random, while tuples are moving."""

import os
import random
import re
import subprocess
import time
from collections import Counter, defaultdict

from runtime.project import send_signal
from support import wait_until

KILLS = int(os.environ.get("ANYBOLT_TEST_KILLS", 10))
SEED = int(os.environ.get("ANYBOLT_TEST_SEED", 1))
# What their command lines look like.
COMPONENTS = {
    "source": r"-m anybolt\.connectors\.files\.spout",
    "split": r"split_\.py",
    "script's host": r"-m anybolt\.connectors\.script",
    "script": r"^\S*sed s/w/W/",
    "count": r"count_\.py",
    "sink": r"-m anybolt\.connectors\.files\.bolt",
}
WORKER = r"-m anybolt\.cluster\.hosting\.worker_main"


def below(*roots):
    """The id and command line of every descendant."""
    table = subprocess.check_output(["ps", "-A", "-ww", "-o", "ppid=,pid=,args="], text=True)
    children = defaultdict(dict)
    for parent, pid, command in (line.split(None, 2) for line in table.splitlines()):
        children[int(parent)][int(pid)] = command
    found, parents = {}, list(roots)
    while parents:
        found |= (own := children[parents.pop()])
        parents += own
    return found


class Killer:
    """`roots` gives the ancestors of all victims, and `check` raises if the run has ended."""

    def __init__(self, chain, roots, check):
        self._chain, self._roots, self._check = chain, roots, check
        self.rng = random.Random(SEED)
        self._kills, self._in_recovery = Counter(), 0
        self._on_the_way = []

    def find(self, pattern):
        return [pid for pid, line in below(*self._roots()).items() if re.search(pattern, line)]

    def one_of(self, pattern):
        """A way to strike, for `go`."""
        return lambda: self.kill(
            self.rng.choice(wait_until(lambda: self._check() or self.find(pattern)))
        )

    def kill(self, *victims, how=send_signal):
        """A kill counts only if words that were fed before it have not come out after it."""
        fed = self._chain.fed
        for victim in victims:
            how(victim)
        if (behind := fed - self._chain.written()) > 0:
            self._on_the_way.append(behind)

    def go(self, strikes, patience=90):
        """Each strike calls `kill`, and each kind counts once before any comes again.

        Most wait until tuples flow again. One in five comes during the recovery from the last.
        """
        deck, flowing = [], False
        while (count := len(self._on_the_way)) < KILLS:
            deck = deck or self.rng.sample(sorted(strikes), len(strikes))
            flowing = not flowing or self.rng.random() < 0.75
            if flowing:
                self._chain.await_flow(self._check, patience)
            time.sleep(self.rng.uniform(0, 0.2))  # It only varies the moment.
            strikes[deck[-1]]()
            assert self._chain.written() <= self._chain.fed, "more rows than words"
            if len(self._on_the_way) > count:
                self._kills[deck.pop()] += 1
                self._in_recovery += not flowing
        self._chain.await_flow(self._check, patience)

    def __str__(self):
        behind = sorted(self._on_the_way)
        return (
            f"seed {SEED}, {self._chain.fed:,} words, kills {dict(self._kills)}, of which "
            f"{self._in_recovery} during a recovery; words on their way at a kill: at least "
            f"{behind[0]:,}, median {behind[len(behind) // 2]:,}"
        )
