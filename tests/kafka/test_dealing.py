"""Where a task begins. The deal and the marks are stored formats, so their values are pinned."""

import pytest

from anybolt.connectors.kafka.dealing import Committed, Mark, Starts, task_for

P = ("t", 1)
PLAIN, OURS, THEIRS = (Committed(7, mark) for mark in (None, Mark("us", 1), Mark("them", 1)))


def test_the_deal_is_even_and_never_changes():
    assert [task_for(("events", n), 3) for n in range(6)] == [1, 2, 0, 1, 2, 0]


def test_a_mark_names_the_directory_and_other_metadata_is_no_mark():
    assert str(Mark("5f0c", 17)) == "anybolt 5f0c 17"
    assert Mark.parse("anybolt 5f0c 17") == Mark("5f0c", 17)
    assert not any(map(Mark.parse, [None, "", "anybolt", "anybolt 5f0c soon", "other 5f0c 17"]))


@pytest.mark.parametrize("later", [Mark("a", 2), Mark("c", 1)])
def test_exactly_one_of_two_runs_yields(later):
    assert later.yields_to(Mark("b", 1)) and not Mark("b", 1).yields_to(later)


@pytest.mark.parametrize(
    ("stored", "fresh", "group", "is_new", "start"),
    [
        ({P: 3, "t": 2}, False, PLAIN, False, 3),
        ({}, False, PLAIN, False, 7),
        ({}, False, THEIRS, False, 7),
        ({}, False, None, False, "latest"),
        ({}, True, PLAIN, False, "latest"),
        ({}, True, THEIRS, False, "latest"),
        ({}, True, OURS, False, 7),
        ({}, False, None, True, "earliest"),
        ({"t": 1}, False, None, False, "earliest"),
        ({"t": 0}, False, None, False, "earliest"),
    ],
)
def test_state_comes_before_the_group_and_that_before_start(stored, fresh, group, is_new, start):
    assert Starts(stored, "latest", "us", fresh).choose(P, group, is_new) == start


def test_the_group_is_not_asked_about_a_topic_that_state_has_seen():
    assert [Starts(s, "latest").needs_group(P) for s in ({}, {"t": 0}, {"t": 1})] == [1, 1, 0]
