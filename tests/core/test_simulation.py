from collections import Counter

import pytest

from anybolt.core.acking.acker import Acker
from anybolt.core.executors.held import Held
from core.simulation import World


@pytest.mark.parametrize("first_seed", range(0, 1000, 100))
def test_every_root_gets_one_true_verdict_whatever_goes_wrong(first_seed):
    seen = Counter()
    for seed in range(first_seed, first_seed + 100):
        try:
            seen += World(seed).run().seen
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    assert seen.keys() == {"ack", "fail", "crash", "dead letter", "broken link", "dead worker"}


def test_with_no_faults_every_root_is_acked():
    for seed in range(50):
        assert World(seed, faults=False).run().seen.keys() == {"ack"}


def test_the_simulation_catches_an_acker_that_forgets_children(monkeypatch):
    monkeypatch.setattr(Held, "add_children", lambda held, places, edges: held.refs[places] * 0)
    with pytest.raises(AssertionError, match="acked before its tree was done"):
        for seed in range(50):
            World(seed).run()


def test_the_simulation_catches_an_acker_that_takes_a_fail_for_an_ack(monkeypatch):
    fail = Acker.fail
    monkeypatch.setattr(Acker, "fail", lambda acker, refs, _: fail(acker, refs, None))
    with pytest.raises(AssertionError, match="acked before its tree was done"):
        for seed in range(50):
            World(seed, workers=1).run()
