"""What a window bolt does at stops, crashes, errors and mistakes, in both clients."""

import time

import pytest

TEN = {"by": "time", "size": 10}


def test_a_result_leaves_in_the_step_that_removes_its_window_and_never_again(host):
    bolt = host(TEN).start()
    bolt.send(["a", 1, "x"], ["a", 12, "y"])
    result = ["a", 0, 10, ["x"], False]
    assert bolt.rows() == [result]
    assert bolt.closed_with(result) == [["anybolt.window", 0, "a"]]

    bolt.start().end(finished=True)
    assert bolt.rows() == [result, ["a", 10, 20, ["y"], True]]


def test_a_result_is_copied_when_it_is_emitted(host):
    bolt = host(TEN).start()
    bolt.send(["a", 1, "reuse"], ["a", 12, "y"])
    assert [row[3] for row in bolt.rows()] == [["reuse"], ["reuse", "more"]]


def test_sliding_windows_that_start_from_one_list_do_not_share_it(host):
    bolt = host(TEN | {"slide": 5}).start()
    bolt.send(["a", 7, [1]], ["a", 8, 2], ["a", 11, 3])
    bolt.end(finished=True)
    assert [row[3] for row in bolt.rows()] == [[1, 2], [1, 2, 3], [3]]


def test_sliding_windows_that_take_in_one_list_later_do_not_share_it(host):
    bolt = host(TEN | {"slide": 5}).start()
    bolt.send(["a", 6, 0], ["a", 7, [1]], ["a", 8, [2]])
    bolt.end(finished=True)
    assert [row[3] for row in bolt.rows()] == [[0, [1, 2]], [0, [1, 2]]]


def test_a_fold_that_changes_its_input_changes_no_other_window(host):
    bolt = host(TEN | {"slide": 5}).start()
    bolt.send(["a", 7, ["grow"]])
    bolt.end(finished=True)
    assert [row[3] for row in bolt.rows()] == [["grow", "grown"]] * 2


def test_a_replay_that_newer_tuples_overtake_after_a_crash_is_not_late(host):
    bolt = host(TEN).start()
    bolt.send(["a", 1, "acked"])
    bolt.start()
    bolt.send(["a", 50, "newer"], ["a", 2, "replayed"])
    bolt.until(bolt.rows)  # Time moves on again by itself.
    assert bolt.rows() == [["a", 0, 10, ["acked", "replayed"], False]]


def test_clock_windows_close_with_no_input_and_no_tick(host):
    bolt = host({"size": 0.5, "slide": 0.25}).start()
    before = time.time()
    bolt.send(["a", None, 1])
    after = time.time()
    bolt.until(lambda: len(bolt.rows()) == 2)
    first, second = bolt.rows()
    assert first[3:] == second[3:] == [[1], False]
    assert second[1] - first[1] == 0.25
    assert second[1] <= after
    assert before < first[2] < second[2] <= time.time()


def test_a_clock_window_stays_open_across_a_stop(host):
    bolt = host({"size": 1e12})
    for n, finished in ((1, False), (2, True)):
        bolt.start().send(["a", None, n])
        bolt.end(finished)
    assert bolt.rows() == [["a", 0, 1e12, [1, 2], True]]


def test_a_later_run_does_not_reopen_what_the_end_of_input_closed(host):
    bolt = host(TEN, {"by": "count", "size": 4, "slide": 2})
    for rows in ([["a", 1, 1]], [["a", 2, 2], ["a", 11, 3]]):
        bolt.start()
        for index in (0, 1):
            bolt.send(*rows, index=index)
        bolt.end(finished=True)
    assert bolt.rows() == [["a", 0, 10, [1], True], ["a", 10, 20, [3], True]]
    assert bolt.rows("late") == [["a", 2, 2]]
    assert bolt.rows(index=1) == [["a", 0, 4, [1], True], ["a", 2, 6, [2, 3], True]]


def test_with_no_state_a_stop_closes_the_open_windows(host):
    bolt = host(TEN, state=False).start()
    bolt.send(["a", 1, 1], ["a", 11, 2])
    bolt.end(finished=False)
    assert bolt.rows() == [["a", 0, 10, [1], False], ["a", 10, 20, [2], True]]


def test_a_silent_upstream_task_holds_windows_open_only_until_it_is_idle(host):
    bolt = host(TEN | {"idle_secs": 1e9}, TEN | {"idle_secs": 0.01}, sources=2).start()
    at = 0
    while not bolt.rows(index=1):
        at += 10
        for index in (0, 1):
            bolt.send(["a", at, at], index=index)
    assert bolt.rows(index=0) == []


def test_errors_spoil_no_other_window(host):
    bolt = host(TEN | {"slide": 5}).start()
    bolt.send(["a", 7, 1], ["a", 8, "bad fold"], ["b", 9, "bad close"], ["a", 30, 2])
    assert (bolt.acked, len(bolt.failed)) == ([1, 3, 4], 1)
    assert bolt.rows() == [["a", 0, 10, [1], False], ["a", 5, 15, [1], False]]
    assert bolt.rows("dead") == [["b", 0, 10, ["bad close"]], ["b", 5, 15, ["bad close"]]]
    assert ["anybolt.window", 0, "b"] in bolt.closed_with(bolt.rows("dead")[0])


def test_times_are_numbers_or_iso_8601(host):
    good = [
        86400,
        "1970-01-02",
        "1970-01-02T00:00",
        "1970-01-02 00:00:09.999999999Z",
        "1970-01-02T05:30:01+05:30",
        "1970-01-01T23:00:00-0100",
        "1970-01-02T01:00:00+01",
    ]
    bad = [None, True, "86400", "soon", "1970-02-30", "1970-13-01", "1970-01-02T24:00", [1]]
    bad += [float("nan"), float("inf"), 1e25, 10**400]
    bolt = host(TEN).start()
    bolt.send(*(["a", at, n] for n, at in enumerate(good + bad)))
    bolt.end(finished=True)
    assert bolt.rows() == [["a", 86400, 86410, list(range(len(good))), True]]
    assert [fail["kind"] for fail in bolt.failed] == ["never"] * len(bad)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({}, {}, "`size` must be a positive number"),
        ({"by": "count", "size": 2.5}, {}, "whole number"),
        ({"size": 1, "slide": 2}, {}, "`slide` cannot exceed `size`"),
        ({"size": 1, "lateness": 2}, {}, "`lateness` needs"),
        (TEN | {"time_field": "when"}, {}, "but up has"),
        (TEN, {"late": None}, "late tuples need a stream"),
    ],
)
def test_mistakes_end_the_run_before_any_tuple(host, settings, options, message):
    bolt = host(settings, **options)
    with pytest.raises(EOFError, match=message):
        bolt.start()
    assert bolt.process.wait() == 78


def test_stored_windows_of_another_size_are_refused(host):
    bolt = host(TEN).start()
    bolt.settings = [TEN | {"size": 20}]
    with pytest.raises(EOFError, match="Change them back"):
        bolt.start()
