"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { packColumn, unpackColumn } = require("../../clients/node/lib/columns.js");
const { packr } = require("../../clients/node/lib/msgpackr.js");
const { random, range } = require("./host.js");

const NUMBERS = [0, 7, 8, 16, 32].flatMap((bits) => [2 ** bits - 1, 2 ** bits]).slice(0, -1);
const SIMPLE = [...NUMBERS, "\0\x7f", ...[0, 1, 12, 13, 31].map((length) => "w".repeat(length))];
const OTHER = [
  "\x80",
  "é",
  "Ā",
  "\ufeffa",
  "🙂",
  "w".repeat(32),
  "w".repeat(256),
  -1,
  0.5,
  null,
  [1],
];

test("a column has the bytes and the values that msgpackr gives it", () => {
  const below = random(1);
  for (let round = 0; round < 500; round++) {
    const values = range(round === 0 ? 70_000 : 16 + below(9)).map(
      () => SIMPLE[below(SIMPLE.length)],
    );
    if (round % 2) values[below(values.length)] = OTHER[below(OTHER.length)];
    const [ours, theirs] = [packColumn(values), Buffer.from(packr.pack(values))];
    const [body, expected] = [ours, theirs].map((it) => it.subarray(it[0] === 0xdd ? 5 : 3));
    assert.ok(body.equals(expected), "equal keys of state must have equal bytes");
    for (const bytes of [ours, theirs]) assert.deepEqual(unpackColumn(bytes), values);
  }
});

test("a column that is cut short, or has more after it, is an error", () => {
  for (const last of [300, "word"]) {
    const bytes = packColumn([...range(20), last]);
    assert.throws(() => unpackColumn(bytes.subarray(0, -1)));
    assert.throws(() => unpackColumn(Buffer.concat([bytes, Buffer.of(1)])));
  }
});
