"""Real kills, each just after the receiver has kept a request and before it answers."""

import random
import threading
from queue import Queue

from exact.killer import SEED, below
from runtime.project import send_signal
from write_http.receiver import refusing

COUNT = 4000
BAD = set(range(5, COUNT - 100, 211))


def senders_below(pid):
    return [it for it, command in below(pid).items() if "write_http.bolt" in command]


def test_each_tuple_arrives_once_through_kills_and_changed_options(project, receiver):
    rng, waiting = random.Random(SEED), Queue()
    # Those beside a bad row come while its batch is being halved.
    chosen = [n + offset for n, offset in zip(rng.sample(sorted(BAD), 8), [-1, 1, 2, 100] * 2)]
    points = dict.fromkeys(chosen, True)
    kills = len(points)

    def after(post):
        for number in post.numbers:
            if points.pop(number, False):
                waiting.put(killed := threading.Event())
                killed.wait(60)

    receiver.before, receiver.after = refusing(BAD), after
    project.keep_state()
    project.lines(COUNT)
    project.post(receiver, {"tasks": 2, "parallelism": 1}, batch=16, concurrency=4)
    while kills:
        with project.started() as run:
            for is_whole_run in (False, True):
                killed, kills = waiting.get(timeout=90), kills - 1
                for victim in [run.pid] * is_whole_run + senders_below(run.pid):
                    send_signal(victim)
                killed.set()
        project.change(batch=rng.choice([1, 7, 50]), concurrency=rng.choice([1, 8]))
        project.topology["bolts"]["post"]["tasks"] += 1
    project.run(status=None)
    assert not receiver.conflicts
    assert sorted(receiver.numbers()) == sorted(set(range(COUNT)) - BAD)
    assert sorted(int(it["tuple"][0]) for it in project.records("t.dead.jsonl")) == sorted(BAD)
