"""What each answer does, as plain sequences of events."""

import pytest

from anybolt.connectors.write_http.answers import seconds_to_wait
from anybolt.connectors.write_http.dispatch import Dispatch, MisdirectedError
from anybolt.connectors.write_http.held import Numbered, Unnumbered
from anybolt.connectors.write_http.planner import Planner
from write_http.simulation import LOST, Delivery, answer

MIB = 1 << 20


class Sink:
    def __init__(self, batch=1, concurrency=1, numbered=True):
        self.planner, self.now, self.numbered = Planner(batch, concurrency), 100.0, numbered
        held = Numbered(self.planner) if numbered else Unnumbered(self.planner, 60)
        self.dispatch = Dispatch(self.planner, held, 30)

    def deliver(self, first, last, after=None):
        numbers = list(range(first, last + 1))
        place = (first, first - 1 if after is None else after) if self.numbered else ()
        self.dispatch.add(Delivery(numbers, *place), [b'{"n":%d}' % it for it in numbers])

    def requests(self):
        requests = self.dispatch.take_requests(self.now)
        self.planner.stored(self.planner.changes())
        return requests + self.dispatch.take_requests(self.now)

    def hear(self, *answers):
        """Each is for the one request that may leave. Return their first and last rows."""
        spans = []
        for it in answers:
            [request] = self.requests()
            spans.append((request.first, request.last))
            self.dispatch.answered(request, answer(it) if type(it) is int else it, self.now)
        return spans

    def verdicts(self):
        found = {}
        for tuples, kind, _ in self.dispatch.take_verdicts(self.now):
            found = dict.fromkeys(tuples.serials, kind or "ack") | found
        return found


def test_halves_keep_their_place_in_line():
    sink = Sink(batch=4)
    sink.deliver(1, 6)
    spans = sink.hear(400, 200, 400, 400, 200, 200)
    assert spans == [(1, 4), (1, 2), (3, 4), (3, 3), (4, 4), (5, 6)]
    assert sink.verdicts() == {1: "ack", 2: "ack", 3: "never", 4: "retry", 5: "retry", 6: "retry"}
    sink.deliver(4, 6, after=2)
    assert not sink.requests() and set(sink.verdicts().values()) == {"ack"}


def test_a_batch_is_cut_at_4_mib_and_a_larger_tuple_goes_alone():
    sink = Sink(batch=4, concurrency=9)
    sizes = [2 * MIB - 2, 2 * MIB - 2, 2, 5 * MIB, 2, 2, 2, 2, 2 * MIB - 2, 2 * MIB - 1]
    for number, size in enumerate(sizes, 1):
        sink.dispatch.add(Delivery([number], number, number - 1), [bytes(size)])
    requests = sink.requests()
    spans = [(it.first, it.last) for it in requests]
    assert spans == [(1, 2), (3, 3), (4, 4), (5, 8), (9, 9), (10, 10)]
    assert len(requests[0].body) == 4 * MIB


def test_refusals_go_together_while_there_is_more_to_send():
    """Each time that some do, the worker has to deliver all later tuples again."""
    sink = Sink()
    sink.deliver(1, 7)
    sink.hear(400)
    assert sink.verdicts()[1] == "never"
    sink.deliver(2, 7, after=0)
    sink.hear(400, 200, 400)
    assert sink.verdicts() == {}
    sink.now += 1
    assert [n for n, verdict in sorted(sink.verdicts().items()) if verdict == "never"] == [2, 4]
    sink.deliver(3, 3, after=0)
    sink.deliver(5, 7, after=3)
    sink.hear(400, 200, 200)
    assert sink.verdicts() == {3: "ack", 5: "never", 6: "retry", 7: "retry"}


@pytest.mark.parametrize(("seconds", "has_room"), [(0.001, True), (1.0, False)])
def test_only_a_quick_receiver_gets_a_long_queue(seconds, has_room):
    sink = Sink()
    sink.deliver(1, 100)
    assert not sink.dispatch.has_room
    for _ in range(70):
        sink.now += seconds
        sink.hear(200)
    assert sink.dispatch.has_room is has_room


def test_a_tuple_that_the_worker_gave_up_holds_back_no_other():
    sink = Sink()
    sink.deliver(1, 1)
    sink.deliver(2, 2, after=0)
    assert sink.hear(200) == [(2, 2)] and sink.verdicts() == {2: "ack"}


@pytest.mark.parametrize("status", [403, 404, 409])
def test_a_request_in_doubt_is_not_halved_until_the_receiver_has_had_time(status):
    sink = Sink(batch=2)
    for later, reply in [(0, LOST), (29, status), (2, status)]:
        sink.now += later
        sink.deliver(1, 2)
        assert sink.hear(reply) == [(1, 2)]
    assert sink.hear(200) == [(1, 1)]


def test_an_outage_waits_as_it_is_asked_to_and_then_sends_one_request():
    sink = Sink(concurrency=3)
    sink.deliver(1, 9)
    for request, wait in zip(sink.requests(), (7.0, None, 2.0), strict=True):
        sink.dispatch.answered(request, answer(429, wait), sink.now)
    assert sink.verdicts() == dict.fromkeys(range(1, 10), "unavailable")
    sink.deliver(1, 1)
    assert not sink.requests() and sink.dispatch.wake_at(sink.now) == 107
    sink.now = 107
    assert sink.hear(200) == [(1, 1)] and len(sink.requests()) == 3


def test_a_404_among_successes_is_a_dead_letter_and_so_is_a_last_one():
    sink = Sink(numbered=False)
    sink.deliver(1, 3)
    sink.hear(404)
    assert sink.verdicts() == {}
    sink.hear(200)
    assert sink.verdicts() == {1: "never", 2: "ack"}
    sink.hear(404)
    sink.now = sink.dispatch.wake_at(sink.now)
    assert sink.verdicts() == {3: "never"}


@pytest.mark.parametrize("statuses", [[404] * 21, [401], [307]])
def test_a_wrong_address_ends_the_run_unless_it_has_worked(statuses):
    sink = Sink()
    sink.deliver(1, 30)
    with pytest.raises(MisdirectedError):
        sink.hear(*statuses)
    sink = Sink()
    sink.deliver(1, 30)
    sink.hear(200, *statuses)
    assert sink.verdicts() == {1: "ack"} | dict.fromkeys(range(2, 31), "unavailable")
    sink.now += 1
    sink.deliver(2, 30)
    assert sink.hear(200, 200) == [(2, 2), (3, 3)]


def test_without_state_a_long_outage_keeps_only_what_was_sent():
    sink = Sink(numbered=False)
    for number in range(1, 50):  # the worker tries one tuple after another
        sink.deliver(number, number)
        sink.hear(503)
        sink.now += 2
        sink.dispatch.held.tidy(sink.now)
    assert [n for n in range(1, 50) if sink.planner.request_of(n)] == [1]
    sink.deliver(1, 1)
    assert sink.hear(200) == [(1, 1)]


def test_without_state_frequent_outages_do_not_keep_tuples_that_never_return():
    sink = Sink(numbered=False)
    for number in range(1, 100, 2):
        sink.deliver(number, number)
        sink.hear(429)
        sink.now += 1
        sink.deliver(number + 1, number + 1)
        sink.hear(200, 200)
        sink.verdicts()
        sink.now += 9
        sink.dispatch.held.tidy(sink.now)
    assert 80 < sink.planner.done < 90


def test_without_state_a_tuple_that_never_returns_stands_for_no_later_one():
    sink = Sink(numbered=False)
    sink.deliver(1, 1)
    sink.hear(LOST)
    sink.now += 1
    sink.deliver(2, 2)
    sink.hear(200, 200)
    sink.verdicts()
    sink.dispatch.held.tidy(sink.now + 61)
    sink.deliver(1, 1)
    assert sink.hear(200) == [(3, 3)]


@pytest.mark.parametrize(
    ("header", "date", "seconds"),
    [
        ("12", None, 12),
        ("0.5", None, 0.5),
        ("9" * 5000, None, 300),
        ("Thu, 01 Jan 1970 00:01:50 GMT", None, 10),
        ("Thu Jan  1 00:01:50 1970", "rubbish", 10),
        ("Thu, 01 Jan 1970 00:00:50 GMT", None, 0),
        ("Sun, 01 Jan 2040 00:00:20 GMT", "Sun, 01 Jan 2040 00:00:00 GMT", 20),
        *((it, None, None) for it in (None, "", "-1", "nan", "²", "soon")),
    ],
    ids=lambda it: str(it)[:30],
)
def test_retry_after(header, date, seconds):
    assert seconds_to_wait(header, date, 100.0) == seconds
