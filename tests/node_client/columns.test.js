"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Host, boltOf, packColumn, range } = require("./host.js");

async function afterBatch(values, processColumns, hooks) {
  const host = await Host.start(boltOf({ processColumns, ...hooks }));
  await host.send(values);
  return host;
}
const anchors = (host) => host.of("emit").map((emit) => emit.anchors);

test("row i is anchored to input i", async () => {
  const host = await afterBatch(["a", "b"], function (batch) {
    this.emitColumns([batch.column("value"), Float64Array.of(1, 2)], { stream: "pairs" });
  });
  assert.deepEqual(host.rows, [
    ["a", 1],
    ["b", 2],
  ]);
  assert.deepEqual(
    [anchors(host), host.acked],
    [
      [[1], [2]],
      [1, 2],
    ],
  );
});

test("parents index the batch or the slice that emits, and tasks go by row", async () => {
  const host = await afterBatch(["a", "b", "c"], (batch) => {
    batch.slice(1).emitColumns([["x", "y", "z"]], { parents: [1, 1, 0], directTask: [7, 8, 7] });
  });
  assert.deepEqual(anchors(host), [[3], [3], [2]]);
  assert.deepEqual(
    host.of("emit").map((emit) => emit.direct),
    [7, 8, 7],
  );
});

test("a group anchor is sent once for all of its rows", async () => {
  const host = await afterBatch(range(3), function (batch) {
    this.emitColumns([range(4)], { anchors: batch });
    batch.emit(["last"]);
  });
  assert.deepEqual(anchors(host), Array(5).fill([1, 2, 3]));
  assert.deepEqual(host.of("emit")[0].repeats, Buffer.of(5, 0, 0, 0));
});

test("parts of a batch are settled apart", async () => {
  const host = await afterBatch(range(5), (batch) => {
    assert.deepEqual(
      [...batch.slice(1, -2)].map((tuple) => tuple.values),
      [[1], [2]],
    );
    assert.deepEqual(batch.slice(3).columns, [[3, 4]]);
    batch.slice(1, 3).fail("together");
    batch.at(-1).fail("apart");
  });
  assert.deepEqual(
    [host.acked, host.failed],
    [
      [1, 4],
      [2, 3, 5],
    ],
  );
  assert.deepEqual(
    host.of("fail").map((fail) => fail.alone),
    [false, false, true],
  );
});

test("a bad value fails only its own input", async () => {
  const host = await afterBatch(range(3), (batch) => batch.emitColumns([["a", undefined, "c"]]));
  assert.deepEqual([host.rows, host.acked, host.failed], [[["a"], ["c"]], [1, 3], [2]]);
  assert.equal(host.of("fail")[0].kind, "never");
});

test("a bad value undoes the batch's state, and the other inputs are retried", async () => {
  const host = await afterBatch(range(2), function (batch) {
    this.state.set("seen", batch.length);
    batch.emitColumns([[undefined, "b"]]);
  });
  assert.deepEqual(
    host.of("fail").map((fail) => fail.kind),
    ["never", "retry"],
  );
  assert.deepEqual(host.stored, {});
});

for (const [columns, options, reason] of [
  [[["a"]], {}, /1 rows came from 2 inputs/],
  [[["a"]], { parents: [2] }, /parent 2 is not a row/],
  [[["a"], [1, 2]], { stream: "pairs" }, /differ in length: 1, 2/],
  [["a", "b"], {}, /one array for each field/],
]) {
  test(`ill-shaped columns fail the batch: ${reason.source}`, async () => {
    const host = await afterBatch(range(2), (batch) => batch.emitColumns(columns, options));
    assert.deepEqual([host.rows, host.failed], [[], [1, 2]]);
    assert.match(host.of("fail")[0].reason, reason);
  });
}

test("a frame whose column is short is failed unseen", async () => {
  const host = await Host.start(boltOf({ process: (tuple) => tuple.emit(["seen"]) }));
  const keys = { task: 3, comp: "source", stream: "default", source: 2, first: 1, count: 2 };
  await host.command("tuples", { ...keys, columns: [packColumn(["a"])] });
  assert.deepEqual([host.rows, host.failed], [[], [1, 2]]);
});
