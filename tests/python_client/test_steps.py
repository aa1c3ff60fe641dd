"""Which inputs a bolt names in its steps, and which calls it takes back."""

import random

import pytest

from python_client.host import EXTENDED

EXEC = """
    def elsewhere(function, *arguments):
        thread = threading.Thread(target=function, args=arguments)
        thread.start()
        thread.join()

    class It(DurableBolt):
        held = []
        def process(self, tup):
            exec(tup[0], {**globals(), "self": self, "tup": tup, "state": self.state})
        def process_tick(self, tup): self.emit_durably(["tick"])
"""
CLASSIC = EXEC.replace("DurableBolt", "Bolt")
MANUAL = EXEC.replace("held = []", "held, auto_ack = [], False")
COLUMNS = """
    class It(DurableBolt):
        def process_columns(self, batch):
            exec(batch[0][0], {**globals(), "self": self, "batch": batch, "state": self.state})
"""
HOLD = "self.held.append(tup)"


def named(host):
    return sorted(n for step in host.steps for n in step.inputs)


def fails(host):
    return {n: (fail["kind"], fail["alone"]) for n, fail in host.failed.items()}


def slowly(host, *code):
    """Send calls of which the last emits and blocks. Return what was settled meanwhile."""
    host.send(*code, wait=False)
    host.until(lambda: "slow" in host.values)
    host.until(lambda: "again" in host.logs)
    settled = sorted([*host.acked, *host.failed])
    host.open_gate()
    host.settle()
    return settled


# The log comes in a later write than the emit, and so after any verdicts that went with that.
BLOCK = """self.emit(['slow'], anchors=[tup]); sent = self._anybolt_lane.has_rows
while sent(): time.sleep(0.005)
self.log('again'); gate()
"""


@pytest.mark.parametrize("dialect", EXTENDED)
def test_a_step_is_sent_only_for_state_or_an_emit_without_anchors(start, dialect):
    host = start(CLASSIC, dialect, state=[{"keys": ["list"], "values": [[]]}])
    host.send("self.emit([len(state['list'])])")
    host.send("state['a'] = 1; 1 / 0")
    assert host.steps == []
    host.send("state['list'].append(1)")
    host.send("pass", "self.emit(['loose'], anchors=[]); self.held.append(tup)")
    host.send("self.emit(['settled'], anchors=self.held)")
    assert [step[:3] for step in host.steps] == [
        ([3], [], {"list": [1]}),
        ([5], [["loose"]], None),
        ([6], [["settled"]], None),
    ]


def test_no_step_is_sent_unless_it_is_offered(start):
    host = start(CLASSIC)
    host.send("self.emit([1], anchors=[])")
    assert (host.values, host.steps) == ([1], [])


def test_one_step_holds_the_work_of_all_tasks(start):
    host = start(EXEC, state=[], tasks=[3, 4])
    host.send("state['a'] = 1", task=3, wait=False)
    host.send("state['b'] = 1", task=4)
    assert (named(host), host.steps[-1].state) == ([1, 2], {"a": 1, "b": 1})


def test_a_batching_bolt_names_a_tuple_only_when_its_group_is_processed(start):
    source = """
        class It(BatchingBolt):
            batch_size, secs_between_batches = 2, 1000
            def group_key(self, tup): return tup[0]
            def process_batch(self, key, tups): self.state[key] = len(tups)
    """
    host = start(source, state=[])
    host.send("a", "waits", "a", "waits too")
    assert (named(host), host.acked) == ([1, 3], [1, 3])


def test_another_threads_ack_does_not_chain_a_tuple_to_a_later_step(start):
    host = start(MANUAL, state=[])
    host.send(f"state['a'] = 1; {HOLD}")
    host.send("state['b'] = 1; elsewhere(self.ack, self.held)")
    assert ([step.inputs for step in host.steps], host.acked) == ([[1], [2]], [1])


def test_a_change_through_one_of_many_kept_references_names_its_input(start):
    host = start(MANUAL, state=[])
    host.send("self.kept = [state.setdefault(n, []) for n in range(20)]; self.ack(tup)")
    host.send("self.kept[3].append(1)")
    assert (host.steps[-1].inputs, host.state[3]) == ([2], [1])


@pytest.mark.parametrize("settle", ["self.ack(tup)", "elsewhere(self.ack, tup)"])
def test_a_slow_calls_ack_waits_in_case_it_makes_the_first_change(start, settle):
    host = start(EXEC, state=[])
    assert slowly(host, "pass", f"{settle}\n{BLOCK}state['a'] = 1") == [1]
    assert (named(host), host.acked) == ([2], [1, 2])


def test_during_a_slow_call_only_the_verdicts_that_the_step_needs_wait(start):
    host = start(MANUAL, state=[])
    host.send(HOLD)
    changing = f"state['a'] = 1; {HOLD}"
    assert slowly(host, changing, f"elsewhere(self.fail, self.held)\n{BLOCK}") == [1]
    assert (named(host), sorted(host.failed)) == ([2], [1, 2])


@pytest.mark.parametrize(
    "code",
    ["self.emit(['x' * 3000] * 2)", "elsewhere(self.fail, tup)"],
    ids=["too long to send", "by another thread"],
)
def test_an_input_that_fails_when_its_change_cannot_be_undone_is_named(start, code):
    host = start(EXEC, state=[], streams={"default": ["a", "b"]}, limit=4096)
    host.send(f"state['a'] = 1; {code}")
    assert (named(host), list(host.failed)) == ([1], [1])


@pytest.mark.parametrize(
    "effect",
    ["state['n'] = 1", "state['list'].append(1)", "self.emit_durably(['root'])"],
)
def test_a_call_with_effects_that_fails_part_of_its_batch_is_undone(start, effect):
    host = start(COLUMNS, state=[{"keys": ["list"], "values": [[]]}])
    host.send(f"{effect}; self.emit_columns([[1, 2, 3]]); self.fail(batch[1])", "", "")
    assert (host.steps, host.rows, host.acked) == ([], [], [])
    assert fails(host) == {1: ("retry", False), 2: ("retry", True), 3: ("retry", False)}
    host.send("self.emit([[dict(state)]])")
    assert host.values == [[{"list": []}]]


def test_a_row_that_cannot_be_encoded_undoes_a_batch_that_changed_state(start):
    host = start(COLUMNS, state=[])
    host.send("state['n'] = 2; self.emit_columns([[1, {2}]])", "")
    assert (host.state, host.rows) == ({}, [])
    assert fails(host) == {1: ("retry", False), 2: ("never", True)}


def test_a_call_that_only_reads_state_may_fail_part_of_its_batch(start):
    host = start(COLUMNS, state=[{"keys": ["list"], "values": [[]]}])
    host.send("self.emit_durably([state['list']]); self.fail(batch[1], kind='never')", "")
    assert (host.steps, host.acked) == ([([1], [[[]]], None, False)], [1])


def test_a_slow_call_that_fails_has_sent_no_root(start):
    host = start(EXEC, state=[])
    slowly(host, BLOCK.replace("sent =", "self.emit_durably(['root']); sent =") + "1 / 0")
    assert (host.values, host.steps) == (["slow"], [])


def test_a_failed_call_whose_root_has_left_is_named_so_that_the_host_drops_it(start):
    host = start(EXEC, state=[])
    host.send("self.emit_durably(['root']); elsewhere(self.emit, ['other']); 1 / 0")
    assert (host.steps, list(host.failed)) == ([([1], [["root"]], None, False)], [1])


def test_a_ticks_root_shares_no_step_with_an_input_that_could_drop_it(start):
    host = start(EXEC, state=[])
    head = {"task": 3, "source": 2, "comp": "up", "stream": "default", "count": 1}
    tuples = {"type": "tuples", "columns": [["self.emit_durably([1])"]], **head}
    requests = [tuples | {"first": 1}, {"type": "tick", "seconds": 1}, tuples | {"first": 2}]
    host.asked += 3
    host.write(b"".join(map(host.encode, requests)))
    host.settle()
    assert [step[:2] for step in host.steps] == [([1], [[1]]), ([], [["tick"]]), ([2], [[1]])]


def test_a_durable_bolt_refuses_a_host_that_keeps_state_without_steps(launch):
    with pytest.raises(EOFError, match="offers steps"):
        launch(EXEC, state=[], offer={"steps": False}).start()


@pytest.mark.parametrize("source", [EXEC, MANUAL], ids=["automatic", "manual"])
@pytest.mark.parametrize("seed", range(2))
def test_every_effect_is_in_a_step_that_names_its_input_or_is_undone(start, source, seed):
    rng, host = random.Random(seed), start(source, state=[])
    actions = {
        "change": "state[N] = 1",
        "root": "self.emit_durably([N])",
        "ack": "self.ack(tup)",
        "hold": HOLD,
        "ack held": "self.ack([t for t in self.held if t is not tup])",
        "fail held": "self.fail([t for t in self.held if t is not tup])",
        "fail": "self.fail(tup)",
        "raise": "1 / 0",
    }
    calls = {}
    for _ in range(60):
        numbers = range(len(calls) + 1, len(calls) + rng.randint(2, 9))
        for n in numbers:
            calls[n] = [name for name in actions if rng.random() < 0.3]
            if "ack" in calls[n] and "fail" in calls[n]:
                calls[n].remove("ack")
        lines = ["\n".join(map(actions.get, calls[n])).replace("N", str(n)) for n in numbers]
        host.send(*lines)

    stood = {n for n, did in calls.items() if not {"fail", "raise"} & {*did}}
    # A fail of held tuples undoes a change too, if any of them was still open.
    undone = {n for n in stood if {"change", "fail held"} <= {*calls[n]}} - {*host.state}
    assert undone <= {*host.failed}
    stood -= undone
    assert set(host.state) == {n for n in stood if "change" in calls[n]}
    assert host.values == [n for n in calls if n in stood and "root" in calls[n]]
    known = set()
    for step in host.steps:
        assert ({*(step.state or ())} - known) | {n for (n,) in step.values} <= {*step.inputs}
        known |= {*(step.state or ())}
        assert {*step.inputs} <= stood
    idle = {n for n in stood if not {"change", "root"} & {*calls[n]}} - {*host.acked, *host.failed}
    assert idle.isdisjoint(named(host))


LOOSE = "self.emit(['loose'], anchors=[])"
ASKING = "self.emit(['loose'], anchors=[], need_task_ids=True)"
# It returns once the sender's thread has sent all that it is going to.
LINGER = """
sender = self._anybolt.runner.sender
while sender.overdue < 6: time.sleep(0.005)
"""
HOOKS = """
    class It(DurableBolt):
        held, auto_ack = [], False
        def process(self, tup):
            self.code = tup[0]
            self.held.append(tup)
        def run_code(self, *_):
            code, self.code = self.code, ""
            exec(code, {**globals(), "self": self, "state": self.state})
        process_tick = flush = run_code
"""


def signal(host, kind):
    host.asked += 1
    host.write(host.encode({"type": kind, "seconds": 1}))


def answer(host):
    host.until(lambda: "loose" in host.values)
    host.answer_task_ids([7])
    host.settle()


@pytest.mark.parametrize("dialect", EXTENDED)
def test_a_slow_call_that_raises_has_sent_no_emit_without_anchors(start, dialect):
    host = start(CLASSIC, dialect, state=[])
    host.send(f"state['a'] = 1; {LOOSE}{LINGER}1 / 0")
    assert (host.values, host.steps, list(host.failed)) == ([], [], [1])


@pytest.mark.parametrize("kind", ["tick", "flush"])
def test_a_slow_call_with_no_input_that_raises_has_sent_no_emit(start, kind):
    host = start(HOOKS, state=[])
    host.send(f"state['a'] = 1; {LOOSE}{LINGER}1 / 0")
    signal(host, kind)
    host.settle()
    assert (host.values, host.steps) == ([], [])


def test_an_emit_that_waits_for_task_ids_names_its_input(start):
    host = start(CLASSIC, state=[])
    host.send(ASKING, wait=False)
    answer(host)
    assert (named(host), host.acked) == ([1], [1])


@pytest.mark.parametrize(
    ("auto_fail", "end"), [(True, "1 / 0"), (True, "self.fail(tup)"), (False, "1 / 0")]
)
def test_a_failed_call_that_waited_for_task_ids_has_its_step_dropped(start, auto_fail, end):
    host = start(CLASSIC.replace("held = []", f"auto_fail = {auto_fail}"), state=[])
    host.send(f"state['a'] = 1; {ASKING}; {end}", "state['b'] = 1", wait=False)
    answer(host)
    assert [step[:3] for step in host.steps] == [([1], [["loose"]], None), ([2], [], {"b": 1})]
    assert (list(host.failed), host.acked) == ([1], [2])


def test_a_tick_whose_emit_has_left_is_dropped_with_the_tuples_that_it_acked(start):
    host = start(HOOKS, state=[])
    host.send(f"{ASKING}; self.ack(self.held); 1 / 0")
    signal(host, "tick")
    answer(host)
    assert (named(host), list(host.failed)) == ([1], [1])


def test_a_tick_that_nothing_else_can_take_back_ends_the_process(start):
    host = start(HOOKS, state=[])
    host.send(f"state['a'] = 1; {ASKING}; 1 / 0")
    signal(host, "tick")
    with pytest.raises(EOFError, match=r"had left: .*division by zero"):
        answer(host)
    assert host.steps == []


def test_a_slow_tick_that_raises_fails_the_anchors_of_what_it_has_sent(start):
    host = start(HOOKS, state=[])
    host.send(f"self.emit(['sum'], anchors=self.held){LINGER}1 / 0")
    signal(host, "tick")
    host.settle()
    assert (host.values, list(host.failed)) == (["sum"], [1])


@pytest.mark.parametrize(
    ("code", "kept"),
    [
        ("self.fail(tup)", []),
        ("self.fail(tup, kind='unavailable')", []),
        ("self.fail(tup, kind='never')", ["loose"]),
        ("state['a'] = 1; self.fail(tup, kind='never')", []),
    ],
)
def test_a_call_that_fails_its_input_keeps_an_emit_only_if_nothing_repeats_it(start, code, kept):
    host = start(CLASSIC, state=[])
    host.send(f"{LOOSE}; {code}", "self.emit(['next'], anchors=[])")
    assert host.values == [*kept, "next"]
    assert [step.inputs for step in host.steps] == [[]] * len(kept) + [[2]]


def test_without_steps_a_call_that_fails_its_input_keeps_its_emit(start):
    host = start(CLASSIC)
    host.send(f"{LOOSE}; self.fail(tup)")
    assert host.values == ["loose"]


@pytest.mark.parametrize("dialect", ["json", "msgpack"])
def test_steps_that_list_each_id_end_before_they_outgrow_a_frame(start, dialect):
    host = start(CLASSIC, dialect, state=[], limit=1024)
    host.send(*["state[1]=1"] * 600)
    assert named(host) == host.acked == list(range(1, 601))
