"use strict";

const assert = require("node:assert/strict");
const { describe, test } = require("node:test");
const v8 = require("node:v8");
const vm = require("node:vm");
const { ChangeGuard } = require("../../clients/node/lib/change-guard.js");
const { EXTENDED, Host, boltOf, gate, random, range, turns } = require("./host.js");

/** A bolt that runs whatever step the test gives it, as one call. */
async function stepper(options, hooks) {
  const steps = [];
  function process(tuple) {
    return steps[tuple.get(0)](this.state, tuple);
  }
  const host = await Host.start(boltOf({ process, ...hooks }), options);
  const step = (action) => host.send([steps.push(action) - 1]);
  const look = async (action) => {
    let seen;
    await step((state) => void (seen = action(state)));
    return seen;
  };
  return { host, step, look };
}

function increment(state, key) {
  state.set(key, (state.get(key) ?? 0) + 1);
}

for (const dialect of EXTENDED) {
  describe(`state in ${dialect}`, () => {
    test("is restored in order, before user code runs", async () => {
      const restored = [
        { keys: ["a", ["b", 1], "c", "old"], values: [1, { n: 2 }, 3, 4] },
        { keys: ["a", "old"], values: [5, 6], expires: [null, 1], deleted: ["c"] },
      ];
      let seen;
      function initialize() {
        seen = [...this.state];
      }
      await stepper({ dialect, restored }, { initialize });
      assert.deepEqual(seen, [
        ["a", 5],
        [["b", 1], { n: 2 }],
      ]);
    });

    test("sends only what changed, ahead of the ack", async () => {
      const restored = [{ keys: ["same", "read", "gone"], values: [1, [2], 3] }];
      const { host, step } = await stepper({ dialect, restored });
      await step((state, tuple) => {
        tuple.ack();
        state.set("same", 1).set("new", null).get("read");
        state.delete("gone");
      });
      const [changes, ack] = host.events.slice(2);
      assert.deepEqual(
        [changes.keys, changes.values, changes.deleted],
        [["new"], [null], ["gone"]],
      );
      assert.equal(ack.type, "ack");
    });

    test("saves a change in place, and undoes that of a failed call", async () => {
      const { host, step, look } = await stepper({ dialect });
      await step((state) => state.set("list", []).set("n", 1).get("list").push(1));
      await step((state) => state.get("list").push(2));
      await step((state) => {
        state.get("list").push(3);
        state.set("added", 1).delete("n");
        throw new Error("late");
      });
      await step((state, tuple) => [state.clear(), tuple.fail()]);
      const expected = { list: [1, 2], n: 1 };
      assert.deepEqual([host.stored, await look(Object.fromEntries)], [expected, expected]);
    });

    test("fails a call whose value cannot be saved, even if it acked", async () => {
      const { host, step } = await stepper({ dialect });
      await step((state) => state.set("good", 1).set("bad", [new Set()]));
      await step((state, tuple) => [tuple.ack(), state.set("bad", () => {})]);
      assert.deepEqual([host.stored, host.failed], [{}, [1, 2]]);
      assert.match(host.of("fail")[0].reason, /state key 'bad'.*Set/);
      assert.equal(host.of("fail")[0].kind, "never");
    });
  });
}

test("keys are compared by value", async () => {
  const { look } = await stepper();
  const pairs = [
    [1, 1n],
    [0, -0],
    [
      ["a", 2],
      ["a", 2n],
    ],
    [Buffer.of(1), Uint8Array.of(1)],
  ];
  const others = ["1", true, null, '\0["sa","n2"]', ["1"], [1], 2n ** 70n];
  const keys = await look((state) => {
    for (const key of [...pairs.flat(), ...others]) increment(state, key);
    assert.throws(() => state.get({}), /a state key is/);
    return [...state];
  });
  assert.deepEqual(keys, [...pairs.map(([key]) => [key, 2]), ...others.map((key) => [key, 1])]);
});

test("a key expires, unless it is set again", async (t) => {
  let now = 1_000_000;
  t.mock.method(Date, "now", () => now);
  const { host, step, look } = await stepper();
  await step((state) => state.set("a", [], { ttl: 5 }).set("b", 1, { ttl: 5 }));
  await step((state) => state.set("b", 1).get("a").push(1));
  assert.deepEqual(
    host.of("state").map((state) => state.expires),
    [
      [1005, 1005],
      [null, 1005],
    ],
  );
  now += 5000;
  assert.deepEqual(await look((s) => [s.has("a"), s.get("a"), s.size]), [false, undefined, 1]);
});

// `new Function` makes code that is not strict, in which a write to a frozen object is ignored.
for (const change of [
  "kept.n += 1",
  "kept.more = 1",
  "delete kept.n",
  "kept.list[0] = 2",
  "kept.list.length = 0",
  "kept.list.push(undefined)",
  "kept.map.set(1, 2)",
  "kept.list.push(kept)",
  "kept.bytes[0] = 1",
]) {
  for (const origin of ["set", "got"]) {
    test(`${change}, after the call that ${origin} it, ends the run before the ack`, async () => {
      const { host, step, look } = await stepper();
      const given = { n: 0, list: [1], map: new Map([[0, 0]]), bytes: Buffer.of(0) };
      await step((state) => state.set("kept", given));
      const got = await look((state) => state.get("kept"));
      await step((state) => (state.get("kept").n = 7));
      await step(() => new Function("kept", change)(origin === "set" ? given : got));
      assert.deepEqual([host.acked, host.of("exit")[0].status], [[1, 2, 3], 78]);
      assert.match(host.of("exit")[0].reason, /state key 'kept' was changed in place/);
    });
  }
}

/** Gets enough values for several collections. Each turn frees what a WeakRef has just named. */
async function outgrowTheRoom(step) {
  await step((state) => void state.set("big", ["x".repeat(1 << 20)]));
  for (let i = 0; i < 100; i++) {
    await step((state) => void state.get("big"));
    await turns(1);
  }
}

test("a change is found though its value is dropped before the next comparison", async (t) => {
  t.mock.method(ChangeGuard.prototype, "audit", () => {}); // As if there were no time for any.
  const { host, step } = await stepper();
  const kept = [];
  await step((state) => void state.set("a", { n: 0 }));
  await step((state) => void kept.push(state.get("a")));
  await step((state) => void state.get("a").n++);
  await step(() => void kept.pop().n++);
  await turns(1);
  v8.setFlagsFromString("--expose-gc");
  vm.runInNewContext("gc")();
  await host.system("cleanup");
  assert.match(host.of("exit")[0].reason, /state key 'a' was changed in place/);
});

test("values that nobody keeps are let go, and those that are kept stay watched", async () => {
  const { host, step, look } = await stepper();
  await step((state) => void state.set("kept", { n: 0 }).set("beside", []));
  const kept = await look((state) => state.get("kept"));
  const dropped = await look((state) => new WeakRef(state.get("beside")));
  await outgrowTheRoom(step);
  assert.deepEqual([dropped.deref(), host.of("exit")], [undefined, []]);
  kept.n++;
  await host.system("cleanup");
  assert.match(host.of("exit")[0].reason, /state key 'kept' was changed in place/);
});

test("a value from a call that was undone is watched too", async () => {
  const { host, step } = await stepper();
  const kept = { n: 0 };
  await step((state, tuple) => [state.set("kept", kept), tuple.fail()]);
  await step(() => kept.n++);
  assert.match(host.of("exit")[0].reason, /state key 'kept' was changed in place/);
});

test("a part of a value is watched after the rest is let go", async () => {
  const { host, step, look } = await stepper();
  await step((state) => state.set("whole", { inner: [{ n: 0 }] }));
  const part = await look((state) => Object.seal(state.get("whole").inner[0]));
  await outgrowTheRoom(step);
  part.n++;
  await host.system("cleanup");
  assert.match(host.of("exit")[0].reason, /state key 'whole' was changed in place/);
});

test("a saved value, or a part of one, may start another key and be changed there", async () => {
  const { host, step } = await stepper();
  const empty = { n: 0, list: [] };
  await step((state) => state.set("a", empty));
  await step((state) => state.set("b", empty).get("b").n++);
  await step((state) => state.set("c", empty.list).get("c").push(1));
  const expected = { a: { n: 0, list: [] }, b: { n: 1, list: [] }, c: [1] };
  assert.deepEqual([host.stored, host.of("exit")], [expected, []]);
});

test("a property of the state itself is refused, in code that is not strict too", async () => {
  const { host, step } = await stepper();
  await step(new Function("state", "state.total = 1"));
  assert.match(host.of("fail")[0].reason, /state\.set\('total', value\)/);
});

test("replacing the state is refused, in code that is not strict too", async () => {
  const host = await Host.start(boltOf({ process: new Function("this.state = {}") }));
  await host.send([1]);
  assert.match(host.of("exit")[0].reason, /this\.state cannot be replaced/);
});

test("a bare ttl, stream or kind in place of options is refused, not ignored", async () => {
  const { host, step } = await stepper();
  await step((state) => state.set("seen", true, 60));
  await step((_, tuple) => tuple.emit([1], "errors"));
  await step((_, tuple) => tuple.emit([1], [tuple]));
  await step((_, tuple) => tuple.fail("why", "never"));
  assert.deepEqual([host.stored, host.rows, host.failed], [{}, [], [1, 2, 3, 4]]);
  for (const { reason } of host.of("fail")) assert.match(reason, /options go in an object/);
});

test("a timer's changes go ahead of its acks", async () => {
  const { host, step } = await stepper({}, { autoAck: false });
  await step((state, tuple) => setImmediate(() => [tuple.ack(), increment(state, "n")]));
  await host.settled();
  const types = host.events.map((event) => event.type).filter((type) => type !== "sync");
  assert.deepEqual(types, ["pid", "state", "ack"]);
});

for (const options of [{ state: false }, { dialect: "storm" }]) {
  test(`state that is not offered ends the run: ${JSON.stringify(options)}`, async () => {
    const { host, step } = await stepper(options);
    await step(() => {});
    assert.equal(host.of("exit")[0].status, 78);
    assert.match(host.of("exit")[0].reason, /`state: DIR`/);
  });
}

describe("state under concurrency", () => {
  test("a call that built on a failed call's change is retried, and others are not", async () => {
    const { host, step } = await stepper({}, { concurrency: 8 });
    const failure = gate();
    await step(async (state) => {
      increment(state, "shared");
      throw await failure;
    });
    await step(async (state) => increment(state, "shared"));
    await step(async (state) => increment(state, "own"));
    await turns();
    assert.deepEqual([host.acked, host.stored], [[3], { own: 1 }]);
    failure.open(new Error("down"));
    await host.settled();
    assert.deepEqual(
      host.of("fail").map((fail) => fail.alone),
      [true, false],
    );
    assert.deepEqual([host.failed, host.stored], [[1, 2], { own: 1 }]);
  });

  test("the stored counts always cover the acked tuples, and end exact", async () => {
    for (const seed of range(30, 1)) {
      const below = random(seed);
      const plans = range(60).map(() => ({
        keys: range(1 + below(2)).map(() => `k${below(6)}`),
        waits: range(3).map(() => below(3)),
        throws: below(8) === 0,
        acks: below(3) === 0,
      }));
      async function process(tuple) {
        const { keys, waits, throws, acks } = plans[tuple.get(0)];
        for (const [i, key] of keys.entries()) {
          await turns(waits[i]);
          if (!this.state.has(key)) this.state.set(key, []);
          this.state.get(key).push(tuple.id);
          if (acks) tuple.ack();
        }
        await turns(waits[2]);
        if (throws) throw new Error("planned");
      }
      const host = await Host.start(boltOf({ process, concurrency: 1 + below(8) }));
      const idsOf = (key) =>
        host.acked.flatMap((id) => plans[id - 1].keys.filter((k) => k === key).map(() => id));
      let checked = 0;
      host.until(() => {
        const { type, serial } = host.events.at(-1);
        if (type !== "ack") return;
        for (const key of plans[serial - 1].keys) assert.ok(host.stored[key].includes(serial));
        checked++;
      });
      host.send(range(plans.length));
      await host.settled();
      assert.ok(checked > 0 && host.acked.every((id) => !plans[id - 1].throws));
      for (const [key, ids] of Object.entries(host.stored)) {
        assert.deepEqual(ids.toSorted(), idsOf(key).toSorted(), `seed ${seed}`);
      }
    }
  });
});
