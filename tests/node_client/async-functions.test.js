"use strict";
// When the calls of an async function start, time out and count.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { serveFunction } = require("./function-host.js");
const { gate, range, turns } = require("./host.js");

/** Serves a function whose calls each wait at a gate. With `by`, it counts in state. */
async function gated(options = {}) {
  const started = [];
  const gates = range(1200).map(gate);
  async function plain({ n }) {
    started.push(n);
    if ((await gates[n]) === "fail") throw new Error("planned");
    return n;
  }
  async function counting(row, state) {
    state.value = (state.value ?? 0) + 1;
    return [await plain(row), state.value];
  }
  const host = await serveFunction(options.by ? counting : plain, {
    input: ["n", "key"],
    ...options,
  });
  let next = 0;
  const send = (keys) => host.sendRows([...keys].map((key) => [next++, key]));
  async function open(numbers, how) {
    for (const n of numbers) gates[n].open(how);
    await turns(10);
  }
  return { host, started, send, open };
}

test("ten calls run at once in a process, and output keeps the input's order", async () => {
  const { host, started, send, open } = await gated({ tasks: [3, 4] });
  await send("a".repeat(8));
  await host.sendRows(
    range(5, 8).map((n) => [n, "a"]),
    { task: 4 },
  );
  await open([]);
  assert.deepEqual(started, range(10));
  await open([2, 1]);
  assert.deepEqual([started, host.rows, host.acked], [range(12), [], []]);
  await open([0], "fail");
  assert.deepEqual([host.rows.flat(), host.acked, host.failed], [[1, 2], [2, 3], [1]]);
  await open(range(13));
  assert.deepEqual(
    host.of("emit").map(({ task }) => task),
    [...Array(7).fill(3), ...Array(5).fill(4)],
  );
});

test("with `ordered: false` each result leaves when it is ready", async () => {
  const { host, send, open } = await gated({ settings: { ordered: false } });
  await send("abc");
  await open([2]);
  await open([0]);
  assert.deepEqual(
    [host.rows.flat(), host.acked],
    [
      [2, 0],
      [3, 1],
    ],
  );
  await open([1]);
});

test("calls for a key take turns, and hold up no other key", async () => {
  const { host, started, send, open } = await gated({ by: ["key"], settings: { concurrency: 3 } });
  await send("baaaac");
  await open([]);
  assert.deepEqual(started, [0, 1, 5]);
  await open([1, 3]);
  await open([2], "fail");
  assert.deepEqual([started, host.stored], [[0, 1, 5, 2, 3, 4], {}]);
  await open([0]);
  assert.deepEqual(host.stored, { b: 1, a: 2 });
  assert.deepEqual(
    host.steps.flatMap(({ inputs }) => inputs),
    [1, 2, 4],
  );
  await open([4, 5]);
});

test("a function that does not use its state is not held up by its key", async () => {
  let started = 0;
  const end = gate();
  const host = await serveFunction(async (_row, _) => (started++, end.then((_) => 0)), {
    by: ["value"],
  });
  await host.send(["a", "a", "a"]);
  await turns();
  assert.equal(started, 3);
  end.open();
});

test("it reads only so far past a slow call", async () => {
  const { host, send, open } = await gated({ settings: { concurrency: 2 } });
  await open(range(1199, 1));
  await send("a".repeat(600));
  const syncs = host.of("sync").length;
  const taken = send("a".repeat(600));
  await turns(100);
  assert.equal(host.of("sync").length, syncs);
  await open([0]);
  await taken;
  await host.settled();
  assert.deepEqual(host.rows.flat(), range(1200));
});

for (const form of ["async", "plain"]) {
  test(`${form}: a call that times out fails alone, and what it does later is ignored`, async () => {
    const late = gate();
    const seen = [];
    async function* slow({ n }, state, { signal }) {
      state.value = [...(state.value ?? []), n];
      yield state.value;
      if (n > 0) return;
      await late;
      seen.push(signal.aborted);
      state.value = "late";
      yield "late";
      seen.push("went on");
    }
    const settings = { timeout: 0.05, concurrency: 1 };
    const fn = form === "plain" ? slow : async (...all) => slow(...all);
    const host = await serveFunction(fn, { input: ["n", "key"], by: ["key"], settings });
    await host.sendRows([
      [0, "k"],
      [1, "k"],
    ]);
    await host.settled();
    late.open();
    await turns();
    const [{ serial, kind, alone, inferred, reason }] = host.of("fail");
    assert.deepEqual([serial, kind, alone, inferred], [1, "retry", true, undefined]);
    assert.match(reason, /more than 0.05 s/);
    assert.deepEqual([host.rows, host.stored, seen], [[[[1]]], { k: [1] }, [true]]);
  });
}

test("time in which the host does not read counts against no call", async (t) => {
  let now = 0;
  t.mock.method(performance, "now", () => now);
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const { host, send, open } = await gated({ settings: { timeout: 5 } });
  await send("ab");
  t.mock.method(host.link, "write", (bytes) => ((now += 6000), host.feed(bytes)), { times: 1 });
  await open([0]);
  t.mock.timers.tick(6000);
  await open([1]);
  assert.deepEqual([now, host.acked], [6000, [1, 2]]);
});

test("tuples that run, wait or are done out of turn are extended", async () => {
  const conf = { "topology.message.timeout.secs": 0.04 };
  const { host, send, open } = await gated({ conf, settings: { timeout: 600, concurrency: 2 } });
  await open([1]);
  await send("abcd");
  await host.system("heartbeat");
  await host.until(() => host.of("extend").length >= 4);
  assert.deepEqual(
    host
      .of("extend")
      .slice(0, 4)
      .map(({ serial }) => serial),
    [1, 2, 3, 4],
  );
  await open(range(4));
});

test("at the end of input, cleanup waits for the calls", async () => {
  const { host, send, open } = await gated();
  await send("a");
  const answered = host.system("cleanup", { finished: true }).then(() => host.rows);
  await turns();
  await open([0]);
  assert.deepEqual(await answered, [[0]]);
});

test("at a stop, cleanup gives up the calls that are left", async () => {
  const { host, started, send, open } = await gated({ by: ["key"] });
  await send("aa");
  await host.system("flush");
  await host.system("cleanup");
  await open([0, 1]);
  assert.deepEqual([started, host.acked, host.stored], [[0], [], {}]);
});

test("it reads only so far ahead for one key", async () => {
  const { host, send, open } = await gated({ by: ["key"] });
  const syncs = host.of("sync").length;
  const taken = send("a".repeat(20));
  await turns(100);
  assert.equal(host.of("sync").length, syncs);
  await open(range(20));
  await taken;
});

test("a key's next call waits for one that has timed out to end", async (t) => {
  let now = 0;
  t.mock.method(performance, "now", () => now);
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const { host, started, send, open } = await gated({ by: ["key"], settings: { timeout: 5 } });
  await send("aa");
  t.mock.timers.tick((now = 6000));
  await open([1]);
  assert.deepEqual([started, host.failed], [[0], [1]]);
  await open([0]);
  assert.deepEqual([started, host.stored], [[0, 1], { a: 1 }]);
});

test("input that follows a flush does not wait for a slow call", async () => {
  const { host, send, open } = await gated({ settings: { ordered: false } });
  await send("a");
  host.system("flush");
  await turns();
  await send("b");
  await open([1]);
  assert.deepEqual(host.rows, [[1]]);
  await open([0]);
});

test("calls in flight at the end of input are finished", async () => {
  const { host, send, open } = await gated({ dialect: "storm" });
  await send("a");
  host.end();
  await turns();
  assert.deepEqual(host.of("exit"), []);
  await open([0]);
  assert.deepEqual([host.acked, host.of("exit")[0].status], [[1], 0]);
});
