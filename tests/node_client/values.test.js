"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { ExtType, registerCodec } = require("anybolt-client");
const { DIALECTS, EXTENDED, Host, boltOf, range } = require("./host.js");

const nested = (depth) => range(depth).reduce((inner) => [inner], 1);
const cycle = {};
cycle.left = cycle.right = cycle;

const BAD_ROWS = [
  [[undefined], /field "word" of stream "default": undefined/],
  [[{ deep: [() => {}] }], /field "word".*function/],
  [[new Set()], /field "word".*Set/],
  [[new Date()], /field "word".*Date/],
  [[Symbol("a")], /field "word".*symbol/],
  [[cycle], /field "word".*cycle/],
  [[nested(201)], /field "word".*200 levels/],
  [["é".repeat(2100)], /field "word".*limit is 4096 bytes/],
  [["a", "b"], /the fields \["word"\], but got 2 values/],
  ["a", /no array/],
];

for (const dialect of EXTENDED) {
  test(`a row that cannot be sent fails its input for good in ${dialect}`, async () => {
    function process(tuple) {
      try {
        tuple.emit(BAD_ROWS[tuple.get(0)]?.[0] ?? ["good"]);
      } catch {
        // Catching it does not get the input acked.
      }
    }
    const host = await Host.start(boltOf({ process }), { dialect, limit: 4096 });
    await host.send(range(BAD_ROWS.length + 1));
    assert.deepEqual([host.rows, host.acked], [[["good"]], [BAD_ROWS.length + 1]]);
    BAD_ROWS.forEach(([, reason], i) => {
      assert.match(host.of("fail")[i].reason, reason);
      assert.equal(host.of("fail")[i].kind, "never");
    });
  });

  test(`output is split at the frame limit in ${dialect}`, async () => {
    function process(tuple) {
      this.state.set(tuple.get(0), "s".repeat(100));
      if (tuple.get(0) % 2) tuple.fail("r".repeat(5000));
      else tuple.emit(["x".repeat(3000)]);
    }
    const host = await Host.start(boltOf({ process }), { dialect, limit: 4096 });
    await host.send(range(200));
    assert.deepEqual([host.rows.length, host.acked.length], [100, 100]);
    assert.equal(Object.keys(host.stored).length, 100);
  });
}

for (const dialect of DIALECTS) {
  test(`awkward values pass through a bolt in ${dialect}`, async () => {
    const values = [2n ** 70n, 2 ** 40, -0, "😀", JSON.parse('{"__proto__": {"a": 1}}')];
    if (dialect === "batch" || dialect === "msgpack") {
      values.push(NaN, Buffer.of(0, 255), new Map([[[1], "a"]]), new ExtType(99, Buffer.of(1)));
    }
    const process = (tuple) => tuple.emit(tuple.values);
    const host = await Host.start(boltOf({ process }), { dialect });
    await host.send(values);
    assert.deepEqual(host.rows.flat(), values);
  });
}

test("200 levels are allowed, and a lone surrogate is not", async () => {
  const process = (tuple) => tuple.emit([[nested(200), "\ud800"][tuple.get(0)]]);
  const host = await Host.start(boltOf({ process }));
  await host.send([0, 1]);
  assert.deepEqual(host.rows, [[nested(200)]]);
  assert.match(host.of("fail")[0].reason, /field "word".*lone surrogate/);
});

test("a bad emit from a timer fails its anchor and does not throw", async () => {
  const process = (tuple) => setImmediate(() => tuple.emit(["a"], { stream: "typo" }));
  const host = await Host.start(boltOf({ autoAck: false, process }));
  await host.send(["a"]);
  await host.settled();
  assert.match(host.of("fail")[0].reason, /stream "typo" is not declared/);
});

class Point {
  constructor(x) {
    this.x = x;
  }
}
registerCodec("point", {
  type: Point,
  encode: (point) => Buffer.of(point.x),
  decode: (data) => new Point(data.readUInt8()),
});

for (const dialect of ["batch", "msgpack"]) {
  test(`a codec is used by name in ${dialect}, and bad bytes fail only their row`, async () => {
    const conf = { "topology.serializations": { point: 16 } };
    const process = (tuple) => tuple.emit([{ moved: new Point(tuple.get(0).x + 1) }]);
    const host = await Host.start(boltOf({ process }), { dialect, conf });
    await host.send([[1], [], [5]].map((bytes) => new ExtType(16, Buffer.from(bytes))));
    const moved = [2, 6].map((x) => [{ moved: new ExtType(16, Buffer.of(x)) }]);
    assert.deepEqual([host.rows, host.failed], [moved, [2]]);
    assert.match(host.of("fail")[0].reason, /cannot read field "value" from "source"/);
  });
}

test("a codec that the topology does not name cannot be used", async () => {
  const host = await Host.start(boltOf({ process: (tuple) => tuple.emit([new Point(1)]) }));
  await host.send(["a"]);
  assert.match(host.of("fail")[0].reason, /topology.serializations does not name "point"/);
});
