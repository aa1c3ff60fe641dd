"""A redrive as plain events between the supervisor and a worker, mostly without `state:`."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from anybolt.cluster.errors import ControlError, RefusedError
from anybolt.core.checkpoints.redrive import RedriveStatus
from anybolt.core.lifecycle import Lifecycle, Stage
from anybolt.placement.scheduler import schedule
from anybolt.state import letter_queue
from anybolt.state.letter_views import Redriven
from letters.supervising import Call, Pool, Run, line
from state.test_letter_file import words


class Worker:
    def __init__(self):
        self.got, self.lots = [], {}

    def ask(self, verb, arguments, now):
        call = Call()
        if verb == "redrive":
            rows = [row for it in arguments["tuples"] for row in it.rows.unpacked().tuples()]
            self.got += [word for (word,) in rows]
            self.lots[arguments["number"]] = len(rows)
        call.answer(True if verb == "redrive" else RedriveStatus(0, True, self.lots))
        return call

    def settle(self):
        self.lots = dict.fromkeys(self.lots, 0)


@pytest.fixture
def run(topology, path, monkeypatch):
    monkeypatch.setattr(letter_queue, "BATCH_LETTERS", 2)
    path.write_bytes(b"".join(map(line, "abcde")))
    lifecycle = Lifecycle(topology)
    lifecycle.stage, lifecycle.ready = Stage.RUNNING, True
    pool = Pool(topology, schedule(topology, 1), [Worker()])
    return Run(pool, lifecycle, SimpleNamespace(now=0.0))


@pytest.fixture
def worker(run):
    return run.pool.slots[0]


def wait(run, job):
    assert [run.step(job) for _ in range(30)] == [None] * 30


def finish(run, job):
    for _ in range(200):
        run.pool.slots[0].settle()
        if (answer := run.step(job)) is not None:
            return answer
    raise AssertionError("it never ended")


def test_a_batch_waits_for_the_last_and_a_line_for_its_tuple(run, worker, path):
    wait(run, job := run.start("redrive"))
    assert (worker.got, words(path)) == ([*"ab"], [*"abcde"])
    for verb in "redrive", "drop_letters":
        with pytest.raises(ControlError, match="a redrive of dead letters is running"):
            run.step(run.start(verb))
    with open(path, "ab") as file:  # it has failed again, and reads the same
        file.write(line("a"))
    assert finish(run, job) == Redriven(5, 0)
    assert (worker.got, words(path)) == ([*"abcde"], ["a"])
    assert finish(run, run.start("drop_letters", bolt="picky")) == 1
    assert run.logged == [
        {"kind": "redrive", "count": 5, "staying": 0},
        {"kind": "drop", "count": 1, "bolt": "picky"},
    ]


def test_the_letters_of_a_lost_worker_stay(run, worker, path):
    wait(run, job := run.start("redrive"))
    worker.lots.clear()
    with pytest.raises(ControlError, match=r"with 3 sent: 2 were .* may have been delivered"):
        finish(run, job)
    assert words(path) == [*"ab"]


def test_it_waits_out_an_outage(run, worker, path):
    wait(run, job := run.start("redrive"))
    run.poller.now += 1000
    wait(run, job)
    assert (finish(run, job), worker.got, path.exists()) == (Redriven(5, 0), [*"abcde"], False)


def test_with_state_an_outage_takes_two_batches_however_often_it_is_tried(run, worker):
    run.pool.topology = replace(run.pool.topology, state="state")
    for _ in range(2):
        wait(run, job := run.start("redrive"))
        run.poller.now += 31
        with pytest.raises(ControlError, match="4 of its tuples have not settled for 30 s"):
            wait(run, job)
    assert worker.got == [*"abcd"]


def test_it_waits_out_a_reload_and_goes_on_with_the_new_topology(run, worker, path):
    wait(run, job := run.start("redrive"))
    run.lifecycle.change, run.poller.now = "reloading", 1000
    worker.settle()
    wait(run, job)
    assert worker.got == [*"ab"]
    run.pool.topology, run.pool.slots = replace(run.pool.topology, warnings=("new",)), [Worker()]
    run.lifecycle.change = None
    assert (finish(run, job), run.pool.slots[0].got) == (Redriven(5, 0), [*"cde"])


@pytest.mark.parametrize("ends_first", [False, True])
def test_a_stop_leaves_listed_just_what_was_not_sent(run, worker, path, ends_first):
    wait(run, job := run.start("redrive"))
    run.lifecycle.stop(0)
    if ends_first:
        worker.settle()
        run.step(job)
        job.close()
    else:
        with pytest.raises(ControlError, match="with 2 sent: the topology 't' is ending"):
            finish(run, job)
    assert (worker.got, words(path)) == ([*"ab"], [*"cde"])


def test_an_empty_reason_selects_nothing(run):
    with pytest.raises(RefusedError):
        run.start("drop_letters", reason="")
