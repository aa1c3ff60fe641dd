"""An exact sink never guesses its number."""

import pytest

from anybolt.connectors.kafka.numbers import Number, NumberError

MADE = 1_800_000_000
ID = f"{MADE:08x}0123456789abcdef-0"
DAY = 24 * 3600


@pytest.mark.parametrize(
    ("acked", "last", "age", "stored", "own"),
    [
        (5, 9, 0, 7, 7),
        (5, 9, 0, 2, 5),  # it ran with `exact: false` since
        (5, 5, 9 * DAY, None, 5),
        (0, 0, 9 * DAY, None, 0),
        (0, 9, DAY - 1, None, 0),
    ],
)
def test_its_own_number_is_the_stored_one_or_the_acked_one(acked, last, age, stored, own):
    number = Number(ID, acked, last, MADE + age)
    number.found(stored)
    assert number.own == own


@pytest.mark.parametrize(
    ("sink_id", "acked", "age"), [(ID, 5, 0), (ID, 0, DAY), (ID, 0, -DAY), ("untimed-0", 0, 0)]
)
def test_a_missing_number_ends_the_run_while_tuples_are_in_doubt(sink_id, acked, age):
    with pytest.raises(NumberError, match=f"whether tuples {acked + 1} to 9 were written"):
        Number(sink_id, acked, 9, MADE + age).found(None)


def test_a_commit_is_in_doubt_until_it_has_returned():
    number = Number(ID, 0, 0, MADE)
    number.received(4)
    number.committing(4)
    with pytest.raises(NumberError, match="tuples 1 to 4"):
        number.found(None)
    number.committed()
    number.found(None)
    assert number.own == 4
    with pytest.raises(NumberError, match="has lost the records"):
        number.found(3)


def test_a_number_that_the_host_never_sent_shows_an_older_directory():
    with pytest.raises(NumberError, match="older copy"):
        Number(ID, 5, 9, MADE).found(10)
