"""What read_http reports as its lag."""

from anybolt.connectors.read_http.backlog import Backlog, Post


def test_events_count_from_their_arrival_until_they_are_taken_or_refused():
    backlog = Backlog()
    for events in ([1, 2, 3], [4, 5]):
        backlog.add(Post([events], 10, None, 0, None))
    counts = [backlog.count_events()]
    backlog.take(1)
    counts.append(backlog.count_events())
    backlog.deactivate()
    assert [*counts, backlog.count_events()] == [5, 2, 0]
