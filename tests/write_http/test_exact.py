"""Each tuple is received once, or is a dead letter, whatever happens and whenever."""

import os

import pytest

from write_http.simulation import Simulation

SEEDS = int(os.environ.get("ANYBOLT_TEST_SEEDS", 300))


@pytest.mark.parametrize("numbered", [True, False], ids=["crashes", "outages without state"])
def test_seeded_histories(numbered):
    for seed in range(SEEDS):
        simulation = Simulation(seed, numbered)
        try:
            simulation.run()
            simulation.check()
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
