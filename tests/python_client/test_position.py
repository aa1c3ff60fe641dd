import pytest

from python_client.host import EXTENDED

COUNTING = """
    class It(Spout):
        keeps_position = True
        def next_tuple(self):
            self.state["at"] = at = self.state.get("at", 0) + 1
            self.emit([at])
"""


def one_turn(*lines):
    head = "class It(Spout):\n keeps_position = True\n def next_columns(self, count):\n  "
    return head + "\n  ".join(lines)


@pytest.mark.parametrize("dialect", EXTENDED)
def test_each_step_has_the_position_after_its_tuples(start, dialect):
    host = start(COUNTING, dialect, state=[{"keys": ["at"], "values": [7]}])
    host.next(1)
    host.next(1)
    assert host.steps == [([], [[8]], {"at": 8}, False), ([], [[9]], {"at": 9}, False)]


def test_an_ordinary_spout_marks_no_steps(start):
    host = start(COUNTING.replace("True", "False"), state=[])
    host.next(1)
    assert (host.values, host.steps, "steps" in host.reply["anybolt"]) == ([1], [], False)


@pytest.mark.parametrize("dialect", ["batch", "json"])
def test_a_slow_call_is_one_step_which_comes_before_done(start, dialect):
    lines = "self.emit([1])", "gate()", "self.emit([2])", "self.state['at'] = 2", "self.done()"
    host = start(one_turn(*lines), dialect, state=[])
    host.next(wait=False)
    host.until(lambda: host.rows)
    host.open_gate()
    host.settle()
    assert host.steps == [([], [[1], [2]], {"at": 2}, False)]
    assert [message["name_"] for message in host.messages[-3:]] == ["step", "done", "sync"]


def test_a_call_that_crashes_ends_no_step(start):
    host = start(one_turn("self.emit([1])", "self.state['at'] = 1", "1 / 0"), state=[])
    with pytest.raises(EOFError, match="ZeroDivisionError"):
        host.next()
    assert host.steps == []


@pytest.mark.parametrize("dialect", EXTENDED)
def test_functions_are_called_in_order_as_their_steps_are_saved(start, dialect):
    source = """
        class It(Spout):
            keeps_position, turn = True, 0
            def next_columns(self, count):
                self.turn = turn = self.turn + 1
                if turn == 2:
                    self.emit([turn])
                else:
                    self.when_saved(lambda: self.log(turn))
    """
    host = start(source, dialect, state=[])
    for _ in range(4):
        host.next()
    assert [step.notify for step in host.steps] == [True, False, True, True]
    host.request("saved", count=2)
    assert host.logs == ["1", "3"]


@pytest.mark.parametrize("dialect", EXTENDED)
def test_a_reject_needs_no_id(start, dialect):
    source = one_turn("self.reject(['x'], reason='why')") + "\n ack = Spout.log"
    host = start(source, dialect, state=[])
    host.next()
    host.verdict("ack", 1)
    assert [(row.values, row.serial, row.reject) for row in host.rows] == [(["x"], 1, "why")]
    assert (len(host.steps), host.logs) == (1, [])


@pytest.mark.parametrize(
    ("source", "dialect", "offer", "advice"),
    [
        (COUNTING, "storm", {}, "cannot keep one"),
        (COUNTING, "batch", {"steps": False}, "cannot keep one"),
        ("class It(Spout):\n def next_tuple(self): self.when_saved(id)", "batch", {}, "needs"),
        (
            one_turn("threading.Thread(target=self.emit_columns, args=[[[1]]]).start(); gate()"),
            "batch",
            {},
            "from its hooks",
        ),
    ],
    ids=["storm", "older host", "no position", "another thread"],
)
def test_what_cannot_keep_a_position_ends_the_run(launch, source, dialect, offer, advice):
    host = launch(source, dialect, state=[], offer=offer)
    with pytest.raises(EOFError):
        host.start().next()
    assert host.status() == 78
    assert advice in host.stderr


@pytest.mark.parametrize("directory", [None, {"id": "abc", "fresh": True}])
def test_the_state_directory_is_as_offered(start, directory):
    source = "class It(Bolt):\n def initialize(self, *_): self.log(self.state_directory())"
    host = start(source, offer={"directory": directory})
    assert host.logs == ["StateDirectory(id='abc', fresh=True)" if directory else "None"]


TWO_LOGS = """
    class It(Spout):
        keeps_position = names_origins = True
        def initialize(self, conf, context):
            self.logs = {"a": [1, 2], "b": [3, 4], "gone": []}
            self.origins.open(self.logs)
            self.origins.end(["gone"])
        def next_columns(self, count):
            name = next(name for name in [*self.origins.behind, "a", "b"] if self.logs[name])
            self.emit([self.logs[name].pop(0)], origin=name)
            if not self.logs[name]:
                self.origins.end([name])
                self.origins.open(["after " + name])
        def catch_up(self, origins):
            return lambda: not any(self.logs[name] for name in origins)
"""


def heard(host, name, **keys):
    """What a request brings, apart from its sync."""
    start = len(host.messages)
    host.request(name, **keys)
    shown = ("origin", "opened", "ended", "id")
    return [
        (message["name_"], *(message[key] for key in shown if key in message))
        for message in host.messages[start:-1]
    ]


def test_origins_are_named_only_once_the_host_asks(start):
    host = start(TWO_LOGS, state=[], offer={"event_time": True})
    assert host.reply["anybolt"]["origins"]
    assert heard(host, "next", task=3, count=1) == [("emit",), ("step",)]
    assert heard(host, "list_origins") == [("origins", ["a", "b"])]
    assert heard(host, "next", task=3, count=1)[1] == ("emit", "a")
    assert "origins" not in start(TWO_LOGS, state=[]).reply["anybolt"]


def test_an_end_is_told_after_the_step_that_reaches_it(start):
    host = start(TWO_LOGS, state=[], offer={"event_time": True})
    host.request("list_origins")
    host.request("behind", task=3, origins=["b", "a"])
    assert heard(host, "catch_up", task=3, id=7, origins=["a"]) == []
    assert heard(host, "catch_up", task=3, id=8, origins=["b", "unknown"]) == []
    assert heard(host, "catch_up", task=3, id=9, origins=["unknown"]) == [("caught_up", 9)]
    assert heard(host, "next", task=3, count=1) == [("emit", "b"), ("step",)]
    assert heard(host, "next", task=3, count=1) == [
        ("origins", ["after b"]),
        ("emit", "b"),
        ("step",),
        ("origins", ["b"]),
        ("caught_up", 8),
    ]


def test_the_first_list_waits_until_the_spout_knows_it_and_may_be_empty(start):
    source = one_turn("self.origins.open([])") + "\n names_origins, catch_up = True, print"
    host = start(source, state=[], offer={"event_time": True})
    assert heard(host, "list_origins") == []
    assert [heard(host, "next", task=3, count=1) for _ in "12"] == [[("origins", [])], []]


def test_a_replay_keeps_its_origin(start):
    source = """
        class It(ReliableSpout):
            names_origins, catch_up = True, print
            def next_columns(self, count):
                self.emit_columns([[1]], ids=["x"], origin="a")
    """
    host = start(source, offer={"event_time": True})
    host.request("list_origins")
    host.next()
    host.verdict("fail", 1)
    assert [emit["origin"] for emit in host.of_kind("emit")] == ["a", "a"]


@pytest.mark.parametrize(
    ("line", "members", "advice"),
    [
        ("pass", "names_origins = True", "needs `catch_up`"),
        ("self.emit([1], origin='a')", "pass", "needs `names_origins`"),
        ("self.emit([1], origin=3)", "names_origins, catch_up = True, print", "is text"),
        ("self.origins.open('a')", "names_origins, catch_up = True, print", "a list of origins"),
    ],
)
def test_a_mistake_with_origins_is_explained(launch, line, members, advice):
    host = launch(f"{one_turn(line)}\n {members}", state=[])
    with pytest.raises(EOFError):
        host.start().next()
    assert advice in host.stderr
