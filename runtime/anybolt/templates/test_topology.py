"""Run these with `pytest`. They start the real bolts, and touch no input or output file."""

from pathlib import Path

from anybolt.testing import BoltHarness, TopologyHarness

TOPOLOGY = Path(__file__).with_name("topology.yaml")


def test_split_emits_each_word_in_lower_case() -> None:
    with BoltHarness(TOPOLOGY, "split") as split:
        step = split.feed(["Two  words"])
    assert step.emitted == [["two"], ["words"]]
    assert step.acked == [["Two  words"]]


def test_each_word_is_reported_with_its_total_so_far() -> None:
    with TopologyHarness(TOPOLOGY) as topology:
        report = topology.feed(["to be"], ["or to"]).to("report")
    assert sorted(report) == [["be", 1], ["or", 1], ["to", 1], ["to", 2]]
