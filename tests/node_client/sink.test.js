"use strict";

const assert = require("node:assert/strict");
const { describe, test } = require("node:test");
const { ExactSink, NeverRetry } = require("anybolt-client");
const { EXTENDED, Host, turns } = require("./host.js");

const whys = (host) => host.of("fail").map(({ serial, kind, alone }) => [serial, kind, alone]);

/** Its transaction works on a copy of `database`. */
class Table extends ExactSink {
  constructor(database, hooks) {
    super();
    Object.assign(this, { database }, hooks);
  }

  async transaction(work) {
    const draft = structuredClone(this.database);
    await work(draft);
    Object.assign(this.database, draft);
  }

  async storedNumber(name, draft) {
    return draft[name];
  }

  async store(batch, name, number, draft) {
    await turns(batch.length);
    for (const tuple of batch) {
      if (tuple.get(0) === "never") throw new NeverRetry("refused");
      if (tuple.get(0) === "fail") tuple.fail("refused", { kind: "never" });
      if (tuple.get(0) === "ack and throw") throw (tuple.ack(), new Error("late"));
      draft.rows.push(tuple.get(0));
    }
    draft[name] = number;
  }
}

async function start({ stored, acked = 0, last = 100, written = 0, hooks, ...options } = {}) {
  const database = { rows: [], sink: stored };
  const offer = { steps: true, sinks: { 3: { id: "sink", acked, last, written } } };
  return { database, host: await Host.start(Table, { offer, ...options }, database, hooks) };
}

for (const dialect of EXTENDED) {
  describe(`an exact sink in ${dialect}`, () => {
    test("writes in order what is above its number, and passes dead letters", async () => {
      const { host, database } = await start({ dialect, stored: "6" });
      host.send(["5", "6", "7", "8", "9"], { number: 5 });
      host.send(["12"], { number: 12, after: 9 });
      await host.settled();
      assert.deepEqual(database, { rows: ["7", "8", "9", "12"], sink: 12 });
      assert.deepEqual(host.failed, []);
    });

    test("writes nothing behind a row that it failed, and blames no other", async () => {
      const { host, database } = await start({ dialect });
      await host.send(["never"], { number: 1 });
      await host.send(["b"], { number: 2 });
      await host.send(["b"], { number: 2, after: 0 });
      assert.deepEqual(whys(host), [
        [1, "never", true],
        [2, "retry", false],
      ]);
      assert.deepEqual(database, { rows: ["b"], sink: 2 });
    });
  });
}

for (const [bad, kind] of [
  ["fail", "never"],
  ["never", "retry"],
  ["ack and throw", "retry"],
]) {
  test(`a batch with a row that does "${bad}" is rolled back whole`, async () => {
    const { host, database } = await start();
    await host.send(["a", bad, "c"], { number: 1 });
    assert.deepEqual(whys(host).toSorted(), [
      [1, "retry", false],
      [2, kind, kind === "never"],
      [3, "retry", false],
    ]);
    assert.deepEqual(database.rows, []);
  });
}

test("the work is synchronous if the hooks are", async () => {
  const results = [];
  const hooks = {
    transaction: (work) => results.push(work()),
    storedNumber: () => null,
    store: (batch, name, number) => results.push(number),
  };
  const { host } = await start({ hooks });
  await host.send(["a"], { number: 1 });
  assert.deepEqual([results, host.acked], [[undefined, 1, undefined], [1]]);
});

const swallowing = (work) => work({ rows: [] }).catch(() => {});
for (const [options, reason] of [
  [{ stored: 101 }, /older copy/],
  [{ stored: 4, acked: 6, written: 5 }, /storing the number 5 under the name sink/],
  [{ stored: [5] }, /whole number or null/],
  [{ offer: {} }, /`state: DIR`/],
  [{ hooks: { concurrency: 4 } }, /must write in order/],
  [{ hooks: { transaction: (work) => void turns().then(() => work({})) } }, /await it/],
  [{ hooks: { transaction: swallowing }, rows: ["never"] }, /throw what it throws/],
  [{ hooks: { store() {} }, rows: ["a", "b"] }, /stored the number 1, but now reads undefined/],
]) {
  test(`a mistake ends the run: ${reason.source}`, async () => {
    const { host } = await start(options);
    for (const [i, row] of (options.rows ?? []).entries())
      await host.send([row], { number: i + 1 });
    assert.equal(host.of("exit")[0].status, 78);
    assert.match(host.of("exit")[0].reason, reason);
  });
}

test("a sink that declines numbers is an ordinary bolt", async () => {
  const seen = [];
  function processColumns(batch) {
    seen.push(this.sink(), batch.number, batch.unwritten(5).length);
  }
  const hooks = { processColumns, wantsNumbers: (conf) => conf.exact };
  const { host } = await start({ hooks, conf: { exact: false } });
  await host.send(["a"]);
  assert.deepEqual([host.reply.anybolt.exact, seen], [undefined, [null, null, 1]]);
});
