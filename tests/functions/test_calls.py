"""What goes into a function and what comes out, whichever way it is called."""

import time

import pytest

from anybolt_bridge.values import ExtType

DIALECTS = ("batch", "json", "msgpack")
WAYS = {"in turn": {}, "on threads": {"concurrency": 3}}


@pytest.fixture(params=WAYS)
def each_way(request, start):
    return lambda *arguments, **options: start(*arguments, **WAYS[request.param], **options)


@pytest.mark.parametrize("dialect", [*DIALECTS, "storm"])
def test_it_returns_a_tuple_drops_the_input_or_yields_many(start, dialect):
    source = """
        def it(x):
            if x == "many":
                return (value for value in [0, None, [1], ""])
            return None if x == "drop" else x
    """
    host = start(source, dialect).send("a", "drop", "many", 0, False, [1, 2])
    assert host.values == ["a", 0, None, [1], "", 0, False, [1, 2]]
    assert [row.anchors for row in host.emits] == [[1], [3], [3], [3], [3], [4], [5], [6]]
    assert sorted(host.acked) == [1, 2, 3, 4, 5, 6]


def test_several_fields_come_as_a_sequence_or_by_name(each_way):
    source = """
        import collections, numpy
        Pair = collections.namedtuple("Pair", "b a")
        RESULTS = [
            (1, 2), [1, 2], {"b": 2, "a": 1, "spare": 0}, Pair(2, 1), numpy.array([1, 2]),
            collections.ChainMap({"a": 1}, {"b": 2}), iter([(1, 2), {"a": 1, "b": 2}]),
            "12", (1,), {"a": 1}, 7, {1, 2}, (1, object()), iter([(1, 2), None]),
        ]
        def it(x):
            return RESULTS[x]
    """
    host = each_way(source, out=["a", "b"]).send(*range(14))
    assert host.rows == [[1, 2]] * 8
    assert host.kinds == dict.fromkeys(range(8, 15), "never")
    assert "'12' for the fields ['a', 'b']" in host.fails[8]["reason"]
    assert "a mapping with no 'b'" in host.fails[10]["reason"]
    assert "field 'b'" in host.fails[13]["reason"]


def test_with_no_fields_it_runs_to_its_end_and_emits_nothing(each_way):
    source = """
        def it(x):
            yield x
            open("ran", "a").write(x)
    """
    host = each_way(source, out=()).send("a")
    assert (host.emits, host.acked, (host.folder / "ran").read_text()) == ([], [1], "a")


def test_a_result_is_copied_when_it_is_given(start):
    source = """
        seen = []
        def it(x):
            seen.append(x)
            return (x, seen) if x < 3 else more(x)
        def more(x):
            yield x, seen
            seen.clear()
            yield x, seen
    """
    host = start(source, out=["x", "seen"]).send(1, 2, 3)
    assert host.rows == [[1, [1]], [2, [1, 2]], [3, [1, 2, 3]], [3, []]]


@pytest.mark.parametrize(
    ("signature", "result", "expected"),
    [
        ("c, a", "[c, a]", [3, 1]),
        ("b, /, limit, *, a, unit", "[a, b, limit, unit]", [1, 2, 9, "m"]),
        ("size=5, a=0, *rest, scale=2", "[size, a, rest, scale]", [5, 1, [], 2]),
        ("a, limit, **rest", "rest", {"b": 2, "c": 3, "user-id": 4, "state": "CA"}),
        ("state", "state", "CA"),
        ("stateful=1", "stateful", 1),
        ("", "1", 1),
    ],
)
def test_parameters_name_fields_and_options(start, signature, result, expected):
    fields = ["a", "b", "c", "user-id", "state"]
    options = {name: it for name, it in {"limit": 9, "unit": "m"}.items() if name in signature}
    host = start(f"def it({signature}): return {result}", fields=fields, options=options)
    assert host.send((1, 2, 3, 4, "CA")).values == [expected]


@pytest.mark.parametrize("dialect", ["batch", "msgpack"])
def test_a_field_that_it_does_not_name_is_not_decoded(start, dialect):
    source = """
        from anybolt_client import register_type
        register_type("point", complex, bytes, lambda data: 1 / 0)
        def it(b):
            return b
    """
    conf, bad = {"topology.serializations": {"point": 16}}, ExtType(16, b"")
    host = start(source, dialect, fields=["a", "b"], conf=conf).send((bad, 1), (2, bad), (3, 4))
    assert host.values == [1, 4] and "field 'b'" in host.fails[2]["reason"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def it(lien): pass", "`lien` names no field or option. Did you mean `line`?"),
        ("def it(lines=None): pass", "Did you mean `line`?"),
        ("def it(user_id): pass", "take `**fields`"),
        ("def it(line, state): pass", "`grouping: fields`"),
        ("def its(line): pass", "bolt.py has no function `it`. Did you mean `its`?"),
        ("from anybolt_client import Bolt as it", "`it` is a class"),
    ],
)
def test_a_mistake_in_a_name_ends_the_run_at_its_start(launch, source, said):
    assert said in launch(source, fields=["line", "user-id"]).refusal()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_exception_fails_its_tuple_alone_and_undoes_it(each_way, dialect):
    source = """
        def it(x, state):
            open("calls", "a").write(x)
            state.value = state.value or []
            state.value.append(x)
            yield state.value
            if x == "b":
                raise ValueError("no b")
    """
    host = each_way(source, dialect, fields=["key", "x"], by=["key"], state=[])
    host.send(("k", "a"), ("k", "b"), ("k", "c"))
    assert host.values == [["a"], ["a", "c"]] and host.state == {"k": ["a", "c"]}
    assert (host.folder / "calls").read_text() == "abc"
    assert [host.fails[2][key] for key in ("reason", "kind", "alone")] == [
        *("ValueError: no b", "retry", True)
    ]
    assert sorted(n for step in host.steps for n in step.inputs) == [1, 3]
    (logged,) = host.errors
    assert "it(key='k', x='b')" in logged and 'raise ValueError("no b")' in logged
    assert "anybolt_client" not in logged


def test_the_kind_of_a_fail_is_as_in_a_class(each_way):
    source = """
        from anybolt_client import NeverRetry, Unavailable
        def it(x):
            if x < 3:
                raise [NeverRetry("bad"), Unavailable("down"), ConnectionError()][x]
            return next(iter([])) if x == 3 else x
    """
    host = each_way(source).send(*range(5))
    assert host.kinds == {1: "never", 2: "unavailable", 3: "unavailable", 4: "retry"}
    assert [serial for serial, fail in host.fails.items() if fail.get("inferred")] == [3]
    assert host.values == [4]


def test_a_slow_batch_is_sent_as_it_goes(start):
    source = """
        def it(x):
            gate() if x == 20 else time.sleep(0.03)
            return x
    """
    host = start(source).send(*range(30), wait=False)
    host.until(lambda: host.acked)
    host.open_gate()
    host.finish()
    assert host.values == list(range(30))
    assert [row.anchors for row in host.emits] == [[n] for n in range(1, 31)]


COUNT = """
    def it(x, state):
        state.value = (state.value or 0) + 1
        return state.value
"""


@pytest.mark.parametrize("dialect", DIALECTS)
def test_state_goes_by_the_key_and_goes_on_from_what_was_stored(each_way, dialect):
    stored = [{"keys": [["a", 1], ["b", 1]], "values": [10, 20]}]
    host = each_way(COUNT, dialect, fields=["k", "n", "x"], by=["k", "n"], state=stored)
    host.send(("a", 1, 0), ("a", 2, 0), ("a", 1.0, 0), ("a", {}, 0), ("a", True, 0))
    assert host.values == [11, 1, 12, 13] and host.kinds == {4: "never"}
    assert host.state == {("a", 1): 13, ("a", 2): 1}


def test_a_list_is_a_key_too(each_way):
    host = each_way(COUNT, by=["x"], state=[]).send([1, 2], "a", [1, 2])
    assert host.values == [1, 1, 2] and host.state == {(1, 2): 2, "a": 1}


def test_each_task_has_its_own_cells(each_way):
    host = each_way(COUNT, by=["x"], tasks=[3, 4])
    assert host.send("a", "a").send("a", task=4).send("a").values == [1, 2, 1, 3]
    assert not host.of_kind("state")


def test_state_that_only_lives_in_memory_cannot_be_called_stateless(launch):
    assert "`state: DIRECTORY`" in launch(COUNT, by=["x"], stateless=True).refusal()


ORDERS = """
    import collections, datetime
    def it(order, state):
        exec(order)
        return repr(state.value)
"""


def orders(start, *texts, dialect="batch", state=()):
    host = start(ORDERS, dialect, fields=["key", "order"], by=["key"], state=list(state))
    return host.send(*[("k", text) for text in texts])


def test_a_value_comes_back_as_it_would_after_a_restart(each_way):
    changed = {"(1, (2,))": "[1, [2]]", "Counter('a')": "{'a': 1}", "(1, 2)": "[1, 2]"}
    values = ["0", "0.5", "'é'", *changed, "False", "2" * 30, f"[{'2' * 30}]", "[]", "3"]
    texts = [f"from collections import *; state.value = {value}" for value in values]
    host = orders(each_way, *(it for text in texts for it in (text, "pass")))
    assert host.values[1::2] == [changed.get(it, it) for it in values] and host.state == {"k": 3}


@pytest.mark.parametrize("how", ["state.clear()", "state.value = None", "state.expire(-1)"])
def test_a_key_can_be_forgotten(each_way, how):
    host = orders(each_way, "state.value = 1")
    host.send(("k", how), ("k", "pass"))
    assert host.values[-1] == "None" and host.state == {}


@pytest.mark.parametrize("value", ["1", "[1]"])
def test_an_expiry_is_stored_and_holds_until_it_is_set_again(each_way, value):
    def expiry():
        return host.of_kind("state")[-1].get("expires", [None])[0]

    host = orders(each_way, f"state.value = {value}; state.expire(1000)")
    first = expiry()
    assert 0 < first - time.time() <= 1000
    host.send(("k", "state.value *= 2"), ("k", "state.expire(None); 1 / 0"))
    assert expiry() == first and host.state == {"k": eval(value) * 2}
    host.send(("k", "state.expire(None)"))
    assert expiry() is None and host.state == {"k": eval(value) * 2}


def test_a_stored_key_expires(each_way):
    stored = {"keys": ["k", "later"], "values": [1, 2], "expires": [1.0, time.time() + 1000]}
    host = orders(each_way, "pass", state=[stored])
    assert host.send(("later", "pass")).values == ["None", "2"]


def test_a_call_that_only_reads_stores_nothing(each_way):
    stored = {"keys": ["k", "n", "text"], "values": [[1], 5000, "é"]}
    host = orders(each_way, "pass", state=[stored]).send(("n", "pass"), ("text", "pass"))
    assert host.values == ["[1]", "5000", "'é'"] and not host.of_kind("state")


@pytest.mark.parametrize(
    ("dialect", "bad"),
    [("batch", "{1}"), ("batch", "[datetime.date.min]"), ("batch", "'\\ud800'"), ("json", "1e999")],
)
def test_a_value_that_cannot_be_stored_fails_its_tuple(each_way, dialect, bad):
    host = orders(each_way, "state.value = 1", f"state.value = {bad}", "pass", dialect=dialect)
    assert host.values == ["1", "1"] and host.kinds == {2: "never"}


@pytest.mark.parametrize(("dialect", "bad"), [("batch", "'\\ud800'"), ("json", "b''")])
def test_a_result_that_cannot_be_sent_leaves_no_change(each_way, dialect, bad):
    source = COUNT.replace("return state.value", f"return {bad} if x else state.value")
    host = each_way(source, dialect, fields=["k", "x"], by=["k"], state=[])
    host.send(("k", 0), ("k", 1), ("k", 0))
    assert host.values == [1, 2] and host.state == {"k": 2} and host.kinds == {2: "never"}


def test_with_no_state_too_it_fails_only_its_own_tuple(each_way):
    host = each_way("def it(x): yield from ['a', chr(x)]").send(98, 0xD800, 99)
    assert host.values == ["a", "b", "a", "c"] and host.kinds == {2: "never"}


@pytest.mark.parametrize("decorator", ["", "@contextlib.contextmanager"])
def test_the_set_up_runs_once_gets_options_and_ends_last(each_way, decorator):
    source = f"""
        import contextlib
        {decorator}
        def log(path):
            with open(path, "a") as file:
                yield file
                file.write(" end")
        def it(x, log, mark):
            log.write(x + mark)
    """
    host = each_way(source, setup="log", options={"path": "log", "mark": "!"}, tasks=[3, 4])
    host.send("a").send("b", task=4).request("cleanup")
    assert (host.folder / "log").read_text() == "a!b! end"


def test_a_set_up_that_lacks_an_option_ends_the_run(launch):
    host = launch("def db(urll): pass\ndef it(x, db): pass", setup="db", options={"url": ""})
    assert "in `db`, the parameter `urll`" in host.refusal()


@pytest.mark.parametrize("setup", [None, "db"])
def test_an_option_that_nothing_takes_ends_the_run(launch, setup):
    host = launch("def db(): pass\ndef it(x, limit=10): pass", setup=setup, options={"most": 3})
    assert "takes the option `most`" in host.refusal()


def test_printing_does_not_reach_the_wire(each_way):
    host = each_way("print('loaded')\ndef it(x): print('called'); return x", "json").send(1)
    assert host.values == [1] and host.stderr.split() == ["loaded", "called"]
