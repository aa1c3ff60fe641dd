"use strict";

const assert = require("node:assert/strict");
const { describe, test } = require("node:test");
const { ExtType } = require("anybolt-client");
const { BatchDialect } = require("../../clients/node/lib/batch-dialect.js");
const { ClassicDialect } = require("../../clients/node/lib/classic-dialect.js");
const { JsonFormat } = require("../../clients/node/lib/json.js");
const { MsgpackFormat } = require("../../clients/node/lib/msgpack.js");
const { packr } = require("../../clients/node/lib/msgpackr.js");
const { Run } = require("../../clients/node/lib/outbox.js");
const { Unread } = require("../../clients/node/lib/unread.js");
const batchVectors = require("../../protocol_spec/vectors/batch.json");
const classicVectors = require("../../protocol_spec/vectors/classic.json");
const valueVectors = require("../../protocol_spec/vectors/values.json");
const { anchorsOf } = require("./host.js");

const json = new JsonFormat();
const msgpack = new MsgpackFormat();
const hex = (text) => Buffer.from(text, "hex");
const unpack = (bytes) => msgpack.open(packr.unpack(bytes));

const TAGS = {
  $int: BigInt,
  $float: (text) => Number(text.replace("inf", "Infinity")),
  $bytes: (text) => Buffer.from(text, "base64"),
  $ext: ([code, text]) => new ExtType(code, TAGS.$bytes(text)),
  $map(pairs) {
    const keyedByText = pairs.every(([key]) => typeof key === "string");
    return keyedByText ? Object.fromEntries(decoded(pairs)) : new Map(decoded(pairs));
  },
};

function decoded(value) {
  if (Array.isArray(value)) return value.map(decoded);
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value);
  if (entries.length === 1 && Object.hasOwn(TAGS, entries[0][0])) {
    return TAGS[entries[0][0]](entries[0][1]);
  }
  return Object.fromEntries(entries.map(([key, item]) => [key, decoded(item)]));
}

/** All that `take` gives when the bytes come in pieces of this size. */
function inPieces(bytes, size, take) {
  const unread = new Unread();
  const taken = [];
  for (let at = 0; at < bytes.length; at += size) {
    unread.append(bytes.subarray(at, at + size));
    taken.push(...take(unread));
  }
  assert.equal(unread.length, 0);
  return taken;
}

describe("values", () => {
  test("every spelling is read as its value", () => {
    for (const vector of [...valueVectors.values, ...valueVectors.spellings]) {
      const value = decoded(vector.value);
      if (vector.json !== null) assert.deepEqual(json.open(vector.json), value);
      if (vector.msgpack !== null) assert.deepEqual(unpack(hex(vector.msgpack)), value);
    }
  });

  test("every value is written so that it reads back, or is refused", () => {
    for (const vector of valueVectors.values) {
      const value = decoded(vector.value);
      if (vector.json === null) assert.throws(() => json.seal(value), /JSON cannot carry/);
      else assert.deepEqual(json.open(json.seal(value)), value);
      if (vector.msgpack === null) assert.throws(() => msgpack.seal(value), /cannot carry/);
      else assert.deepEqual(unpack(packr.pack(msgpack.seal(value))), value);
    }
  });

  test("integers are written as integers, and huge floats as floats", () => {
    for (const value of [2 ** 32, -(2 ** 31) - 1, Number.MAX_SAFE_INTEGER, 2n ** 53n]) {
      assert.equal(packr.pack(msgpack.seal(value))[0], 0xd3);
    }
    assert.equal(packr.pack(msgpack.seal(2 ** 60))[0], 0xcb);
    assert.equal(json.seal(1e20), "1e+20");
  });

  test("values that libraries tend to alter survive", () => {
    const values = [
      `\ufeff${"long ".repeat(100)}`,
      { constructor: 1, toJSON: 2, hasOwnProperty: 3 },
      ['" 12345678901234567890 \\', 12345678901234567890n, 1234567890123456, 1e-7 / 3],
      -(2n ** 4096n),
    ];
    assert.deepEqual(json.open(json.seal(values)), values);
    for (let code = -128; code < 128; code++) {
      if (code !== 1) values.push(new ExtType(code, Buffer.alloc(code === 16 ? 70000 : 300, code)));
    }
    assert.deepEqual(unpack(packr.pack(msgpack.seal(values))), values);
  });
});

describe("the host's messages", () => {
  const fromHost = (vectors) => vectors.messages.filter((vector) => vector.sender === "host");

  for (const [name, format] of Object.entries({ json, msgpack })) {
    const vectors = fromHost(classicVectors).filter((vector) => vector[name] !== null);
    const bytesOf = (vector) => Buffer.from(vector[name], name === "json" ? "utf8" : "hex");

    test(`are read in ${name}, however they are cut`, () => {
      function* take(unread) {
        for (let taken; (taken = format.take(unread)) !== undefined;) yield format.revive(taken);
      }
      for (const size of [1, 2, 7, 1 << 20]) {
        const messages = inPieces(Buffer.concat(vectors.map(bytesOf)), size, take);
        assert.deepEqual(messages, decoded(vectors.map((vector) => vector.message)));
      }
    });

    test(`become one frame for each run of tuples in ${name}`, () => {
      const tuple = bytesOf(vectors.find((vector) => vector.name === "tuple"));
      const dialect = new ClassicDialect(format, { tasks: [3] });
      const frames = inPieces(Buffer.concat([tuple, tuple]), 1 << 20, (x) => dialect.read(x));
      assert.deepEqual(
        frames.map((frame) => frame.columns),
        [[["a b", "a b"]]],
      );
    });
  }

  test("are read in the batch dialect, however they are cut", () => {
    const vectors = fromHost(batchVectors);
    const dialect = new BatchDialect(msgpack);
    const open = (column) => dialect.column(column).map((value) => msgpack.revive(value));
    for (const size of [1, 3, 1 << 20]) {
      const bytes = hex(vectors.map((vector) => vector.batch).join(""));
      const frames = inPieces(bytes, size, (unread) => dialect.read(unread));
      for (const frame of frames) {
        for (const key in frame) if (Buffer.isBuffer(frame[key])) frame[key] = open(frame[key]);
        if (frame.columns) frame.columns = frame.columns.map(open);
      }
      assert.deepEqual(frames, decoded(vectors.map((vector) => vector.message)));
    }
  });
});

test("emit frames carry the rows and anchors of each vector", () => {
  const vectors = batchVectors.messages.filter((vector) => vector.message.type === "emit");
  assert.ok(vectors.length > 10);
  for (const { message, anchors, batch } of vectors) {
    assert.deepEqual(anchorsOf(unpack(hex(batch).subarray(4))), anchors);
    const run = new Run(message.task, { name: message.stream }, 0, message.first ?? 0, {});
    Object.assign(run, { count: message.count, columns: message.columns });
    for (const parents of anchors) run.anchor(parents);
    const dialect = new BatchDialect(msgpack);
    dialect.emit(run);
    const frame = unpack(dialect.drain().subarray(4));
    assert.deepEqual(anchorsOf(frame), anchors);
    assert.deepEqual(frame.columns.map(unpack), message.columns);
    assert.equal(frame.first, message.first);
  }
});
