import copy
import random
import time
from collections import Counter

import numpy as np
import pytest

from anybolt_bridge.values import pack
from anybolt_client import State, StateError, values
from anybolt_client._batch_wire import BatchWire
from anybolt_client._journal import Journal
from anybolt_client.values import Codec
from python_client.host import EXTENDED

EXEC = """
    class It(Bolt):
        def process(self, tup):
            exec(tup[0], {**globals(), "self": self, "tup": tup, "state": self.state})
"""


@pytest.fixture
def state():
    return State(Journal(BatchWire(Codec({}), 1 << 20)))


@pytest.mark.parametrize("dialect", EXTENDED)
def test_state_is_restored_and_only_changes_are_sent_before_acks(start, dialect):
    stored = [
        {"keys": ["a", "b", "gone", ["k", 1]], "values": [1, 2, 3, [4]]},
        {"keys": ["old"], "values": [5], "expires": [1.0], "deleted": ["gone"]},
    ]
    host = start(EXEC, dialect, state=stored)
    host.send("self.emit([list(state.items())]); state['a'] += 1; state[1.0] = 'one'")
    assert host.values == [[["a", 1], ["b", 2], [["k", 1], [4]]]]
    assert [(key, type(key)) for key in host.state] == [("a", str), (1, int)]
    assert [one["name_"] for one in host.messages[-4:]] == ["state", "step", "ack", "sync"]


@pytest.mark.parametrize("dialect", EXTENDED)
def test_a_failed_call_is_undone(start, dialect):
    host = start(EXEC, dialect, state=[])
    change = "state['n'] += 1; state['list'].append(1); "
    uncarried = "b''" if dialect == "json" else r"'\ud800'"
    host.send(
        "state['n'] = 0; state['list'] = []",
        change + "del state['n']; state['new'] = 1; 1 / 0",
        change + f"self.emit([{uncarried}])",
        change + "state['list'].append({1})",
        change + "state[{}] = 1",
        change,
    )
    assert host.state == {"n": 1, "list": [1]}
    assert host.acked == [1, 6]


@pytest.mark.parametrize("dialect", EXTENDED)
def test_a_call_that_fails_its_input_keeps_its_emits_but_not_its_changes(start, dialect):
    host = start(EXEC, dialect, state=[])
    host.send(
        "state['n'] = 0; state['list'] = []",
        "state['n'] += 1; self.emit(['why']); self.fail(tup); state['new'] = 1",
        "state['list'].append(1); self.fail(tup)",
        "state['n'] += 1\ntry: self.emit([{1}])\nexcept EmitError: pass",
        "state['n'] += 10; state['list'].append(2)",
    )
    assert host.state == {"n": 10, "list": [2]}
    assert (host.values, host.acked) == (["why"], [1, 5])


def test_acks_of_held_tuples_go_the_way_of_the_calls_changes(start):
    host = start(EXEC.replace("def process", "auto_ack = False\n        def process"), state=[])
    hold = "self.held = tup"
    host.send(hold, "state['lost'] = 1; self.ack(self.held); self.fail(tup)")
    host.send(hold, "state['lost'] = 2; self.fail(self.held); self.ack(tup)")
    host.send(hold, "self.ack(self.held); self.fail(tup)")
    assert (host.state, host.acked, sorted(host.failed)) == ({}, [5], [1, 2, 3, 4, 6])


def test_a_change_through_a_kept_reference_is_saved_or_undone(start):
    host = start(EXEC, state=[])
    host.send("self.inner = []; state['k'] = {'inner': self.inner}")
    host.send("self.inner.append(1)", "self.inner.append(2); 1 / 0", "self.inner.append(3)")
    assert host.state == {"k": {"inner": [1, 3]}}


def test_a_slow_call_holds_back_its_state_and_ack(start):
    host = start(EXEC, state=[])
    host.send("state['a'] = 1; self.ack(tup); self.emit([1]); gate(); 1 / 0", wait=False)
    host.until(lambda: host.rows)
    host.open_gate()
    host.settle()
    assert (host.state, host.acked, list(host.failed)) == ({}, [], [1])


def test_large_changes_are_split_into_frames(start):
    host = start(EXEC, state=[], limit=4096)
    host.send("for n in range(200): state.set(n, 'x' * 100, ttl=1000)", "state[0] = 'x' * 5000")
    assert host.state == dict.fromkeys(range(200), "x" * 100)
    assert list(host.failed) == [2]


def test_a_spouts_changes_go_with_its_answer(start):
    host = start("class It(Spout):\n def next_tuple(self): self.state['at'] = [7]", state=[])
    host.next()
    assert host.state == {"at": [7]}


@pytest.mark.parametrize("dialect", ["batch", "storm"])
def test_state_that_the_host_does_not_keep_ends_the_run(start, dialect):
    host = start(EXEC, dialect)
    host.send("state.get('a')", wait=False)
    assert host.status() == 78
    assert "state:" in host.stderr


def test_keys_expire(state, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 100)
    for key in ("short", "renewed", "kept"):
        state.set(key, 1, ttl=10)
    state.set("renewed", 2, ttl=50)
    state["kept"] = 3
    assert state._journal.take_changes().expires == [110, 150, None]
    monkeypatch.setattr(time, "time", lambda: 120)
    assert ("short" in state, state.get("short")) == (False, None)
    assert state._journal.take_changes().deleted == ["short"]
    monkeypatch.setattr(time, "time", lambda: 160)
    assert dict(state) == {"kept": 3}


@pytest.mark.parametrize(
    "key", [float("nan"), {"a": 1}, frozenset(), ("a", {}), "\ud800"], ids=ascii
)
def test_a_bad_key_is_refused(state, key):
    with pytest.raises(StateError):
        state[key] = 1


def test_a_value_that_nobody_refers_to_is_not_watched(state):
    for _ in range(2):
        state["k"] = state.get("k", [{"a": []}])
        state["k"][0]["a"].append(1)
        state._journal.end_call()
        assert not state._lent


def test_many_kept_references_are_all_watched(state):
    kept = [state.setdefault(n, []) for n in range(100)]
    state._journal.take_changes()
    kept[42].append(1)
    assert state._journal.take_changes()[:2] == ([42], [[1]])
    kept[7].append(1)
    with pytest.raises(SystemExit, match="cannot undo"):
        state._journal.undo(0)


@pytest.mark.parametrize("make", [bytearray, lambda size: np.zeros(size, int)])
def test_a_kept_buffer_is_undone_in_place_and_later_changes_are_saved(state, make):
    kept = state["bits"] = make(2)
    state._journal.take_changes()
    kept[0] = 1
    state._journal.undo(0)
    kept[1] = 2
    state._journal.end_call()
    assert list(state._journal.take_changes().values[0]) == [0, 2]


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_custom_type_is_undone_by_a_copy_unless_a_kept_reference_would_miss_that(
    monkeypatch, is_kept
):
    monkeypatch.setitem(values._registered, "set", (set, bytes, set))
    state = State(Journal(BatchWire(Codec({"set": 16}), 1 << 20)))
    state["seen"] = {1}
    kept = state["seen"] if is_kept else None
    state._journal.take_changes()
    (kept or state["seen"]).add(2)
    if is_kept:
        with pytest.raises(SystemExit, match="cannot undo"):
            state._journal.undo(0)
    else:
        state._journal.undo(0)
        assert state["seen"] == {1}


SEALED = [[1, "é"], (1, [2.5]), {"n": 1, 2: [None]}, 0.5, "é", Counter("aab"), [(1, 2)], [2**70]]


@pytest.mark.parametrize("value", [*SEALED, bytearray(b"x")], ids=repr)
def test_a_sealed_value_comes_back_as_it_is_and_is_sent_in_plain_types(state, value):
    for key in ("a", ("é", 1), "a"):
        state._journal.seal(key, copy.deepcopy(value))
        state._journal.end_call()
        assert repr(state[key]) == repr(value)
        assert repr(state._journal.take_changes()[:2]) == repr(([key], [Codec({}).freeze(value)]))


def test_later_changes_to_a_sealed_value_do_not_show(state):
    state._journal.seal("a", value := [[1]])
    value[0].append(2)
    state["a"][0].append(3)
    assert not state._lent
    assert state["a"] == [[1]]


@pytest.mark.parametrize("before", SEALED, ids=repr)
def test_sealing_is_undone(state, before):
    for after in SEALED:
        state._journal.seal("a", copy.deepcopy(before))
        state._journal.take_changes()
        state._journal.seal("a", copy.deepcopy(after))
        state._journal.seal("b", copy.deepcopy(after))
        state._journal.undo(0)
        assert repr(dict(state)) == repr({"a": before})


@pytest.mark.parametrize("value", [1, [1]])
def test_sealing_replaces_an_expiry(state, value):
    state.set("a", 0, ttl=-1)
    state._journal.seal("a", value)
    assert (state["a"], state._journal.take_changes().expires) == (value, None)


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize("kind", [list, tuple])
def test_sealing_has_the_limits_of_setting(state, kind):
    state._journal.seal("a", kind(nested(200)))
    cycle = []
    cycle.append(cycle)
    for bad in (nested(201), ["x" * (1 << 20)], ["\ud800"], [{1}], [{(1, 2): 3}], cycle):
        with pytest.raises(StateError, match="cannot keep the state key 'a'"):
            state._journal.seal("a", kind(bad))
    for bad_key in (("a", "\ud800"), ("a", "x" * (1 << 20))):
        with pytest.raises(StateError, match="cannot keep the state key"):
            state._journal.seal(bad_key, kind([1]))
    state._journal.seal("b", kind([1]))
    assert state._journal.take_changes()[:2] == (["a", "b"], [nested(200), [1]])


def change(mapping, action, key, number):
    value = mapping.get(key)
    if action == "pop":
        mapping.pop(key, None)
    elif action == "number":
        mapping[key] = number
    elif action.startswith("seal"):
        # Not a list, since the other actions change those in place.
        sealed = {"n": [number]} if action == "seal" else number / 2
        (mapping._journal.seal if isinstance(mapping, State) else mapping.__setitem__)(key, sealed)
    elif action == "list" or not isinstance(value, list):
        mapping[key] = [[number]]
    elif action == "grow":
        value.insert(0, [number])
    else:
        value[-1].append(number)
        if action == "put back":
            mapping[key] = value


ACTIONS = ["pop", "number", "list", "grow", "deepen", "put back", "seal", "seal a float"]


@pytest.mark.parametrize("seed", range(5))
def test_state_and_its_stored_copy_agree_with_a_dict(state, seed):
    rng = random.Random(seed)
    model, stored = {}, {}
    for number in range(1000):
        begun, trial = len(state._journal.entries), copy.deepcopy(model)
        for _ in range(rng.randrange(4)):
            action = rng.choice(ACTIONS)
            key = rng.choice(["a", "b", 1, ("c", 2)])
            change(state, action, key, number)
            change(trial, action, key, number)
        if rng.random() < 0.3:
            state._journal.undo(begun)
        else:
            state._journal.end_call()
            model = trial
        if rng.random() < 0.2:
            if changes := state._journal.take_changes():
                stored.update(zip(changes.keys, copy.deepcopy(changes.values)))
                stored = {key: stored[key] for key in stored if key not in changes.deleted}
            assert stored == model
    assert dict(state) == model


FLAT = [0, 1, 1.0, True, -0.0, 0.0, None, "é", b"\xc4", 196]
NOT_FLAT = [[], bytearray(b"x"), 2**70]


def change_flat(rng, mapping, kept):
    key, action = rng.randrange(8), rng.randrange(9)
    item = copy.copy(rng.choice(FLAT if rng.random() < 0.9 else NOT_FLAT))
    if action == 0:
        mapping.pop(key, None)
    elif action == 1 or key not in mapping:
        mapping[key] = {"a": item}
    elif action == 2:
        mapping[key] = dict(reversed(copy.deepcopy(mapping[key]).items()))
    elif action == 3:
        kept[:] = [mapping[key]]
    elif action == 4:
        mapping[key] = mapping[key]
    elif action == 5:
        mapping[(key + 1) % 8] = mapping.pop(key)
    else:
        mapping[key][rng.choice("ab")] = item


@pytest.mark.parametrize("seed", range(10))
def test_small_dicts_agree_with_a_dict_to_the_type_and_the_order(state, seed):
    rng, journal, model, stored, kept = random.Random(seed), state._journal, {}, {}, []
    for _ in range(400):
        begun, trial, turn = len(journal.entries), copy.deepcopy(model), rng.random()
        for mapping, held in ((state, kept), (trial, [])):
            same = random.Random(turn)
            for _ in range(same.choice([1, 1, 2, 8])):
                change_flat(same, mapping, held)
        if rng.random() < 0.2:
            assert journal.has_changed(begun) or packed(trial) == packed(model)
            journal.undo(begun)
        else:
            journal.end_call()
            model = trial
        if rng.random() < 0.3:
            if changes := journal.take_changes():
                stored.update(zip(changes.keys, copy.deepcopy(changes.values)))
                stored = {key: stored[key] for key in stored if key not in changes.deleted}
            assert packed(stored) == packed(model)
    assert packed(state) == packed(model)


def packed(mapping):
    return {key: pack(value) for key, value in mapping.items()}


@pytest.fixture(params=[1, 6])
def keys(request, state):
    """A call that has many values checks them together."""
    for key in (keys := range(request.param)):
        state.set(key, {"n": 0}, ttl=1000 if key % 2 else None)
    state._journal.end_call()
    state._journal.take_changes()
    return keys


def test_small_dicts_need_no_snapshot_and_reading_them_changes_nothing(state, keys):
    assert [state[key]["n"] for key in keys] == [0] * len(keys)
    assert list(state._lent.values()) == [{"n": 0}] * len(keys)
    state._journal.end_call()
    assert state._journal.take_changes() is None


@pytest.mark.parametrize(
    "bad", [{1}, "\ud800", "x" * (1 << 20), object()], ids=lambda it: type(it).__name__
)
def test_a_small_dict_that_goes_bad_fails_its_own_call(state, keys, bad):
    with pytest.raises(StateError, match="state key 0"):
        state[0] = {"n": bad}
    for key in keys:
        state[key]["n"] = 1
    state[0]["n"] = bad
    with pytest.raises(StateError, match="state key 0"):
        state._journal.end_call()
    state._journal.undo(0)
    assert dict(state) == {key: {"n": 0} for key in keys}


@pytest.mark.parametrize("part", [None, [0], bytearray(1)], ids=lambda it: type(it).__name__)
def test_a_small_dict_or_its_part_is_watched_once_it_is_kept(state, keys, part):
    for key in keys:
        state[key]["n"] = 1
    kept, at = (
        (state[0], "n") if part is None else (state[0].setdefault("part", copy.copy(part)), 0)
    )
    state._journal.end_call()
    state._journal.take_changes()
    kept[at] = 7
    state._journal.end_call()
    assert state._journal.take_changes().keys == [0]


def test_a_small_dict_that_a_failed_call_replaced_is_the_same_object_again(state, keys):
    kept = state[0]
    kept["n"] = 1
    state[0], state["other"] = {"n": 2}, 3
    state._journal.undo(0)
    assert (state[0], state[0] is kept) == ({"n": 0}, True)


def test_the_collector_does_not_go_through_the_keys(start):
    host = start(EXEC, state=[])
    host.send(
        "state['my key'] = {'n': 1}",
        "import gc; self.emit([id(state._flat) in map(id, gc.get_objects())])",
    )
    assert host.values == [False]


def test_an_undo_gives_each_small_dict_what_it_held_when_the_call_got_or_set_it(state, keys):
    own = state["new"] = {"n": 5}
    own["n"] = 6
    state[0]["n"] = 1
    state["alias"] = state[0]
    state["alias"] = state["new"] = 0
    state._journal.undo(0)
    assert (own, dict(state)) == ({"n": 5}, {key: {"n": 0} for key in keys})


@pytest.mark.parametrize("odd", [0, 2**70, "\ud800", bytearray(1), Counter()], ids=ascii)
def test_many_small_dicts_fare_the_same_once_msgspec_is_loaded(odd):
    def outcome(values_so_far):
        wire = BatchWire(Codec({}), 1 << 20)
        wire.codec.pack_flat([0] * values_so_far)
        state = State(journal := Journal(wire))
        for key in range(40):
            state[key] = {item: item for item in FLAT} if key % 2 else list(FLAT)
        state[0].append(copy.copy(odd))
        try:
            journal.end_call()
        except StateError as error:
            return str(error)
        return len(state._flat), wire.state(1, journal.take_changes())

    assert outcome(500_000) == outcome(0)


@pytest.mark.parametrize("seed", range(10))
def test_shared_and_kept_dicts_agree_with_a_dict(state, seed):
    rng, journal, model, stored = random.Random(seed), state._journal, {}, {}
    kept, model_kept = [], []
    for _ in range(300):
        begun, turn = len(journal.entries), rng.random()
        trial, trial_kept = copy.deepcopy((model, model_kept))
        now_kept = kept.copy()
        for mapping, held in ((state, now_kept), (trial, trial_kept)):
            change_shared(random.Random(turn), mapping, held)
        if rng.random() < 0.25:
            del now_kept
            journal.undo(begun)
        else:
            # Only what is still in state is kept, since an undo restores nothing else.
            inside = [at for at, it in enumerate(trial_kept) if id(it) in map(id, trial.values())]
            kept, model_kept = [now_kept[at] for at in inside], [trial_kept[at] for at in inside]
            model, now_kept = trial, None
            journal.end_call()
        if rng.random() < 0.3:
            if changes := journal.take_changes():
                stored.update(zip(changes.keys, copy.deepcopy(changes.values)))
                stored = {key: stored[key] for key in stored if key not in changes.deleted}
            assert stored == model


def change_shared(rng, mapping, kept):
    for _ in range(rng.choice([1, 1, 2, 8])):
        key, action, number = rng.randrange(7), rng.randrange(9), rng.randrange(300)
        if action == 0:
            mapping.pop(key, None)
        elif action == 1 and isinstance(mapping, State):
            mapping.set(key, {"n": number}, ttl=1000)
        elif action < 4 or key not in mapping:
            mapping[key] = {"n": number}
        elif action == 4:
            mapping[number % 7] = mapping[key]
        elif action == 5:
            kept[:] = [mapping[key]] if number % 2 else []
        elif action == 6 and kept:
            kept[0]["n"] = number
        else:
            mapping[key]["n"] = number
