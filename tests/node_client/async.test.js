"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Host, boltOf, gate, range, turns } = require("./host.js");

/** A bolt whose call for each value ends when the test opens that value's gate. */
async function gated(count, hooks, options) {
  const gates = range(count).map(gate);
  const started = [];
  async function process(tuple) {
    started.push(tuple.get(0));
    await gates[tuple.get(0)];
    this.emit(tuple.values);
  }
  return { host: await Host.start(boltOf({ process, ...hooks }), options), gates, started };
}

test("calls go one at a time by default", async () => {
  const { host, gates, started } = await gated(2);
  const sent = host.send([0, 1]);
  gates[1].open();
  await turns();
  assert.deepEqual(started, [0]);
  gates[0].open();
  await sent;
  assert.deepEqual(host.rows, [[0], [1]]);
});

for (const dialect of ["batch", "storm"]) {
  test(`concurrency bounds the calls and the syncs, and anchors hold, in ${dialect}`, async () => {
    const { host, gates, started } = await gated(3, { concurrency: 2 }, { dialect });
    const syncs = host.of("sync").length;
    host.send([0, 1, 2]);
    await turns();
    assert.deepEqual(started, [0, 1]);
    gates[1].open();
    await host.until(() => host.acked.length === 1).then(() => turns());
    assert.deepEqual([started, host.of("sync").length], [[0, 1, 2], syncs]);
    gates[2].open();
    await host.answered();
    gates[0].open();
    await host.settled();
    assert.deepEqual(
      host.of("emit").map((emit) => emit.anchors),
      [[2], [3], [1]],
    );
  });
}

test("concurrency can be set from the configuration", async () => {
  function initialize(conf) {
    this.concurrency = conf.calls;
  }
  const { host, started } = await gated(2, { initialize }, { conf: { calls: 3 } });
  await host.send([0, 1]);
  assert.deepEqual(started, [0, 1]);
  const refused = await gated(0, { initialize }, { conf: { calls: "3" } });
  assert.equal(refused.host.of("exit")[0].status, 78);
});

test("reading stops while the calls are full, and goes on after", async () => {
  const { host, gates } = await gated(1);
  host.send([0]);
  await turns();
  host.send(["x".repeat(100_000)]);
  await turns();
  assert.equal(host.link.paused, true);
  gates[0].open();
  await host.settled();
  assert.equal(host.link.paused, false);
});

test("no call starts while the host is not taking output", async () => {
  const { host, started } = await gated(0);
  host.link.backlog = gate();
  const sent = host.send([0]);
  await turns();
  assert.deepEqual(started, []);
  host.link.backlog.open();
  await sent;
  assert.deepEqual(started, [0]);
});

test("a flush waits for the calls in flight", async () => {
  function flush() {
    this.emit(["flushed"]);
  }
  const { host, gates } = await gated(1, { concurrency: 4, flush });
  await host.send([0]);
  const flushed = host.system("flush");
  await turns();
  gates[0].open();
  await flushed;
  assert.deepEqual(host.rows, [[0], ["flushed"]]);
});

test("calls in flight finish when the input ends", async () => {
  const { host, gates } = await gated(1, { concurrency: 4 });
  await host.send([0]);
  host.end();
  gates[0].open();
  await host.until(() => host.of("exit").length);
  assert.deepEqual([host.acked, host.of("exit")[0].status], [[1], 0]);
});
