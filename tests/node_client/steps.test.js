"use strict";

const assert = require("node:assert/strict");
const { describe, test } = require("node:test");
const { EXTENDED, Host, boltOf, gate, random, range, turns } = require("./host.js");

const LOOSE = { anchors: [] };
const start = (hooks, options) => Host.start(boltOf(hooks), { offer: { steps: true }, ...options });
const typesOf = (host) => host.events.map(({ type }) => type).filter((type) => type !== "sync");
const whys = (host) => host.of("fail").map(({ serial, kind, alone }) => [serial, kind, alone]);

function increment(state, key) {
  state.set(key, (state.get(key) ?? 0) + 1);
}

for (const dialect of EXTENDED) {
  describe(`steps in ${dialect}`, () => {
    test("a call that fails leaves no change and no unanchored emit, and is not named", async () => {
      function process(tuple) {
        increment(this.state, "n");
        this.emit(tuple.values, LOOSE);
        if (tuple.get(0) === "throw") throw new Error("late");
        if (tuple.get(0) === "fail") tuple.fail();
      }
      const host = await start({ process }, { dialect });
      await host.send(["a", "throw", "fail", "b"]);
      assert.deepEqual(
        [host.rows.flat(), host.steps.flatMap((step) => step.inputs), host.stored, host.failed],
        [["a", "b"], [1, 4], { n: 2 }, [2, 3]],
      );
    });

    test("a call that makes a dead letter keeps its emit, unless it changed state", async () => {
      function process(tuple) {
        this.emit(tuple.values, LOOSE);
        if (tuple.get(0) === "change") increment(this.state, "n");
        if (tuple.get(0) !== "good") tuple.fail("bad", { kind: "never" });
      }
      const host = await start({ process }, { dialect });
      await host.send(["bad", "change", "good"]);
      assert.deepEqual(host.steps, [
        { state: {}, rows: ["bad"], inputs: [] },
        { state: {}, rows: ["good"], inputs: [3] },
      ]);
    });

    test("an undone call fails the held tuples that it anchored to", async () => {
      const held = [];
      function process(tuple) {
        if (held.push(tuple) === 1) return;
        increment(this.state, "n");
        this.emit(["sum"], { anchors: held.slice(0, 1) });
        throw new Error("late");
      }
      const host = await start({ process, autoAck: false }, { dialect });
      await host.send([0, 1]);
      assert.deepEqual(whys(host), [
        [1, "retry", false],
        [2, "retry", true],
      ]);
    });

    test("a step ends before its inputs outgrow a frame", async () => {
      function process() {
        increment(this.state, "n");
      }
      const host = await start({ process }, { dialect, limit: 1024 });
      await host.send(Array(600).fill(0));
      assert.deepEqual(host.stored, { n: 600 });
      assert.equal(host.steps.flatMap((step) => step.inputs).length, 600);
    });

    test("a held input that changed state is named before it is failed", async () => {
      const held = [];
      function process(tuple) {
        if (held.push(tuple) === 1) increment(this.state, "n");
        else this.fail(held);
      }
      const host = await start({ process, autoAck: false }, { dialect });
      await host.send([0, 1]);
      assert.deepEqual(host.steps, [{ state: { n: 1 }, rows: [], inputs: [1] }]);
      assert.deepEqual(typesOf(host), ["pid", "state", "step", "fail", "fail"]);
    });

    test("an emit that waits for task ids leaves at once, tied to its input", async () => {
      async function process() {
        await this.emit(["early"], { anchors: [], needTaskIds: true });
        throw new Error("late");
      }
      const host = await start({ process }, { dialect });
      host.send([0]);
      await host.until(() => host.steps.length);
      host.taskIds([7]);
      await host.settled();
      assert.deepEqual(
        [host.steps, host.failed],
        [[{ state: {}, rows: ["early"], inputs: [1] }], [1]],
      );
    });
  });
}

test("a bolt with only anchored emits sends no step", async () => {
  const host = await start({ process: (tuple) => tuple.emit([1]) });
  await host.send([0]);
  assert.deepEqual([host.reply.anybolt.steps, typesOf(host)], [true, ["pid", "emit", "ack"]]);
});

test("anchored and unanchored emits keep their order, in frames of their own", async () => {
  function process(tuple) {
    tuple.emit([1]);
    tuple.emit([2], LOOSE);
    tuple.emit([3]);
    tuple.emit([4], { id: "root" });
  }
  const host = await start({ process });
  await host.send([0]);
  assert.deepEqual(host.rows.flat(), [1, 2, 3, 4]);
  assert.deepEqual(host.steps, [{ state: {}, rows: [2, 4], inputs: [1] }]);
});

for (const changesWhileHolding of [false, true]) {
  test(`no step joins two batches of held inputs: changes ${changesWhileHolding}`, async () => {
    const held = [];
    function process(tuple) {
      if (changesWhileHolding || held.length === 2) increment(this.state, "n");
      else this.state.has("n");
      if (held.push(tuple) === 3) this.ack(held.splice(0));
    }
    const host = await start({ process, autoAck: false });
    await host.send(range(7));
    for (const { inputs } of host.steps) {
      const batches = new Set(inputs.map((serial) => Math.ceil(serial / 3)));
      assert.ok(batches.size === 1 || inputs.every((serial) => host.acked.includes(serial)));
      if (changesWhileHolding) assert.equal(batches.size, 1);
    }
    const named = new Set(host.steps.flatMap((step) => step.inputs));
    assert.deepEqual([...named], range(changesWhileHolding ? 7 : 6, 1));
  });
}

test("a call that relied on state without changing it is named", async () => {
  function process() {
    this.state.set("seen", true);
  }
  const host = await start({ process });
  await host.send([0]);
  await host.send([0]);
  assert.deepEqual(host.steps[1], { state: {}, rows: [], inputs: [2] });
});

for (const [what, work, undone] of [
  ["changed state", (bolt) => bolt.state.get("list").push(1), true],
  ["emitted without anchors", (bolt) => bolt.emit([1], LOOSE), true],
  ["only read state", (bolt) => bolt.state.get("list"), false],
]) {
  test(`a batch that fails one row, and ${what}, is ${undone ? "undone" : "kept"}`, async () => {
    function processColumns(batch) {
      work(this);
      batch.at(0).ack();
      batch.at(1).fail("bad", { kind: "never" });
    }
    const host = await start({ processColumns }, { restored: [{ keys: ["list"], values: [[]] }] });
    await host.send(range(3));
    const others = undone ? [1, 3].map((serial) => [serial, "retry", false]) : [];
    assert.deepEqual(whys(host), [[2, "never", true], ...others]);
    assert.deepEqual([host.stored, host.rows, host.acked], [{}, [], undone ? [] : [1, 3]]);
  });
}

test("a timer's change is in a step with what it acks, and is undone if it fails a tuple", async () => {
  function process(tuple) {
    setImmediate(() => {
      increment(this.state, tuple.get(0));
      tuple[tuple.get(0)]();
    });
  }
  const host = await start({ process, autoAck: false });
  await host.send(["ack", "fail"]);
  await host.settled();
  assert.deepEqual(host.steps, [{ state: { ack: 1 }, rows: [], inputs: [1] }]);
});

test("work for a tuple that has already failed leaves nothing, since it will come again", async () => {
  const finished = gate();
  function process(tuple) {
    setImmediate(() => {
      increment(this.state, "n");
      tuple.emit([1]);
      tuple.ack();
      finished.open();
    });
    throw new Error("too soon");
  }
  const host = await start({ process, autoAck: false });
  await host.send([0]);
  await finished.then(() => turns());
  assert.deepEqual([host.stored, host.rows, host.failed], [{}, [], [1]]);
});

describe("a call with no input", () => {
  const process = function () {
    increment(this.state, "n");
  };

  test("is one step, which no tuple's fail can drop", async () => {
    const go = gate();
    async function processTick() {
      this.emit(["total"]);
      await go;
      increment(this.state, "ticks");
    }
    const host = await start({ process, processTick, concurrency: 4 });
    await host.system("tick");
    await host.send([0]);
    go.open();
    host.send([0]);
    await host.settled();
    const own = host.steps.filter((step) => step.rows.length > 0);
    assert.deepEqual(own, [{ state: { ticks: 1 }, rows: ["total"], inputs: [] }]);
  });

  for (const changes of [true, false]) {
    test(`that throws loses its emits only with its changes: ${changes}`, async () => {
      function flush() {
        this.emit(["total"]);
        if (changes) increment(this.state, "n");
        throw new Error("late");
      }
      const host = await start({ process, flush });
      await host.system("flush");
      assert.deepEqual(host.steps, changes ? [] : [{ state: {}, rows: ["total"], inputs: [] }]);
    });
  }

  for (const throws of [false, true]) {
    test(`sends a large output as it goes, in one step: throws ${throws}`, async () => {
      const go = gate();
      async function flush() {
        range(3).forEach(() => this.emit(["x".repeat(1 << 20)]));
        increment(this.state, "n");
        await go;
        if (throws) throw new Error("late");
      }
      const host = await start({ process, flush });
      const flushed = host.system("flush");
      await host.until(() => host.rows.length === 3).then(() => turns());
      assert.deepEqual(host.steps, []);
      go.open();
      await flushed;
      if (throws) assert.match(host.of("exit")[0].reason, /undone after some of its emits.*late/);
      else assert.deepEqual([host.steps.length, host.steps[0].state], [1, { n: 1 }]);
    });
  }
});

test("steps end while calls that share a key keep overlapping", async () => {
  const gates = range(40).map(gate);
  async function process(tuple) {
    increment(this.state, "n");
    this.emit(tuple.values, LOOSE);
    gates[tuple.get(0) - 1]?.open();
    await Promise.race([gates[tuple.get(0)], turns()]);
  }
  const host = await start({ process, concurrency: 4 });
  host.send(range(40));
  await host.until(() => host.acked.length > 0);
  assert.ok(host.stored.n < 40);
  await host.settled();
  assert.deepEqual([host.stored, host.rows.flat()], [{ n: 40 }, range(40)]);
});

test("under random concurrent calls, each effect is in a step that names its input", async () => {
  for (const seed of range(60, 1)) {
    const below = random(seed);
    const kinds = ["change", "change", "loose", "anchored", "wait", "wait", "ack", "ask"];
    const plans = range(40).map(() => ({
      actions: range(below(5)).map(() => kinds[below(kinds.length)]),
      key: `k${below(4)}`,
      end: ["throw", "fail"][below(12)],
    }));
    async function process(tuple) {
      const { actions, key, end } = plans[tuple.get(0)];
      for (const action of actions) {
        if (action === "change") this.state.set(key, [...(this.state.get(key) ?? []), tuple.id]);
        if (action === "loose") this.emit([tuple.id], LOOSE);
        if (action === "ask") await this.emit([tuple.id], { anchors: [], needTaskIds: true });
        if (action === "anchored") tuple.emit([tuple.id]);
        if (action === "wait") await turns(1 + below(3));
        if (action === "ack") tuple.ack();
      }
      if (end === "throw") throw new Error("planned");
      if (end === "fail") tuple.fail();
    }
    const dialect = EXTENDED[seed % 3];
    const host = await start({ process, concurrency: 1 + below(6) }, { dialect });
    host.until(
      () => void (host.events.at(-1).need_task_ids && setImmediate(() => host.taskIds([]))),
    );
    host.send(range(plans.length));
    await host.settled();

    const settled = new Set();
    for (const { type, serial, inputs = [], anchors = [] } of host.events) {
      assert.ok(![...inputs, ...anchors].some((each) => settled.has(each)), `seed ${seed}`);
      if (type === "ack" || type === "fail") settled.add(serial);
    }
    const stored = {};
    for (const { state, rows, inputs } of host.steps) {
      const added = Object.keys(state).flatMap((key) => state[key].slice(stored[key]?.length));
      assert.ok(
        [...added, ...rows].every((id) => inputs.includes(id)),
        `seed ${seed}`,
      );
      Object.assign(stored, state);
    }
    plans.forEach(({ actions, key }, i) => {
      const planned = (...names) => actions.filter((action) => names.includes(action)).length;
      const count = (list = []) => list.filter((id) => id === i + 1).length;
      const acked = host.acked.includes(i + 1);
      assert.equal(count(stored[key]), acked ? planned("change") : 0, `seed ${seed}`);
      if (acked) assert.equal(count(host.rows.flat()), planned("loose", "ask", "anchored"));
    });
  }
});
