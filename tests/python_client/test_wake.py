import pytest

WAKING = """
    class It(Spout):
        def initialize(self, conf, context):
            threading.Thread(target=self.fetch, daemon=True).start()
        def fetch(self):
            gate()
            self.wake()
            self.wake()
            self.log("fetched")
        def next_tuple(self):
            pass
"""
IN_ITS_TURN = """
    class It(Spout):
        turns = 0
        def next_columns(self, count):
            self.turns += 1
            if self.turns < 3:
                self.wake()
            if self.turns == 2:
                self.emit([1])
"""


def wakes(host):
    return [it["task"] for it in host.messages if it["name_"] == "wake"]


@pytest.mark.parametrize(
    ("dialect", "offered", "sent"),
    [("batch", True, [3]), ("batch", False, []), ("json", True, []), ("storm", False, [])],
)
def test_a_thread_wakes_a_host_that_has_offered_it_once(start, dialect, offered, sent):
    host = start(WAKING, dialect, offer={"wake": offered})
    host.next()
    host.open_gate()
    host.until(lambda: host.logs and wakes(host) == sent)
    host.next()
    assert wakes(host) == sent


def test_a_wake_during_a_turn_is_sent_only_if_that_turn_is_empty(start):
    host = start(IN_ITS_TURN, offer={"wake": True})
    host.next()
    assert wakes(host) == [3]
    host.next()
    host.next()
    assert wakes(host) == [3]
