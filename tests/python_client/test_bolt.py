import random

import pytest

from python_client.host import DIALECTS, EXTENDED

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
SPLIT = """
    class It(Bolt):
        def process(self, tup):
            for word in tup.values[0].split():
                if word == "boom":
                    raise ValueError("no booms")
                self.emit([word])
"""
# Runs its input as code.
EXEC = """
    class It(Bolt):
        held = []
        def process(self, tup):
            exec(tup[0], {**globals(), "self": self, "tup": tup, "held": self.held})
"""
MANUAL = EXEC + "        auto_ack = False"


@each_dialect
def test_emits_are_anchored_and_inputs_acked(start, dialect):
    host = start(SPLIT, dialect)
    host.send("a b c", "", "d")
    host.send("e", "f")
    assert host.emitted == [("a", [1]), ("b", [1]), ("c", [1]), ("d", [3]), ("e", [4]), ("f", [5])]
    assert host.acked == [1, 2, 3, 4, 5]
    assert host.hang_up() == 0


@each_dialect
def test_an_exception_fails_its_input_alone_and_drops_its_emits(start, dialect):
    host = start(SPLIT, dialect)
    host.send("a", "lost boom", "b")
    assert host.emitted == [("a", [1]), ("b", [3])]
    assert (host.acked, list(host.failed)) == ([1, 3], [2])
    assert "no booms" in host.errors[0]
    if dialect == "storm":
        assert host.failed[2].keys() == {"command", "id", "name_"}
    else:
        assert host.failed[2]["alone"]
        assert host.failed[2]["reason"] == "ValueError: no booms"


def test_exceptions_choose_the_kind_of_fail(start):
    host = start(EXEC)
    host.send("raise NeverRetry('bad')", "raise Unavailable('down')", "1 / 0", "1 / 0")
    assert [fail["kind"] for fail in host.failed.values()] == ["never", "unavailable"] + [
        "retry"
    ] * 2
    assert host.failed[3] is host.failed[4]


@pytest.mark.parametrize("dialect", EXTENDED)
def test_a_bad_emit_fails_just_its_input_and_says_why(start, dialect):
    wrong = {
        "self.emit([{1}])": "'out'",
        "self.emit([[b'', object()]])": "'out'",
        "self.emit([{(1, 2): 3}])": "'out'",
        "self.emit(['x' * 70_000])": "'out'",
        "x = []; x.append(x); self.emit([x])": "deep",
        "self.emit([1, 2])": "['out']",
        "self.emit('a')": "list",
        "self.emit([1], stream='nope')": "'nope'",
        "self.emit([1], direct_task='x')": "direct_task",
        "try: self.emit([{1}])\nexcept Exception: pass": "'out'",
        "self.emit([{1}], anchors=[])": "'out'",
    }
    uncarried = (
        ["b''", "float('nan')", "{1: 2}"] if dialect == "json" else [r"['\ud800']", r"'\ud800'"]
    )
    wrong.update({f"self.emit([{value}])": "'out'" for value in uncarried})
    host = start(EXEC, dialect, limit=65536)
    for code, word in wrong.items():
        host.send("self.emit(['before'])", code, "self.emit(['after'])")
        assert host.failed[host.sent - 1]["kind"] == "never", code
        assert word in host.failed[host.sent - 1]["reason"], code
    assert host.values == ["before", "after"] * len(wrong)
    assert len(host.acked) == 2 * len(wrong)


def test_a_value_changed_after_emit_is_sent_as_it_was(start):
    host = start(EXEC)
    host.send(
        "r = [{'a': [1]}]; self.emit(r); r[0]['a'].append(2); r[0] = 5; self.emit(r); r[0] = 6"
    )
    assert host.values == [{"a": [1]}, 5]


def test_values_may_nest_200_deep_and_no_more(start):
    host = start(EXEC)
    nest = "x = 0\nfor _ in range({}): x = [x]\n"
    for emit in ("self.emit([x])", "self.emit_columns([['a', x]])"):
        host.send(nest.format(200) + emit, nest.format(201) + emit)
    assert (host.acked, list(host.failed)) == ([1, 3], [2, 4])


def test_subclasses_and_numpy_values_are_sent_as_plain_ones(start):
    host = start(EXEC)
    host.send(
        "import enum, collections, numpy\n"
        "class E(str, enum.Enum): A = 'a'\n"
        "self.emit([[E.A, (1, 2), collections.Counter('a'), bytearray(1), numpy.int64(7)]])\n"
        "self.emit_columns([numpy.arange(2)])"
    )
    assert host.values == [["a", [1, 2], {"a": 1}, b"\0", 7], 0, 1]


@each_dialect
def test_the_first_verdict_stands(start, dialect):
    host = start(EXEC, dialect)
    host.send("self.fail(tup)", "self.ack(tup); self.fail(tup)", "self.ack(tup.id); self.ack(tup)")
    assert (host.acked, list(host.failed)) == ([2, 3], [1])


@each_dialect
def test_held_tuples_are_anchored_to_and_settled_later(start, dialect):
    host = start(MANUAL, dialect)
    host.send("held.append(tup)", "pass", "held.append(tup); self.extend(held)")
    assert host.acked == []
    assert host.extended == ([] if dialect == "storm" else [1, 3])
    host.send("self.emit([1], anchors=held); self.emit([2], anchors=held); self.ack(held)")
    host.send("self.emit([3], anchors=[held[0], tup]); self.extend(held)")
    assert host.emitted == [(1, [1, 3]), (2, [1, 3]), (3, [5])]
    assert host.acked == [1, 3]
    if dialect == "batch":
        assert host.of_kind("emit")[0]["repeats"] == [2]


def test_a_failed_call_fails_what_it_acked_or_anchored_to(start):
    host = start(MANUAL)
    host.send(*["held.append(tup)"] * 3)
    host.send("self.emit([1], anchors=[held[0]]); self.ack([held[1], tup]); 1 / 0")
    assert (host.rows, host.acked, sorted(host.failed)) == ([], [], [1, 2, 4])
    assert not any(fail["alone"] for fail in host.failed.values())


def test_only_the_one_fail_of_a_call_is_alone(start):
    host = start(MANUAL)
    host.send("held.append(tup)", "self.fail(held[0], 'why'); self.fail(tup)", "self.fail(tup)")
    assert {n: fail["alone"] for n, fail in host.failed.items()} == {1: False, 2: False, 3: True}


def test_automatic_anchors_and_fails_can_be_turned_off(start):
    host = start(EXEC + "        auto_anchor = auto_fail = False")
    host.send("self.emit([1]); self.emit([2], anchors=[tup]); self.emit([3])", "1 / 0", "pass")
    assert host.emitted == [(1, []), (2, [1]), (3, [])]
    assert (host.acked, host.failed) == ([1, 3], {})


def test_fields_have_any_name(start):
    fields = ["from", "user-id", "count", "__class__"]
    source = """
        import pickle
        class It(Bolt):
            def process(self, tup):
                copy = pickle.loads(pickle.dumps(tup))
                self.emit([[tup["from"], tup["user-id"], tup.values.count, copy["__class__"]]])
                self.emit([[tup.id, tup.component, tup.stream, tup.task, tup.values]])
    """
    host = start(source, fields=fields)
    host.send_rows([[1, 2, 3, 4]])
    assert host.values == [[1, 2, 3, 4], ["1", "up", "default", 2, [1, 2, 3, 4]]]


def test_alternating_streams_make_one_frame_each_unless_they_share_a_target(start):
    streams = {"default": ["out"], "other": ["out"], "rival": ["out"]}
    host = start(EXEC, streams=streams, targets={"default": "a", "other": "b", "rival": "a"})
    host.send(*["self.emit([1]); self.emit([2], stream='other')"] * 100)
    assert len(host.of_kind("emit")) < 50  # Two, unless the process is held up on the way.
    host.send(*["self.emit([1]); self.emit([2], stream='rival'); self.emit([3])"] * 2)
    assert host.values[200:] == [1, 2, 3, 1, 2, 3]


@each_dialect
def test_task_ids_are_awaited_and_tuples_that_come_first_are_kept(start, dialect):
    host = start(EXEC, dialect)
    host.send("self.emit([self.emit(['ask'], need_task_ids=True)])", wait=False)
    host.until(lambda: host.rows)
    host.send("self.emit([self.emit(['to'], direct_task=8, need_task_ids=True)])", wait=False)
    host.answer_task_ids([5, 6])
    host.settle()
    assert host.emitted == [("ask", [1]), ([5, 6], [1]), ("to", [2]), ([8], [2])]
    assert host.rows[2].direct == 8


def test_a_slow_batch_sends_as_it_goes(start):
    host = start(EXEC)
    host.send(
        "self.emit([1])", "self.emit([2]); gate(); self.emit([3])", "self.emit([4])", wait=False
    )
    host.until(lambda: len(host.rows) == 2 and host.acked)
    assert host.acked == [1]
    host.open_gate()
    host.settle()
    assert host.emitted == [(1, [1]), (2, [2]), (3, [2]), (4, [3])]


@each_dialect
def test_other_threads_emit_and_settle_while_the_bolt_is_idle(start, dialect):
    host = start(MANUAL, dialect)
    host.send(
        "def work():\n"
        "    gate()\n"
        "    self.emit([self.emit([1], anchors=[tup], need_task_ids=True)], anchors=[tup])\n"
        "    self.ack(tup)\n"
        "threading.Thread(target=work).start()"
    )
    host.open_gate()
    host.until(lambda: host.rows)
    host.answer_task_ids([9])
    host.until(lambda: host.acked)
    assert host.emitted == [(1, [1]), ([9], [1])]


def test_a_tracked_emit_is_a_root_and_hears_its_ack(start):
    host = start(EXEC + "        def emit_acked(self, tup_id): self.log(tup_id)")
    host.send("self.emit([0], tup_id='lost'); 1 / 0", "self.emit([1], tup_id=('a', 1))")
    assert [(row.serial, row.anchors) for row in host.rows] == [(1, [])]
    host.verdict("ack", 1)
    assert host.logs == ["('a', 1)"]


@pytest.mark.parametrize("dialect", EXTENDED)
def test_hooks_emit_before_their_sync(start, dialect):
    source = """
        class It(Bolt):
            auto_ack = auto_anchor = False
            def initialize(self, conf, context): self.emit(["start"])
            def process_tick(self, tup):
                self.emit([tup.values[0]], anchors=[tup])
                self.ack(tup)
            def flush(self): self.emit(["flush"])
            def cleanup(self): self.emit(["cleanup"])
            def finish_request(self, request): self.emit([request])
            def abort_request(self, request): self.log(request)
    """
    host = start(source, dialect)
    host.request("tick", seconds=5)
    host.request("flush")
    host.send("r1", comp="__system", stream="__finish")
    host.send("r2", comp="__system", stream="__abort")
    host.request("cleanup")
    assert host.emitted == [("start", []), (5, []), ("flush", []), ("r1", [1]), ("cleanup", [])]
    assert (host.acked, host.logs) == ([1, 2], ["r2"])


def test_each_task_has_its_own_instance(start):
    source = """
        class It(Bolt):
            def __init__(self): self.seen = []
            def process(self, tup):
                self.seen.append(tup[0])
                self.emit([[self.task_id, self.context["taskid"], *self.seen]])
    """
    host = start(source, tasks=[3, 4])
    host.send("a", task=4)
    host.send("b", task=3)
    assert [(row.task, row.values[0]) for row in host.rows] == [(4, [4, 4, "a"]), (3, [3, 3, "b"])]


def test_large_output_is_split_into_frames(start):
    host = start(EXEC, limit=4096)
    host.send(*["for n in range(50): self.emit([f'{n:100}'])"] * 3)
    assert host.emitted == [(f"{n:100}", [serial]) for serial in (1, 2, 3) for n in range(50)]


@pytest.mark.parametrize(("seed", "dialect"), [(1, "batch"), (2, "batch"), (3, "json")])
def test_any_mix_of_emits_keeps_its_order_and_anchors(start, seed, dialect):
    """Calls are slow now and then, and threads switch often, so the sender cuts in anywhere."""
    source = """
        from anybolt_client._calls import Calls
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        Calls.send_interval = 0.0001
        sys.setswitchinterval(0.00001)
        class It(Bolt):
            def process(self, tup):
                for at, step in enumerate(tup[0]):
                    name = f"{tup.id}.{at}"
                    if step == "plain": self.emit([name])
                    elif step == "anchored": self.emit([name], anchors=[tup])
                    elif step == "loose": self.emit([name], anchors=[])
                    elif step == "rival": self.emit([name], stream="rival")
                    elif step == "columns": self.emit_columns([[name]])
                    elif step == "side": self.emit([name], stream="side")
                    elif step == "thread": pool.submit(self.emit, [name]).result()
                    elif step == "sleep": time.sleep(0.001)
                    else: raise ValueError
    """
    rng = random.Random(seed)
    steps = ["plain"] * 30 + ["anchored"] * 5 + ["loose", "rival", "columns", "sleep", "raise"]
    steps += ["side"] * 8 + ["thread"]
    inputs = [rng.choices(steps, k=rng.randrange(5)) for _ in range(3000)]
    targets = {"default": "sink", "rival": "sink", "side": "other"}
    host = start(source, dialect, streams={it: ["out"] for it in targets}, targets=targets)
    for at in range(0, len(inputs), 100):
        host.send(*inputs[at : at + 100])
    failing = {n for n, calls in enumerate(inputs, 1) if "raise" in calls}
    assert set(host.failed) == failing
    assert set(host.acked) == set(range(1, 3001)) - failing
    good = [row for row in host.rows if int(row.values[0].split(".")[0]) not in failing]
    for side in (False, True):
        assert [row[:2] for row in good if (row.stream == "side") == side] == [
            ([f"{n}.{at}"], [] if step == "loose" else [n])
            for n, calls in enumerate(inputs, 1)
            for at, step in enumerate(calls)
            if n not in failing and step != "sleep" and (step == "side") == side
        ]


@pytest.mark.parametrize("dialect", ["batch", "json"])
def test_a_threads_emits_with_no_anchors_never_name_a_tuple_that_was_not_sent(start, dialect):
    source = """
        class It(Bolt):
            def process(self, tup):
                def on_return(frame, event, argument):
                    if event == "c_return" and argument.__name__ == "append":
                        sys.setprofile(None)
                        thread = threading.Thread(target=self.emit, args=[["stray"]])
                        thread.start()
                        thread.join()

                sys.setprofile(on_return)  # The thread emits just after this call has ended.
    """
    host = start(source, dialect)
    host.send("a")
    assert host.emitted in ([("stray", [1])], [("stray", [])])
    assert host.acked == [1]


@pytest.mark.parametrize(
    ("base", "hook"),
    [
        ("Bolt", "async def process(self, tup): pass"),
        ("Bolt", "def process(self, tup): yield [1]"),
        ("BatchingBolt", "async def process_batch(self, key, tups): yield [1]"),
        ("Spout", "async def next_tuple(self): pass"),
    ],
)
def test_a_hook_that_would_never_run_ends_the_run(launch, base, hook):
    host = launch(f"class It({base}):\n {hook}")
    host.shake_hands()
    assert host.status() == 78
    assert "must be a plain method" in host.stderr


@pytest.mark.parametrize("dialect", EXTENDED)
@pytest.mark.parametrize("with_default", [True, False])
def test_each_reader_gets_the_emits_of_good_calls_in_order(start, dialect, with_default):
    targets = {"a": "A", "b": "B", "c": "shared", "d": "shared"}
    targets |= {"default": "sink"} if with_default else {}
    host = start(EXEC, dialect, streams={it: ["out"] for it in targets}, targets=targets)
    ways = [
        "self.emit([{}], stream={!r})",
        "self.emit([{}], stream={!r}, anchors=[tup])",
        "self.emit([{}], stream={!r}, anchors=(tup,))",
        "self.emit_columns([[{}]], stream={!r})",
    ]
    rng, calls, wanted = random.Random(1), [], []
    for serial in range(1, 601):
        streams = rng.choices(list(targets), k=rng.randrange(4))
        emits = [(10 * serial + at, stream) for at, stream in enumerate(streams)]
        lines = [rng.choices(ways, [8, 2, 1, 1])[0].format(*emit) for emit in emits]
        if rng.random() < 0.1:
            lines.append("1 / 0")
        else:
            wanted += [([number], [serial], stream) for number, stream in emits]
        calls.append("\n".join(lines))
    for at in range(0, len(calls), 50):
        host.send(*calls[at : at + 50])
    # A call that the machine held up may have sent its emits before it failed.
    heard = [row[:3] for row in host.rows if row.anchors[0] not in host.failed]
    assert len(host.rows) - len(heard) <= 3
    for reader in set(targets.values()):
        got, due = ([it for it in rows if targets[it[2]] == reader] for rows in (heard, wanted))
        assert got == due


@each_dialect
def test_another_threads_emit_is_anchored_to_the_call_but_outlives_its_failure(start, dialect):
    host = start(EXEC, dialect)
    aside = "t = threading.Thread(target=self.emit, args=[['aside']]); t.start(); t.join()"
    host.send(aside, f"{aside}; 1 / 0")
    assert (host.emitted, list(host.failed)) == ([("aside", [1]), ("aside", [2])], [2])


def test_pystorms_tests_for_system_tuples_are_there(start):
    host = start(EXEC)
    host.send("self.emit([self.is_tick(tup) or self.is_heartbeat(tup)])")
    assert host.values == [False]
