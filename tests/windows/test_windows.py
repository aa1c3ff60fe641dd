"""What a window bolt does at stops, crashes, errors and mistakes, in both clients."""

import math
import time

import pytest

from anybolt_client import late_reason

TEN = {"by": "time", "size": 10}


def test_a_result_leaves_in_the_step_that_removes_its_window_and_never_again(host):
    bolt = host(TEN).start()
    bolt.send(["a", 1, "x"], ["a", 12, "y"])
    bolt.advance()
    result = ["a", 0, 10, ["x"], False]
    assert bolt.rows() == [result]
    assert bolt.closed_with(result) == [["anybolt.window", 0, "a"]]

    bolt.start().end(finished=True)
    assert bolt.rows() == [result, ["a", 10, 20, ["y"], True]]


def test_a_result_is_copied_when_it_is_emitted(host):
    bolt = host(TEN).start()
    bolt.send(["a", 1, "reuse"], ["a", 12, "y"])
    bolt.advance()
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


def test_a_window_whose_value_is_a_number_gets_its_own_lists_too(host):
    bolt = host({"by": "time", "size": 3, "slide": 1, "pops": True}).start()
    bolt.send(["a", 5, [1, 2, 3]])
    bolt.end(finished=True)
    assert [row[3] for row in bolt.rows()] == [3, 3, 3]


def test_only_a_watermark_closes_a_window(host):
    bolt = host(TEN | {"lateness": 2.5, "idle_secs": 7}).start()
    assert bolt.timing == (2.5, 7, True)
    bolt.advance(-math.inf)
    assert [*bolt.floors.values()] == [-math.inf]
    bolt.send(["a", 1, "acked"])
    bolt.start().send(["a", 50, "newer"], ["a", 2, "replayed"])
    assert bolt.times == {1: 50, 2: 2}
    bolt.advance(9.9)
    assert (bolt.rows(), [*bolt.floors.values()]) == ([], [0])
    bolt.advance(10)
    assert bolt.rows() == [["a", 0, 10, ["acked", "replayed"], False]]
    assert [*bolt.floors.values()] == [10]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_lower_watermark_opens_nothing_again(host, restarts):
    bolt = host(TEN).start()
    bolt.advance(20)
    if restarts:
        bolt.start()
    bolt.send(["a", 19, 1])
    bolt.advance(5)
    bolt.send(["a", 18, 2], ["a", 20, 3])
    assert bolt.rows("late") == [["a", 19, 1], ["a", 18, 2]]
    assert (bolt.late_count, bolt.acked, [*bolt.floors.values()]) == (2, [1, 2, 3], [20])


def test_a_late_tuple_that_no_bolt_reads_is_a_dead_letter(host):
    bolt = host(TEN, late=None).start()
    bolt.advance(10)
    bolt.send(["a", 11, 1], ["a", 9, 2], ["a", 12, 3])
    (fail,) = bolt.failed
    assert (bolt.acked, fail["kind"], bolt.late_count) == ([1, 3], "never", 1)
    assert fail["reason"] == late_reason(10)


@pytest.mark.parametrize(
    ("settings", "end"), [(TEN | {"slide": 4}, 22), (TEN | {"size": 0.1}, 12.1)]
)
def test_a_late_tuple_is_told_how_far_an_earlier_run_closed(host, settings, end):
    bolt = host(settings, late=None).start()
    bolt.send(["a", 12.05, 1])
    bolt.end(finished=True)
    bolt.start().send(["a", 1, 2], ["a", 12, 3])
    (reason,) = {fail["reason"] for fail in bolt.failed}
    assert f"closed up to the time {end}. " in reason and "--keep-open" in reason


@pytest.mark.parametrize(("slide", "in_order"), [(None, True), (10.0, True), (5, False)])
def test_only_tumbling_windows_are_in_order(host, slide, in_order):
    assert host(TEN | {"slide": slide}).start().timing[2] is in_order


def test_times_are_split_into_frames(host):
    bolt = host(TEN, max_frame_bytes=4096).start()
    bolt.advance(0)
    bolt.send(*([n % 100, -1 if n % 50 == 0 else 1, 0] for n in range(1000)))
    assert (len(bolt.times), bolt.late_count) == (1000, 20)


@pytest.mark.parametrize("parts", [10, 3, 7])
def test_a_time_on_an_edge_is_in_the_window_that_starts_there(host, parts):
    bolt = host({"by": "time", "size": 1 / parts}).start()
    numbers = [*range(-50, 50), *range(1_711_846_800 * parts, 1_711_846_800 * parts + 50)]
    bolt.send(*(["a", n / parts, n] for n in numbers))
    bolt.end(finished=True)
    assert [row[1:4] for row in bolt.rows()] == [[n / parts, (n + 1) / parts, [n]] for n in numbers]


@pytest.mark.parametrize("edge", [1_711_846_800_001_000_000, 1_711_846_800_003_000_000])
def test_nanoseconds_are_exact(host, edge):
    """The float that is nearest to one of these edges is above it, and to the other below."""
    size = 10**6
    bolt = host({"by": "time", "size": size}).start()
    for n in (1, 2):
        bolt.send(["a", edge - 1, n])
        bolt.advance()
    bolt.send(["a", str(edge), 3])
    bolt.end(finished=True)
    assert [row[1:4] for row in bolt.rows()] == [
        [edge - size, edge, [1, 2]],
        [edge, edge + size, [3]],
    ]
    bolt.start().send(["a", edge + 1, 4], ["a", edge + size, 5])
    assert bolt.rows("late") == [["a", edge + 1, 4]]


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


@pytest.mark.parametrize(
    ("settings", "results", "late"),
    [
        (TEN, [[0, 10, [1]], [10, 20, [3]]], [["a", 2, 2]]),
        ({"by": "count", "size": 4, "slide": 2}, [[0, 4, [1]], [2, 6, [2, 3]]], []),
    ],
)
def test_a_later_run_does_not_reopen_what_the_end_of_input_closed(host, settings, results, late):
    bolt = host(settings)
    for rows in ([["a", 1, 1]], [["a", 2, 2], ["a", 11, 3]]):
        bolt.start().send(*rows)
        bolt.end(finished=True)
    assert bolt.rows() == [["a", *result, True] for result in results]
    assert bolt.rows("late") == late


def test_the_end_of_input_closes_a_far_future_window_but_time_does_not_leap_there(host):
    bolt = host(TEN).start()
    bolt.send(["a", 1, 1], ["a", 10**12, 2])
    bolt.latest = 1.0  # The host does not believe the other.
    bolt.end(finished=True)
    bolt.start().send(["a", 9, 3], ["a", 10, 4])
    bolt.end(finished=True)
    assert [row[3] for row in bolt.rows()] == [[1], [2], [4]]
    assert bolt.rows("late") == [["a", 9, 3]]


def test_windows_in_state_format_1_go_on(host):
    latest = [["up", "default", index, at] for index, at in enumerate([15.0, 31.0, 1e12])]
    progress = {"grid": ["time", 10, 10], "latest": latest, "running": True, "first_open": 1}
    bolt = host(TEN)
    values = [(["anybolt.window", number, "a"], [number]) for number in (1, 3, 10**11)]
    bolt.store(("anybolt.windows", progress), *values)
    bolt.start().send(["a", 9, "late"], ["a", 16, "more"])
    bolt.end(finished=True)
    bolt.start().send(["a", 39, "late"], ["a", 40, "next"])
    bolt.end(finished=True)
    assert [row[3] for row in bolt.rows()] == [[1, "more"], [3], [10**11], ["next"]]
    assert [row[1] for row in bolt.rows("late")] == [9, 39]


def test_with_no_state_a_stop_closes_the_open_windows(host):
    bolt = host(TEN, state=False).start()
    bolt.send(["a", 1, 1], ["a", 11, 2])
    bolt.end(finished=False)
    assert bolt.rows() == [["a", 0, 10, [1], False], ["a", 10, 20, [2], True]]


def test_errors_spoil_no_other_window(host):
    bolt = host(TEN | {"slide": 5}).start()
    bolt.send(["a", 7, 1], ["a", 8, "bad fold"], ["b", 9, "bad close"], ["a", 30, 2])
    bolt.advance()
    assert (bolt.acked, len(bolt.failed)) == ([1, 3, 4], 1)
    assert bolt.rows() == [["a", 0, 10, [1], False], ["a", 5, 15, [1], False]]
    assert bolt.rows("dead") == [["b", 0, 10, ["bad close"]], ["b", 5, 15, ["bad close"]]]
    assert ["anybolt.window", 0, "b"] in bolt.closed_with(bolt.rows("dead")[0])


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({}, {}, "`size` must be a positive number"),
        ({"by": "count", "size": 2.5}, {}, "whole number"),
        ({"size": 1, "slide": 2}, {}, "`slide` cannot exceed `size`"),
        ({"size": 1, "lateness": 2}, {}, "`lateness` needs"),
        (TEN | {"time_field": "when"}, {}, "but up has"),
        (TEN, {"late": ["key"]}, "late tuples need their input's fields"),
        (TEN, {"event_time": False}, "needs a version of anybolt that has watermarks"),
    ],
)
def test_mistakes_end_the_run_before_any_tuple(host, settings, options, message):
    bolt = host(settings, **options)
    with pytest.raises(EOFError, match=message):
        bolt.start()
    assert bolt.process.wait() == 78


@pytest.mark.parametrize(
    ("grouping", "message"),
    [
        ({"type": "SHUFFLE"}, "may go to any of its tasks"),
        ({"type": "FIELDS", "fields": ["key", "n"]}, "grouped by .n., which is not in the key"),
    ],
)
def test_keys_that_several_tasks_would_share_are_refused(host, grouping, message):
    alone = host(TEN, grouping=grouping).start()
    alone.send(["a", 1, 1])
    assert alone.acked == [1]

    bolt = host(TEN, TEN, grouping=grouping)
    with pytest.raises(EOFError, match=message):
        bolt.start().send(["a", 1, 1])
    assert (bolt.process.wait(), bolt.acked) == (78, [])


def test_stored_windows_of_another_size_are_refused(host):
    bolt = host(TEN).start()
    bolt.settings = [TEN | {"size": 20}]
    with pytest.raises(EOFError, match=r"Change them back.*already written stays"):
        bolt.start()
